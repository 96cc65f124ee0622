"""Where a log's lines go: a locked file, or memory."""

from __future__ import annotations

import os
import stat
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from ..protocol.errors import LogError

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

    def __init__(self, path: Path, *, overwrite: bool = False, fsync: bool = False) -> None:
        self.path = self._path = path.absolute()  # the program may change its folder later
        self._fsync = fsync
        self._descriptor = _open_locked(path, overwrite)
        self._size = 0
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

    def contents(self) -> Iterable[bytes]:
        """The lines written up to this call."""
        return self._read(self._size)

    def _read(self, size: int) -> Iterable[bytes]:
        try:
            with self._path.open("rb") as file:
                while size > 0 and (line := file.readline(size)):
                    size -= len(line)
                    yield line
        except OSError as error:
            raise LogError(f"cannot read {self.path}: {error.strerror}") from error

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            os.close(descriptor)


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
        if existed and not may_exist:
            raise LogError(
                f"{path} already exists: choose another file, or pass overwrite=True to replace it"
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
