"""A request to a log's writer, and its answer: two lines in a file beside the log.

The file must be the log's owner's, which is how the writer knows that whoever asks may write the log.
"""

from __future__ import annotations

import os
import stat
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from ..protocol.errors import LamportError, LogError
from .files import PRIVATE, StrPath, unwritable
from .sole_writer import has_a_writer

SUFFIX = ".request"
_PATIENCE = 5.0  # seconds, after which the writer must not act on it any more
_POLL = 0.02
_MOST_BYTES = 2**20
_PLAIN = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


class Request(msgspec.Struct, kw_only=True):
    what: Literal["stop", "approve", "deny"]
    account: str
    by: str | None = None
    reason: str = ""
    approval: str = ""
    cancel: bool = False
    inode: int = 0  # of the log, so that it cannot be moved to another
    until: float = 0


class Answer(msgspec.Struct):
    is_done: bool
    text: str


NO_WRITER = Answer(False, "no process is writing this log, so nothing was done")


def request_file(log: StrPath) -> Path:
    return Path(os.path.realpath(log) + SUFFIX)


def ask(log: StrPath, request: Request) -> Answer:
    try:
        os.close(os.open(log, os.O_WRONLY | os.O_APPEND | getattr(os, "O_NONBLOCK", 0)))
        status = Path(log).stat()
    except OSError as error:
        if not isinstance(error, PermissionError) or os.name != "nt":  # where a writer bars all others
            raise LogError(f"cannot reach the run of {log}: {error.strerror}") from error
        status = Path(log).stat()
    if not has_a_writer(Path(log)):
        return NO_WRITER
    path = request_file(log)
    with open(_created(path), "r+b", buffering=0) as file:
        try:
            if os.fstat(file.fileno()).st_uid != status.st_uid:
                os.fchown(file.fileno(), status.st_uid, -1)
            request.inode, request.until = status.st_ino, time.time() + _PATIENCE
            file.write(line_of(request))
            answer, is_over = b"", False
            while not is_over:
                time.sleep(_POLL)
                is_alive = has_a_writer(Path(log))
                if (answer := answer + file.read()).endswith(b"\n"):
                    return msgspec.json.decode(answer, type=Answer)
                is_over = not is_alive or time.time() > request.until + 1
        except PermissionError:
            raise LogError(f"cannot reach the run of {log}: only the log's owner may, or root") from None
        except (OSError, msgspec.DecodeError) as error:
            raise unwritable(path, error) from error
        finally:
            with suppress(FileNotFoundError):
                path.unlink()
    why = "it may be suspended, a replay or of an earlier release, or the log was moved"
    return Answer(False, f"its writer did not answer: {why}") if is_alive else NO_WRITER


def _created(path: Path) -> int:
    """One request at a time. That of a command which was killed is removed once it has expired."""
    deadline = time.monotonic() + 3 * _PATIENCE
    while time.monotonic() < deadline:
        try:
            try:
                return os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, PRIVATE)
            except FileExistsError:
                with suppress(FileNotFoundError):
                    if time.time() > path.lstat().st_mtime + _PATIENCE + 2:
                        path.unlink()
        except OSError as error:
            raise unwritable(path, error) from error
        time.sleep(_POLL)
    raise LamportError(f"{path} is in the way: remove it")


def take(path: Path, log: os.stat_result) -> tuple[Request, int] | None:
    """An unanswered request for this log, with the descriptor to answer on. Anything else is not ours."""
    try:
        descriptor = os.open(path, os.O_RDWR | _PLAIN)
    except OSError:
        return None
    with suppress(OSError, msgspec.DecodeError):
        status = os.fstat(descriptor)
        is_the_owners = status.st_uid == log.st_uid and status.st_nlink == 1 and stat.S_ISREG(status.st_mode)
        is_private = os.name == "nt" or not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
        if is_the_owners and is_private and (text := os.read(descriptor, _MOST_BYTES)).endswith(b"\n"):
            request = msgspec.json.decode(text, type=Request)
            if request.inode == log.st_ino and time.time() < request.until:
                return request, descriptor
    os.close(descriptor)
    return None


def line_of(message: Request | Answer) -> bytes:
    return msgspec.json.encode(message) + b"\n"
