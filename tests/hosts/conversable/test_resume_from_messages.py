"""A group that is given its messages again, by the host's own means, after a crash within a tool's turn."""

import warnings
from unittest.mock import patch

import pytest
from support.agents import agent, assistant, classic_only, manager_of
from support.logs import events
from support.messages import calls
from support.refunds import cut_after

import autogen_lamport as lamport
from autogen_lamport.run.calls.guarded import GuardedCall
from autogen_lamport.run.scope import Scope


class Group:
    def __init__(self):
        self.refunds = []

        def refund(amount: int) -> str:
            """Refunds."""
            self.refunds.append(amount)
            return self.outcome()

        self.user, self.root = agent("user"), None
        self.build(refund)

    def outcome(self):
        return "refunded"

    def build(self, refund):
        clerk, till = assistant("clerk"), agent("till", function_map={"refund": refund})
        self.root = manager_of([self.user, clerk, till], rounds=3, name="chat_manager")

    def ask(self, messages):
        if isinstance(messages, str):
            return self.user.initiate_chat(self.root, message=messages).chat_history
        speaker, message = self.root.resume(messages)
        return speaker.initiate_chat(self.root, message=message, clear_history=False).chat_history


class Handoffs(Group):
    def outcome(self):
        from autogen.agentchat.group import AgentNameTarget, ReplyResult

        return ReplyResult(message="refunded", target=AgentNameTarget("closer"))

    def build(self, refund):
        from autogen.agentchat.group.patterns import DefaultPattern

        members = [assistant("clerk", functions=[refund]), assistant("closer")]
        self.root = DefaultPattern(members[0], members, user_agent=self.user)

    def ask(self, messages):
        from autogen.agentchat import initiate_group_chat

        return initiate_group_chat(self.root, messages)[0].chat_history


KINDS = [Group, pytest.param(Handoffs, marks=classic_only)]
CRASHES = {
    "waiting": ("approval_request", 1),
    "running": ("tool", 1),
    "finished": ("result", 2),
    "sent": ("send", 3),
}


def crash_and_go_on(model, log, kind, crash, approves=True):
    model.answer = lambda request: (
        calls("c1", tool="refund", amount=5) if request["messages"][-1]["content"] == "Refund" else "Done"
    )
    options = {"approve": ["refund"], "approver": lambda call: True} if approves else {}
    with lamport.attach((group := kind()).root, log=log, **options):
        group.ask("Refund")
    cut_after(log, *CRASHES[crash])
    earlier = lamport.read(log).history("user", "chat_manager")
    with lamport.attach((group := kind()).root, log=log, resume=True, **options), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "refund was interrupted")
        return group, earlier, group.ask(earlier)


def replayed(log, kind, earlier):
    with lamport.replay((group := kind()).root, log=log), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "refund was interrupted")
        group.ask("Refund")
        return group.ask(earlier)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("crash", "approves", "refunds", "told"),
    [
        ("waiting", True, [5], "refunded"),
        ("running", True, [], "Error: this call was interrupted"),
        ("finished", True, [], "refunded"),
        ("finished", False, [], "refunded"),
        ("sent", False, [], "refunded"),
    ],
)
def test_the_open_call_is_finished_and_runs_once(model, log, kind, crash, approves, refunds, told):
    group, earlier, history = crash_and_go_on(model, log, kind, crash, approves)
    assert group.refunds == refunds
    assert history[2]["content"].startswith(told)
    assert len({one.details["approval_id"] for one in events(log, "approval_request")}) == approves
    if kind is Handoffs:
        assert history[3]["name"] == ("clerk" if crash == "running" else "closer")
    assert lamport.check(log).ok
    assert replayed(log, kind, earlier) == history


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("crash", ["finished", "sent"])
def test_a_recording_that_took_the_call_for_a_new_one_replays(model, log, kind, crash):
    with (
        patch.object(GuardedCall, "_is_made_anew", return_value=True),
        patch.object(Scope, "may_finish_call", return_value=False),
    ):
        group, earlier, history = crash_and_go_on(model, log, kind, crash, approves=False)
    assert group.refunds == ([5] if kind is Group else [])
    assert replayed(log, kind, earlier) == history
