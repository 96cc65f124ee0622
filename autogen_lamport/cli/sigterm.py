"""SIGTERM under `record`: the run stops at once, and its log is sealed before the process ends."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from ..run.run import Run

TERMINATED = 128 + signal.SIGTERM
_GRACE = 3.0  # seconds for the script to end by itself; Docker kills after 10


@contextmanager
def stopping_at_sigterm(run: Run, report: Callable[[], None]) -> Iterator[threading.Event]:
    """A script that sets its own handler keeps that. `report` is called if the script has to be cut off."""
    terminated, over = threading.Event(), threading.Event()

    def end_the_process() -> None:
        run.stop("SIGTERM", cancel=True)
        if not over.wait(_GRACE):
            try:
                with run._journal.lock:  # held to the end, so that no chat goes on unrecorded
                    run.close()
                    report()
                    with suppress(OSError, ValueError):  # nobody reads it any more
                        sys.stdout.flush()
                    os._exit(TERMINATED)
            except Exception as error:
                print(f"autogen-lamport: {error}", file=sys.stderr, flush=True)
                os._exit(TERMINATED)

    def handle(*_: object) -> None:
        if not terminated.is_set():
            terminated.set()
            threading.Thread(target=end_the_process, daemon=True).start()

    def restore() -> None:
        if signal.getsignal(signal.SIGTERM) is handle:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    is_main = threading.current_thread() is threading.main_thread()
    if is_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, handle)
        if hasattr(os, "register_at_fork"):  # a pool ends its workers with this signal
            os.register_at_fork(after_in_child=restore)
    try:
        yield terminated
    finally:
        over.set()
        restore()
