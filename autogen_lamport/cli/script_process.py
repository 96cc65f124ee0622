"""How a script's process begins and ends, for a replay that runs it once for each recorded one."""

import atexit
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures.thread import _threads_queues
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple


class ExitHandler(NamedTuple):
    function: object
    call: Callable[[], object]


class ScriptProcess:
    def __init__(self, project: Path) -> None:
        self._project = project
        self._folder = Path.cwd()
        self._modules = set(sys.modules)
        self._exit_handlers: list[ExitHandler] | None = None  # None while Python is left to run them

    @contextmanager
    def holding_exit_handlers(self) -> Iterator[list[ExitHandler]]:
        """The project's own. A library registers its handlers only once, so they wait for the real exit."""
        register, unregister = atexit.register, atexit.unregister

        def hold(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            name = sys._getframe(1).f_globals.get("__name__", "")
            if self._exit_handlers is None or not (name == "__main__" or self._is_the_projects(name)):
                return register(function, *args, **kwargs)
            self._exit_handlers.append(ExitHandler(function, partial(function, *args, **kwargs)))
            return function

        def drop(function: Any, /) -> None:
            unregister(function)
            held[:] = [handler for handler in held if handler.function != function]

        held = self._exit_handlers = []
        atexit.register, atexit.unregister = hold, drop
        try:
            yield held
        finally:
            atexit.register, atexit.unregister, self._exit_handlers = register, unregister, None

    def join_threads(self, until: Callable[[], bool]) -> None:
        """A pool's idle workers would end only with the real process."""
        for thread in threading.enumerate():
            if not (thread.daemon or thread is threading.current_thread() or thread in _threads_queues):
                while thread.is_alive() and not until():
                    thread.join(0.05)

    def start_over(self) -> None:
        """The project's own modules are imported anew, since they may build agents or hold a chat."""
        os.chdir(self._folder)
        for name in filter(self._is_the_projects, sys.modules.keys() - self._modules):
            del sys.modules[name]

    def _is_the_projects(self, module: str) -> bool:
        file = Path(str(getattr(sys.modules.get(module), "__dict__", {}).get("__file__")))
        top = self._project / module.partition(".")[0]
        return file.suffix == ".py" and (file == top.with_suffix(".py") or top in file.parents)
