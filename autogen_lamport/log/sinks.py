"""Where a log's lines go: a locked file, or memory."""

from __future__ import annotations

import codecs
import itertools
import os
import stat
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from ..protocol.errors import LamportError, LogError

StrPath = str | os.PathLike[str]

_PRIVATE = 0o600
_APPEND = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)


class Sink(Protocol):
    path: Path | None

    def write(self, line: bytes) -> None: ...
    def contents(self) -> Iterable[bytes]: ...
    def close(self) -> None: ...


class MemorySink:
    path: Path | None = None

    def __init__(self) -> None:
        self._lines: list[bytes] = []

    def write(self, line: bytes) -> None:
        self._lines.append(line)

    def contents(self) -> Iterable[bytes]:
        return self._lines.copy()

    def close(self) -> None:
        """The lines stay, for `export` and `check`."""


class FileSink:
    """The only writer of one file. Each line is with the operating system when `write` returns."""

    path: Path | None

    def __init__(
        self, path: Path, *, overwrite: bool = False, keep: bool = False, fsync: bool = False
    ) -> None:
        """With `keep`, an existing file is left as it is, to be read and then mended."""
        self.path = self._path = path.absolute()  # the program may change its folder later
        self._fsync = fsync
        self._descriptor = _open_locked(path, overwrite or keep)
        self._size = 0
        if keep:
            return
        try:
            os.ftruncate(self._descriptor, 0)
            path.chmod(_PRIVATE)
        except OSError as error:
            self.close()
            raise _unwritable(path, error) from error

    def write(self, line: bytes) -> None:
        try:
            written = os.write(self._descriptor, line)
            while written < len(line):
                written += os.write(self._descriptor, memoryview(line)[written:])
            if self._fsync:
                os.fsync(self._descriptor)
            self._size += written
        except BaseException as error:
            os.ftruncate(self._descriptor, self._size)  # no half record, be it a full disk or Ctrl-C
            if isinstance(error, OSError):
                raise LogError(f"cannot write to {self.path}: {error.strerror}") from error
            raise

    def mend(self, torn: bool) -> Path | None:
        """Makes a kept file end in a whole line. A torn one goes to a side file, whose path is returned."""
        try:
            stored, side_file = self._path.read_bytes(), None
            if b"\0" in stored[:4]:
                raise LogError(
                    f"{self._path} has been saved as UTF-16: save it as UTF-8 to go on writing to it"
                )
            if torn:
                start = stored.rstrip().rfind(b"\n") + 1
                names = (
                    f"{self._path}.torn{f'-{count}' if count > 1 else ''}" for count in itertools.count(1)
                )
                side_file = Path(next(name for name in names if not os.path.lexists(name)))
                write_new(side_file, [stored[start:]])
                stored = stored[:start]
                os.ftruncate(self._descriptor, start)
            self._path.chmod(_PRIVATE)
        except OSError as error:
            raise _unwritable(self._path, error) from error
        self._size = len(stored)
        if stored and not stored.endswith(b"\n"):
            self.write(b"\n")
        return side_file

    def contents(self) -> Iterable[bytes]:
        """The lines written up to this call."""
        return self._read(self._size)

    def _read(self, size: int) -> Iterable[bytes]:
        try:
            with self._path.open("rb") as file:
                while size > 0 and (line := file.readline(size)):
                    size -= len(line)
                    yield line.removeprefix(codecs.BOM_UTF8)
        except OSError as error:
            raise LogError(f"cannot read {self.path}: {error.strerror}") from error

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)


def checked_path(path: object, argument: str) -> StrPath:
    if not isinstance(path, (str, os.PathLike)) or not isinstance(os.fspath(path), str):
        raise LamportError(f"`{argument}` must be a path, not {type(path).__name__}")
    if not os.fspath(path):
        raise LamportError(f"`{argument}` is an empty path")
    return path


def log_path(log: StrPath, run_id: str) -> Path:
    """`log` itself or, if that is a folder, a new file in it."""
    path = Path(log)
    if os.fspath(log).endswith(("/", os.sep)):
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise _unwritable(path, error) from error
    return path / f"{time.strftime('%Y%m%d-%H%M%S')}-{run_id}.jsonl" if os.path.isdir(path) else path  # noqa: PTH112


def write_new(path: Path, chunks: Iterable[bytes], *, overwrite: bool = False) -> None:
    """Writes a whole file or, on any failure, leaves the path as it was."""
    existed = os.path.lexists(path)
    descriptor = _open_locked(path, overwrite)
    scratch = None
    try:
        target = path.resolve()
        with tempfile.NamedTemporaryFile(dir=target.parent, prefix=".lamport-", delete=False) as file:
            scratch = Path(file.name)
            file.writelines(chunks)
        if os.name == "nt":  # Windows cannot replace a file that is open
            os.close(descriptor)
            descriptor = -1
        scratch.replace(target)
    except BaseException as error:
        for leftover in (scratch, None if existed else path):
            if leftover:
                leftover.unlink(missing_ok=True)
        if isinstance(error, OSError):
            raise _unwritable(path, error) from error
        raise
    finally:
        if descriptor >= 0:
            os.close(descriptor)


def _open_locked(path: Path, may_exist: bool) -> int:
    from filelock import lock_descriptor  # slow to import, and `check` never needs it

    try:
        try:
            descriptor, existed = os.open(path, _APPEND | os.O_CREAT | os.O_EXCL, _PRIVATE), False
        except FileExistsError:
            if not stat.S_ISREG(path.stat().st_mode):
                raise LogError(f"cannot write {path}: it is not a regular file") from None
            descriptor, existed = os.open(path, _APPEND), True
    except (OSError, ValueError) as error:
        raise _unwritable(path, error) from error
    try:
        if not lock_descriptor(descriptor, blocking=False):
            raise LogError(
                f"{path} is being written by another run: close that run or choose another file "
                "(overwrite=True closes it, if it is in this process)"
            )
        if existed and not may_exist and os.fstat(descriptor).st_size:  # `mkstemp` leaves an empty one
            raise LogError(
                f"{path} already exists: choose another file, or replace it with overwrite=True (--overwrite)"
            )
    except BaseException as error:
        os.close(descriptor)
        if isinstance(error, OSError):
            raise LogError(f"cannot lock {path}: {error.strerror}; choose a file on a local disk") from error
        raise
    return descriptor


def _unwritable(path: Path, error: Exception) -> LogError:
    if isinstance(error, FileNotFoundError) and not path.parent.exists():
        return LogError(f"cannot write {path}: the folder {path.parent} does not exist")
    return LogError(f"cannot write {path}: {getattr(error, 'strerror', None) or error}")
