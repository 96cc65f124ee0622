"""A log's lines as they are written, for as long as it has a writer."""

from __future__ import annotations

import codecs
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from ..protocol.errors import LogError
from .sole_writer import has_a_writer

_POLL = 0.1


def follow(path: Path, when_idle: Callable[[], None]) -> Iterator[bytes]:
    """`when_idle` is called each time that all whole lines so far have been taken."""
    try:
        with path.open("rb") as file:
            is_alive = True
            while is_alive:
                is_alive = has_a_writer(path)  # first, so that its last lines are not missed
                while (line := file.readline()).endswith(b"\n") or (line and not is_alive):
                    yield line.removeprefix(codecs.BOM_UTF8)
                file.seek(-len(line), 1)
                when_idle()
                time.sleep(_POLL if is_alive else 0)
    except BrokenPipeError:  # `when_idle` may print
        raise
    except OSError as error:
        raise LogError(f"cannot read {path}: {error.strerror}") from error
