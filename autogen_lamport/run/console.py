"""Questions at the console, one at a time, which can be withdrawn while nobody has answered."""

from __future__ import annotations

import builtins
import inspect
import os
import select
import sys
from collections.abc import Callable
from contextlib import suppress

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
            self._discard_earlier_input()
            print(prompt, end="", flush=True)
            line = ""
            while not line.endswith("\n"):
                if not is_wanted():
                    self._was_withdrawn = True
                    print("(no longer asked)", flush=True)
                    return None
                try:
                    line += _read(_POLL)
                except EOFError:
                    if line:
                        return line
                    raise
            return line

    def _discard_earlier_input(self) -> None:
        """Nobody can answer what they have not seen. A pipe may bring a script's answers in advance."""
        if os.isatty(0):
            import termios  # not on Windows

            if not _is_in_the_background():  # where this would suspend the process
                termios.tcflush(0, termios.TCIFLUSH)
        elif self._was_withdrawn:
            with suppress(EOFError):
                while _read(0):
                    pass
        self._was_withdrawn = False


def _is_in_the_background() -> bool:
    try:
        return os.tcgetpgrp(0) != os.getpgrp()
    except OSError:  # the terminal does not control this process
        return False


def _read(seconds: float) -> str:
    """As much of the next line as has come."""
    is_readable = bool(select.select([0], [], [], seconds)[0])
    if os.isatty(0):
        text = sys.stdin.readline() if is_readable else ""
    else:  # `select` does not see the lines that Python has read ahead
        was_blocking = os.get_blocking(0)
        try:
            os.set_blocking(0, False)
            text = sys.stdin.readline()
        finally:
            os.set_blocking(0, was_blocking)
    if is_readable and not text:
        raise EOFError
    return text


ask = _Console().ask
