"""Passing a stop, and its end, on to every other run on the bus."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

from ..protocol.stamps import issuing_run, message_id
from ..protocol.values import safe_name
from ..run.stopping import Stop
from . import payloads
from .envelope import PROTOCOL, Envelope, Header, Unacceptable, digest_of, pack
from .outbox import Outbox
from .station import Station

_LONGEST_REASON = 500


class Stops:
    def __init__(self, station: Station, outbox: Outbox, on_change: Callable[[Stop | None], None]) -> None:
        self._station = station
        self._outbox = outbox
        self._on_change = on_change
        self._latch = station.recorder.latch
        self._obeying = False
        self._own: tuple[Stop, int] | None = None  # this run's stop, and its record
        self._told: set[str] = set()
        self._latest_from: dict[str, int] = {}
        self._in_order = asyncio.Lock()
        self.unsent = 0

    def watch(self) -> None:
        self._station.directory.on_new_run = self._tell_newcomers
        with self._station.recorder.journal:
            self._latch.watchers.add(self._changed)
            if self._latch.current:
                self._changed(self._latch.current)

    def unwatch(self) -> None:
        self._latch.watchers.discard(self._changed)

    def _changed(self, stop: Stop | None) -> None:
        """In any thread, under the journal's lock."""
        station = self._station
        if not station.loop.is_closed():
            station.loop.call_soon_threadsafe(self._act, stop, station.recorder.journal.count, self._obeying)

    def _act(self, stop: Stop | None, seq: int, came_from_the_bus: bool) -> None:
        if self._station.state != "open":
            return
        self._own, self._told = (stop, seq) if stop and not came_from_the_bus else None, set()
        if not came_from_the_bus:
            self._tell(stop, seq)
        self._on_change(stop)

    def _tell_newcomers(self) -> None:
        if self._own:
            self._tell(*self._own)

    def _tell(self, stop: Stop | None, seq: int) -> None:
        station = self._station
        if runs := station.directory.runs - self._told - {station.recorder.run_id}:
            self._told |= runs
            self.unsent += 1
            station.spawn(self._send([(run_id, self._envelope(run_id, stop, seq)) for run_id in runs]))

    async def _send(self, envelopes: list[tuple[str, bytes]]) -> None:
        async with self._in_order:
            for run_id, data in envelopes:
                await self._outbox.to_run(run_id, data)
        self.unsent -= 1

    def _envelope(self, run_id: str, stop: Stop | None, seq: int) -> bytes:
        recorder, said = self._station.recorder, {}
        if stop:
            reason = recorder.journal.masks.without_secrets(safe_name(stop.reason))[:_LONGEST_REASON]
            said = {"reason": reason, "by": stop.by}
        payload = payloads.serialise(said)[1]
        header = Header(
            protocol=PROTOCOL,
            kind="stop" if stop else "clear",
            id=message_id(recorder.run_id, seq),
            sender=recorder.run_id,
            recipient=run_id,
            clock=1,  # no clock takes it
            digest=digest_of(payload),
            topic="stop",
        )
        return pack(header, payload, self._station.trust)

    def obey(self, envelope: Envelope) -> None:
        """Raises `Unacceptable`."""
        header, recorder = envelope.header, self._station.recorder
        said: Any = envelope.payload
        if header["recipient"] != recorder.run_id:
            raise Unacceptable("it is a stop for another run", "wrong-recipient")
        if not (isinstance(said, dict) and all(isinstance(part, str | None) for part in said.values())):
            raise Unacceptable("it is malformed: a stop has a `reason` and who it is `by`")
        origin, seq = issuing_run(header["id"]) or "", int(header["id"].rpartition("-")[2])
        if seq <= self._latest_from.get(origin, 0):
            return
        self._latest_from[origin] = seq
        with recorder.journal:
            self._obeying = True
            try:
                if header["kind"] == "stop":
                    self._latch.stop(Stop(said.get("reason") or "", said.get("by"), "bus"), origin)
                else:
                    self._latch.clear()
            finally:
                self._obeying = False
