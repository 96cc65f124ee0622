"""A call that waits for approval within an agent that is a tool."""

import asyncio
import re
from contextlib import suppress

import pytest
from support import any_host
from support.any_host import AGENTCHAT, CONVERSABLE, Helpdesk
from support.logs import events, records
from support.messages import calls
from support.refunds import Shop, answer, cut_after, finish, pending, until

import autogen_lamport as lamport
from autogen_lamport.patterns import a_reflect
from autogen_lamport.run.limits import messages_in

pytestmark = [
    pytest.mark.skipif(CONVERSABLE, reason="there a turn does not begin anew"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]


@pytest.fixture(autouse=True)
def _delegates_each_amount(model):
    def delegates(request):
        task, *later = request["messages"][1:]
        left = task["content"].split()[1 + sum(said["role"] == "tool" for said in later) :]
        is_due = task["content"].startswith("Delegate") and left
        return calls(f"c{len(left)}", tool="clerk", task=f"Refund {left[0]}") if is_due else answer(request)

    model.answer = delegates


def new():
    clerk = Shop(name="clerk")
    desk = Helpdesk(any_host.as_tool(clerk.bot), **{"alone": True} if AGENTCHAT else {})
    desk.bot._max_tool_iterations, desk.refunds = 3, clerk.refunds
    return desk


def talk(log, text):
    options = {"approve": "refund", "approver": lambda call: True}
    with lamport.attach(*(desk := new()).everyone, log=log, resume=True, **options):
        return desk.refunds, finish(desk.say(text))


@pytest.mark.parametrize("crashes", [1, 2])
@pytest.mark.parametrize("task", ["Delegate 50", "Delegate 40 50", "Delegate 50 50"])
def test_only_that_call_is_made_after_a_crash(model, log, task, crashes):
    for text in (task, None)[:crashes]:
        talk(log, text)
        cut_after(log, "approval_request", -1)
    model.bodies.clear()
    refunds, said = talk(log, None)
    assert (refunds, "refunded 50" in said) == ([50], True)
    assert [request["messages"][-1]["role"] for request in model.requests] == ["tool", "tool"]
    assert lamport.check(log).ok
    with lamport.replay(*(desk := new()).everyone, log=log):
        for text in (task, None)[:crashes]:
            with suppress(IndexError):  # a chat that the crash cuts off has no last message
                finish(desk.say(text))
        assert finish(desk.go_on()) == said


def test_the_call_around_it_is_not_reported_after_a_close(log):
    async def leave():
        with lamport.attach(*(desk := new()).everyone, log=log, approve="refund") as run:
            chat = asyncio.ensure_future(desk.say("Delegate 50"))
            await pending(run)
        await asyncio.gather(chat, return_exceptions=True)

    finish(leave())
    assert (talk(log, None)[0], lamport.check(log).findings) == ([50], [])


@pytest.mark.parametrize(("after", "live"), [("approval_request", [50]), ("tool", [])])
def test_a_fork_of_the_resumed_turn_repeats_no_call(log, after, live):
    talk(log, "Delegate 40 50")
    cut_after(log, "approval_request", -1)
    talk(log, None)
    last = events(log, after)[-1].seq + (after == "tool")  # its result
    with lamport.replay(*(desk := new()).everyone, log=log, live_after=last, approver=lambda call: True):
        with suppress(IndexError):
            finish(desk.say("Delegate 40 50"))
        assert "refunded 50" in finish(desk.go_on())
    assert desk.refunds == live


def test_the_call_around_two_is_not_reported_while_one_still_waits(model, log):
    async def leave():
        with lamport.attach(*(desk := new()).everyone, log=log, approve="refund") as run:
            chat = asyncio.ensure_future(desk.say("Delegate both"))
            run.approve((await pending(run, 2))[0].id, by="alice")
            await until(lambda: len(events(log, "result")) == 3)
        await asyncio.gather(chat, return_exceptions=True)

    model.script(calls("c1", tool="clerk", task="Both"), calls("r1", "r2", tool="refund", amount=40))
    finish(leave())
    assert lamport.check(log).findings == []


def cut_after_the_last_refund(log):
    last = [event for event in events(log, "tool") if event.details["tool"] == "refund"][-1]
    results = [event.details["of"] for event in events(log, "result")]
    cut_after(log, "result", results.index(last.seq) + 1)


def test_equal_calls_of_two_delegations_each_have_their_result(log):
    talk(log, "Delegate 50 50")
    cut_after_the_last_refund(log)
    assert talk(log, "Delegate 50 50")[0] == []


def test_no_call_is_reported_after_a_second_crash(log):
    talk(log, "Delegate 50")
    cut_after(log, "approval_request")
    talk(log, None)
    cut_after_the_last_refund(log)
    assert (talk(log, "Delegate 50")[0], lamport.check(log).findings) == ([], [])


def test_an_agent_that_finished_beside_the_waiting_call_does_not_act_again(model, log):
    def pay() -> str:
        """Pays."""
        return "paid"

    def answers(request):
        if request["messages"][-1]["content"] != "Both":
            return answer(request)
        own, delegated = calls("p", tool="pay"), calls("c", tool="clerk", task="Refund 40")
        return own | {"tool_calls": own["tool_calls"] + delegated["tool_calls"]}

    async def go(text, requests):
        clerk = Shop(name="clerk")
        desk = Helpdesk(pay, any_host.as_tool(clerk.bot), **{"alone": True} if AGENTCHAT else {})
        with lamport.attach(*desk.everyone, log=log, resume=True, approve="pay") as run:
            chat = asyncio.ensure_future(desk.say(text))
            await until(lambda: len(events(log, "approval_request")) == requests)
            await until(lambda: len(events(log, "result")) >= 5)
            run.approve((await pending(run)).id, by="alice")
            await chat
        return clerk.refunds

    model.answer = answers
    assert finish(go("Both", 1)) == [40]
    cut_after(log, "result", 5)
    finish(go(None, 2))
    cut_after(log, "approval_request", 2)
    assert finish(go(None, 3)) == []


@pytest.mark.filterwarnings("ignore:refund was interrupted")
def test_a_pattern_repeats_neither_of_two_equal_calls(model, log):
    def reflect():
        with lamport.attach(log=log, resume=True) as run:
            (shop := Shop(**{"alone": True} if AGENTCHAT else {})).bot._max_tool_iterations = 3
            finish(a_reflect(run, "Pay twice", author=shop.bot, verify=lambda draft: []))
        return shop.refunds

    def twice(request):
        done = sum(said["role"] == "tool" for said in request["messages"])
        return calls(f"c{done}", tool="refund", amount=5) if done < 2 else "Done"

    model.answer = twice
    assert reflect() == [5, 5]
    cut_after(log, "tool", 2)
    assert reflect() == []


def leave_the_second_waiting(log):
    talk(log, "Delegate 40 50")
    cut_after(log, "approval_request", 2)


@pytest.mark.parametrize("restarts", [False, True])
def test_going_on_during_a_stop_loses_neither_the_task_nor_its_answers(model, log, restarts):
    leave_the_second_waiting(log)
    model.bodies.clear()
    options = {"log": log, "resume": True, "approver": lambda call: True}
    with lamport.attach(*(desk := new()).everyone, **options) as run:
        run.stop()
        with suppress(IndexError), pytest.warns(RuntimeWarning, match="stop"):
            finish(desk.go_on())
        run.clear_stop()
        refunds, said = (None, None) if restarts else (desk.refunds, finish(desk.go_on()))
    if restarts:
        refunds, said = talk(log, None)
    assert (refunds, "refunded 50" in said, len(model.bodies)) == ([50], True, 2)
    with lamport.replay(*(desk := new()).everyone, log=log) as run:
        with suppress(IndexError):
            finish(desk.say("Delegate 40 50"))
        with suppress(IndexError), pytest.warns(RuntimeWarning, match="stop"):
            finish(desk.go_on())
        run.clear_stop()
        assert finish(desk.go_on()) == said


def test_a_budget_counts_the_messages_of_a_step_that_begins_anew_once(log):
    talk("whole", "Delegate 40 50")
    limits = lamport.Limits(messages=messages_in(records("whole")) + 1, scope="log")
    leave_the_second_waiting(log)
    options = {"log": log, "resume": True, "approver": lambda call: True, "limits": limits}
    with lamport.attach(*(desk := new()).everyone, **options) as run:
        finish(desk.go_on())
        assert (desk.refunds, run.stopped) == ([50], None)
    with lamport.attach(*(desk := new()).everyone, **options) as run, suppress(IndexError):
        finish(desk.say("Hello"))
    assert run.stopped.limit == "messages"


def test_a_call_gets_no_result_that_only_redact_has_made_its_own(model, log):
    def request(text):
        options = {"redact": lambda text: re.sub(r"(?<= )[45]000\b", "0", text), "allow_redacted": True}
        with lamport.attach(*(shop := Shop()).everyone, log=log, resume=True, **options):
            return shop.refunds, finish(shop.say(text))

    request("Refund 4000")
    cut_after_the_last_refund(log)
    with pytest.warns(RuntimeWarning, match="redact has hidden"):
        refunds, said = request("Refund 5000")
    assert (refunds, "Skipped as a repeat" in said, request("Refund 5000")[0]) == ([], True, [5000])


def test_a_budget_counts_those_of_a_step_that_a_new_task_has_dropped(log):
    leave_the_second_waiting(log)
    talk(log, "Hello")
    limits = lamport.Limits(messages=messages_in(records(log)), scope="log")
    with lamport.attach(*new().everyone, log=log, resume=True, limits=limits) as run:
        assert run.stopped.limit == "messages"
