"""Questions at the console, one at a time, which can be withdrawn while nobody has answered."""

from __future__ import annotations

import builtins
import inspect
import os
import select
import sys
import time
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

    def ask(
        self, prompt: str, is_wanted: Callable[[], bool], is_taken: Callable[[], bool] = bool
    ) -> str | None:
        """None if the answer is no longer wanted. It gives way for as long as the console `is_taken`."""
        with self._lock:
            while is_wanted():
                if is_taken():
                    time.sleep(_POLL)
                elif not can_be_withdrawn():
                    return input(prompt)
                elif (line := self._answer(prompt, is_wanted, is_taken)) is not None:
                    return line
            return None

    def _answer(self, prompt: str, is_wanted: Callable[[], bool], is_taken: Callable[[], bool]) -> str | None:
        """A thread that stayed in `input` would hold up the exit."""
        self._discard_earlier_input()
        print(prompt, end="", flush=True)
        line, seconds = "", 0.0
        while not line.endswith("\n"):
            is_readable, seconds = bool(select.select([0], [], [], seconds)[0]), _POLL
            if not is_wanted():
                self._was_withdrawn = True
                print("(no longer asked)", flush=True)
                return None
            if is_taken():
                return None
            text = _read(is_readable)
            if is_readable and not text:
                if line:
                    break
                raise EOFError
            line += text
        return line

    def _discard_earlier_input(self) -> None:
        """Nobody can answer what they have not seen. A pipe may bring a script's answers in advance."""
        if os.isatty(0):
            import termios  # not on Windows

            if not _is_in_the_background():  # where this would suspend the process
                termios.tcflush(0, termios.TCIFLUSH)
        elif self._was_withdrawn:
            while _read(is_readable=False):
                pass
        self._was_withdrawn = False


def _is_in_the_background() -> bool:
    try:
        return os.tcgetpgrp(0) != os.getpgrp()
    except OSError:  # the terminal does not control this process
        return False


def _read(is_readable: bool) -> str:
    """As much of the next line as has come."""
    if os.isatty(0):
        return sys.stdin.readline() if is_readable else ""
    was_blocking = os.get_blocking(0)
    try:  # `select` does not see the lines that Python has read ahead
        os.set_blocking(0, False)
        return sys.stdin.readline()
    finally:
        os.set_blocking(0, was_blocking)


ask = _Console().ask
