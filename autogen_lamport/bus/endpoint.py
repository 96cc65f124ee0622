"""`Endpoint`: a name on a bus, with a clock, a queue and handlers."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any, Protocol

from .directory import EndpointInfo
from .errors import BusError
from .handlers import Handler
from .inbox import Inbox
from .membership import Membership
from .message import Message, message_of
from .outbox import Outbox
from .payloads import Model, checked_model
from .requests import Requests
from .settings import OnFull, checked_name, checked_retries, checked_seconds
from .station import Station
from .stops import Stops

HandlerFunction = Callable[[Message], Any]


class _Owner(Protocol):
    """The `Bus`."""

    _station: Station
    _outbox: Outbox
    _stops: Stops
    _requests: Requests
    _membership: Membership
    _unregistered: dict[str, Endpoint]

    def _name_of(self, recipient: Any) -> str: ...

    async def _register_all(self, needed: Endpoint | None) -> None: ...


class Endpoint:
    """Made by `Bus.endpoint`. A handler is async, or a plain function, which runs in a thread."""

    def __init__(self, bus: _Owner, info: EndpointInfo) -> None:
        self.name = info.name
        self._bus = bus
        self._station = bus._station
        self._declared = info
        self._announced: EndpointInfo | None = None
        self._listening = False
        self._inbox = Inbox(bus._station, bus._outbox, bus._stops, info.name)

    def __repr__(self) -> str:
        return f"<Endpoint {self.name}>"

    async def handle(self, topic: str, handler: HandlerFunction, *, model: Model | None = None) -> None:
        """Answers the topic's requests with what `handler(message)` returns. A `model` parses the payload."""
        await self._add(self._inbox.handlers.requests, topic, handler, model)

    async def subscribe(self, topic: str, handler: HandlerFunction, *, model: Model | None = None) -> None:
        """From now on, calls `handler(message)` for all that is published or broadcast on the topic."""
        await self._add(self._inbox.handlers.subscriptions, topic, handler, model)

    async def unsubscribe(self, topic: str) -> None:
        """What is still queued on the topic is logged as not handled."""
        self._station.require_open()
        topic, handlers = checked_name(topic, "a topic"), self._inbox.handlers
        handlers.subscriptions.pop(topic, None)
        handlers.earlier_subscriptions.discard(topic)
        handlers.unsubscribed.add(topic)
        await self._register()

    async def on_broadcast(self, handler: HandlerFunction) -> None:
        """Calls `handler(message)` for broadcasts on the topics that this endpoint does not subscribe to."""
        self._station.require_open()
        self._inbox.handlers.broadcasts = Handler(handler, None)
        await self._register()

    async def request(
        self,
        recipient: Any,
        topic: str,
        payload: Any = None,
        *,
        timeout: float | None = None,
        retries: int = 0,
        backoff: float = 0.1,
        on_full: OnFull | None = None,
        model: Model | None = None,
    ) -> Message:
        """Asks an endpoint, and gives its reply. Raises `RequestTimeout`, or `HandlerError` if it failed.

        Args:
            recipient: An endpoint, what `Bus.find` gave, or a name.
            timeout: For each attempt, waiting for room in the queue included.
            retries: Further attempts under the same message ID, after a timeout or a full queue.
            backoff: The longest pause before the first retry. It doubles each time; the pause is random.
            model: A pydantic model to parse the reply's payload with.
        """
        retries = checked_retries(retries)
        settings, model = self._station.settings, checked_model(model)
        waits = settings.timeout_for(timeout), settings.on_full_for(on_full)
        backoff, to = checked_seconds(backoff, "backoff"), self._bus._name_of(recipient)
        topic = checked_name(topic, "a topic")
        # It needs no directory, but must not overtake what waits for one.
        await self._prepare(to, topic, payload, 0)
        (parcel,) = self._bus._outbox.stamp("request", self.name, [to], topic, payload)
        return message_of(await self._bus._requests.ask(parcel, *waits, retries, backoff), model)

    async def publish(
        self, topic: str, payload: Any = None, *, timeout: float | None = None, on_full: OnFull | None = None
    ) -> list[str]:
        """Queues the message for each subscriber of the topic, and gives the names of those that have it."""
        return await self._spread("publish", topic, payload, timeout, on_full)

    async def broadcast(
        self, topic: str, payload: Any = None, *, timeout: float | None = None, on_full: OnFull | None = None
    ) -> list[str]:
        """As `publish`, to every other endpoint, whatever it subscribes to."""
        return await self._spread("broadcast", topic, payload, timeout, on_full)

    async def _spread(
        self, kind: str, topic: str, payload: Any, timeout: float | None, on_full: OnFull | None
    ) -> list[str]:
        settings, directory, outbox = self._station.settings, self._station.directory, self._bus._outbox
        topic, on_full = checked_name(topic, "a topic"), settings.on_full_for(on_full)
        timeout = await self._prepare(None, topic, payload, settings.timeout_for(timeout))
        if kind == "publish":
            recipients = directory.subscribers(topic)
        else:
            recipients = [name for name in directory.endpoints if name != self.name]
        return await outbox.spread(
            outbox.stamp(kind, self.name, recipients, topic, payload), timeout, on_full
        )

    async def _prepare(self, recipient: str | None, topic: str, payload: Any, timeout: float) -> float:
        """Gives what is left of the timeout."""
        self._station.require_open()
        if self._station.transport.may_be_behind:
            started = time.monotonic()
            await self._bus._outbox.catch_up(self.name, recipient, topic, payload, timeout)
            timeout = max(timeout - (time.monotonic() - started), 0.05)
        if self._bus._unregistered:
            await self._bus._register_all(self)
        if not self._station.recorder.outcomes.is_live:
            await self._station.recorder.outcomes.a_wait(self.name)
        return timeout

    async def _add(
        self, table: dict[str, Handler], topic: str, function: HandlerFunction, model: Any
    ) -> None:
        self._station.require_open()
        topic = checked_name(topic, "a topic")
        if topic in table:
            raise BusError(f'{self.name} has a handler for "{topic}" already')
        table[topic] = Handler(function, model)
        try:
            await self._register()
        except BaseException:
            table.pop(topic, None)
            raise

    def _info(self) -> EndpointInfo:
        handlers = self._inbox.handlers
        topics = {
            "handles": tuple(sorted({*handlers.requests, *handlers.earlier_requests})),
            "subscribes": tuple(sorted({*handlers.subscriptions, *handlers.earlier_subscriptions})),
        }
        return self._declared.model_copy(update=topics)

    async def _register(self) -> None:
        station, membership = self._station, self._bus._membership
        self._inbox.look_again(registering=True)
        async with membership.lock:
            while self._announced != self._info():
                is_first = self._announced is None
                if is_first:
                    await membership.inherit(self._inbox)
                if await membership.announce(info := self._info(), exclusive=is_first):
                    self._announced = info
            if not self._listening:
                station.ledger.endpoint(self.name, self._declared.capabilities)
                self._inbox.look_again(registering=True)
                await station.transport.listen(self.name, station.settings.queue_size, self._inbox.deliver)
                self._listening = True
            self._bus._unregistered.pop(self.name, None)
