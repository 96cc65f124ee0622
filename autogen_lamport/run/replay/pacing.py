"""Holding parallel chats to their recorded order, on which the clocks of a shared agent depend."""

from __future__ import annotations

import asyncio
import threading
import time
import warnings
from collections.abc import Callable, Iterator

from ..interrupter import times_cancelled
from ..threads import SHARED_LOOP, WATCHER

_PATIENCE = 10.0  # seconds without any progress
_POLL = 0.0005


class Pacer:
    def __init__(self, progress: Callable[[], int]) -> None:
        self._progress = progress
        self._gave_up = False
        self._cancelled: set[object] = set()
        self._bystanders = {thread for thread in threading.enumerate() if thread.daemon}

    def alone(self) -> bool:
        """Whether no other thread or task could be about to do anything."""
        threads = threading.enumerate()
        # The shared loop works only while some other thread waits for it.
        others = set(threads) - self._bystanders - {threading.current_thread()} if len(threads) > 1 else ()
        if any(thread.name not in (SHARED_LOOP, WATCHER) for thread in others):
            return False
        return not _in_event_loop() or len(asyncio.all_tasks()) <= 1

    def wait(self, ready: Callable[[], bool]) -> None:
        if not _in_event_loop():  # blocking would hold up the very tasks that are awaited
            for _ in self._polls(ready):
                time.sleep(_POLL)

    async def a_wait(self, ready: Callable[[], bool], recorded_seconds: float = 0.0) -> None:
        for _ in self._polls(ready, recorded_seconds):
            await asyncio.sleep(_POLL)

    async def until_cancelled(self, recorded_seconds: float) -> None:
        task = asyncio.current_task()
        if task in self._cancelled or times_cancelled(task):
            return  # it is on its way out already
        if not hasattr(task, "cancelling"):  # on Python 3.10, where a timeout has a task of its own
            self._cancelled.add(task)
        await asyncio.sleep(recorded_seconds + _PATIENCE)
        self._cancelled.add(task)
        raise asyncio.CancelledError  # whatever cancelled it then has not come

    def _polls(self, ready: Callable[[], bool], recorded_seconds: float = 0.0) -> Iterator[None]:
        seen, deadline = None, 0.0
        while not (ready() or self._gave_up or self.alone()):
            if seen != (seen := self._progress()):
                deadline = time.monotonic() + recorded_seconds + _PATIENCE
            elif time.monotonic() > deadline:
                self._gave_up = True
                text = (
                    "the replay's chats do not keep their recorded order, so clocks may differ from the log's"
                )
                warnings.warn(text, RuntimeWarning, stacklevel=2)
            yield


def _in_event_loop() -> bool:
    return asyncio._get_running_loop() is not None  # the public way raises, which is slow
