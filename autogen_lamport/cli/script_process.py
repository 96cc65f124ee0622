"""How a script's process begins and ends, for a replay that runs it once for each recorded one."""

import atexit
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures.thread import _threads_queues
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

_NOT_THE_PROJECTS = {*sys.stdlib_module_names, "autogen_lamport"}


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
        register, unregister, finalize = atexit.register, atexit.unregister, weakref.finalize.__init__

        def hold(function: Any, /, *args: Any, **kwargs: Any) -> Any:
            name = sys._getframe(1).f_globals.get("__name__", "")
            if self._exit_handlers is None or not self._is_the_projects(name):
                return register(function, *args, **kwargs)
            self._exit_handlers.append(ExitHandler(function, partial(function, *args, **kwargs)))
            return function

        def hold_finalizer(finalizer: Any, /, *args: Any, **kwargs: Any) -> None:
            finalize(finalizer, *args, **kwargs)
            if self._is_the_projects(sys._getframe(1).f_globals.get("__name__", "")):
                held.append(ExitHandler(finalizer, lambda: finalizer.atexit and finalizer()))

        def drop(function: Any, /) -> None:
            unregister(function)
            held[:] = [handler for handler in held if handler.function != function]

        held = self._exit_handlers = []
        atexit.register, atexit.unregister = hold, drop
        try:
            weakref.finalize.__init__ = hold_finalizer  # type: ignore[method-assign]
            yield held
        finally:
            weakref.finalize.__init__ = finalize  # type: ignore[method-assign]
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
        """A project's folder may hold its virtual environment, or be the home of Python itself."""
        file = Path(str(getattr(sys.modules.get(module), "__dict__", {}).get("__file__")))
        folders = file.parents
        is_a_librarys = module.partition(".")[0] in _NOT_THE_PROJECTS or any(
            folder.name in ("site-packages", "dist-packages") for folder in folders
        )
        return module == "__main__" or (
            file.suffix == ".py" and self._project in folders and not is_a_librarys
        )
