"""Buses on either transport."""

import asyncio
import functools
import time
import uuid
from contextlib import asynccontextmanager

import autogen_lamport as lamport
from autogen_lamport.bus import Bus, BusError


def in_a_loop(test):
    @functools.wraps(test)
    def run(*args, **kwargs):
        asyncio.run(asyncio.wait_for(test(*args, **kwargs), 90))

    return run


async def until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        await asyncio.sleep(0.005)


async def eventually(attempt, seconds=15):
    """Gives what `await attempt()` gives, once that is true and it raises no `BusError`."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := await attempt():
                return result
        except BusError:
            if time.monotonic() > deadline:
                raise
        assert time.monotonic() < deadline, "it did not happen in time"
        await asyncio.sleep(0.05)


@asynccontextmanager
async def operator(url, **options):
    """The JetStream API, for what an operator does behind the bus's back."""
    import nats

    client = await nats.connect(url, **options)
    try:
        yield client.jetstream()
    finally:
        await client.close()


class Network:
    """With `split`, `pair` gives two runs that meet on the server. Otherwise it gives one bus twice."""

    def __init__(self, url=None, split=False):
        self.url, self.split, self.namespace = url, split, uuid.uuid4().hex
        self.logs = []

    @asynccontextmanager
    async def bus(self, name="run", attach=None, **options):
        if (log := f"{name}.jsonl") not in self.logs:
            self.logs.append(log)
        with lamport.attach(log=log, **attach or {}) as run:
            async with Bus(run, self.url, namespace=self.namespace, **options) as bus:
                yield bus

    @asynccontextmanager
    async def pair(self, attach=None, **options):
        async with self.bus("near", attach, **options) as near:
            if not self.split:
                yield near, near
                return
            async with self.bus("far", **options) as far:
                yield near, far

    def stream(self, name):
        return f"lamport_N{self.namespace}_{name}"

    def check(self):
        return lamport.check(*self.logs)

    def codes(self):
        return [found.code for found in self.check().findings]

    def events(self, *kinds):
        return [event for event in lamport.read(*self.logs).events if event.kind in kinds]


class Collector(list):
    async def __call__(self, message):
        self.append(message.payload)


async def echo(message):
    return message.payload


async def sized(message):
    return "x" * message.payload


async def stall(message):
    await asyncio.Event().wait()


async def inject(bus, endpoint, data):
    """Puts any bytes on the wire, as a faulty peer would."""
    assert await bus._station.transport.offer(endpoint, data, 5) == "accepted"


def tap_wire(bus):
    """Gives the list of all that this bus sends to endpoints from now on."""
    transport, sent = bus._station.transport, []
    offer = transport.offer

    async def watched(endpoint, data, timeout):
        sent.append(data)
        return await offer(endpoint, data, timeout)

    transport.offer = watched
    return sent
