"""`read` and `check`, for logs and for anything that can be imported."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ..log.checker import check_logs
from ..log.files import StrPath
from ..log.lines import Line, NotALog, numbered, open_lines
from ..log.merge import MergedLog
from ..log.reader import Log, read_lines
from ..log.report import Report
from ..log.scan import Scan
from ..log.verify import Verification
from ..protocol.errors import LogError

T = TypeVar("T")
# A path, a `Log`, or a finished chat in memory.
Source = Any


def read(source: Source, *others: Source) -> Log:
    """Reads a log, or imports a saved or finished chat. It does not verify; `check` does.

    A torn last record is left out, with a warning. Other damage is a `LogError`.
    With `others`, the logs of one distributed run are joined into one.
    """
    if others:
        return MergedLog([read(part) for part in _parts([source, *others])])
    return source if isinstance(source, Log) else read_as(Log, source)


def read_as(kind: type[Log], source: Source) -> Log:
    def load(lines: Iterator[Line], name: str, imported: list[bytes] | None) -> Log:
        log = read_lines(lines, name, kind(name))
        log.imported_lines = imported
        return log

    return _with_lines(source, load)


def check(
    *sources: Source,
    key: StrPath | None = None,
    checkpoint: str | Sequence[str] | None = None,
    strict: bool = False,
    allow_unclosed: bool = False,
    allow_erased: bool = False,
) -> Report:
    """Verifies logs, or saved chats. Given a `key` or a `checkpoint` (one for each log), anything less fails.

    With `allow_erased`, a checkpoint from before an erasure will do.
    Raises `LogError` if a source cannot be read. Damage to a log is a finding.
    """

    def verify_all(wanted: set[int]) -> list[Verification]:
        def verify(lines: Iterator[Line], name: str, imported: list[bytes] | None) -> Verification:
            return Verification(
                Scan(name, lines, wanted), in_place=imported is not None, among_others=len(parts) > 1
            )

        parts = _parts(sources)
        return [_with_lines(source, verify) for source in parts]

    return check_logs(
        verify_all, key, checkpoint, strict=strict, allow_unclosed=allow_unclosed, allow_erased=allow_erased
    )


def _parts(sources: Sequence[Source]) -> list[Source]:
    return [part for source in sources for part in (source.parts if isinstance(source, Log) else [source])]


def _with_lines(source: Source, use: Callable[[Iterator[Line], str, list[bytes] | None], T]) -> T:
    if isinstance(source, Log):
        if source.imported_lines is not None:
            return use(numbered(source.imported_lines), source.source, source.imported_lines)
        with open_lines(source._stored_at()) as lines:
            return use(lines, source.source, None)
    is_path = isinstance(source, (str, os.PathLike))
    name = os.fspath(source) if is_path else f"<{type(source).__name__}>"
    if is_path:
        try:
            with open_lines(source) as lines:
                return use(lines, name, None)
        except NotALog:
            source = Path(source)
    imported = _imported(source, name)
    return use(numbered(imported), name, imported)


def _imported(source: Source, name: str) -> list[bytes]:
    # Checking a log should not pay for loading the importers.
    from .importers import detect, found, histories, reconstruction

    try:
        if isinstance(source, Path):
            return reconstruction.reconstruct(detect.read_file(source), source.name)
        return reconstruction.reconstruct(histories.found_in_memory(source), name)
    except found.Unreadable as error:
        raise LogError(f"cannot read {name}{f':{error.line}' if error.line else ''}: {error}") from None
    except OSError as error:
        raise LogError(f"cannot read {name}: {error.strerror}") from error
