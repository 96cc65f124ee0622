"""The rule that a guarded call comes after an approval of that very call, which it uses up."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from ..findings import Finding, finding
from ..messages import CallKey
from ..records.approvals import CODE
from ..records.base import Record, outline
from ..values import is_within
from .sessions import Session, Sessions, fits
from .tool_calls import OpenCall, ToolCalls


@dataclass(eq=False, slots=True)
class Request:
    record: Record  # the latest, if the call was made anew
    call: OpenCall | None
    decision: Record | None = None
    is_by_a_person: bool = False  # as it was known then, since a later agent may have the same name
    left_at: int | None = None  # where the chat or the process that waited for it ended
    session: Session | None = None
    chat: Record | None = None  # the start of the outermost one around it
    around: tuple[OpenCall, ...] = ()  # the calls of agents that are tools, which wait with it

    def is_passed_over_by(self, chat_start: Record, session: Session | None) -> bool:
        is_later = self.left_at is not None and self.left_at < chat_start["seq"]
        own, sender, recipient = self.chat or chat_start, chat_start["sender"], chat_start["recipient"]
        is_reversed = (own["recipient"], own["sender"]) == (sender, recipient)
        return is_later and (own["recipient"] == recipient or is_reversed) and fits(self.session, session)


def matches(tool: str, patterns: Iterable[str]) -> bool:
    return any(tool == pattern or fnmatchcase(tool, pattern) for pattern in patterns)


def patterns_of(setting: Record) -> list[str]:
    approve = setting["options"].get("approve")
    return [one for one in approve if isinstance(one, str)] if isinstance(approve, list) else []


def _call_of(record: Record) -> tuple[str, str, int | None]:
    return record["agent"], record.get("tool", CODE), record.get("body")


class Approvals:
    def __init__(self, agents: Mapping[str, str], tool_calls: ToolCalls) -> None:
        """`agents` comes to hold the log name and the own name of each that is more than a name."""
        self.open: dict[str, Request] = {}  # until its call starts, a stop, or the conversation goes on
        self.chosen_by_a_function = False
        self._agents, self._tool_calls = agents, tool_calls
        self._patterns: list[str] = []
        self._ids: dict[int | None, str] = {}  # by the seq of each request
        self._delegations: dict[int | None, tuple[OpenCall, ...]] = {}  # the `around` of what is within each
        self._outermost: dict[str | None, Record] = {}  # for each open chat, that one's start
        self._later_chats: dict[str, Record] = {}
        self.sessions = Sessions()

    def is_an_agent(self, name: str) -> bool:
        known = (each for path, own in self._agents.items() for each in (path, path.rpartition("/")[2], own))
        return name.strip().casefold() in map(str.casefold, known)

    def resume(self, setting: Record) -> None:
        self._patterns = patterns_of(setting)
        self.chosen_by_a_function |= isinstance(setting["options"].get("approve"), dict)
        for request in self.open.values():
            request.left_at = request.left_at or setting["seq"]
            if "masked" in request.record and request.decision and request.decision["approved"]:
                request.decision = None

    def requested(self, record: Record) -> list[Finding]:
        earlier, chat_id = self.open.get(record["approval_id"]), record.get("chat_id")
        keys = [CallKey(record.get("call_id", "")), CallKey(record["tool"], legacy=True)]
        if call := self._tool_calls.given_to(record["agent"], keys, record["tool"], chat_id):
            call.is_held = True
        self.nest(record)
        for outer in (around := self._delegations.get(record["seq"], ())):
            outer.is_held = True
        session, chat = self.sessions.of(chat_id), self._outermost.get(chat_id)
        request = Request(outline(record), call, session=session, chat=chat, around=around)
        self.open[record["approval_id"]] = request
        if earlier and _call_of(earlier.record) == _call_of(record):
            request.decision, request.is_by_a_person = earlier.decision, earlier.is_by_a_person
        self._ids[record["seq"]] = record["approval_id"]
        return []

    def decided(self, record: Record) -> list[Finding]:
        request = self.open.get(record["approval_id"])
        is_about_it = request and all(request.record[key] == record[key] for key in ("agent", "tool"))
        if request and is_about_it and not (request.decision and record["approved"]):
            by = record.get("by", "").strip()
            request.decision, request.is_by_a_person = outline(record), bool(by) and not self.is_an_agent(by)
        return []

    def judge(self, call: Record) -> list[Finding]:
        agent, tool, _ = _call_of(call)
        was_held = call.get("within") in self._ids
        if call.get("not_run") or not (was_held or (self._patterns and matches(tool, self._patterns))):
            return []
        request = self.open.get(self._ids[call["within"]]) if was_held else None
        if why := self._why_not(request, call) if was_held else "its record names no request":
            seqs = [call["within"]] if was_held else []
            seqs += [request.decision["seq"]] if request and request.decision else []
            text = f"{agent} ran {tool} without an approval: {why}"
            return [finding("unapproved-call", text, call["seq"], *seqs)]
        return []

    def _why_not(self, request: Request | None, call: Record) -> str | None:
        if request is None or request.record["seq"] != call["within"]:
            return "its request had been used, or ended by a stop"
        if _call_of(request.record) != _call_of(call):
            return "its request was for another call"
        if (decision := request.decision) is None:
            return "nobody had decided"
        if not decision["approved"]:
            return "it was denied"
        if not request.is_by_a_person:
            return "the one that it has is not by a person"
        return None

    def started(self, call: Record) -> None:
        if request := self.open.pop(self._ids.get(call.get("within"), ""), None):
            for held in filter(None, (request.call, *request.around)):
                held.is_held = any(held in other.around for other in self.open.values())
        if call.get("transparent") and call["kind"] == "tool":
            keys = [CallKey(call.get("call_id", ""))]
            made = self._tool_calls.given_to(call["agent"], keys, call["tool"], call.get("chat_id"))
            self.nest(call, made)

    def nest(self, record: Record, made: OpenCall | None = None) -> None:
        """For a turn or a request, or the call of an agent that is a tool."""
        if around := (*self._delegations.get(record.get("within"), ()), *filter(None, [made])):
            self._delegations[record["seq"]] = around

    def stopped(self) -> None:
        self.open.clear()

    def turn_ended(self, end: Record) -> list[Finding]:
        """A bare turn goes by as a chat does."""
        for key, request in list(self.open.items()):
            asked = request.chat["recipient"] if request.chat else request.record["agent"]
            if is_within(asked, end["owner"]) and request.left_at and request.left_at < end["of"]:
                del self.open[key]
        return []

    def run_completed(self) -> None:
        """Before a bare `send`, a call that was left waiting has been answered in its stead."""
        for key, request in list(self.open.items()):
            if request.left_at and request.call and request.call.answered:
                del self.open[key]

    def chat_began(self, record: Record) -> None:
        self.sessions.add(record)
        self._outermost[record["chat_id"]] = self._outermost.get(record.get("parent")) or outline(record)
        if self.open and not {"parent", "within"} & record.keys():
            self._later_chats[record["chat_id"]] = outline(record)

    def chat_ended(self, record: Record) -> None:
        """A request lapses once a whole chat of its conversation has gone by without its call."""
        start = self._later_chats.pop(record["chat_id"], None)
        self._outermost.pop(record["chat_id"], None)
        session = self.sessions.of(record["chat_id"])
        self.sessions.add(record)
        for key, request in list(self.open.items()):
            if request.left_at is None and request.record.get("chat_id") == record["chat_id"]:
                request.left_at = record["seq"]
            elif start and "error" not in record and request.is_passed_over_by(start, session):
                del self.open[key]
