"""Calls the user's `on_event` for each event, in order and outside the journal's lock."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path

from ..log.bodies import BodyReader
from ..log.bodies_on_disk import BodiesOnDisk
from ..protocol.events import event_of
from ..protocol.records.base import Event, Record
from ..protocol.records.kinds import KINDS
from .locks import new_lock

# The scope that `on_event` was called in. The handler is the program's, and no part of that turn.
TELLING: ContextVar[object] = ContextVar("autogen_lamport_telling", default=None)


class Listener:
    def __init__(
        self, on_event: Callable[[Event], object], log: Path | None, scope: Callable[[], object]
    ) -> None:
        self._on_event, self._scope = on_event, scope
        self._waiting: deque[tuple[Record, Record | None]] = deque()
        self._telling = new_lock()
        self._bodies = BodiesOnDisk(log) if log else BodyReader()

    def queue(self, record: Record, send: Record | None) -> None:
        """`send` is the one that has the record's message ID."""
        if not (self._waiting and self._waiting[-1][0] is record):  # queued again after Ctrl-C
            self._waiting.append((record, send))

    def tell(self) -> None:
        # Whoever is telling already, be it this thread further up, also tells of the new records.
        telling = self._telling
        while self._waiting and not telling._is_owned():
            try:
                if not telling.acquire(blocking=False):
                    return
                while self._waiting:
                    self._tell_of(*self._waiting.popleft())
            finally:
                try:  # noqa: SIM105  (any call before the release would give Ctrl-C a place to fall)
                    telling.release()
                except RuntimeError:  # it was not acquired
                    pass

    def _tell_of(self, record: Record, send: Record | None) -> None:
        self._bodies.learn(record)
        if not KINDS[record["kind"]].is_event:
            return
        try:
            is_a_copy = send and record["kind"] == "receive" and "body" not in record
            event = event_of(
                record, self._bodies.message, self._bodies.message(send) if send and is_a_copy else None
            )
        except ValueError as error:
            unread = KINDS[record["kind"]].bodies
            event = event_of({key: record[key] for key in record if key not in unread}, self._bodies.message)
            text = f"on_event gets event {record['seq']} without its message: {error}"
            warnings.warn(text, RuntimeWarning, stacklevel=2)
        outer = TELLING.get()
        try:
            TELLING.set(self._scope())
            self._on_event(event)
        except Exception as error:
            text = f"on_event raised {error!r} at event {event.seq}; the chat goes on"
            warnings.warn(text, RuntimeWarning, stacklevel=2)
        finally:
            TELLING.set(outer)
