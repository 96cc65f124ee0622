"""One endpoint's incoming messages: refusing, dropping duplicates, and the order that handlers run in."""

from __future__ import annotations

import asyncio
import time
from collections import deque
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any

from .dispatch import Delivery, Dispatch
from .envelope import CONTROLS, Envelope, Unacceptable, unpack
from .errors import logger
from .handlers import Handlers
from .outbox import Outbox
from .station import Handling, Station
from .stops import Stops
from .transport import Acknowledge

# A restarted process finds a backlog while it is still registering its handlers one by one.
_TIME_TO_REGISTER = 1.0


@dataclass(eq=False, slots=True)
class _Lane:
    """One sender's messages. Each waits for the publications before it; requests then run side by side."""

    waiting: deque[Delivery] = field(default_factory=deque)
    running: Handling | None = None


class Inbox:
    def __init__(self, station: Station, outbox: Outbox, stops: Stops, name: str) -> None:
        self.handlers = Handlers()
        self.name = name
        self._station = station
        self._ledger = station.ledger
        self._outbox = outbox
        self._stops = stops
        self._dispatch = Dispatch(station, outbox, self.handlers, self._forget)
        self._lanes: dict[str, _Lane] = {}
        self._taken: dict[str, Delivery] = {}  # waiting, set aside or being handled
        self._set_aside: list[Delivery] = []
        self._registering_until = 0.0

    @property
    def set_aside(self) -> int:
        """How many messages wait for a handler, or for the end of a stop."""
        return len(self._set_aside)

    async def deliver(self, data: bytes, acknowledge: Acknowledge) -> None:
        if self._station.state != "open":
            return
        try:
            envelope = self._opened(data)
        except Unacceptable as why:
            self._ledger.refuse(self.name, data, why)
            await acknowledge()
            return
        self._stops.catch_up_with(envelope.header)
        message_id, ledger = envelope.header["id"], self._ledger
        if message_id in self._taken:
            ledger.duplicate(envelope.header, "the first is still to be handled")
            await acknowledge()
        elif ledger.was_received(message_id) and not ledger.is_unfinished(message_id):
            self._station.spawn(self._answer_again(envelope, acknowledge))
        else:
            self._taken[message_id] = delivery = Delivery(envelope, data, acknowledge)
            self._line_up(delivery)

    def _opened(self, data: bytes) -> Envelope:
        envelope = unpack(data, self._station.trust)
        header = envelope.header
        if header["recipient"] != self.name:
            raise Unacceptable(f"it is stamped for {header['recipient']}", "wrong-recipient")
        if header["kind"] in ("reply", *CONTROLS):
            raise Unacceptable(
                f"it is a {header['kind']}, which goes to a run and not to a queue", "wrong-recipient"
            )
        return envelope

    async def _answer_again(self, envelope: Envelope, acknowledge: Acknowledge) -> None:
        reply = self._ledger.replies.get(envelope.header["id"])
        self._ledger.duplicate(envelope.header, "its stored reply is sent" if reply else "it is dropped")
        if reply:
            await self._outbox.reply(envelope.header, reply, again=True)
        await acknowledge()

    def _forget(self, delivery: Delivery) -> None:
        del self._taken[delivery.envelope.header["id"]]

    def _line_up(self, delivery: Delivery) -> None:
        sender = delivery.envelope.header["sender"]
        lane = self._lanes.get(sender)
        if lane is None:
            lane = self._lanes[sender] = _Lane()
            self._station.spawn(self._run(sender, lane))
        lane.waiting.append(delivery)
        if lane.running and lane.running.asking:
            self._let_through(lane)

    def _let_through(self, lane: _Lane) -> None:
        """Its handler waits for a reply, which may depend on another handler's request in this lane."""
        nested = [
            one for one in lane.waiting if one.is_nested_request and self.handlers.find(one.envelope.header)
        ]
        for delivery in nested:
            lane.waiting.remove(delivery)
            self._start(delivery, None)

    async def _run(self, sender: str, lane: _Lane) -> None:
        try:
            while lane.waiting:
                header = lane.waiting[0].envelope.header
                if time.monotonic() < self._registering_until and not self.handlers.find(header):
                    await asyncio.sleep(0.01)
                    continue
                await self._station.recorder.outcomes.a_wait(self.name)
                if lane.waiting and (work := self._start(lane.waiting.popleft(), lane)):
                    await work
                    lane.running = None
                if lane.waiting:
                    await asyncio.sleep(0)  # a request's handler begins before the next message's
        finally:
            del self._lanes[sender]

    def _start(self, delivery: Delivery, lane: _Lane | None) -> Coroutine[Any, Any, None] | None:
        """Gives the work that the lane must wait for, if any."""
        header = delivery.envelope.header
        is_request, handler = header["kind"] == "request", self.handlers.find(header)
        with (
            self._ledger.journal as journal,
            journal.lock,
        ):  # held throughout, so no handler starts after a stop
            stopped = self._station.recorder.stop_signal.current is not None
            if (not is_request) if stopped else (handler is None and self.handlers.is_expected(header)):
                if not (stopped or self._set_aside):
                    logger.warning(
                        '%s has no handler for "%s" yet; its messages wait', self.name, header["topic"]
                    )
                self._set_aside.append(delivery)
                return None
            handling = Handling(header.get("hops", 0))
            work = self._dispatch.begin(delivery, handling, stopped)
        if is_request or lane is None:
            self._station.spawn(work)
            return None
        lane.running, handling.on_asking = handling, lambda: self._let_through(lane)
        return work

    def look_again(self, registering: bool = False) -> None:
        """There is a new handler, or a stop has ended. What was set aside goes before what came since."""
        if registering and self._station.transport.networked:
            self._registering_until = time.monotonic() + _TIME_TO_REGISTER
        set_aside, self._set_aside = self._set_aside, []
        newer = [delivery for lane in self._lanes.values() for delivery in lane.waiting]
        for lane in self._lanes.values():
            lane.waiting.clear()
        for delivery in (*set_aside, *newer):
            self._line_up(delivery)

    def give_up(self) -> None:
        """The bus has closed. On a server, what was not acknowledged waits for the endpoint's next run."""
        for message_id, delivery in self._taken.items():
            if self._ledger.is_unfinished(message_id):
                self._ledger.handling("abandoned", delivery.envelope.header)
            elif not (self._station.transport.networked or self._ledger.was_received(message_id)):
                self._ledger.drop(delivery.envelope.header, "the bus closed before it was handled")
        self._taken.clear()
