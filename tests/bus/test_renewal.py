"""Consumers, streams and deliveries that are lost while the connection stays up."""

import asyncio
import time

import pytest
from support.bus import Collector, Network, echo, eventually, in_a_loop, operator, until
from support.bus_proxy import Proxy
from support.nats_server import Server

from autogen_lamport.bus.jetstream.store import Store


class Gated(Collector):
    """A handler that does not end until its gate opens."""

    def __init__(self):
        self.gate = asyncio.Event()

    async def __call__(self, message):
        self.append(message.payload)
        await self.gate.wait()


@in_a_loop
async def test_a_deleted_consumer_is_renewed_and_each_message_is_handled_once_in_order(nats, caplog):
    ends_before, ends_after = Gated(), Gated()
    async with nats.pair() as (near, far), operator(nats.url) as js:
        await far.endpoint("w").subscribe("x", ends_before)
        await far.endpoint("w").subscribe("y", ends_after)

        async def publish(numbers):
            for number in numbers:
                await near.endpoint("a").publish("x", number)
                await near.endpoint("b").publish("y", number)

        await publish(range(5))
        await until(lambda: ends_before and ends_after)
        await js.delete_consumer(nats.stream("QUEUE_w"), "endpoint")
        ends_before.gate.set()  # so its acknowledgements go nowhere
        await publish(range(5, 10))
        await until(lambda: "is renewed: its heartbeats stopped" in caplog.text, 10)
        ends_after.gate.set()
        await near.drain(10)
    assert ends_before == ends_after == list(range(10))
    assert set(nats.codes()) <= {"duplicate-delivery"}


@pytest.mark.parametrize("whole_stream", [False, True])
@in_a_loop
async def test_replies_and_stops_come_again_after_their_consumer_or_stream_is_deleted(nats, whole_stream):
    async with nats.pair() as (near, far), operator(nats.url) as js:
        await far.endpoint("w").handle("echo", echo)
        if whole_stream:
            await js.delete_stream(nats.stream("RUNS"))
        else:
            for consumer in await js.consumers_info(nats.stream("RUNS")):
                await js.delete_consumer(nats.stream("RUNS"), consumer.name)
        assert (await near.endpoint("a").request("w", "echo", 1, timeout=10)).payload == 1
        near.run.stop("done")
        assert (await asyncio.wait_for(far.until_stopped(), 10)).reason == "done"


@in_a_loop
async def test_a_deleted_queue_is_made_anew_and_an_old_acknowledgement_removes_nothing_from_it(nats, caplog):
    old, new = Gated(), Gated()
    async with nats.pair() as (near, far), operator(nats.url) as js:
        await far.endpoint("w").subscribe("old", old)
        await far.endpoint("w").subscribe("new", new)
        await near.endpoint("a").publish("old", 1)
        await until(lambda: old)
        await js.delete_stream(nats.stream("QUEUE_w"))
        await near.endpoint("a").publish("new", 2, timeout=10)  # it gets the number that the old one had
        old.gate.set()
        await until(lambda: new)
        await asyncio.sleep(0.1)
        assert (await js.stream_info(nats.stream("QUEUE_w"))).state.messages == 1
        new.gate.set()
    assert (old, new) == ([1], [2])
    assert f"the stream {nats.stream('QUEUE_w')} was gone" in caplog.text


@pytest.mark.parametrize("loss", ["delete_stream", "purge_stream"])
@in_a_loop
async def test_old_and_new_runs_find_each_other_after_the_directory_is_lost(nats, loss):
    async with nats.bus("old") as old, operator(nats.url) as js:
        for topic in "abcdef":  # so it has read further than the new stream will reach
            await old.endpoint("o", can="old").subscribe(topic, echo)
        await getattr(js, loss)(nats.stream("DIRECTORY"))
        async with nats.bus("new") as new:
            await new.endpoint("n", can="new").subscribe("news", echo)
            assert await new.find("old", timeout=10)
            assert await old.find("new", timeout=10)
            assert await old.endpoint("o").publish("news") == ["n"]


@in_a_loop
async def test_a_directory_that_nobody_else_makes_anew_comes_back(nats):
    async with nats.bus() as bus, operator(nats.url) as js:
        await bus.endpoint("w").handle("echo", echo)
        await js.delete_stream(nats.stream("DIRECTORY"))

        async def subscribed():
            await bus.endpoint("w").subscribe("news", echo)
            return await bus.endpoint("w").publish("news")

        assert await eventually(subscribed, 4) == ["w"]


@in_a_loop
async def test_a_subscription_made_while_the_directory_comes_back_is_kept(nats, monkeypatch):
    async def subscribes_meanwhile(*arguments):
        monkeypatch.setattr(Store, "put", put)
        subscribing.append(asyncio.ensure_future(bus.endpoint("w").subscribe("news", echo)))
        await asyncio.sleep(0.2)
        return await put(*arguments)

    async def has_begun():
        return subscribing

    subscribing, put = [], Store.put
    async with nats.bus() as bus, operator(nats.url) as js:
        await bus.endpoint("w").handle("echo", echo)
        monkeypatch.setattr(Store, "put", subscribes_meanwhile)
        await js.delete_stream(nats.stream("DIRECTORY"))
        await (await eventually(has_begun))[0]
        await asyncio.sleep(0.5)  # for the rest of the run's entries
        async with nats.bus("other") as other:
            assert await other.endpoint("o").publish("news") == ["w"]


@in_a_loop
async def test_a_run_whose_pokes_are_lost_still_learns_of_a_newcomer(nats, nats_server):
    async with Proxy(nats_server) as proxy, nats.bus("new") as new:
        proxy.lose = lambda frame: b".poke." in frame
        nats.url = proxy.url
        async with nats.bus("old") as old:
            await new.endpoint("n", can="new").subscribe("news", echo)
            assert await old.find("new", timeout=5)
            proxy.lose = lambda frame: False


@pytest.mark.parametrize("lost", [3, 9], ids=["in the middle", "the last"])
@in_a_loop
async def test_a_delivery_that_is_lost_on_the_way_comes_again_in_its_place(nats, nats_server, lost):
    got, losses = Collector(), []

    def lose(frame):
        if not losses and b'"number %d"' % lost in frame:
            losses.append(frame)
            return True
        return False

    async with Proxy(nats_server) as proxy, nats.bus("near") as near:
        proxy.lose, nats.url = lose, proxy.url
        async with nats.bus("far") as far:
            await far.endpoint("w").subscribe("x", got)
            for number in range(10):
                await near.endpoint("a").publish("x", f"number {number}")
            await near.drain(10)
    assert losses
    assert got == [f"number {number}" for number in range(10)]


@in_a_loop
async def test_a_409_status_renews_the_consumer(nats, nats_server, caplog):
    got = Collector()
    async with Proxy(nats_server) as proxy:
        nats.url = proxy.url
        async with nats.bus() as bus:
            await bus.endpoint("w").subscribe("x", got)
            await bus.endpoint("a").publish("x", 1)
            await bus.drain()
            proxy.send_status("409 Consumer Deleted")
            await until(lambda: "is renewed: the server said 409 Consumer Deleted" in caplog.text, 5)
            await bus.endpoint("a").publish("x", 2)
    assert got == [1, 2]


@in_a_loop
async def test_a_process_that_comes_back_leaves_its_queue_to_the_one_that_took_over(
    nats, nats_server, caplog
):
    first, second = Collector(), Collector()
    async with Proxy(nats_server) as proxy, nats.bus("second") as successor:
        nats.url = proxy.url
        async with nats.bus("first") as original:
            await original.endpoint("w").subscribe("x", first)
            proxy.cut()
            await asyncio.sleep(0.1)
            await successor.endpoint("w").subscribe("x", second)
            proxy.is_cut = False
            await until(lambda: "another process has taken" in caplog.text, 10)
            for number in range(5):
                await successor.endpoint("a").publish("x", number)
            await successor.drain(5)
    assert (first, second) == ([], list(range(5)))


@in_a_loop
async def test_a_blocked_event_loop_renews_nothing(nats, caplog):
    async with nats.bus() as bus:
        await bus.endpoint("w").handle("echo", echo)
        time.sleep(3.5)
        await asyncio.sleep(0.3)
        assert (await bus.endpoint("a").request("w", "echo", 1)).payload == 1
    assert not caplog.messages


@in_a_loop
async def test_a_server_that_was_frozen_goes_on_with_each_message_handled_once(tmp_path):
    got = Gated()
    with Server(tmp_path / "store") as server:
        async with Network(server.url).pair(timeout=15) as (near, far):
            await far.endpoint("w").subscribe("x", got)
            await near.endpoint("a").publish("x", 0)
            server.freeze()
            publishing = asyncio.gather(*(near.endpoint("a").publish("x", n) for n in range(1, 5)))
            got.gate.set()
            await asyncio.sleep(3.5)
            server.thaw()
            await publishing
            await near.drain(10)
    assert got == list(range(5))
