"""What a script finds in a new process, for a replay that runs it once for each recorded one."""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures.thread import _threads_queues
from pathlib import Path


class ProcessStart:
    def __init__(self, project: Path) -> None:
        self._project = project
        self._folder = Path.cwd()
        self._modules = set(sys.modules)

    def finish_process(self, while_: Callable[[], bool]) -> None:
        """Waits for the script's threads. A pool's idle workers would end only with the real process."""
        for thread in threading.enumerate():
            if not (thread.daemon or thread is threading.current_thread() or thread in _threads_queues):
                while while_() and thread.is_alive():
                    thread.join(0.05)

    def return_to(self) -> None:
        """The project's own modules are imported anew, since they may build agents or hold a chat."""
        os.chdir(self._folder)
        for name in sys.modules.keys() - self._modules:
            file = Path(str(getattr(sys.modules[name], "__dict__", {}).get("__file__")))
            top = self._project / name.partition(".")[0]
            if file.suffix == ".py" and (file == top.with_suffix(".py") or top in file.parents):
                del sys.modules[name]
