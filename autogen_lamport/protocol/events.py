"""A record as users see it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .messages import Message
from .records import Record

# Records that keep the books; everything else is something that happened.
BOOKKEEPING = frozenset({"header", "agent", "history", "correction", "seal"})


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened. It has an `agent` and a `clock` if it is on that agent's timeline.

    `time` is in seconds since the Unix epoch and orders nothing. `details` holds the fields that
    are particular to the kind.
    """

    seq: int
    kind: str
    time: float
    agent: str | None = None
    clock: int | None = None
    peer: str | None = None
    message_id: str | None = None
    chat_id: str | None = None
    message: Message | None = None
    label: str | None = None
    data: Any = None
    details: Mapping[str, Any] = field(default_factory=dict)


_OWN_FIELDS = ("seq", "kind", "time", "agent", "clock", "peer", "message_id", "chat_id", "label")
_NOT_DETAILS = frozenset({*_OWN_FIELDS, "body", "bodies", "role", "name", "hash"})


def event_of(record: Record, message: Message | None) -> Event:
    own = {key: record[key] for key in _OWN_FIELDS if key in record}
    if message is not None and record["kind"] == "local":
        own["data"], message = message.get("content"), None
    details = {key: value for key, value in record.items() if key not in _NOT_DETAILS}
    return Event(**own, message=message, details=details)
