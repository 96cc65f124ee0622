"""Where a log's lines go: a locked file, or memory."""

from __future__ import annotations

import codecs
import io
import itertools
import os
from collections.abc import Iterable
from pathlib import Path

from ..protocol.errors import LogError
from .files import PRIVATE, open_locked, unwritable, write_new
from .sole_writer import release


class MemorySink:
    path: Path | None = None

    def __init__(self) -> None:
        self._lines: list[bytes] = []

    @property
    def size(self) -> int:
        """Zero until something has been written."""
        return len(self._lines)

    def write(self, line: bytes) -> None:
        self._lines.append(line)

    def drop_unfinished_write(self) -> None:
        """A line is appended in one step."""

    def damage(self) -> str | None:
        """Nobody else can reach the lines."""

    def contents(self) -> Iterable[bytes]:
        return io.BytesIO(b"".join(self._lines))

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
        self._opener = os.getpid()
        self.size = 0
        self._descriptor = open_locked(path, overwrite or keep)
        if keep:
            return
        try:
            os.ftruncate(self._descriptor, 0)
            path.chmod(PRIVATE)
        except OSError as error:
            self.close()
            raise unwritable(path, error) from error

    def write(self, line: bytes) -> None:
        try:
            written = os.write(self._descriptor, line)
            while written < len(line):
                written += os.write(self._descriptor, memoryview(line)[written:])
            if self._fsync:
                os.fsync(self._descriptor)
            self.size += written
        except OSError as error:
            self.drop_unfinished_write()
            raise LogError(f"cannot write to {self.path}: {error.strerror}") from error

    def status(self) -> os.stat_result:
        return os.fstat(self._descriptor)

    def drop_unfinished_write(self) -> None:
        """No half record stays, be it after a full disk or Ctrl-C."""
        if os.fstat(self._descriptor).st_size > self.size:
            os.ftruncate(self._descriptor, self.size)

    def damage(self) -> str | None:
        """Says so if somebody has deleted, cut or added to what was written."""
        status = os.fstat(self._descriptor)
        # Some file systems count no links at all.
        if not status.st_nlink and not self._is_at_its_path(status):
            what = "deleted or replaced"
        elif status.st_size != self.size:
            what = "truncated" if status.st_size < self.size else "added to by another program"
        else:
            return None
        return (
            f"{self.path} was {what} while its run was open, so it does not hold what was recorded: "
            "close a run before you rotate or remove its log"
        )

    def _is_at_its_path(self, status: os.stat_result) -> bool:
        try:
            return os.path.samestat(status, self._path.stat())
        except FileNotFoundError:
            return False

    def mend(self, torn: int | None) -> Path | None:
        """Makes a kept file end in a whole record. From the `torn` line on, it goes to the file returned."""
        try:
            stored, side_file = self._path.read_bytes(), None
            if b"\0" in stored[:4]:
                raise LogError(
                    f"{self._path} has been saved as UTF-16: save it as UTF-8 to go on writing to it"
                )
            if torn:
                start = len(stored) - len(stored.split(b"\n", torn - 1)[-1])
                names = (
                    f"{self._path}.torn{f'-{count}' if count > 1 else ''}" for count in itertools.count(1)
                )
                side_file = Path(next(name for name in names if not os.path.lexists(name)))
                write_new(side_file, [stored[start:]])
                stored = stored[:start]
                os.ftruncate(self._descriptor, start)
            self._path.chmod(PRIVATE)
        except OSError as error:
            raise unwritable(self._path, error) from error
        self.size = len(stored)
        if stored and not stored.endswith(b"\n"):
            self.write(b"\n")
        return side_file

    def contents(self) -> Iterable[bytes]:
        """The lines written up to this call."""
        if self._descriptor >= 0:
            if damage := self.damage():
                raise LogError(damage)
            if not self._is_at_its_path(os.fstat(self._descriptor)):
                raise LogError(f"cannot read {self.path}: it was moved while its run was open")
        return self._read(self.size)

    def _read(self, size: int) -> Iterable[bytes]:
        try:
            with self._path.open("rb") as file:
                while size > 0 and (line := file.readline(size)):
                    size -= len(line)
                    yield line.removeprefix(codecs.BOM_UTF8)
        except OSError as error:
            raise LogError(f"cannot read {self.path}: {error.strerror}") from error

    def __del__(self) -> None:
        """Ctrl-C may have fallen into `attach`, before anybody could close this."""
        if hasattr(self, "_descriptor"):
            self.close()

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        if descriptor >= 0:
            try:
                if os.getpid() == self._opener:  # a child that was forked just now still shares the lock
                    release(descriptor)
            finally:
                os.close(descriptor)


Sink = MemorySink | FileSink
