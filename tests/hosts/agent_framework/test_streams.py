"""A stream that its consumer leaves early must leave all as it would without the plugin."""

import asyncio
import gc
from contextlib import nullcontext, suppress

import pytest
from support.drivers.agent_framework import expert
from support.logs import events
from support.messages import calls
from support.workflows import finish

import autogen_lamport as lamport


def add(a: int, b: int) -> str:
    """Adds."""
    return "3"


async def begin_to_read(stream):
    async for update in stream:
        if update.contents:
            return


async def drops(start):
    await begin_to_read(start())


async def drops_in_a_cycle(start):
    held = [start()]
    held.append(held)
    await begin_to_read(held[0])


async def raises(start):
    with suppress(ConnectionError):
        async for update in start():
            if update.contents:
                raise ConnectionError


async def closes(start):
    async with start() as stream:
        await begin_to_read(stream)
    return (await stream.get_final_response()).text


def test_one_that_times_out_in_a_tool_gives_the_response_so_far(model, log):
    async def add(a: int, b: int) -> str:
        """Adds."""
        limit.reschedule(0)
        await asyncio.sleep(30)

    async def talk():
        nonlocal limit
        stream = agent.run("Hello", stream=True)
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as limit:
                await stream.get_final_response()
        return (await stream.get_final_response()).text

    agent, limit, model.answer = expert("bot", add), None, lambda asked: calls("c1") | {"content": "I look."}
    with lamport.attach(agent, log=log):
        assert finish(talk()) == "I look."
    assert finish(talk()) == "I look."


@pytest.mark.parametrize("first", ["one two three", calls("c1")], ids=["text", "call"])
@pytest.mark.parametrize("leave", [drops, drops_in_a_cycle, raises, closes])
def test_the_session_is_as_without_the_plugin(model, log, leave, first):
    async def talk(attached):
        session = (agent := expert("bot", add)).create_session()
        with lamport.attach(agent, log=log) if attached else nullcontext():
            said = await leave(lambda: agent.run("Hello", stream=True, session=session))
            for _ in range(3):
                gc.collect()
                await asyncio.sleep(0.01)
        return said, session.to_dict()["state"]

    def without_ids(state):
        history = state.get("in_memory", {}).get("messages", ())
        return [(one["role"], [part["type"] for part in one["contents"]]) for one in history]

    model.answer = lambda asked: first
    (bare, kept), (said, state) = finish(talk(False)), finish(talk(True))
    assert (said, without_ids(state)) == (bare, without_ids(kept))
    assert bool(without_ids(state)) == (said is not None)
    assert (len(events(log, "chat_end")), lamport.check(log).ok) == (1, True)
