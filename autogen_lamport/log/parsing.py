"""Lines as records, of a log whose version this release knows."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

import msgspec

from ..protocol.errors import LogError
from ..protocol.records.base import FORMAT, VERSION, Record
from ..protocol.records.kinds import KINDS
from .chain import GENESIS, follows
from .lines import EmptyFile, Line, NotALog, holds_chain_record, starts_a_header

_LINES_TO_SNIFF = 1000
_from_json: Callable[[bytes], Record] = msgspec.json.Decoder(dict).decode


class BadRecord(Exception):
    """`field` is the first field at fault, or None if the line is not a JSON object at all."""

    def __init__(self, reason: str, field: str | None) -> None:
        super().__init__(reason)
        self.field = field


def parse(line: bytes) -> Record:
    try:
        return _from_json(line)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise BadRecord(f"it is not a JSON record ({error})", None) from None


def validate(record: Record) -> Record:
    """Fields that this release does not know stay in it."""
    kind = KINDS[name] if type(name := record.get("kind")) is str else None
    if kind is None:
        raise BadRecord("its field kind is not valid", "kind")
    try:
        msgspec.convert(record if kind.is_known else record | {"kind": kind.record.__name__}, kind.stored)
    except msgspec.ValidationError as error:
        why, _, place = str(error).partition(" - at `")
        field = place.rpartition("$.")[2].strip("`") or why.rpartition(" ")[2].strip("`")
        raise BadRecord(f"its field {field:.80} is not valid ({why:.200})", field) from None
    return record


def native_lines(lines: Iterator[Line], source: str) -> Iterator[Line]:
    """The same lines, once it is clear that they are a log, however damaged, of a known version."""
    seen: list[Line] = []
    for line in itertools.islice(lines, _LINES_TO_SNIFF):
        seen.append(line)
        if (len(seen) == 1 and starts_a_header(line[1])) or holds_chain_record(line[1]):
            break
    else:
        if not seen:
            raise EmptyFile(f"{source} is empty")
        raise NotALog(source)
    if follows(seen[0][1], GENESIS) and (reason := newer_version(seen[0][1])):
        raise LogError(f"{source}: {reason}")
    return itertools.chain(seen, lines)


def newer_version(header_line: bytes) -> str | None:
    """Why this release cannot read the log, if its header names a later format."""
    version = (json_object(header_line) or {}).get("version")
    if type(version) is int and version > VERSION:
        return f"its format version is {version} and this release reads up to {VERSION}: upgrade {FORMAT}"
    return None


def json_object(line: bytes) -> Record | None:
    try:
        return parse(line)
    except BadRecord:
        return None
