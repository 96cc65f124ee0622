"""Whether two records say the same."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Hashable
from typing import Any

from ..protocol.events import event_of
from ..protocol.messages import BODY_LAYOUT, IDS_AS_TEXT
from ..protocol.records.base import Event, Record
from ..protocol.records.kinds import KINDS
from ..protocol.stamps import digest
from ..protocol.values import HIDDEN, SHORTEST_SECRET, Clean, encode, untagged
from .bodies import BodyReader, is_text
from .incidental import with_handoffs_sorted, without_made_up_ids, without_traceback
from .rebuilding import Requests

_ENVELOPE = ("role", "name")
_SUFFIX = re.compile(r"#[0-9]+(?=/|$)")

STOPS = "stops"


def is_compared(record: Record) -> bool:
    """A decision comes from outside at any time. What follows from it is compared."""
    return KINDS[record["kind"]].is_event and record["kind"] not in ("erasure", "approval_decision")


def strand_of(record: Record, chat: Hashable, within: Hashable) -> Hashable:
    """The sequence that a record belongs to. Sequences may interleave differently each time."""
    if record["kind"] in ("stop", "stop_cleared", "resume"):
        return STOPS
    agent = None if chat or within else own_name(record.get("agent", record.get("recipient")))
    return chat, within, agent, record["kind"] == "turn"


def own_name(name: Any) -> Any:
    """Without the suffix of a shared name, which in parallel code depends on who came first."""
    return _SUFFIX.sub("", name) if isinstance(name, str) and "#" in name else name


def as_compared(fields: Record) -> Record:
    """With own names, in a pattern's `roles` too."""
    return {
        key: {role: list(map(own_name, names)) for role, names in value.items()}
        if key == "roles" and value
        else own_name(value)
        for key, value in fields.items()
    }


class Views:
    """One log's records, as they are compared. `normalize` is applied to every text."""

    def __init__(self, bodies: BodyReader, normalize: Clean | None) -> None:
        self.bodies = bodies
        self.requests = Requests(lambda piece: piece)
        self._normalize = normalize
        self._digests: dict[int, str] = {}
        # What is known to be the same in the one other log that this is compared with.
        self._twins: dict[int, int] = {}
        self._like_requests = {0: 0}

    def same(self, record: Record, other: Views, theirs: Record) -> bool:
        kind = KINDS[record["kind"]]
        for key in kind.compared:
            if record.get(key) != theirs.get(key) and not self._alike(key, record, theirs):
                return False
        for key in _compared_bodies(record):
            if (key in record) != (key in theirs) or (
                key in record and not self._same_body(record[key], other, theirs[key])
            ):
                return False
        return record["kind"] != "model" or self._same_request(record, other, theirs)

    def _alike(self, key: str, record: Record, theirs: Record) -> bool:
        ours, their = record.get(key), theirs.get(key)
        if key in _ENVELOPE and self._normalize and isinstance(ours, str) and isinstance(their, str):
            ours, their = self._normalize(ours), self._normalize(their)
        return as_compared({key: ours}) == as_compared({key: their})

    def _same_body(self, body: int, other: Views, theirs: int) -> bool:
        if self._twins.get(body) != theirs:
            stored = self.bodies.stored.get(body, {})
            as_stored = is_text(stored) and stored == other.bodies.stored.get(theirs)
            if not (as_stored or self._digest(body) == other._digest(theirs)) and not _alike_but_for_secrets(
                self._normalized({"body": body}), other._normalized({"body": theirs})
            ):
                return False
            self._twins[body] = theirs
        return True

    def _same_request(self, record: Record, other: Views, theirs: Record) -> bool:
        """Like changes to like requests need no look at the rest, which would make a replay quadratic."""
        like_bases = self._like_requests.get(record.get("base", 0), -1) == theirs.get("base", 0)
        same = (
            like_bases and self._same_pieces(record["pieces"], other, theirs["pieces"])
        ) or self._same_pieces(
            self.requests.messages(record["seq"]), other, other.requests.messages(theirs["seq"])
        )
        if same:
            self._like_requests[record["seq"]] = theirs["seq"]
        return same

    def _same_pieces(self, pieces: list[Any], other: Views, theirs: list[Any]) -> bool:
        return len(pieces) == len(theirs) and all(
            ours == their
            if isinstance(ours, list) or isinstance(their, list)
            else all(ours.get(key) == their.get(key) or self._alike(key, ours, their) for key in _ENVELOPE)
            and self._same_body(ours["body"], other, their["body"])
            for ours, their in zip(pieces, theirs, strict=True)
        )

    def _digest(self, body: int) -> str:
        if body not in self._digests:
            self._digests[body] = digest(self._normalized({"body": body}))
        return self._digests[body]

    def _normalized(self, reference: Record) -> Any:
        layout = IDS_AS_TEXT if self._normalize else BODY_LAYOUT
        body = without_made_up_ids(with_handoffs_sorted(self.bodies.message(reference)))
        return encode(body, self._text, layout)

    def _text(self, text: str) -> str:
        text = without_traceback(text)
        while (plain := untagged(text)) != text:  # a value may itself look like a tag
            text = plain
        return self._normalize(text) if self._normalize else text

    def view(self, record: Record) -> dict[str, Any]:
        compared = KINDS[record["kind"]].compared
        view = as_compared(
            {key: value for key, value in record.items() if key in compared and value is not None}
        )
        for key in filter(record.__contains__, _compared_bodies(record)):
            body = self._normalized({"body": record[key]})
            name = "parameters" if (record["kind"], key) == ("model", "body") else key
            view |= body if name == "body" else {name: body.get("content")}
        if record["kind"] == "reply" and "function" in record and "body" not in record:
            view["ends_the_chat"] = True
        if record["kind"] == "model":
            view["messages"] = [self._normalized(piece) for piece in self.requests.messages(record["seq"])]
        return view

    def event(self, record: Record) -> Event:
        event = event_of(record, self.bodies.message)
        if record["kind"] != "model":
            return event
        messages = [self.bodies.message(piece) for piece in self.requests.messages(record["seq"])]
        return dataclasses.replace(event, details={**event.details, "messages": messages})


def _alike_but_for_secrets(first: Any, second: Any) -> bool:
    """What one run took for a secret the other may not, with other keys or in another release."""
    if isinstance(first, dict) and isinstance(second, dict) and first.keys() == second.keys():
        return all(_alike_but_for_secrets(value, second[key]) for key, value in first.items())
    if isinstance(first, list) and isinstance(second, list) and len(first) == len(second):
        return all(map(_alike_but_for_secrets, first, second))
    if isinstance(first, str) and isinstance(second, str) and first != second:
        return _fills(first, second) or _fills(second, first)
    return type(first) is type(second) and bool(first == second)


def _fills(masked: str, text: str) -> bool:
    """Whether `text` is `masked` with a value of a secret's length in the place of each mask."""
    if HIDDEN not in masked:
        return False
    head, *middle, tail = masked.split(HIDDEN)
    if not text.startswith(head):
        return False
    at = len(head)
    for part in (*middle, None):
        end = at + (len(HIDDEN) if text.startswith(HIDDEN, at) else SHORTEST_SECRET)
        found = len(text) - len(tail) if part is None else text.find(part, end)
        if found < end or "\n" in text[at:found]:
            return False
        at = found + len(part or "")
    return text.endswith(tail)


def _compared_bodies(record: Record) -> tuple[str, ...]:
    """An exception's text often holds a path or an address."""
    return () if "error" in record else KINDS[record["kind"]].compared_bodies
