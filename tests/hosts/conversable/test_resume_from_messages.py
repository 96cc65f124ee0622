"""A group that is given its messages again, by the host's own means, after a crash within a tool's turn."""

import json
import warnings
from contextlib import nullcontext
from functools import partial
from itertools import takewhile
from unittest.mock import patch

import pytest
from autogen.coding import CodeResult, MarkdownCodeExtractor
from support.agents import agent, assistant, classic_only, manager_of
from support.logs import events, records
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
    earlier = lamport.read(log).history("chat_manager")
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


class Till(Group):
    """It runs code too, and its chats go on until both orders are refunded."""

    def build(self, refund):
        class Shell:
            code_extractor = MarkdownCodeExtractor()

            def execute_code_blocks(self, code_blocks):
                return CodeResult(exit_code=0, output=refund(int(code_blocks[0].code)))

            def restart(self):
                """It keeps nothing."""

        till = agent("till", function_map={"refund": refund}, code_execution_config={"executor": Shell()})
        self.root = manager_of([self.user, assistant("clerk"), till], rounds=6, name="chat_manager")


ASKS = {
    "same id": lambda amount: calls("call_0", tool="refund", amount=amount),
    "code": lambda amount: f"```sh\n{amount}\n```",
    "legacy": lambda amount: {
        "content": None,
        "function_call": {"name": "refund", "arguments": f'{{"amount": {amount}}}'},
    },
}
GUARDS = {"approve": ["refund", "code"], "approver": lambda call: True}


def crash_in_the_till(model, log, asks, kind, count):
    def answer(request):
        done = sum("refunded" in str(message["content"]) for message in request["messages"])
        return ASKS[asks](done + 1) if done < 2 else "Done"

    model.answer = answer
    with lamport.attach((group := Till()).root, log=log, **GUARDS):
        group.ask("Refund")
    assert group.refunds == [1, 2]
    cut_after_record(log, [one for one in records(log) if is_of(one, kind, "till")][count - 1])


def is_of(record, kind, name):
    return (record.get("kind"), record.get("agent")) == (kind, name)


def cut_after_record(log, last):
    lines = log.read_bytes().splitlines(keepends=True)
    end = next(count for count, line in enumerate(lines, 1) if json.loads(line).get("seq") == last["seq"])
    log.write_bytes(b"".join(lines[:end]))


def go_on_in_the_till(log):
    earlier = lamport.read(log).history("chat_manager")
    with lamport.attach((group := Till()).root, log=log, resume=True, **GUARDS):
        return group.refunds, earlier, group.ask(earlier)


@pytest.mark.filterwarnings("ignore:.* was interrupted")
@pytest.mark.parametrize("crash", ["running", "result", "send"])
@pytest.mark.parametrize(("asks", "count"), [("same id", 2), ("code", 1), ("code", 2), ("legacy", 1)])
def test_an_earlier_result_does_not_settle_it_nor_does_it_need_an_id(model, log, asks, count, crash):
    start = "code" if asks == "code" else "tool"
    crash_in_the_till(model, log, asks, start if crash == "running" else crash, count)
    model.answer = lambda request: "Done"
    refunds, earlier, history = go_on_in_the_till(log)
    assert refunds == []
    assert ("interrupted" if crash == "running" else "refunded") in history[len(earlier)]["content"]
    assert replayed(log, Till, earlier) == history


def test_the_same_call_runs_if_it_is_a_new_one_that_never_started(model, log):
    model.answer = lambda request: ASKS["same id"](1)
    with lamport.attach((group := Till()).root, log=log, **GUARDS):
        group.ask("Refund")
    cut_after_record(log, [one for one in records(log) if is_of(one, "local", "till")][1])
    model.answer = lambda request: "Done"
    assert go_on_in_the_till(log)[0] == [1]


@pytest.mark.parametrize("first_crash", ["result", "send"])
def test_a_second_crash_before_the_chat_is_under_way_loses_nothing(model, log, first_crash):
    crash_in_the_till(model, log, "same id", first_crash, 2)
    model.answer = lambda request: "Done"
    crashed_at, (_, earlier, history) = records(log)[-1]["seq"], go_on_in_the_till(log)
    whole = log.read_bytes()
    later = [one for one in map(json.loads, whole.splitlines()) if one.get("seq", 0) > crashed_at]
    for record in takewhile(lambda one: one["kind"] != "speaker", later):
        log.write_bytes(whole)
        cut_after_record(log, record)
        refunds, _, again = go_on_in_the_till(log)
        assert (refunds, again[len(earlier)]) == ([], history[len(earlier)]), record
        assert lamport.check(log).ok, record


def test_a_replay_says_that_the_process_died_while_the_messages_were_given(model, log):
    crash_in_the_till(model, log, "same id", "result", 1)
    go_on_in_the_till(log)
    cut_after_record(log, next(one for one in records(log) if "restored" in one))
    _, earlier, history = go_on_in_the_till(log)
    with lamport.replay((group := Till()).root, log=log):
        group.ask("Refund")
        with pytest.raises(
            lamport.LamportError, match="died while chat_manager was being given its messages"
        ):
            group.ask(earlier)
        assert group.ask(earlier) == history


@pytest.mark.parametrize("asks", ["same id", "code"])
def test_a_recording_in_which_an_earlier_result_settled_it_replays(model, log, asks):
    crash_in_the_till(model, log, asks, "send", 2)
    with patch("autogen_lamport.run.unanswered_tools._Start.is_asked_for_in", return_value=False):
        refunds, earlier, history = go_on_in_the_till(log)
    assert refunds == [2]
    assert replayed(log, Till, earlier) == history


@pytest.mark.parametrize("crash", ["result", "send"])
def test_code_that_a_new_task_asks_for_again_gets_no_old_output(model, log, crash):
    crash_in_the_till(model, log, "code", crash, 1)
    model.answer = lambda request: (
        ASKS["code"](1) if request["messages"][-1]["content"] == "Again" else "Done"
    )
    notes = [{"role": "user", "name": "user", "content": text} for text in ("```text\nnote\n```", "Again")]
    with lamport.attach((group := Till()).root, log=log, resume=True, **GUARDS):
        group.ask([*lamport.read(log).history("chat_manager")[:1], *notes])
    assert group.refunds == [1]


@classic_only
def test_the_groups_logged_messages_lead_to_the_same_requests_as_the_last_result(model, log):
    def requests(opened, earlier):
        model.bodies.clear()
        model.script(calls("c1", tool="refund", amount=5), "Done", "Welcome")
        with opened((group := Handoffs()).root):
            history = group.ask("Refund")
        with opened((group := Handoffs()).root):
            group.ask([*earlier(history), {"role": "user", "name": "user", "content": "Thanks"}])
        return model.requests

    attached = partial(lamport.attach, log=log, resume=True)
    assert requests(attached, lambda _: lamport.read(log).history("chat_manager")) == requests(
        nullcontext, list
    )
