"""An endpoint's handlers, and calling one."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from ..run.threads import in_a_thread
from .envelope import Envelope, Header
from .errors import BusError
from .message import Message, message_of
from .payloads import checked_model


class Handler:
    def __init__(self, function: Callable[[Message], Any], model: Any) -> None:
        if not callable(function):
            raise BusError(f"a handler must be a function of one message, not {type(function).__name__}")
        self._function = function
        self._model = checked_model(model)
        self._is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(
            type(function).__call__
        )

    async def __call__(self, envelope: Envelope) -> Any:
        message = message_of(envelope, self._model)
        if self._is_async:
            return await self._function(message)
        result = await in_a_thread(lambda: self._function(message))
        return await result if inspect.isawaitable(result) else result


class Handlers:
    def __init__(self) -> None:
        self.requests: dict[str, Handler] = {}
        self.subscriptions: dict[str, Handler] = {}
        self.broadcasts: Handler | None = None
        self.unsubscribed: set[str] = set()
        # What the endpoint had before its process was restarted, and may be about to have again.
        self.earlier_requests: set[str] = set()
        self.earlier_subscriptions: set[str] = set()

    def find(self, header: Header) -> Handler | None:
        if header["kind"] == "request":
            return self.requests.get(header["topic"])
        return self.subscriptions.get(header["topic"]) or (
            self.broadcasts if header["kind"] == "broadcast" else None
        )

    def is_expected(self, header: Header) -> bool:
        """Whether a message without a handler should wait for one."""
        topic = header["topic"]
        if header["kind"] == "publish":  # it was sent only because of a subscription
            return topic not in self.unsubscribed
        return topic in (self.earlier_requests if header["kind"] == "request" else self.earlier_subscriptions)
