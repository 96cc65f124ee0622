"""A prompt to a person, and waiting for one in a way that a stop can end."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from ...protocol.records.base import Record
from ...run.threads import console_reader_may_be_daemon, start_thread
from ..host import Seat
from ..interrupter import Interrupter
from .call import Call


class Prompt(Call):
    kind = "human"
    may_read_the_console = True

    def __init__(self, seat: Seat, prompt: Any) -> None:
        super().__init__(seat)
        self._prompt = prompt

    def request(self) -> Record:
        return self.asking(self._prompt)


async def until_stopped(seat: Seat, asking: Awaitable[Any]) -> Any:
    stop_signal, interrupter = seat.host.recorder.stop_signal, Interrupter()
    stop_signal.waiters.add(interrupter.interrupt)
    if stop_signal.current:
        interrupter.interrupt()
    try:
        return await interrupter.during(asking)
    finally:
        stop_signal.waiters.discard(interrupter.interrupt)


def in_own_thread(read: Callable[[], Any]) -> asyncio.Future[Any]:
    return start_thread(read, daemon=console_reader_may_be_daemon())
