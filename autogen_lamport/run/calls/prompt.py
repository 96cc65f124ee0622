"""A prompt to a person, and waiting for one in a way that a stop can end."""

from __future__ import annotations

import asyncio
import builtins
import inspect
import sys
from collections.abc import Awaitable, Callable
from typing import Any

from ...protocol.records.base import Record
from ...run.threads import start_thread
from ..host import Seat
from ..stops import Halted
from .call import Call


class Prompt(Call):
    kind = "human"

    def __init__(self, seat: Seat, prompt: Any) -> None:
        super().__init__(seat)
        self._prompt = prompt

    def request(self) -> Record:
        return self.asking(self._prompt)


async def until_stopped(seat: Seat, asking: Awaitable[Any]) -> Any:
    """Cancels its own task, as `asyncio.timeout` does: another task would keep its context variables."""
    loop, stop_signal = asyncio.get_running_loop(), seat.host.recorder.stop_signal
    task: Any = asyncio.current_task()
    released = False

    def release() -> None:
        nonlocal released
        if wake in stop_signal.waiters and not released:
            released = task.cancel()

    def wake() -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(release)

    stop_signal.waiters.add(wake)
    if stop_signal.current:
        wake()
    try:
        return await asking
    except asyncio.CancelledError:
        # From Python 3.11, `uncancel` tells whether somebody else has cancelled the task too.
        if not released or getattr(task, "uncancel", int)():
            raise
        raise Halted from None
    finally:
        stop_signal.waiters.discard(wake)


def in_own_thread(read: Callable[[], Any]) -> asyncio.Future[Any]:
    # A daemon thread that is reading a piped stdin makes the interpreter abort at exit.
    reads_a_pipe = inspect.isbuiltin(builtins.input) and sys.stdin is sys.__stdin__ and not _is_terminal()
    return start_thread(read, daemon=not reads_a_pipe)


def _is_terminal() -> bool:
    return sys.stdin is not None and not sys.stdin.closed and sys.stdin.isatty()
