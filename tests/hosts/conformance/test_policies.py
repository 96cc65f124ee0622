"""A policy may hold any call back, without the journal's lock, and a stop ends the wait."""

import threading
from concurrent.futures import Future

import pytest
from support.any_host import Team, with_tool_calls
from support.logs import assert_clean, events

import autogen_lamport as lamport
from autogen_lamport.run.outcomes import Outcome

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def _random_model(model):
    model.answer = with_tool_calls


def talk_with_a_policy(opened, log, decide):
    """Gives the kinds that the policy was asked about, and how often the tool ran."""
    asked, ran = [], []
    with opened((team := Team(tool=lambda: ran.append(1) or "3")).root, log=log) as run:

        def policy(call):
            asked.append(call.kind)
            if call.kind != "tool":
                return None
            threading.Timer(0.05, decide, (run, decision := Future())).start()
            return decision

        run._recorder.policies.append(policy)
        team.talk("go")
    return asked, len(ran), run


def test_a_call_starts_only_once_it_is_let_through(log):
    def allow(run, decision):
        run.note("alice", "allows")  # which needs the lock
        decision.set_result(None)

    asked, ran, run = talk_with_a_policy(lamport.attach, log, allow)
    assert (asked, ran) == (["model", "tool", "model"], 1)
    note = next(event for event in events(log, "local") if event.label == "allows")
    assert note.seq < events(log, "tool")[0].seq
    assert_clean(run)


def test_an_outcome_takes_the_place_of_the_call_and_is_replayed_unasked(model, log):
    def deny(run, decision):
        decision.set_result(Outcome({"content": "Denied."}, {"failed": True}))

    _, ran, run = talk_with_a_policy(lamport.attach, log, deny)
    assert (ran, "Denied." in str(model.requests[-1])) == (0, True)
    assert_clean(run)
    assert talk_with_a_policy(lamport.replay, log, deny)[:2] == ([], 0)


def test_a_stop_ends_the_wait(log):
    _, ran, run = talk_with_a_policy(lamport.attach, log, lambda run, decision: run.stop())
    assert (ran, events(log, "tool"), events(log, "cancelled")[0].details["what"]) == (0, [], "tool")
    assert_clean(run)
