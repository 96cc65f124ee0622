"""`read`: a log as events, messages and histories. It does not verify; `check` does."""

from __future__ import annotations

import copy
import os
import warnings
from collections.abc import Iterator
from typing import Any

from ..protocol.errors import LamportError, LogError
from ..protocol.events import BOOKKEEPING, Event, event_of
from ..protocol.messages import Message, history_entry
from ..protocol.records import Record
from ..protocol.values import decode
from .bodies import BodyReader
from .lines import Line, one_record_a_line, open_lines
from .parsing import BadRecord, native_lines, newer_version, parse
from .rebuilding import HistoryBook, Requests
from .sinks import StrPath


class Log:
    """A whole log in memory. `agents` maps each name in the log to the agent's own name."""

    def __init__(self, source: str) -> None:
        self.source = source
        self.header: dict[str, Any] = {}
        self.events: list[Event] = []
        self._bodies = BodyReader()
        self._book = HistoryBook(self._bodies)
        self._requests = Requests(self._bodies.message)
        self.agents = self._book.agents
        self._sends: dict[str, Event] = {}

    def __repr__(self) -> str:
        return f"<Log {self.source}: {len(self.events)} events>"

    def messages(self, chat: str | None = None) -> list[Message]:
        """The conversation, or that of one `chat_id`: each message once, with its author in `name`."""
        if chat is not None and not any(event.chat_id == chat for event in self.events):
            raise LamportError(f"{self.source} has no chat {chat!r}: give the `chat_id` of one of its events")
        return [
            self._as_said(event, event.message)
            for event in self.events
            if event.message is not None and chat in (None, event.chat_id) and self.says_something_new(event)
        ]

    def says_something_new(self, event: Event) -> bool:
        """Whether the event brings a message into the conversation, rather than passing one along."""
        if event.details.get("relay"):
            return False
        return event.kind == "send" or (event.kind == "receive" and event.message_id not in self._sends)

    def history(self, agent: Any, peer: Any) -> list[Message]:
        """What `agent.chat_messages[peer]` held at the end of the log."""
        return copy.deepcopy(self._book.histories.get((self.name_of(agent), self.name_of(peer)), []))

    def request(self, event: Event | int) -> list[Message]:
        """The messages that a `model` event, or the one with this `seq`, sent to the model."""
        try:
            return copy.deepcopy(self._requests.messages(event if isinstance(event, int) else event.seq))
        except ValueError as error:
            raise LamportError(f"{self.source}: {error}") from None

    def name_of(self, agent: Any) -> str:
        """The log name for a log name, or for an agent whose own name is unique in this log."""
        if isinstance(agent, str):
            names = [agent] if agent in self.agents else []
        else:
            names = [name for name, own in self.agents.items() if own == getattr(agent, "name", None)]
        if len(names) == 1:
            return names[0]
        if names:
            raise LamportError(
                f"several agents in {self.source} have that name: use one of {', '.join(names)}"
            )
        known = ", ".join(self.agents) or "none"
        raise LamportError(f"{self.source} has no agent {getattr(agent, 'name', agent)!r} (it has: {known})")

    def _as_said(self, event: Event, message: Message) -> Message:
        sender = event.agent if event.kind == "send" else event.peer
        said = history_entry(copy.deepcopy(message), "user", "")
        # A function result keeps the function's name, and a restored message its first author's.
        keeps_name = said["role"] == "function" or event.details.get("restored") or sender is None
        if not (keeps_name and said.get("name")):
            said.pop("name", None)
            if sender is not None:
                said["name"] = self.agents.get(sender, sender)
        return said

    def _add(self, record: Record) -> None:
        self._bodies.learn(record)
        self._book.add(record)
        self._requests.add(record)
        kind = record["kind"]
        if kind == "header":
            self.header = record | {"metadata": decode(record["metadata"])}
        elif kind not in BOOKKEEPING:
            self._add_event(record)

    def _add_event(self, record: Record) -> None:
        message = self._bodies.message(record) if type(record.get("body")) is int else None
        if message is None and record["kind"] == "receive":
            send = self._sends.get(record.get("message_id", ""))
            message = send.message if send else None
        event = event_of(record, message)
        self.events.append(event)
        if event.kind == "send":
            self._sends[record["message_id"]] = event


def read(source: StrPath | Log) -> Log:
    """Reads a log. A torn last record is left out, with a warning; other damage is a `LogError`."""
    if isinstance(source, Log):
        return source
    with open_lines(source) as lines:
        return read_lines(lines, os.fspath(source))


def read_lines(lines: Iterator[Line], source: str) -> Log:
    log = Log(source)
    lines = native_lines(one_record_a_line(lines)[0], source)
    for index, (number, line) in enumerate(lines):
        if index == 0 and (reason := newer_version(line)):
            raise LogError(f"{source}: {reason}")
        try:
            log._add(parse(line))
        except (BadRecord, ValueError) as error:
            unreadable = isinstance(error, BadRecord) and error.field is None
            if not (unreadable and index and next(lines, None) is None):
                raise LogError(f"{source}:{number}: cannot read this line: {error}") from None
            warnings.warn(f"{source}:{number}: the log ends inside a record, which is left out", stacklevel=3)
    return log
