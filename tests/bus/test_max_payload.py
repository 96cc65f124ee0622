"""A server whose max_payload changes while the bus is open."""

import asyncio

import pytest
from support.bus import Collector, Network, echo, eventually, in_a_loop, sized, until
from support.nats_server import Server

from autogen_lamport.bus import HandlerError, PayloadError

SMALL, LARGE = "max_payload: 65536", "max_payload: 1048576"
BIG = "x" * 100_000


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path / "store", config=LARGE) as server:
        yield server


@in_a_loop
async def test_the_limit_shrinks_and_grows_with_each_reconnection(server):
    network = Network(server.url, split=True)
    async with network.pair() as (near, far):
        asker = near.endpoint("a")
        await far.endpoint("w").handle("echo", echo)
        await far.endpoint("w").handle("sized", sized)
        server.restart(SMALL)
        await asker.request("w", "echo", 1)
        with pytest.raises(PayloadError, match="65,536"):
            await asker.request("w", "echo", BIG)
        with pytest.raises(HandlerError, match=r"PayloadError.*65,536"):
            await asker.request("w", "sized", len(BIG))
        await far.drain(5)
        server.restart(LARGE)
        await asker.request("w", "echo", 1)
        assert (await asker.request("w", "echo", BIG)).payload == BIG
    assert set(network.codes()) <= {"duplicate-delivery"}


@in_a_loop
async def test_what_waited_to_be_sent_fails_at_once_and_holds_nothing_up(server):
    got, network = Collector(), Network(server.url, split=True)
    async with network.pair(timeout=20) as (near, far):
        asker = near.endpoint("a")
        await far.endpoint("w").handle("echo", echo)
        await far.endpoint("w").subscribe("news", got)
        await near.find()
        server.freeze()
        calls = [asker.publish("news", BIG), asker.request("w", "echo", BIG), asker.publish("news", "small")]
        waiting = asyncio.gather(*calls, return_exceptions=True)
        await asyncio.sleep(0.1)
        server.restart(SMALL)
        published, asked, small = await asyncio.wait_for(waiting, 10)
    assert isinstance(published, PayloadError)
    assert "may not have reached w" in str(published)
    assert isinstance(asked, PayloadError)
    assert "did not reach w" in str(asked)
    assert "max_payload is now 65,536" in str(asked)
    assert (small, got) == (["w"], ["small"])
    assert len(network.events("drop")) == 2


@in_a_loop
async def test_what_was_still_in_the_clients_buffer_does_not_end_the_connection(server):
    async with Network(server.url).bus(timeout=20) as bus:
        await bus.endpoint("w").handle("echo", echo)
        askers = [bus.endpoint(f"a{number}") for number in range(16)]
        await bus.find()
        server.freeze()
        calls = []
        for asker in askers:  # more than the socket takes
            calls.append(asyncio.ensure_future(asker.request("w", "echo", BIG * 9)))
            await asyncio.sleep(0.01)
        server.restart(SMALL)
        errors = await asyncio.wait_for(asyncio.gather(*calls, return_exceptions=True), 10)
        assert {type(error) for error in errors} == {PayloadError}
        assert (await askers[0].request("w", "echo", 1)).payload == 1


@in_a_loop
async def test_a_reply_that_waited_for_the_server_becomes_an_error(server):
    async def answer(message):
        server.restart(SMALL)
        return BIG

    async with Network(server.url, split=True).pair(timeout=10) as (near, far):
        await far.endpoint("w").handle("big", answer)
        with pytest.raises(HandlerError, match="max_payload is now 65,536") as caught:
            await near.endpoint("a").request("w", "big")
        await far.drain(5)
    assert caught.value.error_type == "PayloadError"


@in_a_loop
async def test_a_stored_reply_that_no_longer_fits_becomes_an_error_without_a_second_run(server):
    runs, network = [], Network(server.url)

    async def answer(message):
        runs.append(message)
        server.kill()
        return BIG

    async with network.bus("lead") as lead:
        async with network.bus("worker", timeout=0.3) as worker:
            await worker.endpoint("w").handle("big", answer)
            asking = asyncio.ensure_future(lead.endpoint("a").request("w", "big", timeout=15))
            await until(lambda: runs)
        server.restart(SMALL)
        async with network.bus("worker", {"resume": True}) as worker:
            await worker.endpoint("w").handle("big", answer)
            with pytest.raises(HandlerError, match=r"PayloadError.*65,536"):
                await asking
            await worker.drain(5)
    assert len(runs) == 1
    assert set(network.codes()) <= {"duplicate-delivery", "undelivered"}


@in_a_loop
async def test_a_limit_that_a_reload_lowers_does_not_end_the_connection_for_good(server):
    async with Network(server.url).bus() as bus:
        await bus.endpoint("w").handle("echo", echo)
        server.reload(SMALL)

        async def is_too_large():
            try:
                await bus.endpoint("a").request("w", "echo", BIG)
            except PayloadError:
                return True
            return False

        await eventually(is_too_large, 4)
        assert (await bus.endpoint("a").request("w", "echo", 1)).payload == 1


@in_a_loop
async def test_an_accounts_own_limit_counts(tmp_path, caplog):
    config = (
        "accounts { A { jetstream: on, limits { max_payload: 65536 }, users: [{user: u, password: pw1}] } }"
    )
    with Server(tmp_path / "store", config=config) as server:
        async with Network(server.url).bus(user="u", password="pw1") as bus:
            await bus.endpoint("w").handle("echo", echo)
            with pytest.raises(PayloadError, match="65,536"):
                await bus.endpoint("a").request("w", "echo", BIG)
    assert not caplog.messages
