"""Parallel tools change their session's state, and then their recorded results stand in."""

import asyncio
from functools import partial

import pytest
from agent_framework import Agent, ContextProvider, FunctionInvocationContext, function_middleware, tool
from support.drivers.agent_framework import expert, shared_client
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
    return "[hidden]" if text in ("state", "number", "order", "in_place", "changes", "at", "to") else text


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


def in_turn(*tools):
    """The shop calls these one after the other, and any other agent calls `fast`."""

    def answer(request):
        messages = request["messages"]
        plan = tools if messages[0]["content"].startswith("shop") else [("fast", {})]
        done = sum(message["role"] == "tool" for message in messages)
        return calls(f"id{len(plan)}{done}", tool=plan[done][0], **plan[done][1]) if plan[done:] else "Done"

    return answer


def state_after(opened, log, agent, task):
    session = agent.create_session(session_id="ann")
    session.state["cart"] = []
    with opened(agent, log=log):
        finish(agent.run(task, session=session))
    return session.state


def test_a_providers_tool_writes_on_after_a_recorded_change(model, log):
    class Notes(ContextProvider):
        async def before_run(self, *, context, state, **_):
            async def note(item: str) -> str:
                """Notes."""
                state.setdefault("items", []).append(item)
                return "noted"

            context.extend_tools(self.source_id, [tool(note)])

    def build():
        return Agent(shared_client(), "shop", name="shop", context_providers=[Notes("notes")])

    model.answer = in_turn(("note", {"item": "a"}), ("note", {"item": "b"}))
    state_after(lamport.attach, log, build(), "Go")
    cut_after(log, "result", 2)
    assert state_after(resumed, log, build(), None)["notes"] == {"items": ["a", "b"]}


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_agent_that_is_a_tool_and_shares_the_session_replays(model, log):
    def build():
        inner = Agent(shared_client(), "inner", name="inner", tools=[fast]).as_tool(propagate_session=True)
        return Agent(shared_client(), "shop", name="shop", tools=[slow, inner])

    model.answer = in_turn(("inner", {"task": "Buy"}), ("slow", {}))
    for opened in (lamport.attach, lamport.replay):
        assert state_after(opened, log, build(), "Go")["cart"] == ["fast", "slow"]
