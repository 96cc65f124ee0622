"""A reentrant lock that a forked child can still take."""

from __future__ import annotations

import threading
import weakref


class Lock:
    """`depth` is for its holder to count with."""

    def __init__(self) -> None:
        self._renew()
        _ALL.add(self)

    def _renew(self) -> None:
        lock = threading.RLock()
        self.acquire, self.release = lock.acquire, lock.release
        self.depth = 0

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.release()


_ALL: weakref.WeakSet[Lock] = weakref.WeakSet()


def free_after_fork() -> None:
    """Only the forking thread lives on in a child, so a lock that another held would never be released."""
    for lock in list(_ALL):
        if lock.acquire(blocking=False):
            lock.release()
        else:
            lock._renew()
