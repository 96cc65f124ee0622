"""The files of folders that may be logs, at any depth."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..log.files import StrPath, checked_path
from ..log.lines import NotALog, open_lines
from ..log.parsing import native_lines
from ..protocol.errors import LamportError, LogError

# Those that this package keeps beside a log.
_SIDE_FILE = re.compile(r"\.lamport-.*|.*\.(?:request|torn(?:-\d+)?)")

# As `map`. A command's own spreads the work over all cores.
Mapper = Callable[[Callable[[str], Any], list[str]], Iterable[Any]]


class Note(NamedTuple):
    """Why a file or a folder was passed over. One that `is_foreign` is plainly no log."""

    text: str
    is_foreign: bool = False


def files_in(places: Iterable[StrPath]) -> tuple[list[str], list[Note]]:
    files: dict[str, str] = {}  # by where each really is
    notes: list[Note] = []
    for place in (os.fspath(checked_path(each, "folder")) for each in places):
        if not os.path.lexists(place):
            raise LamportError(f"there is no folder or file {place}")
        real = os.path.realpath(place)
        found = _walk(place, real, notes) if Path(place).is_dir() else [(real, place)]
        if not (Path(place).is_dir() or Path(place).is_file()):
            raise LamportError(f"{place} is neither a folder nor a regular file")
        for where, path in found:
            files.setdefault(where, path)
    return list(files.values()), notes


def _walk(folder: str, real: str, notes: list[Note]) -> Iterator[tuple[str, str]]:
    try:
        with os.scandir(folder) as listed:
            entries = sorted(listed, key=lambda entry: entry.name)
    except OSError as error:
        notes.append(Note(f"cannot read {folder}: {error.strerror}"))
        return
    for entry in entries:
        where = os.path.realpath(entry.path) if entry.is_symlink() else os.sep.join((real, entry.name))  # noqa: PTH118
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(entry.path, where, notes)
        elif not os.path.isfile(where) if entry.is_symlink() else not entry.is_file():  # noqa: PTH113
            notes.append(Note(f"{entry.path} is no regular file, or is a link to a folder", True))
        elif not _SIDE_FILE.fullmatch(entry.name):
            yield where, entry.path


def foreign(path: str) -> Note | None:
    """None for a log, however damaged, and for what cannot be read, which may be one."""
    try:
        with open_lines(path) as lines:
            native_lines(lines, path)
    except LogError as error:
        if isinstance(error, NotALog) or str(error) == f"{path} is empty":
            return Note(f"{path} is not a log", True)
    return None
