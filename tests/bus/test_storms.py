"""Timeouts, retries, full queues, cascades and stops, on each transport."""

import asyncio
import gc
import tracemalloc

import pytest
from support.bus import Collector, echo, in_a_loop, inject, stall, tap_wire, until

import autogen_lamport as lamport
from autogen_lamport.bus import Bus, HopLimitExceeded, QueueFull, RequestTimeout, RunStopped


def test_the_defaults_are_bounded():
    settings = Bus(lamport.attach())._station.settings
    assert (settings.timeout, settings.queue_size, settings.on_full) == (5, 1000, "wait")


@in_a_loop
async def test_a_timeout_and_its_late_reply_are_logged(network):
    release = asyncio.Event()
    async with network.pair() as (near, far):
        await far.endpoint("b").handle("slow", lambda message: release.wait())
        with pytest.raises(RequestTimeout, match=r'a got no reply on "slow" from b in 0.1 s'):
            await near.endpoint("a").request("b", "slow", timeout=0.1)
        release.set()
        await near.drain()
    assert [event.kind for event in network.events("timeout")] == ["timeout"]
    assert [event.agent for event in network.events("receive") if event.details.get("late")] == ["a"]
    assert network.codes() == []


@in_a_loop
async def test_retries_keep_their_id_and_the_handler_runs_once(network):
    runs = []

    async def slow(message):
        runs.append(message.payload)
        await until(lambda: len(wire) >= 3)
        return "done"

    async with network.pair() as (near, far):
        await far.endpoint("b").handle("slow", slow)
        wire = tap_wire(near)
        reply = await near.endpoint("a").request("b", "slow", 1, timeout=0.1, retries=9, backoff=0.01)
    assert (reply.payload, runs, len(set(wire))) == ("done", [1], 1)
    assert {event.message_id for event in network.events("timeout")} == {reply.correlation_id}
    assert set(network.codes()) == {"duplicate-delivery"}
    assert network.check().ok


@in_a_loop
async def test_pauses_between_retries_are_random_and_double(network, monkeypatch):
    ranges = []
    monkeypatch.setattr("random.uniform", lambda low, high: ranges.append((low, high)) or 0)
    async with network.pair(timeout=0.2) as (near, far):
        await far.endpoint("b").handle("never", stall)
        with pytest.raises(RequestTimeout, match="at each of 4 attempts"):
            await near.endpoint("a").request("b", "never", timeout=0.02, retries=3, backoff=1)
    assert ranges[:3] == [(0, 1), (0, 2), (0, 4)]


@in_a_loop
async def test_a_duplicate_gets_the_stored_reply_within_the_window_and_is_never_run_again(network):
    runs = Collector()
    async with network.pair(duplicate_window=1.5) as (near, far):
        await far.endpoint("b").handle("once", runs)
        wire = tap_wire(near)
        await near.endpoint("a").request("b", "once", 1)
        await far.drain()  # the reply may come before its request is acknowledged
        for pause in (0, 1.6):
            await asyncio.sleep(pause)
            await inject(near, "b", wire[0])
            await near.drain()
    assert runs == [1]
    said = [
        found.message.rpartition("; ")[2] for found in network.check().findings if "b was" in found.message
    ]
    assert said == ["its stored reply is sent", "it is dropped"]


@in_a_loop
async def test_a_full_queue_makes_the_publisher_wait_drop_or_fail(network):
    release, got, healthy = asyncio.Event(), [], Collector()

    async def held(message):
        await release.wait()
        got.append(message.payload)

    async with network.pair(queue_size=2) as (near, far):
        a = near.endpoint("a")
        await far.endpoint("slow").subscribe("news", held)
        for number in (1, 2):
            await a.publish("news", number)
        await far.endpoint("healthy").subscribe("news", healthy)
        assert await a.publish("news", 3, on_full="drop") == ["healthy"]
        await until(lambda: healthy == [3])
        with pytest.raises(QueueFull, match=r"did not reach slow.*it did reach healthy"):
            await a.publish("news", 4, on_full="raise")
        await until(lambda: healthy == [3, 4])
        with pytest.raises(QueueFull):
            await a.publish("news", 5, timeout=0.1)
        with pytest.raises(QueueFull):
            await a.request("slow", "anything", on_full="raise")
        waiting = asyncio.ensure_future(a.publish("news", 6))
        await until(lambda: 6 in healthy)
        assert not waiting.done()
        release.set()
        await waiting
    assert (got, healthy) == ([1, 2, 6], [3, 4, 5, 6])
    assert [event.details["why"] for event in network.events("drop")] == ["the recipient's queue is full"] * 4
    assert network.codes() == ["undelivered"] * 4


@in_a_loop
async def test_the_hop_limit_ends_a_cascade_of_requests_or_of_publications(network):
    hops = []
    async with network.pair(max_hops=4) as (near, far):
        a, b = near.endpoint("a"), far.endpoint("b")
        for own, other in ((a, b), (b, a)):

            async def ask(message, own=own, other=other):
                return await own.request(other, "ask")

            async def tell(message, own=own, other=other):
                hops.append(message.hops)
                await own.publish(other.name)

            await own.handle("ask", ask)
            await own.subscribe(own.name, tell)
        with pytest.raises(HopLimitExceeded, match="max_hops=4"):
            await a.request(b, "ask")
        await a.publish("b")
        await near.drain()
    assert hops == [0, 1, 2, 3, 4]
    assert network.codes() == ["runaway"] * 2


@in_a_loop
async def test_memory_stays_flat_with_a_stalled_handler_and_retrying_callers(network, monkeypatch):
    async def storm(caller, start):
        async def one(number):
            with pytest.raises(RequestTimeout):
                await caller.request("b", "work", f"{number:01000}", timeout=0.002, retries=2, backoff=0.001)

        for first in range(start, start + 500, 50):
            await asyncio.gather(*map(one, range(first, first + 50)))
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    async with network.pair(queue_size=20, timeout=0.5) as (near, far):
        await far.endpoint("b").handle("work", stall)
        monkeypatch.setattr("autogen_lamport.run.journal._MOST_BUS_FINDINGS", 100)
        monkeypatch.setattr("autogen_lamport.log.bodies._PASSING_BODIES", 10)
        await storm(near.endpoint("a"), 0)
        tracemalloc.start()
        try:
            first, second = [await storm(near.endpoint("a"), start) for start in (2000, 4000)]
        finally:
            tracemalloc.stop()
        assert len(asyncio.all_tasks()) < 50
    assert second - first < 100_000, "a fifth of the payloads that were sent meanwhile"
    assert len(network.events("timeout")) == 3 * 1500
    assert network.check().ok


@in_a_loop
async def test_a_stop_reaches_every_run_releases_requests_and_holds_publications(network):
    got, release = [], asyncio.Event()

    async def held(message):
        await release.wait()
        got.append(message.payload)

    async with network.pair(timeout=0.5) as (near, far):
        a, b = near.endpoint("a"), far.endpoint("b")
        await b.subscribe("news", held)
        await far.endpoint("c").handle("never", stall)
        for number in (1, 2):
            await a.publish("news", number, timeout=5)
        asking = asyncio.ensure_future(a.request("c", "never", timeout=30))
        await until(lambda: far.run.clock("c") and far.run.clock("b"))
        await asyncio.to_thread(far.run.stop, "enough", by="b")
        stop = await near.until_stopped()
        assert (stop.reason, stop.by) == ("enough", "b")
        for call in (asking, a.publish("news", 3), b.request("c", "never")):
            with pytest.raises(RunStopped, match="enough"):
                await call
        release.set()
        await asyncio.sleep(0.1)
        assert got == [1]
        near.run.clear_stop()
        await until(lambda: got == [1, 2])
        assert far.run.stopped is None
    assert network.codes() == []


@in_a_loop
async def test_stop_commands_and_limits_count_on_the_bus(network):
    async with network.pair(attach={"limits": lamport.Limits(messages=50, empty=2)}) as (near, far):
        a = near.endpoint("a")
        await far.endpoint("b").handle("echo", echo)
        with pytest.raises(RunStopped, match="messages=50"):
            for _ in range(51):
                await a.request("b", "echo")
        await far.until_stopped()
        near.run.clear_stop()
        await until(lambda: not far.run.stopped)
        await a.broadcast("order", "/stop")
        await until(lambda: far.run.stopped)
        assert far.run.stopped.by == "a"
    assert network.check().ok


def hold_back_controls(bus, release):
    """Stops and their ends go by another stream than requests, which may be the slower one."""
    transport, offer = bus._station.transport, bus._station.transport.offer_to_run

    async def held(run_id, data, timeout):
        await release.wait()
        return await offer(run_id, data, timeout)

    transport.offer_to_run = held


@pytest.mark.parametrize("asker", ["near", "third"])
@in_a_loop
async def test_a_request_that_overtakes_the_end_of_a_stop_is_answered(nats, asker):
    got = Collector()
    async with nats.pair() as (near, far), nats.bus("third") as third:
        await far.endpoint("b").handle("echo", echo)
        await far.endpoint("b").subscribe("news", got)
        near.run.stop("wait")
        await until(lambda: far.run.stopped and third.run.stopped)
        obey, far._stops.obey = far._stops.obey, (late := []).append
        near.run.clear_stop()
        await until(lambda: late and not third.run.stopped)
        a = {"near": near, "third": third}[asker].endpoint("a")
        await a.publish("news", 1)
        assert (await a.request("b", "echo", 2)).payload == 2
        assert got == [1]
        far.run.stop("another")
        obey(*late)
        assert far.run.stopped.reason == "another"
    assert nats.check().ok


@in_a_loop
async def test_a_stop_that_was_cleared_before_a_request_does_not_cut_its_handler_off(nats):
    release = asyncio.Event()

    async def is_stopped(message):
        release.set()
        await until(lambda: arrived)
        return arrived[0]

    async with nats.pair() as (near, far):
        await far.endpoint("b").handle("stopped?", is_stopped)
        arrived, obey = [], far._stops.obey
        far._stops.obey = lambda envelope: (obey(envelope), arrived.append(bool(far.run.stopped)))
        hold_back_controls(near, release)
        near.run.stop("never mind")
        near.run.clear_stop()
        assert (await near.endpoint("a").request("b", "stopped?")).payload is False


@in_a_loop
async def test_a_stop_releases_the_requests_before_it_and_none_after_its_end(network):
    async with network.pair() as (near, far):
        a, release = near.endpoint("a"), asyncio.Event()
        await far.endpoint("b").handle("echo", echo)
        await far.endpoint("b").handle("slow", lambda message: release.wait())
        earlier = asyncio.ensure_future(a.request("b", "slow"))
        await until(lambda: far.run.clock("b"))
        for number in range(20):
            for _ in range(number % 3 + 1):
                near.run.stop("never mind")
                near.run.clear_stop()
            assert (await a.request("b", "echo", number)).payload == number
        with pytest.raises(RunStopped, match="never mind"):
            await earlier
        release.set()
    assert network.check().ok


@in_a_loop
async def test_a_run_that_never_heard_of_a_stop_passes_its_end_on(nats):
    async def ask_on(message):
        return (await far.endpoint("b").request("c", "echo", message.payload)).payload

    async with nats.pair() as (near, far), nats.bus("third") as third:
        await far.endpoint("b").handle("ask on", ask_on)
        await third.endpoint("c").handle("echo", echo)
        far._stops.obey = lambda envelope: None
        near.run.stop("wait")
        await third.until_stopped()
        third._stops.obey = lambda envelope: None
        near.run.clear_stop()
        near.run.stop("once more")
        near.run.clear_stop()
        assert (await near.endpoint("a").request("b", "ask on", 1)).payload == 1


@in_a_loop
async def test_a_request_ends_no_stop_that_its_sender_has_not_cleared(nats):
    async with nats.pair() as (near, far):
        await far.endpoint("b").handle("echo", echo)
        near.run.stop("first")
        await far.until_stopped()
        near.run.clear_stop()
        await until(lambda: not far.run.stopped)
        near._stops.obey = lambda envelope: None
        far.run.stop("second")
        with pytest.raises(RunStopped, match="the run of b is stopped"):
            await near.endpoint("a").request("b", "echo")
        assert far.run.stopped.reason == "second"


@in_a_loop
async def test_a_wait_ends_with_the_stop_that_was_cleared_at_once(network):
    async with network.pair() as (near, _):
        waiting = asyncio.ensure_future(near.until_stopped())
        await asyncio.sleep(0)
        near.run.stop("brief")
        near.run.clear_stop()
        assert (await waiting).reason == "brief"
        waiting = asyncio.ensure_future(near.until_stopped())
        await asyncio.sleep(0)
    assert await waiting is None


@in_a_loop
async def test_a_run_that_joins_during_a_stop_is_stopped_and_a_later_one_is_not(nats):
    async with nats.bus("first") as first:
        first.run.stop("enough")
        async with nats.bus("second") as second:
            assert (await second.until_stopped()).source == "bus"
    async with nats.bus("third") as third:
        await third.drain()
        assert third.run.stopped is None


@in_a_loop
async def test_a_stop_outlives_its_origin_and_is_told_again_after_a_resume(nats):
    async with nats.bus("stays") as stays:
        async with nats.bus("origin") as origin:
            origin.run.stop("enough")
            await stays.until_stopped()
        for resume in (False, True):
            async with nats.bus("late", {"resume": resume}) as late:
                assert (await late.until_stopped()).reason == "enough"
    assert nats.events("stop")[0].details["source"] == "call"


@in_a_loop
async def test_a_run_that_missed_the_end_of_a_stop_does_not_bring_it_back(nats):
    async with nats.bus("origin") as origin:
        away = lamport.attach()
        async with Bus(away, nats.url, namespace=nats.namespace) as bus:
            origin.run.stop()
            await bus.until_stopped()
        origin.run.clear_stop()
        await origin.drain()
        async with Bus(away, nats.url, namespace=nats.namespace):
            await until(lambda: away.stopped is None)
    assert len(nats.events("stop")) == 1
