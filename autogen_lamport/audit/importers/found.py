"""What an importer finds in a file."""

from __future__ import annotations

from dataclasses import dataclass, field

from ...log.lines import MAX_LOADED_BYTES
from ...protocol.messages import Message
from ...protocol.records import Record


class Unreadable(Exception):
    """Why a file cannot be imported. The caller adds the file's name."""

    def __init__(self, why: str, line: int | None = None) -> None:
        super().__init__(why)
        self.line = line


@dataclass
class Said:
    """One message. Whatever the source does not give is None."""

    message: Message
    sender: str | None = None
    recipient: str | None = None
    thread: str = ""  # the history within which its tool calls are paired
    chat: str | None = None
    number: int | None = None  # its place in its own list
    line: int | None = None
    time: float = 0
    relay: bool = False


@dataclass
class Found:
    """Either messages, or the `events` of a table, which have their own clocks."""

    format: str
    said: list[Said] = field(default_factory=list)
    events: list[Record] = field(default_factory=list)
    skipped: int = 0
    logger_errors: int = 0  # skipped lines in which the host's logger says that it lost something


def require_within_limit(size: int, subject: str) -> None:
    if size > MAX_LOADED_BYTES:
        raise Unreadable(f"{subject} past the limit of {MAX_LOADED_BYTES // 2**20} MiB for an import")


def pair_thread(first: str, second: str) -> str:
    return repr(sorted((first, second)))
