"""Lines as records, of a log whose version this release knows."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from ..protocol.errors import LogError
from ..protocol.records import FORMAT, VERSION, Record
from ..protocol.validators import known_records, later_records
from .chain import GENESIS, follows
from .lines import Line
from .recognising import NotALog, holds_chain_record, starts_a_header

_LINES_TO_SNIFF = 1000


class BadRecord(Exception):
    """`field` is the first field at fault, or None if the line is not a JSON object at all."""

    def __init__(self, reason: str, field: str | None) -> None:
        super().__init__(reason)
        self.field = field


def parse(line: bytes) -> Record:
    try:
        return known_records().validate_json(line)  # type: ignore[no-any-return]
    except ValidationError as error:
        if error.errors()[0]["type"] != "union_tag_invalid":
            raise _bad_record(error, skip=1) from None
    try:
        return later_records().validate_json(line)  # type: ignore[no-any-return]
    except ValidationError as error:
        raise _bad_record(error, skip=0) from None


def _bad_record(error: ValidationError, skip: int) -> BadRecord:
    first = error.errors()[0]
    if first["type"] in ("json_invalid", "dict_type"):
        return BadRecord(f"it is not a JSON record ({first['msg'].replace('line 1 ', '')})", None)
    field = ".".join(map(str, first["loc"][skip:])) or "kind"
    return BadRecord(f"its field {field:.80} is not valid ({first['msg']})", field)


def native_lines(lines: Iterator[Line], source: str) -> Iterator[Line]:
    """The same lines, once it is clear that they are a log, however damaged, of a known version."""
    seen: list[Line] = []
    for line in itertools.islice(lines, _LINES_TO_SNIFF):
        seen.append(line)
        if (len(seen) == 1 and starts_a_header(line[1])) or holds_chain_record(line[1]):
            break
    else:
        if not seen:
            raise LogError(f"{source} is empty")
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


def json_object(line: bytes) -> dict[str, Any] | None:
    try:
        value = from_json(line)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None
