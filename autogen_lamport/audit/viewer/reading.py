"""A log as the page needs it: with its lines and its bookkeeping, and read on past any damage."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import cast

from ...log.bodies import BodyReader
from ...log.merge import MergedLog
from ...log.reader import Log
from ...log.scan import Scan
from ...protocol.records.base import Record
from ...protocol.records.kinds import KINDS
from ..sources import read_as

_LOST = {"content": "[lost with a damaged line]"}


class _Bodies(BodyReader):
    def _body(self, number: int) -> Record:
        return self.stored.get(number, _LOST)

    def _text(self, digest: str) -> str:
        return super()._text(digest) or _LOST["content"]


class PageLog(Log):
    _body_reader = _Bodies
    _reads_past_damage = True

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self.lines: list[int] = []  # of each event
        self.first_lines: list[int] = []  # where its bodies begin
        self.bookkeeping: list[Record] = []
        self.requests: dict[int, Record] = {}
        self.erased: dict[int, int] = {}  # the record of each such body
        self._last_line = 0

    def _read(self, record: Record, scan: Scan) -> None:
        try:
            self._add(record)
        except (ValueError, RecursionError):
            if not (scan.breaks or scan.missing):  # or else the page says that nothing here can be trusted
                raise
        if self.events[len(self.lines) :]:
            self.lines.append(scan.line)
            self.first_lines.append(min(self._last_line + 1, scan.line))
            self.requests |= {record["seq"]: record} if record["kind"] == "model" else {}
        elif not KINDS[record["kind"]].is_event:
            self.bookkeeping.append(record)
        self._last_line, self.erased = scan.line, scan.erased
        if scan.unreadable and scan.count > 1 and not self.header:
            self._first_hash = ""  # the file's first record is not the first that could be read


def read_for_a_page(files: Sequence[str]) -> Log:
    """A page gets passed on, so each file goes by no more of its path than tells it from the others."""
    parts = [read_as(PageLog, file) for file in files]
    paths = [Path(os.path.abspath(file)) for file in files]  # noqa: PTH100
    depths = range(1, max(len(path.parts) for path in paths))
    depth = next((n for n in depths if len({path.parts[-n:] for path in paths}) == len(set(paths))), 1)
    for part, path in zip(parts, paths, strict=True):
        part.source = "/".join(path.parts[-depth:])
    return MergedLog(parts) if parts[1:] else parts[0]


def parts_of(log: Log) -> list[PageLog]:
    return cast("list[PageLog]", log.parts)
