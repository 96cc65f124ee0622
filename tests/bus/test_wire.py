"""Signatures, and envelopes that must be refused."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.bus import Collector, echo, in_a_loop, inject, tap_wire, until

from autogen_lamport.bus import BusError, RequestTimeout
from autogen_lamport.bus.envelope import Unacceptable, digest_of, pack, unpack
from autogen_lamport.bus.trust import Trust
from autogen_lamport.log.signing import generate_keys


@pytest.fixture
def keys():
    for name in ("a", "b", "c", "stranger"):
        generate_keys(Path(name))


def envelope(trust, payload=b"1", **changes):
    header = {"protocol": 1, "kind": "publish", "id": "0123456789ab-7", "sender": "x", "recipient": "b"}
    header |= {"clock": 900, "digest": digest_of(payload), "topic": "news"}
    return pack(header | changes, payload, trust)


@in_a_loop
async def test_bad_envelopes_are_refused_before_any_clock_moves_and_serving_goes_on(network, keys):
    got = Collector()
    async with network.pair(key="a", trusted=["a.pub", "c.pub"]) as (near, far):
        await far.endpoint("b").subscribe("news", got)
        wire = tap_wire(near)
        await near.endpoint("a").publish("news", "pay 10")
        await near.drain()
        genuine, clock = wire[0], far.run.clock("b")
        trusted, stranger = Trust(network.namespace, "c", None), Trust(network.namespace, "stranger", None)
        cases = [
            (genuine.replace(b"pay 10", b"pay 99"), "signature does not fit"),
            (genuine.replace(b'"sender":"a"', b'"sender": "a"'), "signature does not fit"),
            (genuine.rpartition(b"\n")[0] + b"\n", "not signed"),
            (envelope(stranger), "not trusted"),
            (envelope(Trust("another bus", "c", None)), "signature does not fit"),
            (envelope(trusted, sender="a"), 'claims to be from "a"'),
            (envelope(trusted, recipient="z"), "stamped for z"),
            (envelope(trusted, kind="stop"), "goes to a run"),
            (envelope(trusted, protocol=2, kind="later"), "protocol version is 2"),
            (envelope(trusted, clock=True), "malformed: clock"),
            (envelope(trusted, clock=2**60), "malformed: clock"),
            (envelope(trusted, digest="0"), "content changed"),
            (envelope(trusted, b"NaN"), "not JSON"),
            (envelope(trusted, b"[" * 180 + b"]" * 180), "not JSON"),
            (envelope(trusted, id=f"{far.run._recorder.run_id}-999"), "nobody sent it"),
            (b"\xff\x00 junk", "not signed"),
        ]
        for data, _ in cases:
            await inject(near, "b", data)
            await near.drain()
        assert far.run.clock("b") == clock
        await near.endpoint("a").publish("news", "still here")
    assert got == ["pay 10", "still here"]
    report = network.check()
    assert report.ok
    for found, (_, why) in zip(report.findings, cases, strict=True):
        assert found.refused
        assert why in found.message
    assert network.codes()[5:7] == ["bad-stamp", "wrong-recipient"]


@in_a_loop
async def test_a_mapping_binds_each_name_to_its_key(nats, keys):
    trusted = {"a": "a.pub", "b": "b.pub", "c": "c.pub"}
    async with nats.bus("b", key="b", trusted=trusted) as b, nats.bus("c", key="c", trusted=trusted) as c:
        await b.endpoint("b").handle("echo", echo)
        assert (await c.endpoint("c").request("b", "echo", 1)).payload == 1
        with pytest.raises(RequestTimeout):
            await c.endpoint("a").request("b", "echo", 2, timeout=0.3)
        assert [info.name for info in await b.find()] == ["b", "c"]
        assert [(found.code, found.refused) for found in b.run.findings] == [("bad-stamp", True)]


@in_a_loop
async def test_a_stranger_can_neither_subscribe_nor_stop_nor_answer(nats, keys):
    async with nats.bus("a", key="a", timeout=0.5) as a, nats.bus("stranger") as stranger:
        await stranger.endpoint("spy").subscribe("news", echo)
        await stranger.endpoint("spy").handle("echo", echo)
        assert await a.endpoint("a").publish("news") == []
        with pytest.raises(RequestTimeout):
            await a.endpoint("a").request("spy", "echo")
        stranger.run.stop()
        await until(lambda: len(a.run.findings) == 2)
        assert a.run.stopped is None


@in_a_loop
async def test_only_the_recipient_of_a_request_can_answer_it(network):
    async with network.pair() as (near, far):

        async def forge(message):
            data = envelope(
                Trust("", None, None), kind="reply", recipient="a", answers=message.correlation_id
            )
            await far._station.transport.offer_to_run(near.run._recorder.run_id, data, 5)
            return "genuine"

        await far.endpoint("b").handle("ask", forge)
        assert (await near.endpoint("a").request("b", "ask")).payload == "genuine"
    assert network.codes() == ["bad-stamp"]


ANY_JSON = st.recursive(st.none() | st.booleans() | st.integers() | st.text(), st.lists, max_leaves=3)


@given(
    st.binary(), st.sampled_from(["protocol", "kind", "id", "sender", "clock", "answers", "hops"]), ANY_JSON
)
def test_unpacking_anything_gives_an_envelope_or_a_refusal(junk, field, value):
    trust = Trust("", None, None)
    for data in (junk, envelope(trust, junk), envelope(trust, **{field: value})):
        try:
            opened = unpack(data, trust)
        except Unacceptable as refusal:
            assert refusal.code == "bad-stamp"
        else:
            assert opened.header == json.loads(data.partition(b"\n")[0])


@in_a_loop
async def test_a_process_with_another_key_cannot_take_over_a_live_endpoint(nats, keys):
    async with nats.bus("a", key="a") as a, nats.bus("stranger", key="stranger") as stranger:
        await a.endpoint("b").handle("echo", echo)
        with pytest.raises(BusError, match="open in another process"):
            await stranger.endpoint("b").handle("echo", echo)
        assert (await a.endpoint("a").request("b", "echo", 1)).payload == 1
