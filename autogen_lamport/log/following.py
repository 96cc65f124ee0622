"""A log's lines as they are written, for as long as it has a writer."""

from __future__ import annotations

import codecs
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

from ..protocol.errors import LogError
from .sole_writer import has_a_writer

_POLL = 0.1


def follow(path: Path, when_idle: Callable[[], None]) -> Iterator[bytes]:
    """`when_idle` is called each time that all whole lines so far have been taken."""
    try:
        with path.open("rb") as file:
            is_alive, header = True, b""
            while is_alive:
                is_alive = has_a_writer(path)  # first, so that its last lines are not missed
                header = _same_header(file, path, header)
                while (line := file.readline()).endswith(b"\n") or (line and not is_alive):
                    yield line.removeprefix(codecs.BOM_UTF8)
                file.seek(-len(line), 1)
                when_idle()
                time.sleep(_POLL if is_alive else 0)
    except BrokenPipeError:  # `when_idle` may print
        raise
    except OSError as error:
        raise LogError(f"cannot read {path}: {error.strerror}") from error


def _same_header(file: BinaryIO, path: Path, earlier: bytes) -> bytes:
    """Or what follows would be another run's, from the middle."""
    with path.open("rb") as again:
        header = again.readline(4096)
        if not (header.startswith(earlier) and os.path.sameopenfile(file.fileno(), again.fileno())):
            raise LogError(f"{path} was overwritten while it was followed: follow it again")
    return header
