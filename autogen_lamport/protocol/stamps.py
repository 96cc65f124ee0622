"""Lamport clocks, and the stamp that carries one beside a message."""

from __future__ import annotations

import hashlib
import json
import re
from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_json
from typing_extensions import TypeIs

from .values import encode

MAX_CLOCK = 2**53  # the largest integer that every JSON reader keeps exact
# Each leaves the receiver's clock room to go on.
MAX_FOREIGN_STAMP = MAX_CLOCK // 2
_MAX_STAMP = MAX_CLOCK // 4 * 3
_MESSAGE_ID = re.compile(r"([0-9a-f]{12})-[0-9]{1,16}")


class Stamp(BaseModel):
    """Travels beside a message on one's own transport, for example as `stamp.model_dump_json()`."""

    model_config = ConfigDict(frozen=True, strict=True, defer_build=True)

    message_id: str
    sender: str
    recipient: str
    clock: int
    digest: str


def is_stamp_clock(value: Any) -> TypeIs[int]:
    return type(value) is int and 1 <= value <= _MAX_STAMP


def next_clock(own: int, stamp: Any = None) -> int:
    """The clock after one event; `stamp` is the sender's clock if the event is a receive."""
    return (stamp if type(stamp) is int and own < stamp <= _MAX_STAMP else own) + 1


def message_id(run_id: str, seq: int) -> str:
    return f"{run_id}-{seq}"


def issuing_run(message_id: str) -> str | None:
    """The ID of the run that issued this message ID, or None if no run could have."""
    match = _MESSAGE_ID.fullmatch(message_id)
    return match[1] if match else None


def digest(content: Any) -> str:
    """SHA-256 of the content's stored form with sorted keys, so that JSON values survive a JSON transport."""
    return hashlib.sha256(json.dumps(encode(content), sort_keys=True).encode()).hexdigest()


def payload_digest(payload: Any) -> str:
    """As in the envelope of a bus message."""
    return hashlib.sha256(to_json(payload, serialize_unknown=True, bytes_mode="hex")).hexdigest()
