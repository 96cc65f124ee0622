"""Keeping other writers out of a file, and no reader.

On POSIX that takes `flock`, which is advisory. Windows enforces its byte locks: an exclusive one bars
readers, and a shared one bars its owner's writes. So there the file is opened without sharing write
access. That also meets a writer that locks byte 0, as earlier releases do: to write, it too must open
the file for writing, and whichever comes second is refused.
"""

from __future__ import annotations

import errno
import os
import sys
import time
from pathlib import Path

_GENERIC_WRITE = 0x40000000
_FILE_SHARE_READ = 1
_CREATE_NEW, _OPEN_EXISTING = 1, 3
_FILE_ATTRIBUTE_NORMAL = 0x80
_ERROR_SHARING_VIOLATION = 32


class Taken(Exception):
    """Another writer has the file."""


class CannotLock(OSError):
    """The file system has no locks."""


def open_alone(path: Path, *, create_with: int | None = None) -> int:
    """A descriptor that appends. Given the mode to create it with, the file must be new."""
    if sys.platform == "win32":
        return _open_unshared(path, new=create_with is not None)
    import fcntl

    flags = os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK
    descriptor = os.open(
        path, flags if create_with is None else flags | os.O_CREAT | os.O_EXCL, create_with or 0
    )
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.002)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BaseException as error:
        os.close(descriptor)
        if not isinstance(error, OSError):
            raise
        if error.errno in (errno.EAGAIN, errno.EACCES):
            raise Taken from None
        raise CannotLock(error.errno, error.strerror) from error
    return descriptor


def has_a_writer(path: Path) -> bool:
    """Finding out bars a new writer for an instant, which is why one tries twice."""
    try:
        if sys.platform == "win32":
            os.close(_open_unshared(path, new=False))
            return False
        import fcntl

        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:  # noqa: PTH123
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except (Taken, BlockingIOError):
        return True
    except OSError:  # no writer could have opened or locked it either
        pass
    return False


def release(descriptor: int) -> None:
    """Frees the file though a forked child has a copy of the descriptor. On Windows, closing frees it."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(descriptor, fcntl.LOCK_UN)


def _open_unshared(path: Path, new: bool) -> int:
    """`os.open` always shares write access, and `_winapi.CreateFile` garbles a non-ASCII path before 3.13."""
    if sys.platform != "win32":
        raise NotImplementedError
    import ctypes
    import msvcrt
    from ctypes.wintypes import DWORD, HANDLE, LPCWSTR, LPVOID

    if "\0" in str(path):  # Windows would open the name before it
        raise ValueError("embedded null character")
    kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
    kernel32.CreateFileW.argtypes = [LPCWSTR, DWORD, DWORD, LPVOID, DWORD, DWORD, HANDLE]
    kernel32.CreateFileW.restype = HANDLE
    disposition = _CREATE_NEW if new else _OPEN_EXISTING
    handle = kernel32.CreateFileW(
        str(path), _GENERIC_WRITE, _FILE_SHARE_READ, None, disposition, _FILE_ATTRIBUTE_NORMAL, None
    )
    if handle == HANDLE(-1).value:
        code = ctypes.get_last_error()
        raise Taken if code == _ERROR_SHARING_VIOLATION else ctypes.WinError(code)
    try:
        return msvcrt.open_osfhandle(handle, os.O_WRONLY | os.O_APPEND | os.O_NOINHERIT)
    except OSError:
        kernel32.CloseHandle(HANDLE(handle))
        raise
