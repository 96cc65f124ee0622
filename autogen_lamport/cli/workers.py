"""A job for each of many files, on all cores."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from ..audit.folders import Note
from ..log.lines import PROGRESS
from ..protocol.errors import LamportError
from .terminal import FAILED, progress, say

_MOST_NOTES = 5  # of foreign files


def on_all_cores(job: Callable[[str], Any], files: list[str]) -> Iterator[Any]:
    """The results in order, with progress on a terminal."""
    if not files:
        return
    cores = min(
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, len(files)
    )
    pool = ProcessPoolExecutor(cores, initializer=_end_with_the_command)
    try:
        results = pool.map(job, files, chunksize=max(1, min(100, len(files) // cores // 20)))
        with progress():  # only now, since its thread must not be forked
            report = PROGRESS.get()
            for done, result in enumerate(results, 1):
                if report:
                    report(done / len(files))
                yield result
    except BrokenProcessPool:
        raise LamportError("a worker was killed, perhaps for lack of memory, so not all was done") from None
    finally:
        pool.shutdown(cancel_futures=True)


def _end_with_the_command() -> None:
    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(FAILED)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command itself reports that
    threading.Thread(target=wait, daemon=True).start()


def show_notes(notes: Iterable[Note]) -> None:
    others = [note.text for note in notes if note.is_foreign]
    texts = [*(note.text for note in notes if not note.is_foreign), *others[:_MOST_NOTES]]
    for text in texts + [f"{len(others) - _MOST_NOTES} more files are not logs"] * (
        len(others) > _MOST_NOTES
    ):
        say(f"autogen-lamport: note: {text}", "yellow", stderr=True)
