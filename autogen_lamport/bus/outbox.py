"""Getting logged sends into their queues, in order, and saying what became of those that found no room."""

from __future__ import annotations

import asyncio
import math
import time
from collections import deque
from typing import Any

from ..protocol.rules.traffic import HOP_LIMIT, NO_SUBSCRIBER
from ..protocol.stamps import issuing_run
from .envelope import Header, Parcel
from .errors import BusError, HopLimitExceeded, PayloadError, logger
from .fates import Fate, failure, is_unsure, why_not
from .settings import OnFull
from .station import HANDLING, Station
from .transport import Rejection
from .unsent import Unsent

_PAUSE_AFTER_A_REJECTION = 1.0
_LONG_WAIT, _BETWEEN_WARNINGS = 1.0, 60.0
_CLOSED = "the bus closed while it waited for the server"
_RETRY_PAUSE = 0.05


class _Line:
    """The sends from one sender to one recipient. Only the first is on offer, so none overtakes."""

    __slots__ = ("held_up_by", "waiting")

    def __init__(self) -> None:
        self.waiting: deque[asyncio.Future[None]] = deque()
        self.held_up_by: Fate | None = None


class Outbox:
    def __init__(self, station: Station) -> None:
        self._station = station
        self._ledger = station.ledger
        self.unsent = Unsent()
        self._catching_up = 0
        self._last_warning = -math.inf
        self._lines: dict[tuple[str, str], _Line] = {}
        self._starting = 0  # sends that will take their places in the event loop's next round

    @property
    def is_busy(self) -> bool:
        return bool(self._lines or self._catching_up)

    async def catch_up(
        self, sender: str, recipient: str | None, topic: str, payload: Any, timeout: float
    ) -> None:
        """Holds a message back, before it is stamped, until the directory is up to date."""
        self._catching_up += 1
        try:
            await self._station.transport.catch_up(timeout)
        finally:
            self._catching_up -= 1
            if closed := self._station.state == "closed":
                self.unsent.note_unstamped(sender, topic, recipient)
        if closed:
            if self._ledger.journal.usable:
                self._ledger.drop_unsent(sender, recipient, topic, payload, _CLOSED)
            raise BusError(f"""{sender}'s message on "{topic}" was not sent: {_CLOSED}""")

    def stamp(
        self, kind: str, sender: str, recipients: list[str], topic: str, payload: Any, **fields: Any
    ) -> list[Parcel]:
        station, handling = self._station, HANDLING.get()
        if handling:
            fields["hops"] = handling.hops + 1
            if fields["hops"] > (limit := station.settings.max_hops):
                recipient = recipients[0] if kind == "request" else None
                self._ledger.drop_unsent(sender, recipient, topic, payload, HOP_LIMIT)
                raise HopLimitExceeded(
                    f'{sender}\'s message on "{topic}" is past max_hops={limit}: '
                    "handlers keep setting one another off"
                )
        if not recipients:
            self._ledger.require_running(sender, kind)
            self._ledger.drop_unsent(sender, None, topic, payload, NO_SUBSCRIBER)
            return []
        placed = [(name, station.whereabouts(name)) for name in recipients]
        return self._ledger.send(kind, sender, placed, topic, payload, **fields)

    async def spread(self, parcels: list[Parcel], timeout: float, on_full: OnFull) -> list[str]:
        """Gives the recipients that have it. One's full queue keeps it from no other."""
        if len(parcels) == 1:
            fates = [await self._put_or_drop(parcels[0], timeout, on_full)]
        else:
            putting = asyncio.gather(*(self._put_or_drop(one, timeout, on_full, True) for one in parcels))
            self._start_next_round()
            fates = await putting
        reached = [
            one.header["recipient"] for one, fate in zip(parcels, fates, strict=True) if fate == "accepted"
        ]
        for parcel, fate in zip(parcels, fates, strict=True) if len(reached) < len(parcels) else ():
            if fate != "accepted" and not (fate == "full" and on_full == "drop"):
                others = f" (it did reach {', '.join(reached)})" if reached else ""
                raise failure(parcel, fate, others)
        return reached

    async def _put_or_drop(
        self, parcel: Parcel, timeout: float, on_full: OnFull, in_a_task: bool = False
    ) -> Fate:
        try:
            fate = await self.put(parcel, timeout, on_full, in_a_task)
        except asyncio.CancelledError:
            self.cancelled(parcel)
            raise
        if fate != "accepted":
            self._ledger.drop(parcel.header, why_not(fate), is_unsure(fate))
        return fate

    def cancelled(self, parcel: Parcel) -> None:
        if self._ledger.journal.usable:
            self._ledger.drop(parcel.header, "its sender was cancelled", self._station.transport.networked)

    def _start_next_round(self) -> None:
        def started() -> None:
            self._starting -= 1

        self._starting += 1
        self._station.loop.call_soon(started)

    async def put(self, parcel: Parcel, timeout: float, on_full: OnFull, in_a_task: bool = False) -> Fate:
        fate: Fate = "unsure"
        try:
            fate = await self._put(parcel, timeout, on_full, in_a_task)
        finally:
            self.unsent.note(parcel.header, fate)
        return fate

    async def _put(self, parcel: Parcel, timeout: float, on_full: OnFull, in_a_task: bool) -> Fate:
        if self._starting and not in_a_task:  # or it would overtake them
            self._start_next_round()
            await asyncio.sleep(0)
        deadline = time.monotonic() + timeout
        pair = parcel.header["sender"], parcel.header["recipient"]
        line = self._lines.get(pair)
        if line is None:
            line = self._lines[pair] = _Line()
        elif line.held_up_by == "full" and on_full != "wait":
            return "full"
        elif not await self._wait_for_turn(pair, line, deadline):
            return line.held_up_by or "full"
        try:
            return await self._offer(parcel, line, deadline, on_full)
        finally:
            self._leave(pair, line)

    async def _wait_for_turn(self, pair: tuple[str, str], line: _Line, deadline: float) -> bool:
        line.waiting.append(turn := self._station.loop.create_future())
        try:
            await asyncio.wait([turn], timeout=deadline - time.monotonic())
        except asyncio.CancelledError:
            if turn.done():
                self._leave(pair, line)
            raise
        finally:
            if not turn.done():
                line.waiting.remove(turn)
        return turn.done()

    def _leave(self, pair: tuple[str, str], line: _Line) -> None:
        if line.waiting:
            line.waiting.popleft().set_result(None)
        else:
            del self._lines[pair]

    async def _offer(self, parcel: Parcel, line: _Line, deadline: float, on_full: OnFull) -> Fate:
        station, recipient = self._station, parcel.header["recipient"]
        started, unsure = time.monotonic(), False
        while True:
            fate: Fate = await station.transport.offer(recipient, parcel.data, deadline - time.monotonic())
            if isinstance(fate, Rejection):  # of this message, so it says nothing of those behind it
                return fate._replace(unsure=unsure or fate.unsure)
            line.held_up_by = None if fate == "accepted" else "offline" if fate == "unsure" else fate
            if fate == "accepted":
                return fate
            unsure, now = unsure or fate == "unsure", time.monotonic()
            if station.recorder.stop_signal.current:
                fate = "stopped"
            elif now < deadline and station.state == "open" and (fate != "full" or on_full == "wait"):
                await station.transport.wait_for_change(recipient, now - started, deadline - now)
                if time.monotonic() < deadline and station.state == "open":
                    continue
            return "unsure" if unsure else fate

    async def to_run(self, run_id: str, data: bytes) -> Rejection | None:
        """Tries until it is accepted or the bus closes. Gives up only on what is too large."""
        station, started, unsure = self._station, time.monotonic(), False
        while True:
            fate = await station.transport.offer_to_run(run_id, data, station.settings.timeout)
            if fate == "accepted":
                return None
            unsure, now = unsure or is_unsure(fate), time.monotonic()
            if isinstance(fate, Rejection) and fate.too_large:
                return fate._replace(unsure=unsure)
            stuck = isinstance(fate, Rejection) or (fate == "full" and now - started > _LONG_WAIT)
            if stuck and now - self._last_warning > _BETWEEN_WARNINGS:
                self._last_warning = now
                why = "the server has no room for them" if fate == "full" else why_not(fate)
                logger.warning("replies and stops have to wait: %s", why)
            await asyncio.sleep(_PAUSE_AFTER_A_REJECTION if isinstance(fate, Rejection) else _RETRY_PAUSE)

    async def reply(self, request: Header, parcel: Parcel, again: bool = False) -> None:
        """If the server no longer takes one so large, the asker is told that."""
        if (rejection := await self._offer_reply(request, parcel, again)) and self._station.state == "open":
            error = PayloadError(f"its reply cannot be sent: {rejection.why}")
            if rejection := await self._offer_reply(request, self._ledger.reply(request, None, error), False):
                logger.error(
                    "%r cannot answer %r: %s", request["recipient"], request["sender"], rejection.why
                )

    async def _offer_reply(self, request: Header, parcel: Parcel, again: bool) -> Rejection | None:
        try:
            rejection = await self.to_run(issuing_run(request["id"]) or "", parcel.data)
        except asyncio.CancelledError:
            self.unsent.note(parcel.header, "unsure")
            raise
        if rejection:
            self._ledger.drop(parcel.header, rejection.why, again or rejection.unsure)
        return rejection
