"""One message from its receive to its acknowledgement. The end of its handler is logged before that."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any

from .envelope import Envelope, Header, Unacceptable
from .errors import RunStopped, logger
from .handlers import Handler, Handlers
from .outbox import Outbox
from .station import HANDLING, Handling, Station
from .transport import Acknowledge


@dataclass(eq=False, slots=True)
class Delivery:
    envelope: Envelope
    data: bytes
    acknowledge: Acknowledge

    @property
    def is_nested_request(self) -> bool:
        return self.envelope.header["kind"] == "request" and "hops" in self.envelope.header


class NoHandler(Exception):
    pass


class Dispatch:
    def __init__(
        self, station: Station, outbox: Outbox, handlers: Handlers, forget: Callable[[Delivery], None]
    ) -> None:
        self._station = station
        self._ledger = station.ledger
        self._outbox = outbox
        self._handlers = handlers
        self._forget = forget

    def begin(self, delivery: Delivery, handling: Handling, stopped: bool) -> Coroutine[Any, Any, None]:
        """Logs the receive, and gives the rest of the work."""
        header, ledger = delivery.envelope.header, self._ledger
        handler = None if stopped else self._handlers.find(header)
        skipped = {} if handler else {"skipped": "the run is stopped" if stopped else "it has no handler"}
        try:
            if not ledger.was_received(header["id"]):
                ledger.receive(delivery.envelope, **skipped)
            elif handler:
                ledger.handling("rerun", header)
        except Unacceptable as why:
            ledger.refuse(header["recipient"], delivery.data, why)
            return self._acknowledge(delivery)
        if handler:
            return self._handle(delivery, handler, handling)
        if header["kind"] != "request":
            return self._acknowledge(delivery)
        return self._finish(delivery, None, self._why_not_handled(header, stopped))

    def _why_not_handled(self, header: Header, stopped: bool) -> Exception:
        if stopped:
            return RunStopped(f"the run of {header['recipient']} is stopped")
        return NoHandler(f"it handles {', '.join(sorted(self._handlers.requests)) or 'no requests'}")

    async def _handle(self, delivery: Delivery, handler: Handler, handling: Handling) -> None:
        result, error = None, None
        HANDLING.set(handling)
        try:
            result = await handler(delivery.envelope)
        except (KeyboardInterrupt, GeneratorExit):
            raise
        except BaseException as raised:
            # While the bus is open, a cancellation is that of something which the handler awaited.
            if isinstance(raised, asyncio.CancelledError) and self._station.state != "open":
                raise
            error = raised
        finally:
            handling.ended, handling.on_asking = True, None
        await self._finish(delivery, result, error)

    async def _finish(self, delivery: Delivery, result: Any, error: BaseException | None) -> None:
        header = delivery.envelope.header
        if self._station.state != "open":
            return
        if header["kind"] == "request":
            await self._station.recorder.outcomes.a_wait(header["recipient"])
            await self._outbox.reply(header, self._ledger.reply(header, result, error))
        else:
            self._ledger.handling("handled", header, error)
            if error is not None and not isinstance(error, RunStopped):
                what = header["recipient"], header["topic"], *self._ledger.describe(error)
                logger.error("%r failed on %r: %s: %r", *what)
        await self._acknowledge(delivery)

    async def _acknowledge(self, delivery: Delivery) -> None:
        self._forget(delivery)
        await delivery.acknowledge()
