"""Calls the user's `on_event` for each event, in order and outside the journal's lock."""

from __future__ import annotations

import threading
import warnings
from collections import deque
from collections.abc import Callable

from ..log.bodies import BodyReader
from ..protocol.events import BOOKKEEPING, Event, event_of
from ..protocol.records import Record


class Listener:
    def __init__(self, on_event: Callable[[Event], object]) -> None:
        self._on_event = on_event
        self._waiting: deque[Record] = deque()
        self._telling = threading.Lock()
        self._bodies = BodyReader()
        self._in_flight: dict[str, Record] = {}

    def know(self, earlier: list[Record]) -> None:
        for record in earlier:
            self._bodies.learn(record)

    def queue(self, record: Record) -> None:
        self._waiting.append(record)

    def tell(self) -> None:
        # Whoever is telling already, be it this thread further up, also tells of the new records.
        while self._waiting and self._telling.acquire(blocking=False):
            try:
                while self._waiting:
                    self._tell_of(self._waiting.popleft())
            finally:
                self._telling.release()

    def _tell_of(self, record: Record) -> None:
        self._bodies.learn(record)
        if record["kind"] in BOOKKEEPING:
            return
        holder = record
        if record["kind"] == "drop":
            self._in_flight.pop(record.get("message_id", ""), None)
        elif record["kind"] == "send" and not record.get("remote"):
            self._in_flight[record["message_id"]] = record
        elif record["kind"] == "receive":
            send = self._in_flight.pop(record.get("message_id", ""), record)
            holder = record if "body" in record else send
        event = event_of(record, self._bodies.message(holder) if "body" in holder else None)
        try:
            self._on_event(event)
        except Exception as error:
            text = f"on_event raised {error!r} at event {event.seq}; the chat goes on"
            warnings.warn(text, RuntimeWarning, stacklevel=2)
