"""A file as numbered lines of UTF-8, whatever an editor, a shell or jq has made of it."""

from __future__ import annotations

import codecs
import io
import itertools
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import BinaryIO

from ..protocol.errors import LogError
from ..protocol.records.base import FORMAT
from .chain import MAX_RECORD_BYTES
from .files import StrPath

Line = tuple[int, bytes]

# Told now and then which fraction of a file has been read.
PROGRESS: ContextVar[Callable[[float], None] | None] = ContextVar("autogen_lamport_progress", default=None)

MAX_LOADED_BYTES = 256 * 2**20  # of a file that cannot be read line by line

_LINES_PER_REPORT = 4096
_HEAD_BYTES = 8 * 2**20
_WIDE_BOMS = {codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
_WIDE_BRACES = {b"{\0": "utf-16-le", b"\0{": "utf-16-be"}
_FOLDED = re.compile(rb"[\x80-\xff]{0,3}\s*(?:\[|\{[ \t\r]*\n)")
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]]*")


_CHAIN_FIELD = re.compile(rb'"hash":\s*"[0-9a-f]{64}"')
_FORMAT_FIELD = re.compile(rb'"format":\s*"autogen-lamport"')
_HEADER_START = b'{"seq":1,"kind":"header"'


class EmptyFile(LogError):
    """Its writer may not have begun yet."""


class NotALog(LogError):
    """It may yet be something that can be imported."""

    def __init__(self, source: object) -> None:
        super().__init__(f"{source} is not an {FORMAT} log: it has no header and no chained record")


def starts_a_header(line: bytes) -> bool:
    return line.startswith(_HEADER_START) or _HEADER_START.startswith(line)


def holds_chain_record(text: bytes) -> bool:
    is_record = b'"seq"' in text and b'"kind"' in text
    return is_record and bool(_CHAIN_FIELD.search(text) or _FORMAT_FIELD.search(text))


@contextmanager
def open_lines(path: StrPath) -> Iterator[Iterator[Line]]:
    """The file's lines, without line ends, a BOM or blank lines."""
    if not isinstance(path, (str, os.PathLike)):
        raise LogError(f"expected the path of a log, not {type(path).__name__}")
    try:
        with Path(path).open("rb") as file:
            if (size := os.fstat(file.fileno()).st_size) > _HEAD_BYTES:
                _require_readable(file, size, path)
            yield numbered(_raw_lines(file, file.peek(2)[:2], path))
    except OSError as error:
        raise LogError(f"cannot read {path}: {error.strerror}") from error


def _require_readable(file: BinaryIO, size: int, path: StrPath) -> None:
    """So that a large file is not read to its end only to be refused."""
    head = file.read(_HEAD_BYTES).replace(b"\0", b"")  # UTF-16 too
    file.seek(0)
    if not holds_chain_record(head):
        raise NotALog(path)
    if size > MAX_LOADED_BYTES and _FOLDED.match(head):
        raise LogError(
            f"{path} is re-serialised and past the limit of {MAX_LOADED_BYTES // 2**20} MiB for that: "
            "give the original, or undo it with `jq -c`"
        )


def numbered(raw_lines: Iterable[bytes]) -> Iterator[Line]:
    for number, line in enumerate(raw_lines, 1):
        if line.endswith(b"}\n"):
            yield number, line[:-1]
        elif line and not line.isspace():
            yield number, line[:-1].rstrip(b"\r") if line.endswith(b"\n") else line


def _raw_lines(file: BinaryIO, start: bytes, path: StrPath) -> Iterator[bytes]:
    limit = MAX_RECORD_BYTES + 8  # room for a BOM and a line end
    if encoding := _WIDE_BOMS.get(start) or _WIDE_BRACES.get(start):
        text = io.TextIOWrapper(file, encoding, errors="replace", newline="\n")
        lines = iter(lambda: text.readline(limit).encode(), b"")
    else:
        lines = iter(lambda: file.readline(limit), b"")
    report, size = PROGRESS.get(), os.fstat(file.fileno()).st_size
    for number, line in enumerate(lines, 1):
        if report and size and not number % _LINES_PER_REPORT:
            report(file.tell() / size)
        if len(line) >= limit:
            raise LogError(f"{path}:{number}: this line is past the limit of {MAX_RECORD_BYTES // 2**20} MiB")
        yield line.removeprefix(codecs.BOM_UTF8) if number == 1 else line


def one_record_a_line(lines: Iterator[Line]) -> tuple[Iterator[Line], bool]:
    """Undoes pretty-printing and `jq -s`, and says whether it had to."""
    first = list(itertools.islice(lines, 2))
    lines = itertools.chain(first, lines)
    if (first[1:] and first[0][1].strip() in (b"{", b"[")) or (first and first[0][1].startswith(b"[{")):
        return _unfolded(lines), True
    return lines, False


def _unfolded(lines: Iterator[Line]) -> Iterator[Line]:
    pieces, previous = [], 1
    for number, line in lines:
        pieces.append("\n" * (number - previous) + line.decode(errors="replace"))
        previous = number
    text, decoder = "".join(pieces), json.JSONDecoder()
    number, counted, end = 1, 0, 0
    while (gap := _BETWEEN_RECORDS.match(text, end)) and (start := gap.end()) < len(text):
        number, counted = number + text.count("\n", counted, start), start
        try:
            end = decoder.raw_decode(text, start)[1]
        except (ValueError, RecursionError):
            end = len(text)
        yield number, text[start:end].encode()
