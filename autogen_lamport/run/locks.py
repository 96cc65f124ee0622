"""Reentrant locks that a forked child can still take.

Take one with `with lock:` itself. Ctrl-C can fall on the first instruction of any Python function, so a
wrapper's `__exit__` could be cut off before it has released anything. The lock's own is not Python.
"""

from __future__ import annotations

import threading
import weakref
from typing import Protocol, cast


class Lock(Protocol):
    def __enter__(self) -> bool: ...

    def __exit__(self, *_: object) -> None: ...

    def acquire(self, blocking: bool = True) -> bool: ...

    def release(self) -> None: ...

    def _is_owned(self) -> bool:
        """By the calling thread. `threading.Condition` asks the same way."""

    def _at_fork_reinit(self) -> None: ...


_ALL: weakref.WeakSet[Lock] = weakref.WeakSet()


def new_lock() -> Lock:
    _ALL.add(lock := cast(Lock, threading.RLock()))
    return lock


def free_after_fork() -> None:
    """Only the forking thread lives on in a child, so a lock that another held would never be released."""
    for lock in list(_ALL):
        if not lock._is_owned():
            lock._at_fork_reinit()
