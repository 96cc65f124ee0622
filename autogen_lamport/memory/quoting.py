"""Items as a model gets them: each on one line, in quotation marks that its text cannot end."""

from __future__ import annotations

import json
from typing import Any

from ..protocol.records.memory import NOTE_HEADING
from .items import Item

_UNITS = (("year", 365 * 86400), ("day", 86400), ("hour", 3600), ("minute", 60))
_LINE_ENDS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).translate(_LINE_ENDS)


def _age(seconds: float) -> str:
    for unit, length in _UNITS:
        if count := int(abs(seconds) // length):
            return f"{count} {unit}{'s' * (count > 1)} {'ago' if seconds > 0 else 'ahead'}"
    return "just now"


def line(item: Item, now: float) -> str:
    traits: list[Any] = [
        f"{item.tier or item.kind} {item.id}",
        f"from {quoted(item.by)}",
        _age(now - item.when.timestamp()),
        item.key and f"key {quoted(item.key)}",
        item.confidence < 1 and f"confidence {item.confidence:.2g}",
        item.status == "needs_review" and "doubted: it needs review",
    ]
    return f"- {quoted(item.text)} ({', '.join(filter(None, traits))})"


def note(items: list[Item], now: float) -> str:
    return "\n".join([NOTE_HEADING, *(line(item, now) for item in items)]) if items else ""


def within(budget: int, items: list[Item], now: float) -> list[Item]:
    """One that does not fit is left out whole: `erase` would not find a part of it."""
    chosen, left = [], budget - len(NOTE_HEADING)
    for item in items:
        if (size := len(line(item, now)) + 1) <= left:
            chosen.append(item)
            left -= size
    return chosen
