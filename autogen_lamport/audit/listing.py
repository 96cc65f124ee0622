"""`ls`: one line for each log of a folder."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from ..log.chain import GENESIS, follows
from ..log.checker import verdict
from ..log.erase import readings
from ..log.files import StrPath
from ..log.lines import open_lines
from ..log.parsing import json_object
from ..log.scan import Scan
from ..log.sole_writer import has_a_writer
from ..log.verify import Verification
from ..protocol.errors import LamportError, LogError
from ..protocol.messages import as_text
from ..protocol.records.base import VERSION, Record
from ..protocol.records.log import Header, Seal
from ..protocol.rules.approvals import matches
from ..protocol.values import decode
from .folders import Mapper, Note, files_in, foreign

Outcome = Literal["ok", "stopped", "failed", "open", "crashed", "damaged"]
_END_BYTES = 4096  # that hold a header or a seal, unless that is unusually long
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_header = msgspec.json.Decoder(Header).decode
_seal = msgspec.json.Decoder(Seal).decode


@dataclass(frozen=True, slots=True)
class LogSummary:
    """`seconds` is from its first record to its last. What is unknown is None; `problem` may say why."""

    path: str
    outcome: Outcome
    start: datetime | None = None
    seconds: float | None = None
    agents: list[str] = field(default_factory=list)
    tools: list[str] = field(default_factory=list)
    messages: int | None = None
    tokens: int | None = None
    cost: float | None = None
    stops: int = 0
    metadata: Any = None
    problem: str | None = None


class Wanted(NamedTuple):
    failed: bool
    stopped: bool
    open: bool
    since: datetime | None
    tool: str | None
    agent: str | None
    meta: Mapping[str, Any]
    grep: str | None


def ls(
    *folders: StrPath,
    failed: bool = False,
    stopped: bool = False,
    open: bool = False,
    since: datetime | timedelta | str | None = None,
    tool: str | None = None,
    agent: str | None = None,
    meta: Mapping[str, Any] | None = None,
    grep: str | None = None,
) -> list[LogSummary]:
    """The logs in these folders, at any depth, that meet every condition; oldest first.

    A sealed log is taken at its word, unless `failed` asks for all to be verified. Other files get a warning.

    Args:
        folders: Or logs.
        failed: A chat ended in an exception, `check` finds an error, or a dead writer left it unsealed.
        stopped: It was stopped at any time.
        open: A process is writing it.
        since: It was last written then or later: a time, a length of time, or a text such as "1d".
        tool: It called a tool of this name or pattern.
        agent: It has an agent of this name or pattern.
        meta: Its header's `metadata` has these values.
        grep: A stored text holds this one, in any case.
    """
    if not all(isinstance(text, str | None) for text in (tool, agent, grep)) or not isinstance(
        meta, Mapping | None
    ):
        raise LamportError("`tool`, `agent` and `grep` take a text, and `meta` a mapping")
    rows, notes = listing(
        folders, Wanted(failed, stopped, open, moment(since), tool, agent, meta or {}, grep), map
    )
    if notes:
        warnings.warn(f"{len(notes)} file(s) were passed over: {notes[0].text}", stacklevel=2)
    return rows


def listing(folders: Any, wanted: Wanted, mapper: Mapper) -> tuple[list[LogSummary], list[Note]]:
    if not folders:
        raise LamportError("give a folder of logs")
    (files, notes), rows = files_in(folders), []
    for found in mapper(partial(_if_wanted, wanted), files):
        if isinstance(found, Note):
            notes.append(found)
        elif found:
            rows.append(found)
    return sorted(rows, key=lambda row: row.start.timestamp() if row.start else 0), notes


def moment(since: datetime | timedelta | str | None) -> datetime | None:
    """A time without a zone is local."""
    try:
        if isinstance(since, str):
            ago = re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", since.strip())
            since = timedelta(**{_UNITS[ago[2]]: float(ago[1])}) if ago else datetime.fromisoformat(since)
        if isinstance(since, timedelta):
            return datetime.now(timezone.utc) - since
        return None if since is None else since.astimezone()
    except (ValueError, OverflowError, AttributeError):
        raise LamportError(
            f"`since` takes a length such as 30m, 12h or 1d, or a date, not {since!r}"
        ) from None


def _if_wanted(wanted: Wanted, path: str) -> LogSummary | Note | None:
    row = _from_both_ends(path)
    if row is None and (note := foreign(path)):
        return note
    if row is None or (wanted.failed and _fits(row, wanted)):
        row, is_failed = _from_all_records(path)
        if wanted.failed and not is_failed:
            return None
    if row.outcome == "damaged" and not wanted.failed and not (row.start and _fits(row, wanted)):
        return Note(row.problem or path) if any(wanted) else row  # there is no telling whether it fits
    return row if _fits(row, wanted) and (wanted.grep is None or _holds(path, wanted.grep)) else None


def _fits(row: LogSummary, wanted: Wanted) -> bool:
    if (wanted.stopped and not row.stops) or (wanted.open and row.outcome != "open"):
        return False
    if wanted.since and not (row.start and row.start + timedelta(seconds=row.seconds or 0) >= wanted.since):
        return False
    if wanted.tool is not None and not any(matches(tool, [wanted.tool]) for tool in row.tools):
        return False
    names = (name for path in row.agents for name in (path, re.sub(r".*/|#\d+$", "", path)))
    if wanted.agent is not None and not any(matches(name, [wanted.agent]) for name in names):
        return False
    metadata = row.metadata if isinstance(row.metadata, dict) else {}
    return all(
        key in metadata and _spelt(value) & _spelt(metadata[key]) for key, value in wanted.meta.items()
    )


def _spelt(value: Any) -> set[str]:
    """A command line has only texts."""
    return {as_text(value), str(value)}


def _from_both_ends(path: str) -> LogSummary | None:
    """None unless it ends in a seal with a summary."""
    try:
        with Path(path).open("rb", buffering=_END_BYTES) as file:
            first = file.readline(64 * _END_BYTES).rstrip()
            file.seek(max(os.fstat(file.fileno()).st_size - _END_BYTES, 0))
            last = file.read().rstrip().rpartition(b"\n")[2]
        header, seal = _header(first), _seal(last)
        if seal.summary and header.version <= VERSION and follows(first, GENESIS):
            return _row(
                path, header.time, seal.time, decode(header.metadata), msgspec.structs.asdict(seal.summary)
            )
    except (OSError, ValueError, OverflowError, RecursionError, msgspec.DecodeError):
        pass  # reading all of it will tell what is the matter
    return None


def _row(path: str, start: float, end: float, metadata: Any, summary: Record, **known: Any) -> LogSummary:
    outcome = (
        "failed"
        if summary["exceptions"] or summary["has_errors"]
        else "stopped"
        if summary["stops"]
        else "ok"
    )
    shown = {key: summary[key] for key in ("agents", "tools", "messages", "tokens", "cost", "stops")}
    began = datetime.fromtimestamp(start, timezone.utc) if start else None
    fields = {"outcome": outcome, **shown, **known}
    return LogSummary(path, start=began, seconds=max(round(end - start, 3), 0), metadata=metadata, **fields)


def _from_all_records(path: str) -> tuple[LogSummary, bool]:
    """And whether it has failed, which one that is still open may have too."""
    header: Record = {}

    def keep_the_first(record: Record) -> None:
        if not header:
            header.update(record)

    try:
        was_open = has_a_writer(Path(path))
        with open_lines(path) as lines:
            log = Verification(Scan(path, lines), keep_the_first)
        is_open = not log.sealed and (was_open or has_a_writer(Path(path)))
    except LogError as error:
        return LogSummary(path, "damaged", problem=str(error)), True
    report = verdict([log], strict=False, allow_unclosed=is_open, writer_is_alive=is_open)
    errors = [
        one
        for one in report.findings
        if one.severity == "error" and not (is_open and one.code == "torn-tail")
    ]
    known: Record = {"problem": str(errors[0])} if errors else {}
    if "time" not in header:
        return LogSummary(path, "open" if is_open else "damaged", **known), bool(errors)
    if "reconstructed" in header:
        known |= {"tokens": None, "cost": None, "agents": sorted(log.rules.latest)}
    if report.integrity == "broken":
        known["outcome"] = "damaged"
    elif not log.sealed or errors:
        known["outcome"] = "open" if is_open else "failed" if log.sealed else "crashed"
    summary = log.rules.summary()
    row = _row(path, header["time"], log.last["time"], decode(header["metadata"]), summary, **known)
    return row, bool(errors or summary["exceptions"])


def _holds(path: str, text: str) -> bool:
    wanted = text.casefold()
    try:
        with open_lines(path) as lines:
            for _, line in lines:
                fields = (json_object(line) or {}) if b'"salt"' in line or b'"bodies"' in line else {}
                bodies = fields.get("bodies")
                old = (
                    [body for body in bodies.values() if isinstance(body, dict)]
                    if isinstance(bodies, dict)
                    else []
                )
                if any(wanted in each.casefold() for each in _texts_in([fields.get("value"), old])):
                    return True
    except LogError:  # it is listed as damaged without this condition
        return False
    return False


def _texts_in(value: Any) -> Iterator[str]:
    waiting = [value]
    while waiting:
        if isinstance(part := waiting.pop(), str):
            yield from readings(part) if "\\" in part else (part,)  # a tool's arguments are JSON
        elif isinstance(part, (dict, list)):
            waiting += part.values() if isinstance(part, dict) else part
