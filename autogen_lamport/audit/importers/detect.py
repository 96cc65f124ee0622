"""Tells what a file is by its content, and reads it with the importer for that."""

from __future__ import annotations

import codecs
import re
from pathlib import Path

from ...log.lines import holds_chain_record
from . import agentchat_console, console, event_table, runtime_log
from .found import Found, Unreadable, require_within_limit
from .histories import found_in
from .values import values_in

_SQLITE = b"SQLite format 3\0"
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


def read_file(path: Path) -> Found:
    with path.open("rb") as file:
        if file.read(len(_SQLITE)) == _SQLITE:
            return runtime_log.from_database(path)
        require_within_limit(file.seek(0, 2), "it is")
        file.seek(0)
        text = _decoded(file.read())
    lines = re.split(r"\n|(?<!\r)\r+\n|\r", _COLOUR.sub("", text))
    if any(holds_chain_record(line.encode()) for line in lines if '"hash"' in line):
        raise Unreadable("it holds chained records of a log among other text: check the log itself")
    for read in (console.read, agentchat_console.read, event_table.read):
        if found := read(lines):
            return found
    values, skipped = values_in("\n".join(lines))
    found = runtime_log.from_records(values) or found_in(values)
    found.skipped += skipped
    found.logger_errors = sum(line.startswith(runtime_log.LOGGERS_OWN_ERROR) for line in lines)
    return found


def _decoded(data: bytes) -> str:
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Unreadable("it is not text in UTF-8 or UTF-16: save it as UTF-8", line) from None
    if "\0" in text[:1000]:
        raise Unreadable("it is binary, or UTF-16 without a byte order mark: save it as UTF-8")
    return text
