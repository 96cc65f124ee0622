"""Storing each body once, under a number. A long text within one is a body of its own."""

from __future__ import annotations

from collections.abc import Callable
from hashlib import sha256
from typing import Any

from ..protocol.messages import BODY_LAYOUT, Message
from ..protocol.records.base import VERSION, Record
from ..protocol.values import LONG_TEXT, TAG, Layout, decode, encode, holds_erased
from .chain import MAX_RECORD_BYTES, as_json, too_large
from .masks import Masks
from .v1 import long_texts

_IDENTIFIERS = frozenset({"id", "tool_call_id", "name"})  # the rules read these, and keep no texts
_PASSING_BODIES = 256
_RECENT_TEXTS = 8
_LINE_OVERHEAD = 100


class BodyWriter:
    """Numbers bodies. New ones wait in `unwritten` for the next record to carry them."""

    def __init__(self, masks: Masks, learn: Callable[[int, Record], None] = lambda *_: None) -> None:
        self.unwritten: dict[str, Record] = {}
        self._written = 0
        self._masks = masks
        self.learn = learn
        self._numbers: dict[bytes, int] = {}
        self._passing: dict[bytes, int] = {}
        self._recent: dict[str, int] = {}  # a text comes again in a broadcast, and in the next requests

    def forget_recent(self) -> None:
        """They were masked before some secret was known."""
        self._recent.clear()

    def written_up_to(self, number: int) -> None:
        self._written = number
        self.unwritten = {key: body for key, body in self.unwritten.items() if int(key) > number}

    def know(self, reader: BodyReader) -> None:
        """Takes over a log's bodies, so that resuming it does not store the whole history again."""
        for number, stored in reader.stored.items():
            whole = reader.with_texts(stored)
            if is_text(stored) == is_text(whole) and not holds_erased(whole):
                self._numbers[sha256(as_json(whole)).digest()] = number
            self._written = max(self._written, number)

    def store(self, body: Message, layout: Layout = BODY_LAYOUT) -> int:
        text = body.get("content") if len(body) == 1 else None
        if type(text) is not str:
            return self._once(self._encoded(body, layout), self._numbers)
        if text not in self._recent:
            self._recent[text] = self._once(self._encoded(body), self._numbers)
            if len(self._recent) > _RECENT_TEXTS:
                del self._recent[next(iter(self._recent))]
        return self._recent[text]

    def store_among(self, numbers: dict[bytes, int], body: Message) -> int:
        """Shared only with the others in `numbers`, for rules that need to read them all."""
        return self._once(self._encoded(body), numbers)

    def store_in_passing(self, body: Message) -> int:
        """For an endless stream of bodies: only the latest are remembered, so that memory stays flat."""
        digest = _digest(stored := self._encoded(body))
        if digest not in self._passing:
            if len(self._passing) == _PASSING_BODIES:
                self._passing.clear()
            self._passing[digest] = self._add(stored)
        return self._passing[digest]

    def store_afresh(self, body: Message) -> int:
        """For a body that the rules must find, whole, in its own record."""
        _digest(stored := self._encoded(body))
        return self._add(stored)

    def _once(self, stored: Record, numbers: dict[bytes, int]) -> int:
        if (digest := _digest(stored)) not in numbers:
            numbers[digest] = self._add(stored if is_text(stored) else self._with_references(stored, numbers))
        return numbers[digest]

    def _add(self, stored: Record) -> int:
        """Nothing may remember a body before this, or Ctrl-C could lose what is referred to."""
        number = self._written + len(self.unwritten) + 1
        self.unwritten[str(number)] = stored
        self.learn(number, stored)
        return number

    def _encoded(self, body: Message, layout: Layout = BODY_LAYOUT) -> Record:
        stored: Record = encode(body, self._masks.cleaner(), layout)
        return stored

    def _with_references(self, stored: Any, numbers: dict[bytes, int]) -> Any:
        """Changes `stored`, which `encode` has just made."""
        for key, part in stored.items() if type(stored) is dict else enumerate(stored):
            if type(part) is str:
                if len(part) >= LONG_TEXT and key not in _IDENTIFIERS and not part.isspace():
                    stored[key] = {TAG: "text", "value": self._once({"content": part}, numbers)}
            elif part and isinstance(part, (dict, list)) and key not in _IDENTIFIERS:
                self._with_references(part, numbers)
        return stored


def _digest(stored: Record) -> bytes:
    if len(serialised := as_json(stored)) > MAX_RECORD_BYTES - _LINE_OVERHEAD:
        raise too_large(len(serialised))
    return sha256(serialised).digest()


def is_text(stored: Record) -> bool:
    return len(stored) == 1 and type(stored.get("content")) is str


def with_texts(stored: Any, text_of: Callable[[Any], str]) -> Any:
    """A copy of a stored value, with a text in the place of each reference to one."""
    if isinstance(stored, list):
        return [with_texts(part, text_of) for part in stored]
    if not isinstance(stored, dict):
        return stored
    if stored.get(TAG) == "text":
        return text_of(stored.get("value"))
    return {key: with_texts(part, text_of) for key, part in stored.items()}


class BodyReader:
    def __init__(self) -> None:
        self.stored: dict[int, Record] = {}
        self._texts: dict[str, str] = {}  # by their digests, as format 1 refers to them
        self._version = VERSION

    def learn(self, record: Record) -> None:
        if "writer" in record:
            self._version = record.get("version", 1)
        if "bodies" in record:
            for number, body in record["bodies"].items():
                self.stored[int(number)] = body
                if self._version == 1:
                    self._texts.update(long_texts(body))

    def message(self, reference: Record) -> Message:
        """A fresh copy of the message that a record or piece refers to, or a ValueError."""
        stored = self._body(reference["body"])
        if stored is None:
            raise ValueError(f"it refers to body {reference['body']}, which no earlier line holds")
        body = stored.copy() if is_text(stored) else decode(self.with_texts(stored))
        if not isinstance(body, dict):
            raise ValueError(f"body {reference['body']} is not a message")
        for key in ("role", "name"):
            if key in reference:
                body[key] = reference[key]
        return body

    def with_texts(self, stored: Record) -> Any:
        return with_texts(stored, self._text_of)

    def _text_of(self, reference: Any) -> str:
        holder = self._body(reference) if type(reference) is int else {"content": self._text(str(reference))}
        if not isinstance(text := (holder or {}).get("content"), str):
            raise ValueError("it refers to a text that no earlier line holds")
        return text

    def _body(self, number: int) -> Record | None:
        return self.stored.get(number)

    def _text(self, digest: str) -> str | None:
        return self._texts.get(digest)
