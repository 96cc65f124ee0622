"""Closing and draining a bus whose server is down."""

import asyncio
import time

import pytest
from support.bus import Network, echo, in_a_loop, until
from support.nats_server import Server

from autogen_lamport.bus import BusError

TIMEOUT = 1.5
SLACK = 1  # for a busy machine

either_way = pytest.mark.parametrize("down", [Server.kill, Server.freeze], ids=["killed", "frozen"])


@pytest.fixture
def server(tmp_path):
    with Server(tmp_path / "store") as server:
        yield server


@either_way
@in_a_loop
async def test_closing_keeps_to_its_timeout_and_says_what_was_not_sent(server, down, caplog):
    network, tasks_before = Network(server.url), asyncio.all_tasks()
    async with network.bus(timeout=TIMEOUT) as bus:
        senders = [bus.endpoint(f"a{number}") for number in range(30)]
        await bus.endpoint("w").subscribe("news", echo)
        await bus.find()
        down(server)
        await asyncio.sleep(0.1)
        big = "x" * 400_000  # together more than a socket takes
        calls = [sender.request("w", "ask", big, timeout=60) for sender in senders]
        calls += [senders[0].publish("news", number, timeout=60) for number in range(100)]
        pending = [asyncio.ensure_future(call) for call in calls]
        await asyncio.sleep(0.1)
        started = time.monotonic()
    assert time.monotonic() - started < TIMEOUT + SLACK
    assert all(isinstance(call.exception(), BusError) for call in pending)
    assert asyncio.all_tasks() == tasks_before
    assert "could not sign off" in caplog.text
    assert """closed with 130 messages not sent: a0's message on "news" to""" in caplog.text
    assert len(network.events("drop")) == 130


@either_way
@in_a_loop
async def test_a_reply_and_a_stop_that_could_not_leave_are_named(server, down, caplog):
    network, asked = Network(server.url), []

    async def answer(message):
        await asyncio.sleep(0.1)
        down(server)
        asked.append(message)

    async with network.bus("near", timeout=0.5) as near:
        async with network.bus("far", timeout=0.5) as far:
            await far.endpoint("w").handle("ask", answer)
            asking = asyncio.ensure_future(near.endpoint("a").request("w", "ask", timeout=60))
            await until(lambda: asked)
            far.run.stop("done")
            started = time.monotonic()
        assert time.monotonic() - started < 0.5 + SLACK
    with pytest.raises(BusError, match="closed before the reply came"):
        await asking
    assert """1 message not sent: w's reply on "ask" to a""" in caplog.text
    assert "before it could tell every other run of the stop" in caplog.text


@either_way
@in_a_loop
async def test_draining_and_leaving_by_an_error_keep_to_their_timeouts(server, down):
    with pytest.raises(
        BusError, match=r"not drained after 1 s.*the server (cannot be reached|does not answer)"
    ):
        async with Network(server.url).bus(timeout=1) as bus:
            for number in range(10):
                await bus.endpoint(f"w{number}").handle("echo", echo)
            down(server)
            started = time.monotonic()
            await bus.drain(1)
    assert time.monotonic() - started < 1 + 1 + SLACK


@in_a_loop
async def test_a_server_that_comes_back_in_time_is_given_everything(server, caplog):
    async with Network(server.url).bus(timeout=10) as bus:
        await bus.endpoint("w").subscribe("news", echo)
        await bus.endpoint("a").publish("news")
        server.kill()
        publishing = asyncio.ensure_future(bus.endpoint("a").publish("news"))
        asyncio.get_running_loop().call_later(0.7, server.start)
    assert await publishing == ["w"]
    assert "not sent" not in caplog.text
    assert "sign off" not in caplog.text
