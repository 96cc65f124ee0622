"""Whether two records say the same, and if not, where they part."""

from __future__ import annotations

import dataclasses
import json
import os
import re
from collections.abc import Hashable
from typing import Any

from ..protocol.events import BOOKKEEPING, Event, event_of
from ..protocol.messages import BODY_LAYOUT
from ..protocol.records import Record
from ..protocol.stamps import digest
from ..protocol.values import Clean, encode
from .bodies import BodyReader
from .rebuilding import Requests

# IDs, times, clocks and the names of functions are left out: they follow from the rest, or do not matter.
_COMPARED = (
    *("kind", "agent", "peer", "sender", "recipient", "label", "tool", "purpose", "what", "code", "cause"),
    *(
        "source",
        "limit",
        "error",
        "failed",
        "exit_code",
        "choice",
        "withheld",
        "handoff",
        "claims",
        "unregistered",
        "origin",
        "topic",
        *("piece", "subject", "subjects", "to", "based_on", "version", "readers", "dependencies"),
        *("strategy", "candidates", "best"),
        "role",
        "name",
    ),
)
_SUFFIX = re.compile(r"#[0-9]+(?=/|$)")
_ABSENT: Any = object()
_EXCERPT = 160

STOPS = "stops"


def is_compared(record: Record) -> bool:
    return record["kind"] not in BOOKKEEPING


def strand_of(record: Record, chat: Hashable, within: Hashable) -> Hashable:
    """The sequence that a record belongs to. Sequences may interleave differently each time."""
    if record["kind"] in ("stop", "stop_cleared", "resume"):
        return STOPS
    agent = None if chat or within else own_name(record.get("agent", record.get("recipient")))
    return chat, within, agent, record["kind"] == "turn"


def own_name(name: Any) -> Any:
    """Without the suffix of a shared name, which in parallel code depends on who came first."""
    return _SUFFIX.sub("", name) if isinstance(name, str) and "#" in name else name


class Views:
    """One log's records, as they are compared. `normalize` is applied to every text."""

    def __init__(self, bodies: BodyReader, normalize: Clean | None) -> None:
        self.bodies = bodies
        self.requests = Requests(lambda piece: piece)
        self._normalize = normalize
        self._digests: dict[int, str] = {}

    def same(self, record: Record, other: Views, theirs: Record) -> bool:
        return self._fingerprint(record) == other._fingerprint(theirs)

    def _fingerprint(self, record: Record) -> tuple[Any, ...]:
        request = self.requests.messages(record["seq"]) if record["kind"] == "model" else ()
        return (
            [own_name(record.get(key)) for key in _COMPARED],
            self._digest(record["body"]) if _has_compared_body(record) else None,
            [(self._digest(piece["body"]), piece.get("role"), piece.get("name")) for piece in request],
        )

    def _digest(self, body: int) -> str:
        if body not in self._digests:
            self._digests[body] = digest(self._normalized({"body": body}))
        return self._digests[body]

    def _normalized(self, reference: Record) -> Any:
        return encode(self.bodies.message(reference), self._normalize, BODY_LAYOUT)

    def view(self, record: Record) -> dict[str, Any]:
        view = {key: own_name(record[key]) for key in _COMPARED if record.get(key) is not None}
        if _has_compared_body(record):
            body = self._normalized({"body": record["body"]})
            view |= {"parameters": body.get("content")} if record["kind"] == "model" else body
        if record["kind"] == "model":
            view["messages"] = [self._normalized(piece) for piece in self.requests.messages(record["seq"])]
        return view

    def event(self, record: Record) -> Event:
        event = event_of(record, self.bodies.message(record) if "body" in record else None)
        if record["kind"] != "model":
            return event
        messages = [self.bodies.message(piece) for piece in self.requests.messages(record["seq"])]
        return dataclasses.replace(event, details={**event.details, "messages": messages})


def _has_compared_body(record: Record) -> bool:
    """An exception's text often holds a path or an address."""
    return "body" in record and "error" not in record


def name_of(record: Record) -> str:
    agent = record.get("agent") or record.get("sender")
    what = {
        "model": "model call",
        "tool": f"run of {record.get('tool')}",
        "human": "prompt",
        "code": "code run",
    }
    kind = what.get(record["kind"], record["kind"].replace("_", " "))
    return f"{agent}'s {kind}" if agent else f"the {kind}"


def contrast(first: Any, second: Any, labels: tuple[str, str]) -> list[str]:
    """Lines that show the first difference between two views. None stands for no event."""
    path = ""
    if first and second and first["kind"] == second["kind"]:
        path, first, second = _first_difference(first, second, "")
    texts = isinstance(first, str) and isinstance(second, str)
    common = len(os.path.commonprefix([first, second])) if texts else 0  # noqa: RUF071
    start = max(0, common - _EXCERPT // 4)
    width = max(map(len, labels)) + 1
    shown = [
        f"  {label + ':':<{width}} {_excerpt(value, start, bool(path))}"
        for label, value in zip(labels, (first, second), strict=True)
    ]
    return [f"  in {path.lstrip('.')}", *shown] if path else shown


def _first_difference(first: Any, second: Any, path: str) -> tuple[str, Any, Any]:
    if isinstance(first, dict) and isinstance(second, dict):
        parts = [(f".{key}", first.get(key, _ABSENT), second.get(key, _ABSENT)) for key in first | second]
    elif isinstance(first, list) and isinstance(second, list):
        length = max(len(first), len(second))
        padded = [items + [_ABSENT] * (length - len(items)) for items in (first, second)]
        parts = [(f"[{index}]", padded[0][index], padded[1][index]) for index in range(length)]
    else:
        return path, first, second
    return next(
        (_first_difference(a, b, path + step) for step, a, b in parts if a != b), (path, first, second)
    )


def _excerpt(value: Any, start: int, is_field: bool) -> str:
    if value is _ABSENT or (value is None and not is_field):
        return "nothing"
    text = json.dumps(value[start:] if start else value, ensure_ascii=False)
    return ("..." if start else "") + text[:_EXCERPT] + ("..." if len(text) > _EXCERPT else "")
