"""The default transport: queues that are only a count, since each message goes straight to its inbox."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from .transport import Deliver, Fail, Outcome


class _Queue:
    def __init__(self, size: int, deliver: Deliver) -> None:
        self.size = size
        self.deliver = deliver
        self.count = 0
        self.waiting: list[asyncio.Future[None]] = []

    async def acknowledge(self) -> None:
        self.count -= 1
        if self.waiting:
            _wake(self.waiting)


def _wake(waiting: list[asyncio.Future[None]]) -> None:
    for future in waiting:
        if not future.done():
            future.set_result(None)


async def _nothing_to_acknowledge() -> None:
    pass


class InProcess:
    networked = may_be_behind = False
    trouble = ""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self._queues: dict[str, _Queue] = {}
        self._waiting_for_a_queue: list[asyncio.Future[None]] = []

    async def open(self, learn: Callable[[bytes], None], deliver_to_run: Deliver, fail: Fail) -> None:
        self._learn, self._deliver_to_run = learn, deliver_to_run

    async def answers(self) -> bool:
        return True

    async def close(self) -> None:
        self._queues.clear()

    async def refresh(self) -> None:
        """The directory is never behind."""

    async def catch_up(self, timeout: float) -> None:
        """The directory is never behind."""

    async def is_listened_to(self, endpoint: str) -> bool:
        return False

    async def announce(self, key: str, entry: bytes, exclusive: bool = False) -> bool:
        self._learn(entry)
        return True

    async def poke(self, run_id: str) -> bool:
        return False

    async def listen(self, endpoint: str, size: int, deliver: Deliver) -> None:
        self._queues[endpoint] = _Queue(size, deliver)
        _wake(self._waiting_for_a_queue)

    async def remove(self, endpoint: str) -> None:
        self._queues.pop(endpoint, None)

    async def offer(self, endpoint: str, data: bytes, timeout: float) -> Outcome:
        queue = self._queues.get(endpoint)
        if queue is None:
            return "absent"
        if queue.count >= queue.size:
            await asyncio.sleep(0)  # a publisher's loop may never have let the handlers run
            if queue.count >= queue.size:
                return "full"
        queue.count += 1
        await queue.deliver(data, queue.acknowledge)
        return "accepted"

    async def offer_to_run(self, run_id: str, data: bytes, timeout: float) -> Outcome:
        await self._deliver_to_run(data, _nothing_to_acknowledge)
        return "accepted"

    async def wait_for_change(self, endpoint: str, waited: float, timeout: float) -> None:
        queue = self._queues.get(endpoint)
        waiting = queue.waiting if queue else self._waiting_for_a_queue
        waiting.append(future := asyncio.get_running_loop().create_future())
        try:
            await asyncio.wait([future], timeout=min(timeout, 0.1))  # the sender looks out for a stop too
        finally:
            waiting.remove(future)

    async def backlog(self, endpoint: str | None) -> int:
        return self._queues[endpoint].count if endpoint in self._queues else 0

    async def unhandled_elsewhere(self) -> list[str]:
        return []
