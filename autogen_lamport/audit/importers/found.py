"""What an importer finds in a file."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ...log.lines import MAX_LOADED_BYTES
from ...protocol.messages import Message
from ...protocol.records.base import Record
from ...protocol.rules.saved_histories import UNJUDGED
from .unread import spells_a_call

_QUOTED = 40
_TITLE_LINES = 5  # a title, a command and a prompt may be longer than a short chat
_PRINTED_TIME = re.compile(
    r"datetime\.datetime\((\d+(?:, \d+){2,6}), tzinfo=(?:datetime\.timezone\.utc|TzInfo\((?:UTC|0)\))\)"
)


class Unreadable(Exception):
    """Why a file cannot be imported. The caller adds the file's name."""

    def __init__(self, why: str, line: int | None = None) -> None:
        super().__init__(why)
        self.line = line


class NoChat(Unreadable):
    """Nothing in it looks like a message."""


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
    aside: bool = False
    rules: str = ""  # of its provider


@dataclass
class Found:
    """Either messages, or the `events` of a table, which have their own clocks.

    Of all that was `skipped`, the `unread` lines and entries were not understood. `unread` is the first
    such place that holds a chat, a tool call or a result. `pickled` says what else may, and is no bar
    to a repair.
    """

    format: str
    said: list[Said] = field(default_factory=list)
    events: list[Record] = field(default_factory=list)
    skipped: int = 0
    logger_errors: int = 0  # skipped lines in which the host's logger says that it lost something
    read_lines: int = 0
    unread_lines: int = 0
    unread_entries: int = 0
    unread: str = ""
    pickled: str = ""
    other_lines: list[str] = field(default_factory=list)  # those that `skip_lines` was given

    @property
    def is_mostly_skipped(self) -> bool:
        return self.unread_entries > len(self.said) or self.unread_lines > self.read_lines + _TITLE_LINES

    def count_unread_lines(self, count: int) -> None:
        self.skipped += count
        self.unread_lines += count

    def skip_lines(self, lines: Iterable[str]) -> None:
        for line in filter(None, map(str.strip, lines)):
            self.other_lines.append(line)
            self.count_unread_lines(1)
            if not self.unread and spells_a_call(line):
                self.unread = (
                    f"the line {line[:_QUOTED]!r} holds a tool call or a result, and was not understood"
                )

    def include(self, part: Found, chat: str | None) -> None:
        """Takes in what a cell or a container printed. Its calls are paired apart from all others."""
        for number, said in enumerate(part.said, 1):
            said.number = said.number or number
            said.chat = "/".join(filter(None, (chat, said.chat))) or None
            said.thread = said.thread if said.thread == UNJUDGED else repr((chat, said.thread))
        self.said += part.said
        self.unread = self.unread or (part.unread and chat and f"in {chat}, {part.unread}") or part.unread
        self.pickled = self.pickled or part.pickled
        for count in ("skipped", "logger_errors", "read_lines", "unread_lines", "unread_entries"):
            setattr(self, count, getattr(self, count) + getattr(part, count))


def count_lines(lines: Iterable[str]) -> int:
    return sum(bool(line.strip()) for line in lines)


def require_within_limit(size: int, subject: str) -> None:
    if size > MAX_LOADED_BYTES:
        raise Unreadable(f"{subject} past the limit of {MAX_LOADED_BYTES // 2**20} MiB for an import")


def seconds_of(timestamp: object) -> float:
    """0 if it is no time. Without a zone it is UTC, which the hosts write."""
    text = str(timestamp)
    try:
        if printed := _PRINTED_TIME.fullmatch(text):
            fields: list[Any] = list(map(int, printed[1].split(",")))
            moment = datetime.datetime(*fields)
        else:
            moment = datetime.datetime.fromisoformat(text.replace("Z", "+00:00"))
    except (ValueError, OverflowError):
        return 0
    seconds = moment.replace(tzinfo=moment.tzinfo or datetime.timezone.utc).timestamp()
    return seconds if 0 <= seconds < 1e11 else 0


def pair_thread(first: str, second: str) -> str:
    return repr(sorted((first, second)))
