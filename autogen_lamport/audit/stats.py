"""The calls of many logs, added up by agent, model, tool or day."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Any, Literal

import msgspec

from ..log.chain import GENESIS, claimed_hash, follows
from ..log.files import StrPath
from ..log.lines import Line, NotALog, open_lines
from ..log.parsing import json_object, native_lines
from ..protocol.errors import LogError
from ..protocol.records.approvals import CODE
from ..protocol.records.base import Record
from ..protocol.usage import cost_of
from .folders import Mapper, Note, files_in, foreign

By = Literal["agent", "model", "tool", "day"]
_UNKNOWN = "(unknown)"


class _Record(msgspec.Struct):
    """Only what is needed here, which spares building the rest."""

    seq: int
    kind: str
    time: float
    agent: Any = None
    tool: Any = CODE
    body: Any = None
    of: int = 0
    not_run: Any = False
    remembered: Any = False
    usage: list[dict[str, Any]] = []
    error: Any = None
    failed: Any = False
    exit_code: Any = 0
    cancelled: Any = False
    bodies: msgspec.Raw = msgspec.Raw(b"{}")


_decode = msgspec.json.Decoder(_Record).decode


@dataclass(slots=True)
class Group:
    calls: int = 0
    errors: int = 0
    tokens: int = 0
    cost: float = 0.0  # of the calls whose price is known
    unpriced: int = 0
    milliseconds: Counter[int] = field(default_factory=Counter)

    def add(self, other: Group) -> None:
        for name in ("calls", "errors", "tokens", "cost", "unpriced"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.milliseconds.update(other.milliseconds)

    def row(self) -> Record:
        count = self.milliseconds.total()
        median = (self._nth((count + 1) // 2) + self._nth(count // 2 + 1)) / 2 if count else None
        return {
            "calls": self.calls,
            "errors": self.errors,
            "tokens": self.tokens,
            "cost": None if self.unpriced else round(self.cost, 12),
            "known_cost": round(self.cost, 12),
            "median_seconds": median and round(median, 4),
            "p95_seconds": self._nth(-(-count * 95 // 100)) if count else None,
        }

    def _nth(self, rank: int) -> float:
        values = sorted(self.milliseconds)
        ranks = accumulate(map(self.milliseconds.__getitem__, values))
        return next(value for value, up_to in zip(values, ranks, strict=True) if up_to >= rank) / 1000


def stats(folders: list[StrPath], by: By, mapper: Mapper) -> tuple[list[Record], list[Note]]:
    files, notes = files_in(folders)
    groups: defaultdict[str, Group] = defaultdict(Group)
    for found in mapper(partial(_of_a_log, by), files):
        if isinstance(found, Note):
            notes.append(found)
        else:
            for name, group in found.items():
                groups[name].add(group)
    return [{by: name, **groups[name].row()} for name in sorted(groups)], notes


def _of_a_log(by: By, path: str) -> dict[str, Group] | Note:
    calls = _Calls(by)
    try:
        with open_lines(path) as lines:
            for line in native_lines(lines, path):
                calls.read(line)
        return calls.finished()
    except (LogError, NotALog) as error:
        return foreign(path) or Note(str(error))
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError, msgspec.DecodeError):
        return Note(f"{path}:{calls.line} is damaged, so this log is left out: `check` says more")


class _Calls:
    def __init__(self, by: By) -> None:
        self.line = 0
        self._by, self._kinds = (
            by,
            {"model": ("model",), "tool": ("tool", "code")}.get(by, ("model", "tool", "code")),
        )
        self._groups: defaultdict[str, Group] = defaultdict(Group)
        self._begun: dict[int, _Record] = {}
        self._head: bytes | None = GENESIS
        self._new_bodies: list[bytes] = []
        self._models: dict[int, str | None] = {}  # by the body of a request's parameters

    def read(self, numbered: Line) -> None:
        if self._head is None:
            raise ValueError("only the last line may be torn")
        self.line, line = numbered
        if line.startswith(b'{"body":'):
            self._new_bodies.append(line)
            return
        if (head := follows(line, self._head)) is None and claimed_hash(line):
            raise ValueError("the chain is broken")
        self._head = head
        if head and (record := _decode(line)).kind in self._kinds and not record.not_run:
            self._begun[record.seq] = record
            if self._by == "model" and record.body not in self._models:
                self._models[record.body] = self._model_asked_for(record)
        elif head and record.kind == "result" and record.remembered:  # an earlier process made that call
            self._begun.pop(record.of, None)
        elif head and record.kind == "result" and (call := self._begun.pop(record.of, None)):
            self._count(call, record)
        self._new_bodies.clear()

    def _model_asked_for(self, call: _Record) -> str | None:
        """None if that is any of several."""
        stored = {
            one.get("body"): one.get("value") for one in filter(None, map(json_object, self._new_bodies))
        }
        body = stored.get(call.body) or msgspec.json.decode(call.bodies, type=dict).get(str(call.body))
        configs = body.get("content") if isinstance(body, dict) else None
        names = (
            {str(one.get("model") or "") for one in configs if isinstance(one, dict)}
            if isinstance(configs, list)
            else ()
        )
        return next(iter(names)) if len(names) == 1 else None

    def _count(self, call: _Record, result: _Record | None) -> None:
        usage = result.usage if result else []
        if self._by == "model":
            name = self._models[call.body] or (usage and usage[-1]["model"]) or _UNKNOWN
        elif self._by == "day":
            name = time.strftime("%Y-%m-%d", time.localtime(call.time))
        else:
            name = getattr(call, self._by)
        group = self._groups[str(name)]
        group.calls += 1
        if result:
            group.errors += bool(result.error or result.failed or result.exit_code) and not result.cancelled
            group.milliseconds[max(round((result.time - call.time) * 1000), 0)] += 1
            group.tokens += sum(int(one["total_tokens"]) for one in usage)
            group.cost += sum(one["cost"] for one in usage)
            group.unpriced += call.kind == "model" and cost_of(usage, bool(result.error)) is None

    def finished(self) -> dict[str, Group]:
        for call in self._begun.values():
            self._count(call, None)
        return dict(self._groups)
