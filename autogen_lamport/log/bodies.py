"""Storing each body once, under a number, and each long text once, under its digest."""

from __future__ import annotations

from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from pydantic_core import to_json

from ..protocol.errors import LogError
from ..protocol.messages import BODY_LAYOUT, Message
from ..protocol.records import Record
from ..protocol.values import TAG, Layout, decode, encode, encode_text
from .chain import MAX_RECORD_BYTES
from .masks import Masks

LONG_TEXT = 80  # a reference takes 55 bytes
_IDENTIFIERS = frozenset({"id", "tool_call_id", "name"})  # the rules read these, and keep no texts
_PASSING_BODIES = 256
_RECENT_TEXTS = 8


class BodyWriter:
    """Numbers bodies. New ones wait in `unwritten` for the next record to carry them."""

    def __init__(self, masks: Masks) -> None:
        self.unwritten: dict[str, Record] = {}
        self._masks = masks
        self._count = 0
        self._numbers: dict[bytes, int] = {}
        self._texts: set[str] = set()
        self._passing: dict[bytes, int] = {}
        self._recent: dict[str, int] = {}  # a text comes again in a broadcast, and in the next requests

    def forget_recent(self) -> None:
        """They were masked before some secret was known."""
        self._recent.clear()

    def know(self, reader: BodyReader) -> None:
        """Takes over a log's bodies, so that resuming it does not store the whole history again."""
        self._texts.update(reader._texts)
        for number, stored in reader._stored.items():
            self._numbers[sha256(to_json(reader._with_texts(stored))).digest()] = number
            self._count = max(self._count, number)

    def store(self, body: Message, layout: Layout = BODY_LAYOUT) -> int:
        text = body.get("content") if len(body) == 1 else None
        if type(text) is str and (number := self._recent.get(text)):
            return number
        stored, digest = self._encoded(body, layout)
        number = self._numbers.get(digest)
        if number is None:
            new_texts: set[str] = set()
            number = self._numbers[digest] = self._add(self._share_texts(stored, new_texts))
            self._texts |= new_texts
        if type(text) is str:
            self._recent[text] = number
            if len(self._recent) > _RECENT_TEXTS:
                del self._recent[next(iter(self._recent))]
        return number

    def store_in_passing(self, body: Message) -> int:
        """For an endless stream of bodies: only the latest are remembered, so that memory stays flat."""
        stored, digest = self._encoded(body)
        number = self._passing.get(digest)
        if number is None:
            if len(self._passing) == _PASSING_BODIES:
                self._passing.clear()
            number = self._passing[digest] = self._add(stored)
        return number

    def store_afresh(self, body: Message) -> int:
        """For a body that the rules must find, whole, in its own record."""
        return self._add(self._encoded(body)[0])

    def _add(self, stored: Record) -> int:
        """Nothing may remember a body or its texts before this, or Ctrl-C could lose what is referred to."""
        number = self._count + 1
        self.unwritten[str(number)] = stored
        self._count = number
        return number

    def _encoded(self, body: Message, layout: Layout = BODY_LAYOUT) -> tuple[Record, bytes]:
        clean = self._masks.cleaner()
        if len(body) == 1 and type(text := body.get("content")) is str:
            stored = {"content": encode_text(clean(text) if clean else text)}
        else:
            stored = encode(body, clean, layout)
        serialised = to_json(stored)
        if len(serialised) > MAX_RECORD_BYTES:
            raise too_large(len(serialised))
        return stored, sha256(serialised).digest()

    def _share_texts(self, stored: Any, new_texts: set[str]) -> Any:
        if isinstance(stored, dict):
            return {
                key: part if key in _IDENTIFIERS else self._share_texts(part, new_texts)
                for key, part in stored.items()
            }
        if isinstance(stored, list):
            return [self._share_texts(part, new_texts) for part in stored]
        if isinstance(stored, str) and len(stored) >= LONG_TEXT and not stored.isspace():
            digest = text_digest(stored)
            if digest in self._texts or digest in new_texts:
                return {TAG: "text", "value": digest}
            new_texts.add(digest)
        return stored


class BodyReader:
    def __init__(self) -> None:
        self._stored: dict[int, Record] = {}
        self._texts: dict[str, str] = {}

    def learn(self, record: Record) -> None:
        if "bodies" in record:
            for number, body in record["bodies"].items():
                self._stored[int(number)] = body
                self._texts.update(long_texts(body))

    def message(self, reference: Record) -> Message:
        """A fresh copy of the message that a record or piece refers to, or a ValueError."""
        stored = self._body(reference["body"])
        if stored is None:
            raise ValueError(f"it refers to body {reference['body']}, which no earlier line holds")
        is_text = len(stored) == 1 and type(stored.get("content")) is str
        body = stored if is_text else decode(self._with_texts(stored))
        if not isinstance(body, dict):
            raise ValueError(f"body {reference['body']} is not a message")
        return body | {key: reference[key] for key in ("role", "name") if key in reference}

    def require_whole(self, record: Record) -> None:
        """Raises ValueError if one of the record's bodies refers to a text that is not known."""
        for body in record["bodies"].values():
            self._with_texts(body)

    def is_same_text(self, number: int, other: BodyReader, theirs: int) -> bool:
        """True only if both bodies are one and the same plain text."""
        body = self._stored.get(number, {})
        return len(body) == 1 and type(body.get("content")) is str and body == other._stored.get(theirs)

    def _body(self, number: int) -> Record | None:
        return self._stored.get(number)

    def _text(self, digest: str) -> str | None:
        return self._texts.get(digest)

    def _with_texts(self, stored: Any) -> Any:
        if isinstance(stored, list):
            return [self._with_texts(part) for part in stored]
        if not isinstance(stored, dict):
            return stored
        if stored.get(TAG) != "text":
            return {key: self._with_texts(part) for key, part in stored.items()}
        text = self._text(str(stored.get("value")))
        if text is None:
            raise ValueError("it refers to a text that no earlier line holds")
        return text


def long_texts(stored: Any) -> Iterator[tuple[str, str]]:
    """The texts in a stored body that later bodies may refer to, each after its digest."""
    if isinstance(stored, (dict, list)):
        for part in stored.values() if isinstance(stored, dict) else stored:
            yield from long_texts(part)
    elif isinstance(stored, str) and len(stored) >= LONG_TEXT:
        yield text_digest(stored), stored


def too_large(size: int) -> LogError:
    return LogError(
        f"a record of {size / 2**20:.0f} MiB is past the log's limit of {MAX_RECORD_BYTES // 2**20} MiB: "
        "send a reference to the data, or shorten it with `redact`"
    )


def text_digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:32]
