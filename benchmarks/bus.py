"""Messages a second through the bus, beside a bare asyncio.Queue and bare nats-py JetStream.

One publisher awaits each 400-byte message's acceptance, and one subscriber in the same process takes and
acknowledges it. On NATS the two have a connection each, and ours a run and a log file each.
"""

import asyncio
import json
import statistics
import tempfile
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import nats
from nats.js.api import RetentionPolicy
from support.nats_server import Server

import autogen_lamport as lamport
from autogen_lamport.bus import Bus
from autogen_lamport.log.signing import generate_keys

COUNT = 3000
ROUNDS = 7


class Counter:
    def __init__(self) -> None:
        self.count, self.done = 0, asyncio.Event()

    async def take(self, message: Any) -> None:
        self.count += 1
        if self.count == COUNT:
            self.done.set()

    async def rate(self, publish: Callable[[str], Awaitable[Any]]) -> float:
        started = time.perf_counter()
        for number in range(COUNT):
            await publish(f"{number:0400}")
        await self.done.wait()
        return COUNT / (time.perf_counter() - started)


async def bare_queue() -> float:
    queue: asyncio.Queue[str] = asyncio.Queue(1000)
    counter = Counter()

    async def consume() -> None:
        for _ in range(COUNT):
            await counter.take(await queue.get())

    return (await asyncio.gather(counter.rate(queue.put), consume()))[0]


async def bare_jetstream(url: str) -> float:
    near, far, name, counter = await nats.connect(url), await nats.connect(url), uuid.uuid4().hex, Counter()
    stream = near.jetstream()
    await stream.add_stream(name=name, subjects=[name], retention=RetentionPolicy.WORK_QUEUE)

    async def take(message: Any) -> None:
        await counter.take(json.loads(message.data))

    await far.jetstream().subscribe(name, cb=take, durable="reader")  # it acknowledges after each callback
    rate = await counter.rate(lambda payload: stream.publish(name, json.dumps(payload).encode()))
    await near.close()
    await far.close()
    return rate


async def ours(folder: Path, url: str | None = None, **options: Any) -> float:
    namespace, counter = uuid.uuid4().hex, Counter()
    async with AsyncExitStack() as stack:
        runs = [stack.enter_context(lamport.attach(log=folder)) for _ in range(2 if url else 1)]
        buses = [
            await stack.enter_async_context(Bus(run, url, namespace=namespace, **options)) for run in runs
        ]
        await buses[-1].endpoint("subscriber").subscribe("news", counter.take)
        publisher = buses[0].endpoint("publisher")
        await buses[0].drain()
        return await counter.rate(lambda payload: publisher.publish("news", payload))


def main() -> None:
    with tempfile.TemporaryDirectory() as name, Server(folder := Path(name)) as server:
        generate_keys(key := folder / "key")
        cases = {
            "bare asyncio.Queue": bare_queue,
            "ours, in one process": lambda: ours(folder),
            "bare JetStream": lambda: bare_jetstream(server.url),
            "ours, on NATS": lambda: ours(folder, server.url),
            "ours, on NATS, signed": lambda: ours(folder, server.url, key=key),
        }
        rounds = [{label: asyncio.run(case()) for label, case in cases.items()} for _ in range(ROUNDS)]
    for label in cases:
        rate = statistics.median(rates[label] for rates in rounds)
        share = statistics.median(rates[label] / rates["bare JetStream"] for rates in rounds)
        print(f"{label:24}{rate:12,.0f} messages/s {share:8.2f} x bare JetStream")


if __name__ == "__main__":
    main()
