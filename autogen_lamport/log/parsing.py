"""Lines as records, and telling a damaged log from a file that never was one."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError
from pydantic_core import from_json

from ..protocol.errors import LogError
from ..protocol.records import FORMAT, VERSION, Record
from ..protocol.validators import known_records, later_records
from .chain import GENESIS, follows
from .lines import Line

_CHAIN_FIELD = re.compile(rb'"hash":\s*"[0-9a-f]{64}"')
_FORMAT_FIELD = re.compile(rb'"format":\s*"autogen-lamport"')
_HEADER_START = b'{"seq":1,"kind":"header"'
_LINES_TO_SNIFF = 1000


class NotALog(LogError):
    """It may yet be something that can be imported."""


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
        if _is_native(line[1], first=len(seen) == 1):
            break
    else:
        if not seen:
            raise LogError(f"{source} is empty")
        raise NotALog(f"{source} is not an {FORMAT} log: it has no header and no chained record")
    if follows(seen[0][1], GENESIS) and (reason := newer_version(seen[0][1])):
        raise LogError(f"{source}: {reason}")
    return itertools.chain(seen, lines)


def _is_native(line: bytes, first: bool) -> bool:
    if first and (line.startswith(_HEADER_START) or _HEADER_START.startswith(line)):
        return True
    return holds_chain_record(line)


def holds_chain_record(line: bytes) -> bool:
    is_record = b'"seq"' in line and b'"kind"' in line
    return is_record and bool(_CHAIN_FIELD.search(line) or _FORMAT_FIELD.search(line))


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
