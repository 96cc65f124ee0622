"""These recordings hold the default prompts, and must replay for ever. Never edit them, or their scenes."""

import pytest
from hypothesis import given
from support.any_host import CONVERSABLE, FRAMEWORK
from support.fuzzing import STORED, forged, fuzzed, refusal_allowed
from support.logs import codes, rechain
from support.patterns import SCENES, Scene

import autogen_lamport as lamport

if CONVERSABLE:
    from support.agents import CLASSIC

HOST = "agentchat-0.7" if not CONVERSABLE else "0.14" if CLASSIC else "agentchat-0.2"
RECORDING = (
    STORED / "patterns" / ("v2-agent-framework-1.26.jsonl" if FRAMEWORK else f"v2-autogen-{HOST}.jsonl")
)


def play(run, model):
    return [Scene(name, model).play(run)() for name in SCENES]


@pytest.mark.parametrize("opened", [lamport.replay, lambda log: lamport.attach(log=log, resume=True)])
def test_it_replays_and_resumes_without_a_model(opened, model, log):
    log.write_bytes(RECORDING.read_bytes())
    with opened(log=log) as run:
        drafts, verdict, report, choice = play(run, model)
    assert (drafts.best, verdict.approved, report.answer) == ("good draft", False, "all done")
    assert (choice.winner.by, choice.combined, model.bodies) == ("careful", "leap, then step", [])
    assert codes(lamport.check(log)) == ["failed-dependency"]


@fuzzed(25)
@given(forged(RECORDING))
def test_a_forgery_of_it_crashes_no_replay_or_resume(model, log, monkeypatch, forgery):
    monkeypatch.setattr("autogen_lamport.run.replay.pacing._PATIENCE", 0.1)  # for an order that never comes
    rechain(log, forgery)
    with refusal_allowed(), lamport.replay(log=log) as run:
        play(run, model)
    with refusal_allowed(), lamport.attach(log=log, resume=True) as run:
        play(run, model)
