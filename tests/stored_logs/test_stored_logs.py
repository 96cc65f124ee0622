"""Logs written by released formats open for ever. Never edit a stored log, or the chat that it is of."""

from pathlib import Path

import autogen
import pytest
from hypothesis import given
from support.agents import CLASSIC, agent, assistant, contents, manager_of
from support.fuzzing import forged, fuzzed, refusal_allowed, refusal_to_resume
from support.logs import codes, rechain, records

import autogen_lamport as lamport
from autogen_lamport.coordination import SharedState, Tasks

HERE = Path(__file__).parent
OWN_HOSTS = HERE / f"v1-{'autogen-0.14' if CLASSIC else 'autogen-agentchat-0.2'}.jsonl"
OF_EACH_FORMAT = pytest.mark.parametrize(
    "stored", [OWN_HOSTS, HERE / OWN_HOSTS.name.replace("v1", "v2")], ids=["v1", "v2"]
)
SAID = ["Add 1 and 2.", None, "3", "It is 3. 完成", "/stop enough", "Stopped."]


def add(a: int, b: int) -> str:
    return str(a + b)


def build():
    planner, runner = assistant("planner"), agent("runner")
    person = agent("person", human_input_mode="ALWAYS")
    autogen.register_function(add, caller=planner, executor=runner, description="Adds.")
    order = iter([planner, runner, planner, person])
    return person, manager_of([person, planner, runner], method=lambda *_: next(order))


def chat(run, person, manager):
    run.note(person, "prepare", {"bytes": b"\x00", "big": 2**70})
    run.receive("audit", run.send(person, "audit", "starting"), "starting")
    return person.initiate_chat(manager, message=SAID[0])


@pytest.mark.parametrize("path", sorted(HERE.glob("*.jsonl")), ids=lambda path: path.stem)
def test_it_checks_and_reads_whole(path):
    report = lamport.check(path, key=HERE / f"{path.name[:2]}.pub", strict=True)
    assert (report.ok, report.integrity, report.notes, report.records) == (
        True,
        "signed",
        [],
        len(records(path)),
    )
    log = lamport.read(path)
    assert contents(log.messages("chat-1")) == SAID
    assert log.events[0].data == {"bytes": b"\x00", "big": 2**70}


@OF_EACH_FORMAT
def test_it_replays_with_its_recorded_clocks(model, log, stored):
    team = build()
    with lamport.replay(*team, log=stored, out=log) as run:
        result = chat(run, *team)
    assert (contents(result.chat_history)[2:], run.stopped.reason, model.bodies) == (SAID[2:], "enough", [])
    ours, theirs = (
        [(event.kind, event.clock) for event in lamport.read(path).events] for path in (log, stored)
    )
    assert ours == theirs
    assert lamport.check(log, strict=True).ok


@OF_EACH_FORMAT
def test_it_resumes(log, stored):
    log.write_bytes(stored.read_bytes())
    person, manager = build()
    with lamport.attach(person, manager, log=log, resume=True):
        assert contents(manager.groupchat.messages)[2:] == SAID[2:5]
    assert lamport.check(log, strict=True).ok


def test_the_logs_of_a_bus_check_and_read_whole():
    paths = sorted(HERE.glob("bus/v1-*.jsonl"))
    report = lamport.check(*paths, strict=True)
    assert (report.ok, report.records) == (True, 26)
    assert lamport.read(*paths).messages()[0]["content"] == {"n": 1}


def test_the_log_of_coordination_checks_and_resumes(log):
    log.write_bytes((HERE / "coordination" / "v1-pieces.jsonl").read_bytes())
    assert codes(lamport.check(log)) == ["stale-write"]
    with lamport.attach(log=log, resume=True) as run:
        assert SharedState(run, owners={"auth/*": "a"}).read("auth/key", by="b").value == "two"
        assert [task.task for task in Tasks(run).ready()] == ["second"]


@fuzzed(150)
@given(forged(OWN_HOSTS) | forged(HERE / OWN_HOSTS.name.replace("v1", "v2")))
def test_a_forgery_of_it_crashes_no_replay_or_resume(model, log, forgery):
    rechain(log, forgery)
    team = build()
    with refusal_allowed(), lamport.replay(*team, log=log) as run:
        chat(run, *team)
    refusal_to_resume(log, *build())
    assert model.bodies == []
