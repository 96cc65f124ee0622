"""Passing a stop, and its end, on to every other run on the bus.

A stop keeps the ID of its first record wherever it goes. So any stopped run can tell a newcomer, and a
stop that has ended is known for old when it comes round again. A request goes by another stream and may
overtake that news, so it names the latest stops that its sender knows to have ended.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ..protocol.stamps import issuing_run
from ..protocol.values import safe_name
from ..run.stops import Stop
from . import payloads
from .envelope import PROTOCOL, Envelope, Header, Unacceptable, digest_of, pack
from .errors import logger
from .outbox import Outbox
from .station import Station

_LONGEST_REASON = 500
OnChange = Callable[[Stop | None, int], None]  # with the log's length then, since it is called later


class Stops:
    def __init__(self, station: Station, outbox: Outbox, on_change: OnChange) -> None:
        self._station = station
        self._outbox = outbox
        self._on_change = on_change
        self._stop_signal = station.recorder.stop_signal
        self._obeying = False
        self._in_force: tuple[Stop, str] | None = None
        self._told: set[str] = set()
        self._in_order = asyncio.Lock()
        self.unsent = 0

    def watch(self) -> None:
        self._station.directory.on_new_run = self._tell_newcomer
        with self._station.recorder.journal as journal, journal.lock:
            self._stop_signal.watchers.add(self._changed)
            if self._stop_signal.current:
                self._changed(self._stop_signal.current, self._stop_signal.stop_ids[0])

    def unwatch(self) -> None:
        self._stop_signal.watchers.discard(self._changed)

    def _changed(self, stop: Stop | None, stop_id: str) -> None:
        """In any thread, under the journal's lock."""
        if not (loop := self._station.loop).is_closed():
            seq = self._station.recorder.journal.count
            loop.call_soon_threadsafe(self._act, stop, stop_id, self._obeying, seq)

    def _act(self, stop: Stop | None, stop_id: str, came_from_the_bus: bool, seq: int) -> None:
        if self._station.state != "open":
            return
        told, self._told = self._told, set()
        self._in_force = (stop, stop_id) if stop else None
        self._tell(told if came_from_the_bus else self._station.directory.runs, stop, stop_id)
        self._on_change(stop, seq)

    def _tell_newcomer(self, run_id: str) -> None:
        if self._in_force:
            self._tell([run_id], *self._in_force)

    def _tell(self, runs: Iterable[str], stop: Stop | None, stop_id: str) -> None:
        if others := set(runs) - {self._station.recorder.run_id}:
            self._told |= others if stop else set()
            self.unsent += 1
            self._station.spawn(self._send([(run, self._envelope(run, stop, stop_id)) for run in others]))

    async def _send(self, envelopes: list[tuple[str, bytes]]) -> None:
        async with self._in_order:
            for run_id, data in envelopes:
                if rejection := await self._outbox.to_run(run_id, data):
                    logger.error("run %s cannot be told of the stop, or its end: %s", run_id, rejection.why)
        self.unsent -= 1

    def _envelope(self, run_id: str, stop: Stop | None, stop_id: str) -> bytes:
        recorder, said = self._station.recorder, {}
        if stop:
            reason = recorder.journal.masks.without_secrets(safe_name(stop.reason))[:_LONGEST_REASON]
            said = {"reason": reason, "by": stop.by}
        payload = payloads.serialise(said)[1]
        header = Header(
            protocol=PROTOCOL,
            kind="stop" if stop else "clear",
            id=stop_id,
            sender=recorder.run_id,
            recipient=run_id,
            clock=1,  # no clock takes it
            digest=digest_of(payload),
            topic="stop",
        )
        return pack(header, payload, self._station.trust)

    def obey(self, envelope: Envelope) -> None:
        """Raises `Unacceptable`."""
        header, recorder, stop_signal = envelope.header, self._station.recorder, self._stop_signal
        said: Any = envelope.payload
        if header["recipient"] != recorder.run_id:
            raise Unacceptable("it is a stop for another run", "wrong-recipient")
        if issuing_run(f"{header['sender']}-1") is None:
            raise Unacceptable("it is malformed: a stop's sender is the ID of a run")
        if not (isinstance(said, dict) and all(isinstance(part, str | None) for part in said.values())):
            raise Unacceptable("it is malformed: a stop has a `reason` and who it is `by`")
        with recorder.journal as journal, journal.lock, self._as_told():
            if header["kind"] == "clear":
                stop_signal.end(header["id"])
            elif header["id"] in stop_signal.ended:
                self._tell([header["sender"]], None, header["id"])
            else:
                stop_signal.stop(Stop(said.get("reason") or "", said.get("by"), "bus"), header["id"])

    def catch_up_with(self, request: Header) -> None:
        for stop_id in reversed(request.get("cleared", ())):
            with self._station.recorder.journal as journal, journal.lock, self._as_told():
                self._stop_signal.end(stop_id)

    @contextmanager
    def _as_told(self) -> Iterator[None]:
        self._obeying = True
        try:
            yield
        finally:
            self._obeying = False
