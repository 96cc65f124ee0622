"""Accounts that demand a size of each stream, and reserve it against their storage."""

import asyncio
from contextlib import suppress

import pytest
from support.bus import Collector, Network, echo, in_a_loop, operator, sized
from support.nats_server import Server

from autogen_lamport.bus import BusError, HandlerError, PayloadError, QueueFull

USER = {"user": "u", "password": "pw1"}
REQUIRED = "max_bytes_required: true"


def account(limits):
    return f"accounts {{ A {{ jetstream {{ {limits} }}, users: [{{user: u, password: pw1}}] }} }}"


@pytest.mark.parametrize(
    ("limits", "store_limits"),
    [
        ("", ""),
        (", max_file: 10MB", ""),
        (", max_file: 1GB, disk_max_stream_bytes: 4MB", ""),
        ("", "max_file_store: 50MB"),
    ],
    ids=["no limit", "a small account", "a limit for each stream", "a small server"],
)
@in_a_loop
async def test_a_dozen_endpoints_work_and_their_streams_serve_the_next_run(tmp_path, limits, store_limits):
    with Server(tmp_path / "store", config=account(REQUIRED + limits), store_limits=store_limits) as server:
        network = Network(server.url)
        for run, queue_size in enumerate([1000, 10]):
            async with (
                network.bus(f"near{run}", queue_size=queue_size, **USER) as near,
                network.bus(f"far{run}", queue_size=queue_size, **USER) as far,
            ):
                for number in range(12):
                    await far.endpoint(f"w{number}").handle("echo", echo)
                    assert (await near.endpoint("a").request(f"w{number}", "echo", 1)).payload == 1
                assert (await near.endpoint("a").request("w0", "echo", "x" * 500_000)).payload
    assert network.codes() == []


@in_a_loop
async def test_other_accounts_reserve_nothing(tmp_path):
    with Server(tmp_path / "store", config=account("max_file: 10MB")) as server:
        async with Network(server.url).bus(**USER) as bus, operator(server.url, **USER) as js:
            await bus.endpoint("w").handle("echo", echo)
            assert [stream.config.max_bytes for stream in await js.streams_info()] == [-1] * 3


@in_a_loop
async def test_streams_without_a_size_stay_usable_when_the_account_begins_to_demand_one(tmp_path):
    got = Collector()
    with Server(tmp_path / "store", config=account("max_file: 10MB")) as server:
        network = Network(server.url)
        async with network.bus("first", **USER) as bus:
            await bus.endpoint("w", durable=True).subscribe("x", got)
        async with network.bus("lead", **USER) as bus:
            await bus.endpoint("a").publish("x", 1)
        server.reload(account(f"{REQUIRED}, max_file: 10MB"))
        await asyncio.sleep(0.3)
        async with network.bus("second", queue_size=5, **USER) as bus, operator(server.url, **USER) as js:
            await bus.endpoint("w", durable=True).subscribe("x", got)
            await bus.endpoint("new").publish("x", 2)
            assert (await js.stream_info(network.stream("QUEUE_new"))).config.max_bytes > 0
            assert (await js.stream_info(network.stream("QUEUE_w"))).config.max_msgs == 5
    assert got == [1, 2]


@in_a_loop
async def test_a_small_stream_refuses_what_it_cannot_hold_and_drops_nothing(tmp_path):
    got, gate = [], asyncio.Event()

    async def slow(message):
        await gate.wait()
        got.append(message.payload[0])

    with Server(tmp_path / "store", config=account(f"{REQUIRED}, max_file: 1MB")) as server:
        async with Network(server.url).bus(**USER) as bus:
            await bus.endpoint("w").subscribe("x", slow)
            await bus.endpoint("w").handle("sized", sized)
            sender, sent = bus.endpoint("a"), []
            with pytest.raises(PayloadError, match="too small"):
                await sender.publish("x", "x" * 500_000)
            with pytest.raises(HandlerError, match=r"PayloadError.*too small"):
                await sender.request("w", "sized", 500_000)
            with pytest.raises(QueueFull):
                for number in range(50):
                    await sender.publish("x", [number, "x" * 20_000], on_full="raise")
                    sent.append(number)
            gate.set()
    assert got == sent != []


@in_a_loop
async def test_two_processes_that_fill_a_queue_to_its_last_byte_push_nothing_out(tmp_path):
    got, sent = Collector(), []

    async def fill(sender):
        for length in range(700, 0, -20):  # some size nearly fits what is left
            with suppress(QueueFull):
                while True:
                    payload = f"{sender.name} {length} {len(sent)}".ljust(length)
                    await sender.publish("x", payload, on_full="raise")
                    sent.append(payload)

    with Server(tmp_path / "store", config=account(f"{REQUIRED}, max_file: 500KB")) as server:
        network = Network(server.url, split=True)
        async with network.bus("first", **USER) as bus:
            await bus.endpoint("w", durable=True).subscribe("x", got)
        async with network.pair(**USER) as (near, far):
            await asyncio.gather(fill(near.endpoint("a")), fill(far.endpoint("b")))
            await far.endpoint("w", durable=True).subscribe("x", got)
    assert len(sent) > 20
    assert sorted(got) == sorted(sent)


@in_a_loop
async def test_an_account_with_nothing_left_says_so_and_forgetting_makes_room(tmp_path):
    with Server(tmp_path / "store", config=account(f"{REQUIRED}, max_file: 200KB")) as server:
        network = Network(server.url)
        async with network.bus("first", **USER) as bus:
            with pytest.raises(BusError, match="no storage is left to reserve"):
                for number in range(10):
                    await bus.endpoint(f"w{number}").handle("echo", echo)
        async with network.bus("second", **USER) as bus:
            await bus.forget("w0")
            await bus.endpoint("new").handle("echo", echo)


@in_a_loop
async def test_runs_that_have_left_do_not_fill_the_directory(tmp_path):
    with Server(tmp_path / "store", config=account(f"{REQUIRED}, max_file: 10MB")) as server:
        network = Network(server.url)
        async with network.bus("stays", **USER) as stays, operator(server.url, **USER) as js:
            await stays.endpoint("w", can="stay").handle("echo", echo)
            directory = await js.stream_info(network.stream("DIRECTORY"))
            await js.update_stream(directory.config, max_bytes=2000)
            for number in range(25):
                async with network.bus(f"run{number}", **USER) as bus:
                    assert await bus.find("stay")
