"""Questions at the console, one at a time, which can be withdrawn while nobody has answered."""

from __future__ import annotations

import builtins
import inspect
import os
import select
import sys
from collections.abc import Callable

from .locks import new_lock

_POLL = 0.1


def can_be_withdrawn() -> bool:
    """Not where `input` or the standard input is a stand-in, as in a notebook."""
    return os.name == "posix" and inspect.isbuiltin(builtins.input) and sys.stdin is sys.__stdin__


class _Console:
    def __init__(self) -> None:
        self._lock = new_lock()
        self._was_withdrawn = False

    def ask(self, prompt: str, is_wanted: Callable[[], bool]) -> str | None:
        """None if the answer is no longer wanted. A thread that stayed in `input` would hold up the exit."""
        with self._lock:
            if not is_wanted():
                return None
            if not can_be_withdrawn():
                return input(prompt)
            # What was typed for the last question must not answer this one.
            while self._was_withdrawn and _is_readable(0) and os.read(0, 4096):
                pass
            self._was_withdrawn = False
            print(prompt, end="", flush=True)
            while not _is_readable(_POLL):
                if not is_wanted():
                    self._was_withdrawn = True
                    print("(no longer asked)", flush=True)
                    return None
            return input()


def _is_readable(seconds: float) -> bool:
    return bool(select.select([0], [], [], seconds)[0])


ask = _Console().ask
