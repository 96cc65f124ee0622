"""A user with the permissions that docs/bus.md lists, and with each of them taken away."""

import asyncio
import json
import re

import pytest
from support.bus import Collector, Network, echo, eventually, in_a_loop, until
from support.logs import ROOT
from support.nats_server import Server

from autogen_lamport.bus import BusError

USER = {"user": "u", "password": "pw1"}


def documented():
    text = (ROOT / "docs" / "bus.md").read_text()
    rows = re.findall(r"^\| (publish|subscribe) \| `([^`]+)` \|", text, re.MULTILINE)
    assert rows
    return rows


def config(network, without=None, deny=(), limits=""):
    rules = {"publish": {"allow": []}, "subscribe": {"allow": []}}
    for action, subject in documented():
        if (action, subject) != without:
            rules[action]["allow"].append(subject.replace("NAMESPACE", network.namespace))
    if deny:
        rules["publish"]["deny"] = [subject.replace("NAMESPACE", network.namespace) for subject in deny]
    user = f"{{user: u, password: pw1, permissions: {json.dumps(rules, indent=1)}}}"
    return f"accounts {{ A {{ jetstream {{ max_file: 1GB\n {limits} }}, users: [{user}] }} }}"


@pytest.fixture
def serve(tmp_path):
    started = []

    def serve(**options):
        network = Network(split=True)
        started.append(server := Server(tmp_path / "store", config=config(network, **options)).start())
        network.url = server.url
        return network, server

    yield serve
    for server in started:
        server.kill()


async def flood(sender):
    """Enough for the server to ask for flow control."""
    for _ in range(8):
        await sender.publish("news", "x" * 900_000)


@pytest.mark.parametrize("limits", ["", "max_bytes_required: true"])
@in_a_loop
async def test_the_documented_permissions_are_enough_for_everything(serve, limits, caplog):
    got, (network, server) = Collector(), serve(limits=limits)
    async with network.bus("gone", **USER) as gone:
        for name in ("old", "w"):
            await gone.endpoint(name, durable=True).subscribe("news", got)
    async with network.pair(queue_size=50, **USER) as (near, far):
        sender = near.endpoint("a")
        await near.forget("old")
        await far.endpoint("w", can="echo").handle("echo", echo)
        await far.endpoint("w").subscribe("news", got)
        assert await near.find("echo")
        await flood(sender)
        assert await sender.broadcast("news") == ["w"]
        await near.drain(10)
        assert not caplog.messages
        server.restart(config(network, limits=limits))
        assert (await sender.request("w", "echo", 1)).payload == 1
        near.run.stop("done")
        await far.until_stopped()
    assert len(got) == 9
    assert "refused" not in caplog.text


@pytest.mark.parametrize(("action", "subject"), documented())
@in_a_loop
async def test_each_documented_permission_is_needed_and_named_when_it_is_missing(
    serve, action, subject, caplog
):
    network, _ = serve(without=(action, subject))
    named = f'"{subject.replace("NAMESPACE", network.namespace)}"'
    try:
        async with network.pair(timeout=1, **USER) as (near, far):
            await far.endpoint("w").subscribe("news", Collector())
            if named not in caplog.text:
                await flood(near.endpoint("a"))
                await near.drain(0.5)
    except BusError as error:
        assert named in f"{error} {caplog.text}"
    assert re.search(f"may not {action} to .*{re.escape(named)}", caplog.text)


@pytest.mark.parametrize(
    ("without", "why"),
    [
        (("publish", "$JS.API.>"), r'may not publish to "\$JS\.API\.STREAM\.CREATE\.lamport_N\w+_DIRECTORY"'),
        (("subscribe", "_INBOX.>"), r'may not subscribe to "_INBOX\.>"'),
        (("subscribe", "lamport.NAMESPACE.>"), r'may not subscribe to "lamport\.\w+\.poke\.'),
        (("publish", "lamport.NAMESPACE.>"), r'may not publish to "lamport\.\w+\.directory\.'),
    ],
)
@in_a_loop
async def test_a_bus_that_cannot_work_does_not_open_and_says_why_at_once(serve, without, why):
    network, _ = serve(without=without)
    with pytest.raises(BusError, match=why):
        await asyncio.wait_for(network.bus(**USER).__aenter__(), 3)


@in_a_loop
async def test_a_refused_acknowledgement_is_named_and_the_queue_empties_once_it_is_allowed(serve, caplog):
    got, (network, server) = Collector(), serve(without=("publish", "$JS.ACK.>"))
    async with network.bus(**USER) as bus:
        await bus.endpoint("w").subscribe("news", got)
        for number in range(3):
            await bus.endpoint("a").publish("news", number)
        with pytest.raises(BusError, match=r'refused an acknowledgement.*may not publish to "\$JS\.ACK\.>"'):
            await bus.drain(0.3)
        server.reload(config(network))
        await bus.drain(10)
    assert got == [0, 1, 2]
    assert caplog.text.count("refused an acknowledgement") == 1


@in_a_loop
async def test_a_refused_queue_is_named_to_its_sender_and_a_refused_reply_in_a_warning(serve, caplog):
    network, _ = serve(deny=["lamport.NAMESPACE.queue.shut", "lamport.NAMESPACE.run.*"])
    async with network.bus(timeout=0.5, **USER) as bus:
        await bus.endpoint("shut").subscribe("news", echo)
        await bus.endpoint("w").handle("echo", echo)
        sender, why = bus.endpoint("a"), r'did not reach shut: .* publish to "lamport\.\w+\.queue\.shut"'
        with pytest.raises(BusError, match=why):
            await sender.publish("news", timeout=60)
        with pytest.raises(BusError, match=why):
            await sender.request("shut", "echo", timeout=60)
        with pytest.raises(BusError, match=r'got no reply.* publish to "lamport\.\w+\.run\.'):
            await sender.request("w", "echo")
    assert "replies and stops have to wait: the server refused" in caplog.text


@in_a_loop
async def test_subscriptions_that_were_taken_away_come_back_with_their_permission(serve, caplog):
    network, server = serve()
    async with network.bus(**USER) as bus:
        await bus.endpoint("w").handle("echo", echo)
        server.reload(config(network, without=("subscribe", "_INBOX.>")))
        await until(lambda: 'may not subscribe to "_INBOX.>"' in caplog.text)
        server.reload(config(network))
        assert (await eventually(lambda: bus.endpoint("a").request("w", "echo", 1))).payload == 1
