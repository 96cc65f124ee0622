"""A record as users see it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .coordination.records import DEFINITIONS
from .messages import Message
from .records import Record

# Records that keep the books; everything else is something that happened.
BOOKKEEPING = frozenset({"header", "agent", "endpoint", "history", "correction", "seal"}) | DEFINITIONS


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened. With both an `agent` and a `clock`, it is a tick of that agent's clock.

    `time` is in seconds since the Unix epoch and orders nothing. `data` is a body that is no message,
    such as a note's data or a stop's reason. `details` holds the fields particular to the kind.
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


_WITH_MESSAGE = frozenset({"send", "receive", "message", "refusal", "reply"})
_OWN_FIELDS = ("seq", "kind", "time", "agent", "clock", "peer", "message_id", "chat_id", "label")
_NOT_DETAILS = frozenset({*_OWN_FIELDS, "body", "bodies", "role", "name", "hash", "pieces", "base", "thread"})


def event_of(record: Record, message: Message | None) -> Event:
    own = {key: record[key] for key in _OWN_FIELDS if key in record}
    if message is not None and record["kind"] not in _WITH_MESSAGE:
        own["data"] = message["content"] if message.keys() == {"content"} else message
        message = None
    details = {key: value for key, value in record.items() if key not in _NOT_DETAILS}
    return Event(**own, message=message, details=details)
