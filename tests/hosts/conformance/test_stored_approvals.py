"""These recordings must replay and resume for ever. Never edit them.

In each, one process closed with a refund waiting. The next approved that, denied another, and left a third.
"""

import pytest
from hypothesis import given
from support.any_host import CONVERSABLE, FRAMEWORK
from support.fuzzing import STORED, forged, fuzzed, refusal_allowed
from support.logs import rechain
from support.refunds import Shop, answer, finish

import autogen_lamport as lamport

if CONVERSABLE:
    from support.agents import CLASSIC

HOST = "agentchat-0.7" if not CONVERSABLE else "0.14" if CLASSIC else "agentchat-0.2"
RECORDING = (
    STORED / "approvals" / ("v2-agent-framework-1.26.jsonl" if FRAMEWORK else f"v2-autogen-{HOST}.jsonl")
)


async def play(shop):
    await shop.say("Refund 40")
    return await shop.go_on(), await shop.say("Refund 900")


def test_it_replays_up_to_the_call_that_still_waits():
    with pytest.raises(lamport.ReplayDivergence, match="holds no decision"):
        with lamport.replay(*(shop := Shop()).everyone, log=RECORDING):
            said = finish(play(shop))
            assert said == (
                "The tool said: refunded 40",
                "The tool said: Denied by bob, and not run: too much",
            )
            finish(shop.say("Refund 5"))
    assert shop.refunds == []


def test_it_resumes_with_that_call_pending(model, log):
    model.answer = answer
    log.write_bytes(RECORDING.read_bytes())
    with lamport.attach(*(shop := Shop()).everyone, log=log, resume=True) as run:
        run.approve(run.pending_approvals[0].id, by="alice")
        finish(shop.go_on())
    assert (shop.refunds, len(model.bodies), lamport.check(log).ok) == ([5], 1, True)


@pytest.fixture(autouse=True)
def _no_patience(monkeypatch):
    monkeypatch.setattr("autogen_lamport.run.replay.pacing._PATIENCE", 0.1)  # for an end that never comes


@fuzzed(25)
@given(forged(RECORDING))
def test_a_forgery_of_it_crashes_no_replay_or_resume(log, forgery):
    rechain(log, forgery)
    with refusal_allowed(), lamport.replay(*(shop := Shop()).everyone, log=log):
        finish(play(shop))
    with refusal_allowed(), lamport.attach(log=log, resume=True) as run:
        for call in run.pending_approvals:
            run.deny(call.id, by="alice")
