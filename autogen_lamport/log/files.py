"""Paths, and opening or writing a file that is private and has one writer."""

from __future__ import annotations

import os
import stat
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..protocol.errors import LamportError, LogError, LogInUse
from .sole_writer import CannotLock, Taken, open_alone

StrPath = str | os.PathLike[str]

PRIVATE = 0o600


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
            raise unwritable(path, error) from error
    return path / f"{time.strftime('%Y%m%d-%H%M%S')}-{run_id}.jsonl" if os.path.isdir(path) else path  # noqa: PTH112


def write_new(path: Path, chunks: Iterable[bytes], *, overwrite: bool = False) -> None:
    """Writes a whole file or, on any failure, leaves the path as it was."""
    with replacing(path, overwrite) as replace:
        replace(chunks)


@contextmanager
def replacing(path: Path, overwrite: bool) -> Iterator[Callable[[Iterable[bytes]], None]]:
    """Keeps other writers out, and gives the function that replaces the file in one step."""
    leftovers = [] if os.path.lexists(path) else [path]
    descriptors = [open_locked(path, overwrite)]

    def replace(chunks: Iterable[bytes]) -> None:
        target = path.resolve()
        try:
            with tempfile.NamedTemporaryFile(dir=target.parent, prefix=".lamport-", delete=False) as file:
                leftovers.append(Path(file.name))
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
            if sys.platform == "win32":  # which can neither replace nor remove a file that is open
                os.close(descriptors.pop())
            leftovers[-1].replace(target)
        except OSError as error:
            raise unwritable(path, error) from error
        leftovers.clear()

    try:
        yield replace
    finally:
        for descriptor in descriptors:
            os.close(descriptor)
        _remove(leftovers)


def _remove(leftovers: list[Path]) -> None:
    for leftover in leftovers:
        try:
            leftover.unlink(missing_ok=True)
        except OSError as error:
            raise unwritable(leftover, error) from error


def open_locked(path: Path, may_exist: bool) -> int:
    try:
        try:
            return open_alone(path, create_with=PRIVATE)
        except FileExistsError:
            if not stat.S_ISREG(path.stat().st_mode):
                raise LogError(f"cannot write {path}: it is not a regular file") from None
            descriptor = open_alone(path)
        try:
            if not may_exist and os.fstat(descriptor).st_size:  # `mkstemp` leaves an empty one
                raise LogError(
                    f"{path} already exists: choose another file, "
                    "or replace it with overwrite=True (--overwrite)"
                )
        except BaseException:
            os.close(descriptor)
            raise
    except Taken:
        raise LogInUse(
            f"{path} is being written by another run: close that run or choose another file "
            "(overwrite=True closes it, if it is in this process)"
        ) from None
    except CannotLock as error:
        raise LogError(f"cannot lock {path}: {error.strerror}; choose a file on a local disk") from error
    except (OSError, ValueError) as error:
        raise unwritable(path, error) from error
    return descriptor


def unwritable(path: Path, error: Exception) -> LogError:
    if isinstance(error, FileNotFoundError) and not path.parent.exists():
        return LogError(f"cannot write {path}: the folder {path.parent} does not exist")
    return LogError(f"cannot write {path}: {getattr(error, 'strerror', None) or error}")
