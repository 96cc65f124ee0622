"""A worker process: `bus_worker.py URL NAMESPACE NAME SKEW [NEXT]`. NAME.runs lists what it ran."""

import asyncio
import os
import sys
import time
from pathlib import Path

import autogen_lamport as lamport
from autogen_lamport.bus import Bus


async def main(url, namespace, name, skew, ask_next=None):
    real_time = time.time
    time.time = lambda: real_time() + float(skew)
    runs = os.open(f"{name}.runs", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    async def work(message):
        os.write(runs, f"{message.payload}\n".encode())
        await asyncio.sleep(0.002)
        onward = await endpoint.request(ask_next, "work", message.payload, timeout=60) if ask_next else None
        return [name, *(onward.payload if onward else ())]

    with lamport.attach(log=f"{name}.jsonl", resume=True) as run:
        async with Bus(run, url, namespace=namespace, timeout=30) as bus:
            endpoint = bus.endpoint(name)
            await endpoint.handle("work", work)
            await endpoint.subscribe("jobs", work)
            Path(f"{name}.ready").touch()
            await bus.until_stopped()


asyncio.run(main(*sys.argv[1:]))
