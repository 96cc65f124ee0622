"""A log as events, messages, histories and their causal order."""

from __future__ import annotations

import bisect
import copy
import dataclasses
import warnings
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from ..protocol.causality import Causality, Relation, causes_named_by
from ..protocol.errors import LamportError, LogError
from ..protocol.events import event_of
from ..protocol.findings import Finding
from ..protocol.messages import Message, history_entry
from ..protocol.records.base import Event, Record
from ..protocol.records.kinds import KINDS, renumbered
from ..protocol.usage import Spending, Usage
from ..protocol.values import decode
from .bodies import BodyReader
from .lines import Line, one_record_a_line, open_lines
from .parsing import json_object
from .rebuilding import HistoryBook, Requests
from .repeats import Repeats
from .scan import Scan


class Log:
    """A whole log in memory. `agents` maps each name in the log to the agent's own name."""

    _body_reader = BodyReader
    _reads_past_damage = False

    def __init__(self, source: str) -> None:
        self.source = source
        self._path = Path(source).absolute()
        self.header: dict[str, Any] = {}
        self._first_hash = ""
        self._broken_at: int | None = None  # a line
        self.events: list[Event] = []
        self._bodies = self._body_reader()
        self._book = HistoryBook(self._bodies)
        self._requests = Requests(self._bodies.message)
        self.agents = self._book.agents
        self._sends: dict[str, Event] = {}
        self._unsent_output: dict[str | None, Any] = {}  # of each agent's code
        self.imported_lines: list[bytes] | None = None  # if `source` is not itself a log

    def __repr__(self) -> str:
        return f"<Log {self.source}: {len(self.events)} events>"

    @property
    def parts(self) -> list[Log]:
        """The logs that were joined to make this one or, if none were, itself."""
        return [self]

    def _stored_at(self) -> Path:
        """The file that this was read from, for what needs its very bytes."""
        with open_lines(self._path) as lines:
            found = (json_object(line) for _, line in one_record_a_line(lines)[0])
            first = next((fields for fields in found if fields and "seq" in fields), {})
        if self._first_hash and first.get("hash") != self._first_hash:
            raise LogError(f"{self.source} has been replaced since it was read: read it again")
        return self._path

    def _origin(self, event: Event) -> tuple[Log, Event]:
        """The part that holds the event, and the event as it is there."""
        return self, event

    def _warn_if_broken(self, stacklevel: int = 3) -> None:
        for part in self.parts:
            if part._broken_at is not None:
                warnings.warn(
                    f"{part.source}:{part._broken_at}: the chain is broken, so this is not the log as it was "
                    "written and what it gives may be false; `check` says more",
                    stacklevel=stacklevel,
                )

    def messages(self, chat: str | None = None) -> list[Message]:
        """The conversation, or that of one `chat_id`: each message once, with its author in `name`."""
        if chat is not None and not any(event.chat_id == chat for event in self.events):
            raise LamportError(f"{self.source} has no chat {chat!r}: give the `chat_id` of one of its events")
        wanted = (event for event in self.events if chat in (None, event.chat_id))
        return [self.as_said(event) for event in wanted if self.says_something_new(event)]

    @property
    def usage(self) -> Usage:
        """The tokens and cost of all its model calls."""
        if self.reconstructed:
            raise LamportError(f"{self.source} is a saved history, which does not show its model calls")
        spending = Spending()
        for event in self.events:
            if event.kind == "model":
                spending.asked(event.seq)
            elif event.kind == "result":
                spending.ended(event.agent or "", event.details)
        return spending.usage()

    def says_something_new(self, event: Event) -> bool:
        """Whether the event brings a message into the conversation, rather than passing one along."""
        if event.message is None or event.details.get("relay") or event.seq in self._repeated:
            return False
        return event.kind in ("send", "message") or (event.kind == "receive" and not self.send_of(event))

    @cached_property
    def _repeated(self) -> set[int]:
        repeats = Repeats()
        return {event.seq for event in self.events if repeats.add(event)}

    def placed(self, findings: Sequence[Finding]) -> list[Finding]:
        """The findings of `check`, with their `events` numbered as they are here."""
        return list(findings)

    def send_of(self, receive: Event) -> Event | None:
        """Or the latest event that a step or a closing reply has learnt of, such as a write."""
        if receive.kind != "receive" and 0 < (seq := max(causes_named_by(receive), default=0)) < receive.seq:
            with suppress(LamportError):  # a damaged log may lack it
                return self.event(seq)
        return self._sends.get(receive.message_id or "")

    @property
    def reconstructed(self) -> bool:
        """Whether it was imported from a history that was saved without this plugin."""
        return "reconstructed" in self.header

    @property
    def shows_every_delivery(self) -> bool:
        return not self.reconstructed or self.header["reconstructed"]["format"] == "event table"

    def event(self, event: Event | int) -> Event:
        """The event with this `seq`."""
        seq = event.seq if isinstance(event, Event) else event
        if type(seq) is not int:
            raise LamportError(f"expected an event or its seq, not {type(seq).__name__}")
        index = bisect.bisect_left(self.events, seq, key=lambda each: each.seq)
        if index == len(self.events) or self.events[index].seq != seq:
            raise LamportError(f"{self.source} has no event {seq}: give a number that `show` prints after #")
        return self.events[index]

    @cached_property
    def _causality(self) -> Causality:
        return Causality(self.events, self.shows_every_delivery)

    def relation(self, a: Event | int, b: Event | int) -> Relation:
        """Whether `a` is "before" or "after" `b`, "concurrent" with it, or that is "unknown"."""
        self._warn_if_broken()
        return self._causality.relation(self.event(a).seq, self.event(b).seq)

    def path(self, a: Event | int, b: Event | int) -> list[Event]:
        """The events that prove one of the two to be before the other, earliest first. Empty if none is."""
        self._warn_if_broken()
        first, second = sorted((self.event(a).seq, self.event(b).seq))
        is_before = self._causality.relation(first, second) == "before"
        return self._causality.path(first, second) if is_before else []

    def why(self, event: Event | int) -> list[Event]:
        """The chain of receives that led to the event, earliest first."""
        self._warn_if_broken()
        return self._causality.why(self.event(event).seq)

    def total_order(self) -> list[Event]:
        """The ticks by clock, then agent. It never puts an effect first, but proves no cause."""
        ticks = [event for event in self.events if event.agent and event.clock]
        return sorted(ticks, key=lambda event: (event.clock, event.agent))

    def history(self, agent: Any, peer: Any = None) -> list[Message]:
        """What `agent.chat_messages[peer]` held at the end of the log, or a manager's group without one."""
        key = self.name_of(agent), None if peer is None else self.name_of(peer)
        return copy.deepcopy(self._book.histories.get(key, []))

    def request(self, event: Event | int) -> list[Message]:
        """The messages that a `model` event, or the one with this `seq`, sent to the model."""
        try:
            return copy.deepcopy(self._requests.messages(event if isinstance(event, int) else event.seq))
        except ValueError as error:
            raise LamportError(f"{self.source}: {error}") from None

    def name_of(self, agent: Any) -> str:
        """The log name for a log name, or for an agent or an own name that is unique in this log."""
        if isinstance(agent, str):
            names = [agent] if agent in self.agents else [n for n, own in self.agents.items() if own == agent]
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

    def as_said(self, event: Event) -> Message:
        sender = event.peer if event.kind == "receive" else event.details.get("stands_for", event.agent)
        said = history_entry(copy.deepcopy(event.message or {}), "user", "")
        # A function result keeps the function's name, and a restored message its first author's.
        keeps_name = said["role"] == "function" or event.details.get("restored") or sender is None
        if not (keeps_name and said.get("name")):
            said.pop("name", None)
            if sender is not None:
                said["name"] = self.agents.get(sender, sender)
        return said

    def _read(self, record: Record, scan: Scan) -> None:
        self._add(record)

    def _add(self, record: Record) -> None:
        self._first_hash = self._first_hash or record["hash"]
        self._bodies.learn(record)
        self._book.add(record)
        self._requests.add(record)
        kind = record["kind"]
        if kind == "header":
            self.header = record | {"metadata": decode(record["metadata"])}
        elif KINDS[kind].is_event:
            self._add_event(record)

    def _add_event(self, record: Record) -> None:
        send = self._sends.get(record.get("message_id", "")) if record["kind"] == "receive" else None
        event = self._with_output(event_of(record, self._bodies.message, send.message if send else None))
        self.events.append(event)
        if event.kind == "send":
            self._sends[record["message_id"]] = event

    def _with_output(self, event: Event) -> Event:
        """AgentChat's event for code that has run has no content. The result before it has the output."""
        if event.kind == "result" and "exit_code" in event.details:
            self._unsent_output[event.agent] = event.data
        elif event.kind == "send" and event.agent in self._unsent_output:
            output = self._unsent_output.pop(event.agent)
            if event.details.get("via") == "publish" and event.message == {"role": "user", "content": None}:
                return dataclasses.replace(event, message={"role": "user", "content": output})
        return event


def _moved(record: Record, seq: int, numbers: dict[int, int]) -> Record:
    """With what it says of earlier records, which may have been moved as well."""
    numbers[record["seq"]] = seq
    base = (
        {"base": numbers.get(record["base"], record["base"])}
        if record["kind"] == "model" and "base" in record
        else {}
    )
    return record | renumbered(record, record["kind"], numbers) | base | {"seq": seq}


def read_lines(lines: Iterator[Line], source: str, into: Log | None = None) -> Log:
    log, scan, last = into or Log(source), Scan(source, lines), 0
    numbers: dict[int, int] = {}
    for record in scan:
        if scan.unreadable and not log._reads_past_damage:
            break
        # Lines may have been repeated or moved, and everything here tells events apart by number.
        last = max(record["seq"], last + 1)
        if numbers or last != record["seq"]:
            record = _moved(record, last, numbers := numbers or {one.seq: one.seq for one in log.events})
        try:
            log._read(record, scan)
        except (ValueError, RecursionError) as error:
            raise LogError(f"{source}:{scan.line}: cannot read this line: {error}") from None
    log._broken_at = scan.breaks[0][0] if scan.breaks else None
    if log._reads_past_damage and last:
        return log
    number, flaw = scan.unreadable or (scan.torn, None)
    if flaw and (flaw.field or not last or number != scan.line):
        raise LogError(f"{source}:{number}: cannot read this line: {flaw}")
    if number and not last:
        raise LogError(f"{source}:{number}: cannot read this line: the log ends inside its header")
    if number:
        warnings.warn(f"{source}:{number}: the log ends inside a record, which is left out", stacklevel=6)
    return log
