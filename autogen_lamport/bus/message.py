"""A message as a handler or a requester sees it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..protocol.stamps import Stamp
from .envelope import Envelope, Header
from .payloads import Model, as_model


@dataclass(frozen=True, repr=False, slots=True)
class Message:
    payload: Any
    _header: Header

    @property
    def kind(self) -> str:
        """One of "request", "reply", "publish" and "broadcast"."""
        return self._header["kind"]

    @property
    def sender(self) -> str:
        return self._header["sender"]

    @property
    def topic(self) -> str:
        return self._header["topic"]

    @property
    def correlation_id(self) -> str:
        """The request's message ID, on the request and on its reply. Otherwise the message's own."""
        return self._header.get("answers", self._header["id"])

    @property
    def hops(self) -> int:
        """How many handlers in a row led to it."""
        return self._header.get("hops", 0)

    @property
    def stamp(self) -> Stamp:
        header = self._header
        return Stamp(
            message_id=header["id"],
            sender=header["sender"],
            recipient=header["recipient"],
            clock=header["clock"],
            digest=header["digest"],
        )

    def __repr__(self) -> str:
        return f"<Message {self.kind} {self.topic!r} from {self.sender}: {self.payload!r:.200}>"


def message_of(envelope: Envelope, model: Model | None) -> Message:
    return Message(as_model(model, envelope.payload_bytes) if model else envelope.payload, envelope.header)
