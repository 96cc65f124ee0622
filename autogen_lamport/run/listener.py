"""Tells the user's `on_event`, and an observer, of each event, in order and outside the journal's lock."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Callable, Iterable
from contextvars import Context, ContextVar, copy_context
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from ..log.bodies import BodyReader
from ..log.bodies_on_disk import BodiesOnDisk
from ..log.rebuilding import Requests
from ..protocol.events import event_of
from ..protocol.records.base import Event, Record, outline
from ..protocol.records.kinds import KINDS
from .locks import new_lock

# The scope that `on_event` was called in. The handler is the program's, and no part of that turn.
TELLING: ContextVar[object] = ContextVar("autogen_lamport_telling", default=None)


class Observer(Protocol):
    """It is told of each event in the context that logged it. A request's messages are in its `details`."""

    wants_requests: bool

    def begin(self, run_id: str, log: str | None, metadata: Any) -> None: ...
    def tell(self, event: Event) -> None: ...
    def close(self) -> None: ...


class Listener:
    def __init__(
        self,
        on_event: Callable[[Event], object] | None,
        observer: Observer | None,
        log: Path | None,
        scope: Callable[[], object],
    ) -> None:
        self._on_event, self._observer, self._scope = on_event, observer, scope
        self._waiting: deque[tuple[Record, Record | None, Context]] = deque()
        self._telling = new_lock()
        self._bodies = BodiesOnDisk(log, {}) if log else BodyReader()
        self._requests = Requests(self._bodies.message) if observer and observer.wants_requests else None

    def know(self, records: Iterable[Record]) -> None:
        """Those of a resumed log, on whose requests the next ones build."""
        for record in records:
            if self._requests and record["kind"] == "model":
                self._requests.add(outline(record) | {"kind": "model"})

    def queue(self, record: Record, send: Record | None) -> None:
        """`send` is the one that has the record's message ID."""
        if not (self._waiting and self._waiting[-1][0] is record):  # queued again after Ctrl-C
            self._waiting.append((record, send, copy_context()))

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

    def close(self) -> None:
        """Another thread may still be telling, and the program about to exit."""
        with self._telling:
            while self._waiting:
                self._tell_of(*self._waiting.popleft())
        if self._observer:
            self._observer.close()

    def _tell_of(self, record: Record, send: Record | None, context: Context) -> None:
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
        if self._observer:
            self._observe(self._observer, record, event, context)
        if self._on_event:
            self._call(self._on_event, event)

    def _observe(self, observer: Observer, record: Record, event: Event, context: Context) -> None:
        try:
            if self._requests and event.kind == "model":
                self.know([record])
                event = replace(
                    event, details={**event.details, "messages": self._requests.messages(event.seq)}
                )
            context.run(observer.tell, event)
        except Exception as error:
            text = f"the span of event {event.seq} is lost or incomplete ({error!r}); the chat goes on"
            warnings.warn(text, RuntimeWarning, stacklevel=2)

    def _call(self, on_event: Callable[[Event], object], event: Event) -> None:
        outer = TELLING.get()
        try:
            TELLING.set(self._scope())
            on_event(event)
        except Exception as error:
            text = f"on_event raised {error!r} at event {event.seq}; the chat goes on"
            warnings.warn(text, RuntimeWarning, stacklevel=2)
        finally:
            TELLING.set(outer)
