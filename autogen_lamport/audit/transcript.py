"""A log as the rows that a person reads: each message once, with all that belongs to it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from ..log.edits import Edits
from ..log.reader import Log
from ..log.repeats import Repeats, gist_of
from ..protocol.events import description
from ..protocol.findings import Finding
from ..protocol.messages import (
    CallKey,
    Message,
    as_text,
    is_code_output,
    result_key,
    tool_parts,
    tool_responses,
)
from ..protocol.records.base import Event
from ..protocol.records.calls import UNFINISHED
from ..protocol.records.kinds import KINDS, STEPS, row_kinds

ORIGINS = ("model", "tool", "code", "human", "rule", "default")
ROW_KINDS = tuple(dict.fromkeys(("message", *ORIGINS, "refusal", *row_kinds(), "finding")))


@dataclass
class ToolLine:
    """A call or a result. `partner` is the `seq` of the row that holds its other half.

    A result that `repeats` comes after its call has been answered. `seq` is that of the tool's own result.
    A call has that event as `ran`, whether or not a message has passed it on.
    """

    is_call: bool
    call_id: str
    tool: str
    text: str
    partner: int | None = None
    repeats: bool = False
    seq: int | None = None
    ran: Event | None = None


@dataclass
class Row:
    event: Event
    kind: str
    depth: int
    text: str
    sender: str | None = None
    recipients: list[str] = field(default_factory=list)
    origin: str | None = None
    reply: Mapping[str, Any] = field(default_factory=dict)  # the function that answered, and its position
    tags: list[str] = field(default_factory=list)
    tools: list[ToolLine] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def is_of(self, kind: str) -> bool:
        return kind in (
            self.kind,
            self.origin,
            self.event.kind == "refusal" and "refusal",
            "bus" in self.event.details and "bus",
        ) or (kind == "finding" and bool(self.findings))


class Transcript:
    """`row_of` gives the row that any event is folded into. `unplaced` findings concern no row."""

    def __init__(self, log: Log, findings: Iterable[Finding] = ()) -> None:
        self.rows: list[Row] = []
        self.row_of: dict[int, Row] = {}
        self.unplaced: list[Finding] = []
        self.edits = Edits()
        self._edited: set[int] = set()
        self._reconstructed = log.reconstructed
        self._depths: dict[str | None, int] = {}
        self._replies: dict[int, Event] = {}
        self._by_message_id: dict[str | None, Row] = {}
        self._last_heard: dict[str | None, Row] = {}
        self._last_said: dict[str | None, Row] = {}
        # In each chat, the events that lead up to each agent's next row.
        self._work: defaultdict[str | None, dict[str | None, list[int]]] = defaultdict(dict)
        self._open_calls: dict[CallKey, list[tuple[Row, ToolLine]]] = {}
        self._last_calls: dict[CallKey, tuple[Row, ToolLine]] = {}
        self._repeats = Repeats()
        self._last_loaded: Row | None = None
        self._running: dict[int, ToolLine] = {}
        self._decided: set[str] = set()
        self._not_run: set[int] = set()  # the calls, and their results
        self._unsent: dict[tuple[str | None, str | None], Any] = {}  # each agent's last result, in each chat
        self.extend(log.events)
        for found in log.placed(list(findings)):
            rows = [self.row_of[seq] for seq in subjects_of(found) if seq in self.row_of]
            (rows[0].findings if rows else self.unplaced).append(found)

    def extend(self, events: Iterable[Event]) -> None:
        for event in events:
            self._add(event)

    def _add(self, event: Event) -> None:
        if event.kind == "chat_start":
            parent = event.details.get("parent")
            self._depths[event.chat_id] = self._depths.get(parent, 0) + 1 if parent else 0
        elif event.kind == "reply":
            self._replies[event.seq] = event
        if "edited" in event.details:
            self._edited.add(event.seq)
        self.edits.add(event)
        self._note_call(event)
        first = self._repeats.add(event)
        row = self.row_of.get(first.seq) if first else self._row_that_takes(event)
        if row is None and (row := self._new_row(event)):
            self.rows.append(row)
            self._last_said[event.agent] = row
            self.row_of |= dict.fromkeys(self._take_work(event), row)
        if row is None:
            self._add_work(event)
            return
        self.row_of[event.seq] = row
        row.tags += [tag for tag in _traffic_tags(event) if tag not in row.tags]
        if event.kind == "send":
            self._by_message_id[event.message_id] = row
            self._last_loaded = row if event.details.get("restored") else None
        reached = event.agent if event.kind == "receive" else event.peer if event.kind == "send" else None
        if reached is not None and reached not in row.recipients:
            row.recipients.append(reached)
        if event.kind == "receive":
            self._last_heard[event.agent] = row

    def _note_call(self, event: Event) -> None:
        details = event.details
        if event.kind == "approval_decision":
            self._decided.add(details["approval_id"])
        elif event.kind == "tool" and "not_run" in details:
            self._not_run.add(event.seq)
        elif event.kind == "tool":
            calls = self._open_calls.get(CallKey(details.get("call_id", "")), ())
            alike = [line for row, line in calls if row.event.chat_id == event.chat_id]
            if len(alike) == 1:  # or there is no telling which of them runs
                self._running[event.seq] = alike[0]
        elif event.kind == "result":
            if (line := self._running.pop(details["of"], None)) and UNFINISHED.isdisjoint(details):
                line.ran = event
            self._unsent[event.chat_id, event.agent] = event.data
            if details["of"] in self._not_run and not details.keys() & {"failed", "error", "interrupted"}:
                self._not_run.add(event.seq)
        elif event.kind in ("send", "reply"):
            self._unsent.pop((event.chat_id, event.agent), None)

    def _add_work(self, event: Event) -> None:
        """What a manager does to choose a speaker leads up to that one's message."""
        work = self._work[event.chat_id]
        work.setdefault(event.agent, []).append(event.seq)
        if event.kind == "speaker" and event.peer not in (None, event.agent):
            work.setdefault(event.peer, []).extend(work.pop(event.agent))

    def _take_work(self, event: Event) -> list[int]:
        if event.kind == "chat_end":
            return [seq for seqs in self._work.pop(event.chat_id, {}).values() for seq in seqs]
        reply = self._replies.get(event.details.get("reply", 0), event)  # it may be from before the chat
        return self._work[reply.chat_id].pop(event.agent, []) if event.agent else []

    def _row_that_takes(self, event: Event) -> Row | None:
        if event.kind == "receive" and "stand_in" not in event.details:
            return self._by_message_id.get(event.message_id)
        if event.kind not in ("send", "receive") or not event.details.get("relay") or "bus" in event.details:
            return None
        if "forwards" in event.details:
            return self._by_message_id.get(event.details["forwards"])
        own = self._last_heard.get(event.agent), self._last_said.get(event.agent)
        nearby = (self._last_loaded, *own, *self.rows[:-200:-1])
        alike = (row for row in nearby if row and gist_of(row.event.message) == gist_of(event.message))
        return next(alike, None)

    def _new_row(self, event: Event) -> Row | None:
        details, kind = event.details, event.kind
        row = Row(event, kind, self._depths.get(event.chat_id, 0), "", event.agent)
        if kind == "approval_request" and details["approval_id"] in self._decided:  # its step is made anew
            return None
        if text := description(event):
            row.kind, row.text = str(KINDS[kind].record.row), text + self._withheld_calls(event)
            row.sender = details.get("by", row.sender) if kind == "stop" else row.sender
        elif kind == "refusal" and "step" in details:
            attempted = as_text((event.message or {}).get("content"))
            row.kind, row.sender = KINDS[details["step"]].record.row or "state", details["sender"]
            row.text = (
                f"is refused a {details['step'].replace('_', ' ')}{': ' if attempted else ''}{attempted}"
            )
        elif kind in ("send", "receive", "message", "refusal") or details.get("withheld"):
            return self._fill_message(row)
        return row if row.text else None

    def _withheld_calls(self, event: Event) -> str:
        """Those of a model's reply that has come after a stop, and has no row."""
        is_about_a_tool = event.kind == "cancelled" and event.details["what"] == "tool"
        said = self._unsent.pop((event.chat_id, event.agent), None) if is_about_a_tool else None
        if not isinstance(said, dict):
            return ""
        calls = zip(tool_parts(said).calls, _arguments_in(said), strict=False)
        return "".join(f"\n{tool}({arguments})" for (_, tool), arguments in calls)

    def _fill_message(self, row: Row) -> Row:
        event, message = (
            row.event,
            row.event.message or {"content": f"(message {row.event.message_id}, which is not in this log)"},
        )
        row.kind = "refusal" if event.kind in ("refusal", "reply") else "message"
        if event.kind == "receive":
            row.sender = event.peer
        elif "stands_for" in event.details:
            row.sender = event.details["stands_for"]
        elif event.details.get("restored") and message.get("role") != "function":
            row.sender = message.get("name", row.sender)
        elif event.kind == "refusal":
            row.sender, row.recipients = (
                event.details["sender"],
                list(filter(None, [event.details["recipient"]])),
            )
        reply = event if event.kind == "reply" else self._replies.get(event.details.get("reply", 0))
        if reply:
            row.reply = {**reply.details, "rewritten": event.details.get("rewritten", False)}
        parts = tool_parts(message)
        is_results = bool(parts.results) and message.get("role") in ("tool", "function")
        is_a_payload = "bus" in event.details and message.keys() != {"content"}
        row.text = "" if is_results else as_text(message if is_a_payload else message.get("content"))
        is_output = self._reconstructed and is_code_output(message)
        guessed = "tool" if is_results else "code" if is_output else None
        row.origin = row.reply.get("origin", guessed)
        if self._reconstructed and row.sender and str(message.get("role")).startswith(f"{row.sender} ("):
            row.tags.append(message["role"].removeprefix(f"{row.sender} (").removesuffix(")"))
        self._pair_tools(row, message)
        row.tags += [
            f"earlier result of {one.tool}, not run again" for one in row.tools if one.seq in self._not_run
        ]
        target = self.edits.targets.get(event.seq)
        if not self._edited.isdisjoint([event.seq, target and target.seq, *(line.seq for line in row.tools)]):
            row.tags.append("edited")
        return row

    def _pair_tools(self, row: Row, message: Message) -> None:
        delivered, parts = row.kind == "message", tool_parts(message)
        for response, seq in zip_longest(
            tool_responses(message), self.edits.results_in.get(row.event.seq, ())
        ):
            key = result_key(response)
            content = response.get("content") if isinstance(response, Mapping) else response
            row.tools.append(line := ToolLine(False, key.id, "", as_text(content), seq=seq))
            if delivered and (waiting := self._open_calls.get(key)):
                # The latest message with such a call, and within it the first.
                latest = waiting[-1][0]
                asked, call = waiting.pop(
                    next(index for index, (held, _) in enumerate(waiting) if held is latest)
                )
                call.partner, line.partner, line.tool = row.event.seq, asked.event.seq, call.tool
            elif key in self._last_calls:
                asked, call = self._last_calls[key]
                line.partner, line.tool, line.repeats = asked.event.seq, call.tool, call.partner is not None
        for (key, tool), arguments in zip(parts.calls, _arguments_in(message), strict=False):
            row.tools.append(line := ToolLine(True, key.id, tool, arguments))
            if delivered:
                self._open_calls.setdefault(key, []).append((row, line))
                self._last_calls[key] = row, line


def subjects_of(found: Finding) -> tuple[int, ...]:
    """Its events, beginning with the one at fault. The others only show that."""
    return found.events if found.code == "unanswered-tool-call" else found.events[::-1]


def _traffic_tags(event: Event) -> list[str]:
    details = event.details
    if "topic" not in details or "bus" not in details:
        return []
    tags = [
        f"{details['bus']} {details['topic']}",
        "error" in details and f"failed: {details['error']}",
        details.get("late") and "late",
        "skipped" in details and f"not handled: {details['skipped']}",
    ]
    return [tag for tag in tags if tag]


def _arguments_in(message: Message) -> list[str]:
    calls = message.get("tool_calls")
    functions = (
        [call.get("function") if isinstance(call, Mapping) else None for call in calls]
        if isinstance(calls, list)
        else []
    )
    functions.append(message.get("function_call"))
    return [
        as_text(function.get("arguments")) if isinstance(function, Mapping) else "" for function in functions
    ]


def one_line(event: Event, length: int) -> str:
    """The gist of an event's message or data."""
    message = event.message or {}
    if event.kind in STEPS or KINDS[event.kind].record.row in ("other", "approval"):
        message = {"content": description(event)}
    calls = ", ".join(f"{tool}()" for _, tool in tool_parts(message).calls)
    text = calls or as_text(message.get("content", event.data))
    text = " ".join((f"{event.label} {text}" if event.label else text)[: length * 4].split())
    return text if len(text) <= length else text[: length - 1] + "…"
