"""Stamps for messages that travel on the user's own transport."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..log.parsing import json_object
from ..protocol.errors import LamportError
from ..protocol.messages import as_message
from ..protocol.records.base import Record
from ..protocol.stamps import Stamp, digest
from ..protocol.values import encode, safe_name
from .recorder import Recorder

_LONGEST_FIELD = 1000


def send(recorder: Recorder, sender: str, recipient: str, content: Any) -> Stamp:
    if sender == recipient:
        raise LamportError(f"{sender} cannot send to itself: use `run.note` for a local event")
    content_digest = digest(content)
    record = recorder.guard.send(sender, recipient, as_message(content), None, {"via": "transport"})
    recorder.journal.rules.deliveries.keep_digest(record["message_id"], content_digest)
    recorder.stop_signal.observe_message(sender, as_message(content), "other", None, recipient)
    return Stamp(
        message_id=record["message_id"],
        sender=sender,
        recipient=recipient,
        clock=record["clock"],
        digest=content_digest,
    )


def receive(recorder: Recorder, recipient: str, stamp: object, content: Any) -> int | None:
    given, content_digest = _fields_of(stamp), digest(content)
    deliveries = recorder.journal.rules.deliveries
    fields: Record = {"via": "transport"}
    if _text(given, "recipient") != recipient:
        fields["addressee"] = _text(given, "recipient")
    if _text(given, "digest") != content_digest or deliveries.was_sent_otherwise(
        _text(given, "message_id"), content_digest
    ):
        fields["tampered"] = True
    clock = given.get("clock")
    fields |= {
        "message_id": _text(given, "message_id"),
        "stamp": encode(clock) if isinstance(clock, (int, float)) or clock is None else _text(given, "clock"),
    }
    stored = recorder.journal.store(as_message(content))
    record = recorder.guard.receive(recipient, _text(given, "sender"), stored, None, fields)
    return record["clock"] if record else None


def _fields_of(stamp: object) -> Mapping[str, Any]:
    if isinstance(stamp, Stamp):
        return vars(stamp)
    if isinstance(stamp, str):
        stamp = stamp.encode(errors="replace")
    fields = json_object(stamp) if isinstance(stamp, bytes) else stamp
    if not isinstance(fields, Mapping):
        raise LamportError("`stamp` must be the Stamp that `run.send` returned, or that as a dict or as JSON")
    return fields


def _text(fields: Mapping[str, Any], key: str) -> str:
    return safe_name(fields.get(key, ""))[:_LONGEST_FIELD]
