"""A record as users see it."""

from __future__ import annotations

from collections.abc import Callable

from .messages import Message
from .records.base import Event, Record
from .records.kinds import KINDS
from .stamps import digest, payload_digest
from .values import holds_erased

_OWN_FIELDS = ("seq", "kind", "time", "agent", "clock", "peer", "message_id", "chat_id", "label")
_NOT_DETAILS = frozenset(
    {*_OWN_FIELDS, "body", "bodies", "role", "name", "hash", "signature", "pieces", "base", "thread"}
)


def event_of(record: Record, message_of: Callable[[Record], Message], sent: Message | None = None) -> Event:
    """`sent` is the message of a receive's send."""
    kind = KINDS[record["kind"]]
    message = message_of(record) if type(record.get("body")) is int else sent
    own = {key: record[key] for key in _OWN_FIELDS if key in record}
    details = {key: value for key, value in record.items() if key not in _NOT_DETAILS}
    for name in kind.texts:
        if name in record:
            (own if name in own else details)[name] = message_of({"body": record[name]}).get("content")
    if message is None:
        return Event(**own, details=details)
    value = message["content"] if message.keys() == {"content"} else message
    if record.get("via") == "transport" and "digest" not in record and not holds_erased(message):
        # It is not stored, since it would give an erased text away.
        details["digest"] = payload_digest(value) if "bus" in record else digest(value)
    return Event(
        **own, **{"message": message} if kind.record.has_message else {"data": value}, details=details
    )


def description(event: Event) -> str:
    """Empty for an event that is only part of another's row."""
    record = KINDS[event.kind].record
    return record.describe(event) if record.row else ""
