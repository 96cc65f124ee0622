"""Parallel tools change their session's state, and then their recorded results stand in."""

import asyncio
from functools import partial

import pytest
from agent_framework import FunctionInvocationContext, function_middleware
from support.drivers.agent_framework import expert
from support.messages import calls
from support.refunds import cut_after
from support.workflows import finish

import autogen_lamport as lamport

resumed = partial(lamport.attach, resume=True)


async def slow(context: FunctionInvocationContext) -> str:
    """Buys."""
    await asyncio.sleep(0.05)
    context.session.state["cart"].append("slow")
    return "bought"


async def fast(context: FunctionInvocationContext) -> str:
    """Buys."""
    context.session.state["cart"].append("fast")
    return "bought"


def shop(opened, log, task="Buy", middleware=None, **options):
    session = (agent := expert("shop", slow, fast)).create_session(session_id="ann")
    session.state["cart"] = []
    with opened(agent, log=log, **options):
        finish(agent.run(task, session=session, middleware=middleware))
    return session.state["cart"]


def both(order=("slow", "fast")):
    asked = {"tool_calls": [calls(name, tool=name)["tool_calls"][0] for name in order]}
    return lambda request: "Done" if request["messages"][-1]["role"] == "tool" else {"content": None} | asked


def hide_the_formats_words(text):
    return "[hidden]" if text in ("state", "number", "changes", "at", "to") else text


@pytest.mark.parametrize("options", [{}, {"redact": hide_the_formats_words, "allow_redacted": True}])
def test_they_are_repeated_as_they_happened(model, log, options):
    model.answer = both()
    assert shop(lamport.attach, log, **options) == shop(lamport.replay, log, **options) == ["fast", "slow"]
    cut_after(log, "model", -1)
    assert shop(resumed, log, None, **options) == ["fast", "slow"]


@pytest.mark.parametrize("approves_at_once", [True, False])
def test_a_call_that_had_waited_runs_on_what_the_later_one_left(model, log, approves_at_once):
    async def guarded(call):
        return await asyncio.sleep(0.2, True)

    model.answer = both(("fast", "slow"))
    assert shop(lamport.attach, log, approve="fast", approver=guarded) == ["slow", "fast"]
    cut_after(log, "result", 2)
    approver = (lambda call: True) if approves_at_once else guarded
    assert shop(resumed, log, None, approver=approver) == ["slow", "fast"]


def test_a_middlewares_own_changes_are_not_made_twice(model, log):
    @function_middleware
    async def audit(context, call_next):
        context.session.state["cart"].append("seen")
        await call_next()

    model.answer = both()
    assert shop(lamport.attach, log, middleware=[audit]).count("seen") == 2
    with pytest.warns(RuntimeWarning, match="a middleware ran beside it"):
        assert shop(lamport.replay, log, middleware=[audit]) == ["seen", "seen"]
