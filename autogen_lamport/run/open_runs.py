"""The runs that are open in this process, for `overwrite=True`, interpreter exit and `fork`."""

from __future__ import annotations

import atexit
import os
import sys
from pathlib import Path
from typing import Protocol

from ..log.files import StrPath
from ..protocol.errors import LamportError
from .locks import free_after_fork


class OpenRun(Protocol):
    @property
    def path(self) -> Path | None: ...
    def close(self) -> None: ...
    def _end(self, has_failed: bool) -> None: ...
    def _leave_to_parent(self) -> None: ...


OPEN_RUNS: dict[int, OpenRun] = {}


def writer_of(path: StrPath) -> OpenRun | None:
    for run in list(OPEN_RUNS.values()):
        if run.path and os.path.realpath(run.path) == os.path.realpath(path):
            return run
    return None


def close_writer_of(path: StrPath) -> None:
    if run := writer_of(path):
        run.close()


@atexit.register
def seal_all() -> None:
    for run in list(OPEN_RUNS.values()):
        try:
            run._end(has_failed=hasattr(sys, "last_value"))  # which an uncaught exception sets
        except LamportError as error:
            print(f"autogen-lamport: {error}", file=sys.stderr)


def _leave_to_parent() -> None:
    """A forked child that wrote or sealed would break its parent's chain."""
    free_after_fork()
    for run in list(OPEN_RUNS.values()):
        run._leave_to_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leave_to_parent)
