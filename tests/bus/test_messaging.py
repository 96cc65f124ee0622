"""Requests, publications, broadcasts and discovery, on each transport."""

import asyncio
import datetime
import threading
import time

import pytest
from pydantic import BaseModel, Field
from support.bus import Collector, echo, in_a_loop, stall, until

import autogen_lamport as lamport
from autogen_lamport.bus import Bus, BusError, HandlerError, PayloadError, RequestTimeout


class Query(BaseModel):
    table: str
    since: datetime.date


@in_a_loop
async def test_a_reply_carries_its_requests_id_and_the_clocks_follow_the_rule(network):
    seen = []

    async def answer(message):
        seen.append(message)
        return {"rows": 42}

    async with network.pair() as (near, far):
        await far.endpoint("analyst").handle("query", answer)
        near.run.note("lead", "prepare")
        reply = await near.endpoint("lead").request("analyst", "query", {"table": "sales"})
        assert (near.run.clock("lead"), far.run.clock("analyst")) == (5, 4)
    (request,) = seen
    assert (request.payload, request.sender, request.topic) == ({"table": "sales"}, "lead", "query")
    assert (reply.payload, reply.sender, reply.kind) == ({"rows": 42}, "analyst", "reply")
    assert reply.correlation_id == request.correlation_id == request.stamp.message_id
    assert (request.stamp.clock, reply.stamp.clock) == (2, 4)
    assert network.codes() == network.check().notes == []


@in_a_loop
async def test_concurrent_requests_each_get_their_own_reply(network):
    async def slowly(message):
        await asyncio.sleep((20 - message.payload) / 500)
        return message.payload

    async with network.pair() as (near, far):
        await far.endpoint("b").handle("echo", slowly)
        replies = await asyncio.gather(*(near.endpoint("a").request("b", "echo", n) for n in range(20)))
    assert [reply.payload for reply in replies] == list(range(20))
    assert network.codes() == []


@in_a_loop
async def test_a_publication_reaches_subscribers_and_a_broadcast_everyone_else(network):
    subscriber, other_topic, catch_all = Collector(), Collector(), Collector()
    async with network.pair() as (near, far):
        sender = near.endpoint("sender")
        await far.endpoint("b").subscribe("ready", subscriber)
        await far.endpoint("c").subscribe("other", other_topic)
        await far.endpoint("c").on_broadcast(catch_all)
        await far.endpoint("deaf").handle("echo", echo)
        assert await sender.publish("ready", 1) == ["b"]
        assert await sender.publish("nobody cares", 2) == []
        assert sorted(await sender.broadcast("ready", 3)) == ["b", "c", "deaf"]
        await near.drain()
        await far.endpoint("b").unsubscribe("ready")
        assert await sender.publish("ready", 4) == []
    assert (subscriber, other_topic, catch_all) == ([1, 3], [], [3])
    assert [event.data for event in network.events("drop")] == [2, 4]
    assert network.codes() == []


@in_a_loop
async def test_order_is_kept_per_sender_and_subscriber_across_topics_and_through_a_full_queue(network):
    done = []

    async def take(message):
        await asyncio.sleep(message.payload % 3 / 1000)
        done.append((message.sender, message.payload))

    async def count(message):
        return sum(sender == message.sender for sender, _ in done)

    async def send_all(sender):
        await asyncio.gather(*(sender.publish("xy"[n % 2], n, timeout=30) for n in range(60)))
        return (await sender.request("sink", "count", timeout=30)).payload

    async with network.pair(queue_size=7) as (near, far):
        sink = far.endpoint("sink")
        for topic in "xy":
            await sink.subscribe(topic, take)
        await sink.handle("count", count)
        assert await asyncio.gather(*(send_all(near.endpoint(name)) for name in "ab")) == [60, 60]
    for name in "ab":
        assert [n for sender, n in done if sender == name] == list(range(60))
    assert network.codes() == []


@in_a_loop
async def test_a_handler_may_ask_another_and_the_log_shows_the_chain(network):
    async with network.pair() as (near, far):
        a, b, c = near.endpoint("a"), far.endpoint("b"), near.endpoint("c")

        async def ask_c(message):
            return (await b.request(c, "echo", message.payload + 1)).payload * 10

        await c.handle("echo", echo)
        await b.handle("ask", ask_c)
        assert (await a.request(b, "ask", 1)).payload == 20
    log = lamport.read(*network.logs)
    assert [(event.peer, event.agent) for event in log.why(log.events[-1])] == [
        ("a", "b"), ("b", "c"), ("c", "b"), ("b", "a"),
    ]  # fmt: skip


@in_a_loop
async def test_two_subscribers_that_ask_each_other_do_not_deadlock(network):
    answers = []
    async with network.pair() as (near, far):
        ends = {"a": near.endpoint("a"), "b": far.endpoint("b")}
        for name, endpoint in ends.items():

            async def ask_back(message, endpoint=endpoint):
                await asyncio.sleep(0.05)
                answers.append((await endpoint.request(message.sender, "echo", 1, timeout=3)).payload)

            await endpoint.handle("echo", echo)
            await endpoint.subscribe(f"for {name}", ask_back)
        await asyncio.gather(ends["a"].publish("for b"), ends["b"].publish("for a"))
        await near.drain()
        await far.drain()
    assert answers == [1, 1]


@in_a_loop
async def test_a_stalled_a_blocking_and_a_failing_handler_hold_up_no_other_endpoint(network, caplog):
    got, release = Collector(), threading.Event()

    async def fail(message):
        raise KeyError("no such table")

    async with network.pair(timeout=0.5) as (near, far):
        await far.endpoint("stalled").subscribe("news", stall)
        await far.endpoint("blocking").subscribe("news", lambda message: release.wait(20))
        await far.endpoint("failing").subscribe("news", fail)
        await far.endpoint("failing").handle("query", fail)
        await far.endpoint("healthy").subscribe("news", got)
        for number in range(3):
            await near.endpoint("a").publish("news", number, timeout=5)
        await until(lambda: got == [0, 1, 2], 5)
        with pytest.raises(
            HandlerError, match=r"failing failed on .query.: KeyError: 'no such table'"
        ) as caught:
            await near.endpoint("a").request("failing", "query", timeout=5)
        release.set()
    assert (caught.value.endpoint, caught.value.error_type) == ("failing", "KeyError")
    assert [event.details.get("error") for event in network.events("handled")].count("KeyError") == 3
    assert "no such table" in caplog.text
    assert [event.agent for event in network.events("abandoned")] == ["stalled"]
    assert network.codes() == ["undelivered"] * 2


@in_a_loop
async def test_a_request_that_nobody_can_handle_says_why(network):
    async with network.pair() as (near, far):
        await far.endpoint("b").handle("echo", echo)
        with pytest.raises(HandlerError, match="NoHandler: it handles echo"):
            await near.endpoint("a").request("b", "ecoh")
        with pytest.raises(RequestTimeout, match=r"no such endpoint has joined the bus \(it has: a, b\)"):
            await near.endpoint("a").request("bb", "echo", timeout=0.2)
    assert network.codes() == ["undelivered"]


@in_a_loop
async def test_a_request_waits_for_its_recipient_to_join(network):
    async with network.pair() as (near, far):
        asking = asyncio.ensure_future(near.endpoint("a").request("late", "echo", 7))
        await asyncio.sleep(0.1)
        await far.endpoint("late").handle("echo", echo)
        assert (await asking).payload == 7
    assert network.codes() == []


@in_a_loop
async def test_endpoints_are_found_by_what_they_declare(network):
    async with network.pair() as (near, far):
        far.endpoint("sql", can=["query", "plot"], requires="database", produces="rows")
        far.endpoint("web", can="query", produces="pages")
        await far.find()

        async def names(*can, **wanted):
            return [info.name for info in await near.find(*can, **wanted)]

        assert await names("query") == ["sql", "web"]
        assert await names(["query", "plot"]) == await names(requires="database") == ["sql"]
        assert await names("query", produces="pages") == ["web"]
        assert await names("q") == []
        asyncio.get_running_loop().call_later(0.1, lambda: far.endpoint("new", can="fly"))
        assert await names("fly", timeout=5) == ["new"]


@in_a_loop
async def test_models_cross_as_json_and_are_parsed_where_one_is_given(network):
    query = Query(table="销售", since=datetime.date(2024, 2, 29))
    async with network.pair() as (near, far):
        a = near.endpoint("a")
        await far.endpoint("b").handle("year", lambda message: message.payload.since.year, model=Query)
        await far.endpoint("b").handle("echo", echo)
        assert (await a.request("b", "year", query)).payload == 2024
        assert (await a.request("b", "echo", query, model=Query)).payload == query
        assert (await a.request("b", "echo", [query])).payload == [{"table": "销售", "since": "2024-02-29"}]
        with pytest.raises(HandlerError, match="the payload is no Query: since: Field required"):
            await a.request("b", "year", {"table": "t"})
    assert network.codes() == []


@in_a_loop
async def test_any_json_value_and_any_name_crosses_unchanged(network):
    values = [
        None,
        "",
        "a\nb\u2028",
        2**80,
        -0.5,
        {"$": "text", "value": 1},
        {"role": "tool"},
        "x" * 200,
        "x" * 200,
    ]
    names = ["a.b", "a_2eb", "*", ">", "$SYS", "A b\r\n", "a.B", "评审" * 100]
    async with network.pair() as (near, far):
        for name in names:
            await far.endpoint(name).handle(name, lambda message, name=name: [name, message.payload])
        for name in names:
            for value in values:
                assert (await near.endpoint("asker").request(name, name, value)).payload == [name, value]
    assert network.codes() == []
    assert [event.message["content"] for event in network.events("receive")][: 2 * len(values) : 2] == values


@in_a_loop
async def test_a_payload_that_is_no_json_or_too_large_is_refused_at_its_sender(network):
    cycle = []
    cycle.append(cycle)
    async with network.pair() as (near, far):
        await far.endpoint("b").handle("huge", lambda message: "x" * 2**20)
        await far.endpoint("b").handle("odd", lambda message: object())
        a = near.endpoint("a")
        for payload in (b"x", {1: 2}, float("nan"), {1}, cycle, "\ud800", datetime.date.today()):
            with pytest.raises(PayloadError, match="must be a JSON value"):
                await a.request("b", "odd", payload)
        with pytest.raises(PayloadError, match=r"1,048,578 bytes .* this bus takes 1,048,576"):
            await a.request("b", "odd", "x" * 2**20)
        assert near.run.clock("a") == 0
        for topic in ("huge", "odd"):
            with pytest.raises(HandlerError, match="PayloadError"):
                await a.request("b", topic)
    assert network.codes() == []


@in_a_loop
async def test_leaving_the_block_lets_queued_messages_be_handled(network):
    got = Collector()
    async with network.pair() as (near, far):
        await far.endpoint("b").subscribe("news", got)
        for number in range(50):
            await near.endpoint("a").publish("news", number)
    assert got == list(range(50))


@in_a_loop
async def test_wrong_use_gets_a_clear_error():
    run = lamport.attach()
    for options, text in [
        ({"timeout": 0}, "`timeout` is not valid"),
        ({"on_full": "block"}, "`on_full` is not valid"),
        ({"timout": 1}, "no option `timout`"),
        ({"url": "nats://127.0.0.1:9", "pasword": "x"}, "an option `pasword`"),
        ({"trusted": []}, "needs `key`"),
    ]:
        with pytest.raises(lamport.LamportError, match=text):
            Bus(run, **options)
    bus = Bus(run)
    a = bus.endpoint("a")
    with pytest.raises(BusError, match="not open yet"):
        await a.publish("x")
    async with bus:
        await a.handle("drain", lambda message: bus.drain())
        with pytest.raises(BusError, match="already"):
            await a.handle("drain", echo)
        with pytest.raises(HandlerError, match="wait for itself"):
            await a.request(a, "drain")
        with pytest.raises(BusError, match="above 0"):
            await a.request(a, "drain", timeout=float("inf"))
        started = time.monotonic()
    assert time.monotonic() - started < 1
    with pytest.raises(BusError, match="closed"):
        await a.publish("x")


def test_a_bus_in_one_process_replays(log):
    async def program(run, number):
        async with Bus(run) as bus:
            await bus.endpoint("b").handle("echo", echo)
            await asyncio.gather(*(bus.endpoint("a").request("b", "echo", number + n) for n in range(3)))

    with lamport.attach(log=log) as run:
        asyncio.run(program(run, 1))
    with lamport.replay(log=log) as run:
        asyncio.run(program(run, 1))
    with pytest.raises(lamport.ReplayDivergence), lamport.replay(log=log) as run:
        asyncio.run(program(run, 2))


@in_a_loop
async def test_a_request_does_not_overtake_a_publication_to_several(network):
    order = Collector()
    async with network.pair() as (near, far):
        a = near.endpoint("a")
        await far.endpoint("other").subscribe("config", echo)
        await far.endpoint("b").subscribe("config", order)
        await far.endpoint("b").handle("work", order)
        await a.publish("config", 0)
        await asyncio.gather(
            *(a.publish("config", n) if n % 3 == 1 else a.request("b", "work", n) for n in range(1, 10))
        )
    assert order == list(range(10))


@in_a_loop
async def test_many_blocked_threads_hold_up_no_other_endpoint(network):
    release = threading.Event()
    async with network.pair() as (near, far):
        await far.endpoint("slow").handle("work", lambda message: release.wait(30))
        await far.endpoint("quick").handle("work", lambda message: "done")
        blocked = asyncio.gather(*(near.endpoint("a").request("slow", "work", timeout=30) for _ in range(40)))
        await until(lambda: far.run.clock("slow") > 40)
        assert (await near.endpoint("a").request("quick", "work")).payload == "done"
        release.set()
        await blocked


class Falsy(Exception):
    def __len__(self):
        return 0


@pytest.mark.parametrize("error", [StopIteration, Falsy, BaseException, SystemExit, asyncio.CancelledError])
@in_a_loop
async def test_any_error_of_a_handler_reaches_the_requester(error):
    def fail(message):
        raise error

    async with Bus(lamport.attach()) as bus:
        await bus.endpoint("b").handle("fail", fail)
        with pytest.raises(HandlerError, match=error.__name__):
            await bus.endpoint("a").request("b", "fail")


@in_a_loop
async def test_a_model_with_aliases_is_read_by_its_own_class():
    class OneWay(BaseModel):
        user_id: int = Field(0, serialization_alias="userId")

    class BothWays(BaseModel):
        user_id: int = Field(alias="userId")

    async with Bus(lamport.attach()) as bus:
        await bus.endpoint("b").handle("echo", echo)
        for sent in (OneWay(user_id=1), BothWays(userId=1)):
            assert (await bus.endpoint("a").request("b", "echo", sent, model=type(sent))).payload == sent
