"""Requests that wait for their replies: timeouts, retries, and replies that come too late."""

from __future__ import annotations

import asyncio
import contextvars
import math
import time
from dataclasses import dataclass, field

from .envelope import Envelope, Parcel, Unacceptable
from .errors import BusError, HandlerError, HopLimitExceeded, QueueFull, RequestTimeout, RunStopped
from .fates import Fate, failure, is_unsure, why_not
from .outbox import Outbox
from .settings import OnFull
from .station import HANDLING, Station
from .transport import Rejection

_LONGEST_BACKOFF = 10.0
# These end a whole chain of requests, so they reach its start as what they are.
_PASSED_ON = {kind.__name__: kind for kind in (HopLimitExceeded, RunStopped)}


@dataclass(eq=False, slots=True)
class _Pending:
    parcel: Parcel
    outcome: asyncio.Future[Envelope | BusError]
    # The reply is logged as part of whatever chat or work the request was made in.
    context: contextvars.Context = field(default_factory=contextvars.copy_context)
    attempts: int = 0
    fate: Fate | None = None  # of the best attempt so far

    @property
    def is_answered(self) -> bool:
        return self.outcome.done() and isinstance(self.outcome.result(), Envelope)


class Requests:
    def __init__(self, station: Station, outbox: Outbox) -> None:
        self._station = station
        self._ledger = station.ledger
        self._outbox = outbox
        self._pending: dict[str, _Pending] = {}

    async def ask(
        self, parcel: Parcel, timeout: float, on_full: OnFull, retries: int, backoff: float
    ) -> Envelope:
        pending = self._pending[parcel.header["id"]] = _Pending(parcel, self._station.loop.create_future())
        if handling := HANDLING.get():
            handling.asking += 1
            if handling.on_asking:
                handling.on_asking()
        try:
            if retries:
                await self._with_retries(pending, timeout, on_full, retries, backoff)
            else:
                await self._attempt(pending, timeout, on_full)
        finally:
            del self._pending[parcel.header["id"]]
            if handling:
                handling.asking -= 1
            self._account_for(pending)
        outcome = pending.outcome.result()
        if isinstance(outcome, BusError):
            raise outcome
        if error := outcome.header.get("error"):
            raise _handlers_error(outcome, error)
        return outcome

    def _account_for(self, pending: _Pending) -> None:
        if pending.fate == "accepted" or pending.is_answered or not self._ledger.journal.usable:
            return
        if pending.fate is None:
            self._outbox.cancelled(pending.parcel)
        else:
            self._ledger.drop(pending.parcel.header, why_not(pending.fate), is_unsure(pending.fate))

    async def _with_retries(
        self, pending: _Pending, timeout: float, on_full: OnFull, retries: int, backoff: float
    ) -> None:
        import tenacity

        async def pause(seconds: float) -> None:  # a reply to an earlier attempt ends it
            await asyncio.wait([pending.outcome], timeout=seconds)

        await tenacity.AsyncRetrying(
            sleep=pause,
            stop=tenacity.stop_after_attempt(retries + 1),
            wait=tenacity.wait_random_exponential(multiplier=backoff, max=max(backoff, _LONGEST_BACKOFF)),
            retry=tenacity.retry_if_exception_type((RequestTimeout, QueueFull)),
            reraise=True,
        )(self._attempt, pending, timeout, on_full)

    async def _attempt(self, pending: _Pending, timeout: float, on_full: OnFull) -> None:
        if pending.outcome.done():
            return
        pending.attempts += 1
        parcel, deadline = pending.parcel, time.monotonic() + timeout
        earlier, pending.fate = pending.fate, pending.fate if pending.fate == "accepted" else None
        fate = await self._outbox.put(parcel, timeout, on_full)
        if isinstance(fate, Rejection) and earlier != "accepted":
            pending.fate = fate._replace(unsure=fate.unsure or earlier == "unsure")
        else:
            pending.fate = earlier if earlier in ("accepted", "unsure") and fate != "accepted" else fate
        # A retry that is rejected does not keep the first attempt from being answered.
        may_be_answered = fate == "accepted" or (isinstance(fate, Rejection) and earlier == "accepted")
        if may_be_answered and not pending.outcome.done():
            await asyncio.wait([pending.outcome], timeout=deadline - time.monotonic())
        if self._station.state == "closed" and pending.fate != "accepted" and not pending.is_answered:
            raise failure(parcel, pending.fate, ", and the bus closed")
        if pending.outcome.done():
            return
        if isinstance(pending.fate, Rejection):
            raise failure(parcel, pending.fate)
        if fate == "stopped" or (fate == "full" and on_full != "wait"):
            raise failure(parcel, fate)
        header = parcel.header
        self._ledger.timeout(header, pending.attempts, timeout)
        attempts = f", at each of {pending.attempts} attempts" if pending.attempts > 1 else ""
        raise RequestTimeout(
            f'{header["sender"]} got no reply on "{header["topic"]}" from {header["recipient"]} '
            f"in {timeout:g} s{attempts}{self._diagnosis(fate)}"
        )

    def _diagnosis(self, fate: Fate) -> str:
        if fate == "accepted":
            return f": {trouble}" if (trouble := self._station.transport.trouble) else ""
        known = ", ".join(sorted(self._station.directory.endpoints)[:20]) or "none"
        return f": {why_not(fate)}" + (f" (it has: {known})" if fate == "absent" else "")

    def take_reply(self, reply: Envelope) -> None:
        """Raises `Unacceptable`."""
        header, ledger = reply.header, self._ledger
        if ledger.is_from_elsewhere(header["answers"]):
            raise Unacceptable("it answers a request of another run", "wrong-recipient")
        if ledger.was_received(header["id"]):
            ledger.duplicate(header, "it is dropped")
            return
        pending = self._pending.get(header["answers"])
        if pending is None or pending.outcome.done():
            if header["recipient"] not in ledger.journal.rules.clocks:
                raise Unacceptable(
                    f"it is a reply to {header['recipient']}, who asked nothing", "wrong-recipient"
                )
            ledger.receive(reply, late=True)
            return
        request = pending.parcel.header
        if header["recipient"] != request["sender"]:
            raise Unacceptable(
                f"it answers {request['sender']}, yet is stamped for another", "wrong-recipient"
            )
        if header["sender"] != request["recipient"]:
            raise Unacceptable(
                f"it is from {header['sender']}, and the request was to {request['recipient']}"
            )
        pending.context.run(ledger.receive, reply)
        pending.outcome.set_result(reply)

    def release(self, kind: type[BusError], why: str, sent_by: float = math.inf) -> None:
        """Ends the wait of each request that was logged by then."""
        for message_id, pending in self._pending.items():
            if not pending.outcome.done() and int(message_id.rpartition("-")[2]) <= sent_by:
                pending.outcome.set_result(kind(why))


def _handlers_error(reply: Envelope, error: str) -> BusError:
    endpoint, topic = reply.header["sender"], reply.header["topic"]
    if error in _PASSED_ON:
        return _PASSED_ON[error](str(reply.payload))
    return HandlerError(f'{endpoint} failed on "{topic}": {error}: {reply.payload}', endpoint, error)
