"""A log written by a released format opens for ever. Never edit it, or the team that it is of."""

import json

import pytest
from autogen_agentchat.agents import UserProxyAgent
from hypothesis import given
from support.fuzzing import forged, fuzzed, refusal_allowed, refusal_to_resume
from support.logs import ROOT, rechain, records
from support.teams import assistant, finish, round_robin, said

import autogen_lamport as lamport

STORED = ROOT / "tests" / "stored_logs" / "agentchat" / "v1-autogen-agentchat-0.7.jsonl"
OF_EACH_FORMAT = pytest.mark.parametrize(
    "stored", [STORED, STORED.with_name(STORED.name.replace("v1", "v2"))], ids=["v1", "v2"]
)
LAST = ["3", "It is 3. 完成"]


def add(a: int, b: int) -> str:
    """Adds."""
    return str(a + b)


def build():
    return round_robin(assistant("planner", tools=[add]), assistant("critic"))


@OF_EACH_FORMAT
def test_it_checks_and_reads_whole(stored):
    report = lamport.check(stored, key=stored.parents[1] / f"{stored.name[:2]}.pub", strict=True)
    assert (report.ok, report.integrity, report.notes) == (True, "signed", [])
    assert [message["content"] for message in lamport.read(stored).messages()] == [
        "Add 1 and 2.",
        None,
        "3",
        *LAST,
    ]


@OF_EACH_FORMAT
def test_it_replays(model, stored):
    with lamport.replay(team := build(), log=stored):
        assert (said(finish(team.run(task="Add 1 and 2.")))[-2:], model.bodies) == (LAST, [])


@OF_EACH_FORMAT
def test_it_resumes(log, stored):
    log.write_bytes(stored.read_bytes())
    with lamport.attach(team := build(), log=log, resume=True):
        assert LAST[-1] in str(finish(team.save_state()))
    assert lamport.check(log, strict=True).ok


def test_format_1_kept_nothing_of_a_lone_agents_stopped_turn_and_replays_so(model):
    planner = assistant("planner", tools=[add], reflect_on_tool_use=True)
    with lamport.replay(planner, log=STORED.with_name("v1-stopped-alone.jsonl")):
        assert finish(planner.run(task="Add 1 and 2.")).stop_reason.startswith("Stopped")
        assert said(finish(planner.run(task="Hi"))) == ["Hi", "Hello."]


@fuzzed(150)
@given(forged(STORED))
def test_a_forgery_of_it_crashes_no_replay_or_resume(model, log, monkeypatch, forgery):
    monkeypatch.setattr("autogen_lamport.run.replay.pacing._PATIENCE", 0.1)  # for an order that never comes
    rechain(log, forgery)
    with refusal_allowed(), lamport.replay(team := build(), log=log):
        finish(team.run(task="Add 1 and 2."))
    refusal_to_resume(log, build())
    assert model.bodies == []


def test_a_tools_outcome_that_is_no_text_ends_the_replay_with_an_error(model, log):
    rechain(log, json.loads(json.dumps(records(STORED)).replace('{"content": "3"}', '{"content": [3]}')))
    with pytest.raises(lamport.LogError, match="outcome of team/planner's tool is malformed"):
        with lamport.replay(team := build(), log=log):
            finish(team.run(task="Add 1 and 2."))


def test_an_opener_without_a_body_is_a_divergence(model, log):
    forgery = records(STORED)
    del next(record for record in forgery if record["kind"] == "send")["body"]
    rechain(log, forgery)
    with pytest.raises(lamport.ReplayDivergence), lamport.replay(team := build(), log=log):
        finish(team.run(task="Add 1 and 2."))


def test_a_request_for_input_is_no_event_of_its_own(log):
    with lamport.attach(team := round_robin(UserProxyAgent("person", input_func=lambda _: "yes")), log=log):
        finish(team.run(task="Well?"))
    own = [event.kind for event in lamport.read(log).events if event.agent == "team/person"]
    assert own == ["turn", "receive", "local", "human", "result", "reply", "send"]
