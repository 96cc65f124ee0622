"""Where a finding about a file's lines belongs among its events, and what can no longer be vouched for."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from typing import NamedTuple

from ...log.lines import one_record_a_line, open_lines
from ...log.parsing import json_object
from ...protocol.findings import Finding
from .reading import PageLog

_LONGEST_LINE = 2000


class Place(NamedTuple):
    """At the event with this `seq` or, if there is a `text` for a row of its own, after it."""

    seq: int
    text: str | None = None


class Damage:
    def __init__(self, log: PageLog, findings: Sequence[Finding], has_an_anchor: bool) -> None:
        self._log, self._has_an_anchor = log, has_an_anchor
        about_lines = [found for found in findings if is_about_a_line(found) and found.source == log.source]
        self._lines = _read(log, {found.line for found in about_lines}) if about_lines else {}
        starts = (self._first_doubtful_line(found) for found in about_lines)
        self.doubtful_from = min(filter(None, starts), default=None)

    def _first_doubtful_line(self, found: Finding) -> int | None:
        """A key or checkpoint that does not fit, or that a break keeps from being tried, vouches for none."""
        if found.code == "unsigned-tail":
            return (found.line or 0) + 1
        if found.code in ("torn-tail", "unclosed"):
            return None
        return 1 if self._has_an_anchor else self._log._broken_at or 1

    def is_doubtful(self, seq: int) -> bool:
        return self.doubtful_from is not None and self._log.lines[self._index(seq)] >= self.doubtful_from

    def _index(self, seq: int) -> int:
        return bisect.bisect_left(self._log.events, seq, key=lambda event: event.seq)

    def place_of(self, found: Finding) -> Place:
        log, line = self._log, found.line or 0
        content = self._lines.get(line, b"")
        is_a_break = log._broken_at is not None and found.code in ("broken-chain", "bad-stamp")
        index = bisect.bisect_left(log.lines, line)
        is_its_own = index < len(log.lines) and (
            log.lines[index] == line
            or (log.first_lines[index] <= line and "salt" in (json_object(content) or {}))
        )
        if is_a_break and is_its_own:
            return Place(log.events[index].seq)
        before = bisect.bisect_right(log.lines, line)
        shown = (
            content[:_LONGEST_LINE].decode(errors="replace")
            if is_a_break or found.code == "torn-tail"
            else ""
        )
        return Place(log.events[before - 1].seq if before else 0, shown)


def is_about_a_line(found: Finding) -> bool:
    return bool(found.line) and not found.events and found.severity == "error"


def _read(log: PageLog, numbers: set[int | None]) -> dict[int, bytes]:
    if log.imported_lines is not None:
        return {}
    with open_lines(log._stored_at()) as lines:
        return {number: line for number, line in one_record_a_line(lines)[0] if number in numbers}
