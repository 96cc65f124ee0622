"""One thread that looks out for the commands `stop`, `approve` and `deny`, for all of a process's runs."""

from __future__ import annotations

import contextvars
import os
import threading
import time
from _thread import LockType
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ..log import control
from ..log.control import Answer, Request
from .locks import new_lock
from .threads import WATCHER

_SECONDS = 0.2
_COARSEST_CLOCK = 2  # seconds, of a file system's times
Obey = Callable[[Request, Callable[[Answer], None]], None]


class _Watcher:
    def __init__(self) -> None:
        self._lock = new_lock()
        self.forget_all()

    def forget_all(self) -> None:
        self._folders: dict[Path, dict[Path, tuple[os.stat_result, Obey]]] = {}  # by each request's file
        self._changed_at: dict[Path, float] = {}
        self._being_answered: dict[Path, Request] = {}
        # Released to end the thread. Ctrl-C within an Event's `set` would leave that locked for good.
        self._done: LockType | None = None

    def watch(self, log: Path, status: os.stat_result, obey: Obey) -> Callable[[], None]:
        """Gives what ends the watch."""
        path, entry = control.request_file(log), (status, obey)
        with self._lock:
            self._folders.setdefault(path.parent, {})[path] = entry
            if self._done is None:
                self._done = threading.Lock()
                self._done.acquire()
                _start(self._run, self._done)

        def end() -> None:
            with self._lock:
                if (runs := self._folders.get(path.parent, {})).get(path) is entry:
                    del runs[path]
                    if not runs:
                        del self._folders[path.parent]
                if self._done and not self._folders:
                    done, self._done = self._done, None
                    done.release()

        return end

    def _run(self, done: LockType) -> None:
        while not done.acquire(timeout=_SECONDS):
            with self._lock:
                folders = {folder: runs.copy() for folder, runs in self._folders.items()}
            seen, self._changed_at = self._changed_at, {}
            for folder, runs in folders.items():
                with suppress(OSError):  # it was moved or removed, and the command says so
                    changed = self._changed_at[folder] = folder.stat().st_mtime
                    # A request is a new file, so an idle run costs not even a look.
                    if changed != seen.get(folder) or time.time() < changed + _COARSEST_CLOCK:
                        self._look(runs)

    def _look(self, runs: dict[Path, tuple[os.stat_result, Obey]]) -> None:
        for path, (status, obey) in runs.items():
            if path not in self._being_answered and (taken := control.take(path, status)):
                self._being_answered[path] = taken[0]
                _start(self._answer, path, obey, *taken)  # the program's `on_event` may take long

    def _answer(self, path: Path, obey: Obey, request: Request, descriptor: int) -> None:
        def reply(answer: Answer) -> None:
            with suppress(OSError):  # the command then says that no answer came
                os.write(descriptor, control.line_of(answer))
            self._being_answered.pop(path, None)

        try:
            obey(request, reply)
        finally:
            os.close(descriptor)
            if self._being_answered.get(path) is request:
                del self._being_answered[path]


def _start(function: Callable[..., None], *args: object) -> None:
    threading.Thread(
        target=contextvars.Context().run, args=(function, *args), name=WATCHER, daemon=True
    ).start()


_WATCHER = _Watcher()
watch = _WATCHER.watch

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_WATCHER.forget_all)
