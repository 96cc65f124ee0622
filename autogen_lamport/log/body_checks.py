"""What the checker can tell of bodies without keeping them."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from hashlib import sha256
from typing import Any

from ..protocol.records import Record
from ..protocol.values import HIDDEN, TAG, decode
from .bodies import LONG_TEXT, text_digest

_DIGEST = re.compile("[0-9a-f]{32}")


class BodyNumbers:
    """Which bodies a log has held so far. A writer numbers them in order, so this takes no memory."""

    def __init__(self) -> None:
        self._all_up_to = 0
        self._others: set[int] = set()

    def first_missing(self, record: Record) -> int | None:
        """Learns the record's bodies, and gives one that it refers to and no line has held."""
        if "bodies" in record:
            for number in map(int, record["bodies"]):
                if number == self._all_up_to + 1:
                    self._all_up_to = number
                else:
                    self._others.add(number)
        body = record.get("body")
        if type(body) is int and not (0 < body <= self._all_up_to or body in self._others):
            return body
        if "effects" in record and record["kind"] == "result":
            return self.first_missing({"body": record["effects"]})
        if "pieces" in record and record["kind"] in ("model", "history"):
            for piece in record["pieces"]:
                if type(piece) is dict and (body := self.first_missing({"body": piece["body"]})) is not None:
                    return body
        return None


class SharedTexts:
    """Which long texts a log has held so far, at 16 bytes each. A set would take six times that."""

    def __init__(self) -> None:
        self._packed: defaultdict[int, bytearray] = defaultdict(bytearray)  # by their first 14 bits

    def lacks_one(self, bodies: Record) -> bool:
        """Learns the bodies' texts, and says whether they refer to one that no line has held."""
        references: list[object] = []
        for body in bodies.values():
            text = body.get("content")
            if type(text) is not str or len(body) > 1:
                self._learn((body,), references)
            elif len(text) >= LONG_TEXT:  # most bodies are one text, and need no walk
                self._add(text)
        return not all(map(self._holds, references)) if references else False

    def _add(self, text: str) -> None:
        digest = sha256(text.encode()).digest()[:16]  # `text_digest`, as bytes
        self._packed[digest[0] << 6 | digest[1] >> 2] += digest

    def _learn(self, parts: Iterable[Any], references: list[object]) -> None:
        for part in parts:
            if type(part) is str:
                if len(part) >= LONG_TEXT:
                    self._add(part)
            elif type(part) is dict:
                if part.get(TAG) == "text":
                    references.append(part.get("value"))
                self._learn(part.values(), references)
            elif type(part) is list:
                self._learn(part, references)

    def _holds(self, reference: object) -> bool:
        if not isinstance(reference, str) or not _DIGEST.fullmatch(reference):
            return False
        digest = bytes.fromhex(reference)
        packed = self._packed[digest[0] << 6 | digest[1] >> 2]
        start = packed.find(digest)
        while start > 0 and start % len(digest):  # the end of one digest and the start of the next
            start = packed.find(digest, start + 1)
        return start >= 0


def fingerprint(stored: Record) -> bytes | None:
    """The same for the same body in any log, whichever texts are shared there. None if a key was masked."""
    masked = False

    def canonical(part: Any) -> Any:
        nonlocal masked
        if isinstance(part, dict):
            return {key: canonical(inner) for key, inner in part.items()}
        if isinstance(part, list):
            return [canonical(inner) for inner in part]
        if not isinstance(part, str):
            return part
        masked = masked or HIDDEN in part
        return {TAG: "text", "value": text_digest(part)} if len(part) >= LONG_TEXT else part

    text = json.dumps(canonical(stored), sort_keys=True)
    return None if masked else sha256(text.encode()).digest()[:16]


def malformed_value(record: Record) -> str | None:
    """Why the record's values cannot be read, if so. Whether a shared text exists is not asked here."""
    try:
        decode([record.get("metadata"), *map(_without_texts, record.get("bodies", {}).values())])
    except ValueError as error:
        return str(error) if str(error).startswith("malformed") else f"malformed value ({error})"
    return None


def _without_texts(stored: Any) -> Any:
    """The stand-in is valid as text, as hex and as base64."""
    if isinstance(stored, dict):
        return (
            "0000"
            if stored.get(TAG) == "text"
            else {key: _without_texts(part) for key, part in stored.items()}
        )
    return [_without_texts(part) for part in stored] if isinstance(stored, list) else stored
