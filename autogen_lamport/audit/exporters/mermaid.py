"""A Mermaid sequence diagram, whole or in parts that Mermaid will draw."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...log.reader import Log
from ...protocol.diagram_text import mermaid_text
from ..transcript import Transcript, one_line

# Mermaid's default. Its limits on messages (5,000) and participants (10,000) cannot be reached within it.
MAX_TEXT_SIZE = 50_000
_TITLE = "sequenceDiagram\n"
_NAMELESS = "unknown"
_LONGEST_NAME = 200  # so that any one line fits in a part


def text_size(text: str) -> int:
    """As JavaScript counts."""
    return len(text.encode("utf-16-le")) // 2


class _Line(NamedTuple):
    text: str
    participants: frozenset[int]


class Diagram:
    """It has an arrow for each delivery. A broadcast's copies are dotted."""

    def __init__(self, log: Log) -> None:
        self._numbers: dict[str, int] = {}
        self._declarations: list[str] = []
        self._lines = list(self._lines_of(log))

    def whole(self) -> str:
        return self._text(self._lines)

    def parts(self) -> list[str]:
        """Consecutive stretches, each a diagram of its own."""
        parts: list[list[_Line]] = [[]]
        declared: set[int] = set()
        size = len(_TITLE)
        for line in self._lines:
            if size + self._growth(line, declared) > MAX_TEXT_SIZE:
                parts.append([])
                declared, size = set(), len(_TITLE)
            size += self._growth(line, declared)
            declared |= line.participants
            parts[-1].append(line)
        return list(map(self._text, parts))

    def _growth(self, line: _Line, declared: set[int]) -> int:
        return text_size(line.text + "".join(self._declarations[new] for new in line.participants - declared))

    def _text(self, lines: Sequence[_Line]) -> str:
        present = sorted({number for line in lines for number in line.participants})
        return "".join([_TITLE, *(self._declarations[n] for n in present), *(line.text for line in lines)])

    def _lines_of(self, log: Log) -> Iterator[_Line]:
        transcript = Transcript(log)
        for event in log.events:
            row = transcript.row_of.get(event.seq)
            text = mermaid_text(f"{f'[{event.clock}] ' if event.clock else ''}{one_line(event, 80)}")
            if event.kind == "send" and event.peer is not None:
                arrow = "P{}-->>P{}" if event.details.get("relay") else "P{}->>P{}"
                yield self._line(arrow, text, event.agent, event.peer)
            elif event.kind == "receive" and row and (row.event is event or row.event.peer is None):
                yield self._line("P{}->>P{}", text, event.peer, event.agent)
            elif event.kind == "refusal":
                sender, recipient = event.details["sender"], event.details["recipient"]
                yield self._line("P{}-xP{}", text, sender, recipient or sender)
            elif (
                row
                and row.event is event
                and event.kind != "cancelled"
                and row.kind not in ("chat", "error", "bus", "refusal")
                and (row.sender or row.kind == "message")
            ):
                yield self._line("Note over P{}", text, row.sender)

    def _line(self, shape: str, text: str, *agents: str | None) -> _Line:
        numbers = [self._number(agent or _NAMELESS) for agent in agents]
        return _Line(f"    {shape.format(*numbers)}: {text}\n", frozenset(numbers))

    def _number(self, name: str) -> int:
        if name not in self._numbers:
            number = self._numbers[name] = len(self._numbers)
            self._declarations.append(f"    participant P{number} as {mermaid_text(name[:_LONGEST_NAME])}\n")
        return self._numbers[name]
