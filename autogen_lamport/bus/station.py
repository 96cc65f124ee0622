"""What the parts of one open bus share."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from ..protocol.records.base import Record
from ..run.recorder import Recorder
from ..run.replay.resumes import CutOff
from .directory import Directory
from .errors import BusError
from .ledger import Ledger
from .settings import Settings
from .transport import Transport
from .trust import Trust


@dataclass(eq=False, slots=True)
class Handling:
    """One run of a handler. `on_asking` is called as it begins to wait for a reply."""

    hops: int
    on_asking: Callable[[], None] | None = None
    asking: int = 0
    ended: bool = False


HANDLING: contextvars.ContextVar[Handling | None] = contextvars.ContextVar(
    "autogen_lamport_handling", default=None
)


class Station:
    loop: asyncio.AbstractEventLoop

    def __init__(self, recorder: Recorder, settings: Settings, trust: Trust, transport: Transport) -> None:
        self.recorder = recorder
        self.settings = settings
        self.trust = trust
        self.transport = transport
        self.directory = Directory(trust)
        self.ledger = Ledger(recorder, trust, settings.duplicate_window, lambda: transport.max_bytes)
        self.endpoint_names: set[str] = set()
        self.tasks: set[asyncio.Task[None]] = set()
        self.failure: BaseException | None = None
        self.on_failure: Callable[[], None] = lambda: None
        self.state = "not open yet"

    def open(self) -> None:
        self.loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self.state = "open"

    @property
    def has_died(self) -> bool:
        """In a replay, with the recorded process. Like that one's bus, it logs nothing more."""
        return isinstance(self.failure, CutOff)

    def require_open(self) -> None:
        if self.failure:
            raise BusError(f"the bus cannot go on: {self.failure}") from self.failure
        if self.state != "open":
            raise BusError(f"the bus is {self.state}: use it within `async with`")
        if asyncio.get_running_loop() is not self.loop:
            raise BusError(
                "the bus belongs to another event loop: from a thread, use asyncio.run_coroutine_threadsafe"
            )

    def whereabouts(self, endpoint: str) -> Record:
        """The fields of a send that say in which other run its recipient is, as far as is known."""
        if not self.transport.networked or endpoint in self.endpoint_names:
            return {}
        entry = self.directory.endpoints.get(endpoint)
        return {"remote": True, "run": entry.run_id} if entry else {"remote": True}

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Not in the caller's context: a handler is no part of the chat or the handler that set it off."""
        task = self._context.run(self.loop.create_task, work)
        self.tasks.add(task)
        task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self.tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.fail(error)

    def fail(self, error: BaseException) -> None:
        """Such as a log that cannot be written. Every later call on the bus raises it."""
        self.failure = self.failure or error
        self.on_failure()
