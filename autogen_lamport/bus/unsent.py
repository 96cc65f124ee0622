"""The messages that a closing bus could not send, for its last warning."""

from __future__ import annotations

from collections import Counter

from .envelope import Header
from .fates import Fate, is_unsure

_MOST_NAMED = 20


class Unsent:
    def __init__(self) -> None:
        self._closing = False
        self._stamped: dict[str, str] = {}  # by ID, since a request may be tried several times
        self._unstamped: list[str] = []

    def begin(self) -> None:
        """Until the bus begins to close, nothing is kept."""
        self._closing = True

    def note(self, header: Header, fate: Fate) -> None:
        if not self._closing:
            return
        if fate == "accepted":
            self._stamped.pop(header["id"], None)
            return
        what = "reply" if header["kind"] == "reply" else "message"
        text = f"""{header["sender"]}'s {what} on "{header["topic"]}" to {header["recipient"]}"""
        self._stamped[header["id"]] = f"{text}, which may have arrived" if is_unsure(fate) else text

    def note_unstamped(self, sender: str, topic: str, recipient: str | None) -> None:
        self._unstamped.append(f"""{sender}'s message on "{topic}" to {recipient or "its subscribers"}""")

    def __str__(self) -> str:
        counts = Counter([*self._stamped.values(), *self._unstamped])
        if not (total := counts.total()):
            return ""
        named = counts.most_common(_MOST_NAMED)
        parts = [text if count == 1 else f"{text} ({count:,} times)" for text, count in named]
        if others := total - sum(count for _, count in named):
            parts.append(f"and {others:,} more")
        return f"{total:,} message{'s' if total > 1 else ''} not sent: {'; '.join(parts)}"
