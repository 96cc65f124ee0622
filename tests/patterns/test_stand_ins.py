import asyncio
import threading

import pytest
from support.any_host import FRAMEWORK, expert
from support.bus import in_a_loop, until
from support.patterns import after_a_tool, asked, cast, critique, plan

import autogen_lamport as lamport
from autogen_lamport.bus import Bus
from autogen_lamport.patterns import a_delegate, a_review, review

pytestmark = pytest.mark.skipif(FRAMEWORK, reason="its agents cannot be served")


def look(at: str) -> str:
    """Looks."""
    return "seen"


async def program(bus):
    speed, lead = await lamport.stand_in(bus, "speed"), expert("lead")
    options = {"author": "coder", "reviewers": [speed, expert("security")]}
    return [
        await a_review(bus.run, "first", **options),
        await asyncio.to_thread(review, bus.run, "second", **options),
        await a_delegate(bus.run, "Job.", lead=lead, workers={speed: "timing"}),
    ]


@in_a_loop
async def test_a_served_agent_takes_part_afresh_with_its_tools_and_the_asker_replays_alone(network, model):
    cast(model, speed=after_a_tool(critique(0.5)), security=critique(1), lead=[plan(("a", "timing")), "done"])
    async with network.pair() as (near, far):
        await lamport.serve(far, expert("speed", look))
        live = await program(near)
    assert [one.by for one in live[0].reviews] == ["speed", "security"] and live[1].approved
    assert (live[2].answer, live[2].tasks[0].outputs) == ("done", critique(0.5))
    assert ["first" in one for one in asked(model, "speed")] == [True] * 2 + [False] * 4
    assert network.codes() == [], network.check()
    if network.split:
        model.forget()
        with lamport.replay(log="near.jsonl") as run:
            async with Bus(run) as bus:
                assert await program(bus) == live
        assert not model.requests


@in_a_loop
async def test_a_stand_in_for_the_author_is_refused_and_so_is_blocking_the_bus(model):
    with lamport.attach() as run:
        async with Bus(run) as bus:
            await lamport.serve(bus, coder := expert("coder"))
            remote = await lamport.stand_in(bus, "coder")
            for author in (coder, remote, "coder"):
                with pytest.raises(lamport.ProtocolViolation, match="coder is the author"):
                    await a_review(run, "x", author=author, reviewers=[remote])
            with pytest.raises(lamport.LamportError, match="would block the bus"):
                review(run, "x", author="somebody", reviewers=[remote])


@in_a_loop
async def test_a_reply_that_came_after_its_timeout_replays(nats, model):
    def look(at: str) -> str:
        """Looks."""
        may_return.wait(20)
        return "seen"

    async def reviewed(bus):
        reviewers = [await lamport.stand_in(bus, "speed", timeout=1), expert("security")]
        return await a_review(bus.run, "first", author="coder", reviewers=reviewers)

    cast(model, speed=after_a_tool(critique(0.5)), security=critique(1))
    may_return = threading.Event()
    async with nats.pair() as (near, far):
        await lamport.serve(far, expert("speed", look))
        live = await reviewed(near)
        may_return.set()
        await until(lambda: any("late" in event.details for event in nats.events("receive")))
    async with lamport.replay(log="near.jsonl") as run, Bus(run) as bus:
        assert await reviewed(bus) == live
