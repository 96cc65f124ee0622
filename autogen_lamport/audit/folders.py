"""The files of folders that may be logs, at any depth."""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from ..log.files import StrPath, checked_path
from ..log.lines import EmptyFile, NotALog, open_lines
from ..log.parsing import native_lines
from ..protocol.errors import LamportError, LogError

# Those that this package keeps beside a log.
_SIDE_FILE = re.compile(r"\.lamport-.*|(.*)\.(?:request|torn(?:-\d+)?)")
_COMPRESSED = re.compile(r"\.jsonl\b.*\.(?:gz|bz2|xz|zst|zip)$")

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


def _walk(top: str, real_top: str, notes: list[Note]) -> Iterator[tuple[str, str]]:
    """Where each file really is, and its path."""
    folders = deque([(top, real_top)])
    while folders:
        folder, real = folders.popleft()
        try:
            with os.scandir(folder) as listed:
                entries = {entry.name: entry for entry in listed}
        except OSError as error:
            notes.append(Note(f"cannot read {folder}: {error.strerror}"))
            continue
        for name, entry in sorted(entries.items()):
            where = os.path.realpath(entry.path) if entry.is_symlink() else f"{real}{os.sep}{name}"
            if entry.is_dir(follow_symlinks=False):
                folders.append((entry.path, where))
            elif not (os.path.isfile(where) if entry.is_symlink() else entry.is_file()):  # noqa: PTH113
                notes.append(Note(f"{entry.path} is no regular file, or is a link to a folder", True))
            elif _COMPRESSED.search(name):
                notes.append(Note(f"{entry.path} is compressed, and was not read"))
            elif not ((side := _SIDE_FILE.fullmatch(name)) and (side[1] is None or side[1] in entries)):
                yield where, entry.path


def foreign(path: str) -> Note | None:
    """None for a log, however damaged, and for what cannot be read, which may be one."""
    try:
        with open_lines(path) as lines:
            native_lines(lines, path)
    except LogError as error:
        if isinstance(error, (NotALog, EmptyFile)):
            return Note(f"{path} is not a log", True)
    return None
