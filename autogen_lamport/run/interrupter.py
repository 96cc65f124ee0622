"""Ends an `await` early, from any thread."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar

from .stops import Halted

T = TypeVar("T")


def times_cancelled(task: object) -> int:
    """Before Python 3.11 there is no telling, and it gives 0."""
    return getattr(task, "cancelling", int)()


class Interrupter:
    """Cancels the awaiting task, as `asyncio.timeout` does: another task would keep its context variables."""

    def __init__(self) -> None:
        self.is_due = False
        self._task: Any = None
        self._has_cancelled = False

    def interrupt(self) -> None:
        self.is_due = True
        if (task := self._task) and not task.get_loop().is_closed():
            task.get_loop().call_soon_threadsafe(self._cancel)

    def _cancel(self) -> None:
        if self._task and not self._has_cancelled:
            self._has_cancelled = self._task.cancel()

    async def during(self, work: Awaitable[T]) -> T:
        """Raises `Halted` if it is interrupted."""
        task = self._task = asyncio.current_task()
        if self.is_due:
            self.interrupt()
        try:
            return await work
        except asyncio.CancelledError:
            if not self._has_cancelled or times_cancelled(task) > 1:  # by somebody else too
                raise
            raise Halted from None
        finally:
            if self._has_cancelled:
                getattr(task, "uncancel", int)()
            self._task, self._has_cancelled = None, False
