"""Format 1, which is read and no longer written. Its bodies are within the chained lines."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from ..protocol.records.base import Record
from ..protocol.values import LONG_TEXT

_DIGEST = re.compile("[0-9a-f]{32}")
_STATE = "state:"
_MOVED_ERRORS = {
    f"autogen_lamport.run.stopping.{name}": f"autogen_lamport.run.stops.{name}"
    for name in ("Halted", "NoSpeaker")
}


def upgraded(record: Record) -> Record:
    """Format 1 passes each list of a saved state off as a history, and has our errors in another module."""
    if str(record.get("error")) in _MOVED_ERRORS:
        return record | {"error": _MOVED_ERRORS[record["error"]]}
    if record["kind"] != "history" or not record["peer"].startswith(_STATE):
        return record
    fields = {key: value for key, value in record.items() if key not in ("peer", "pieces")}
    return fields | {"kind": "saved_state", "lists": {list_name(record["peer"]): record["pieces"]}}


def list_name(peer: str) -> str:
    return peer.removeprefix(_STATE).removeprefix("/")


def long_texts(stored: Any) -> Iterator[tuple[str, str]]:
    """The texts in a stored body that later bodies may refer to, each after its digest."""
    if isinstance(stored, (dict, list)):
        for part in stored.values() if isinstance(stored, dict) else stored:
            yield from long_texts(part)
    elif isinstance(stored, str) and len(stored) >= LONG_TEXT:
        yield sha256(stored.encode()).hexdigest()[:32], stored


class SharedTexts:
    """Which long texts a log has held so far, at 16 bytes each. A set would take six times that."""

    def __init__(self) -> None:
        self._packed: defaultdict[str, bytearray] = defaultdict(bytearray)  # by their first digits

    def learn(self, bodies: Record) -> None:
        for digest, _ in long_texts(bodies):
            self._packed[digest[:3]] += bytes.fromhex(digest)

    def __contains__(self, reference: object) -> bool:
        if not isinstance(reference, str) or not _DIGEST.fullmatch(reference):
            return False
        digest, packed = bytes.fromhex(reference), self._packed[reference[:3]]
        start = packed.find(digest)
        while start > 0 and start % len(digest):  # the end of one digest and the start of the next
            start = packed.find(digest, start + 1)
        return start >= 0
