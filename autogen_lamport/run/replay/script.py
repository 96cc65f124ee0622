"""A recording laid out for replay: what each strand does next, and what has been done."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from ...log.compare import STOPS, is_compared, own_name, strand_of
from ...protocol.records.base import Record
from ...protocol.records.kinds import CALLS, KINDS, WITH_INNER_EVENTS
from .opening import Opening

_OPENERS = ("send", "pattern", "question")


class _Likeness(NamedTuple):
    has_the_same_parties: bool = False
    opens_alike: bool = False
    has_the_same_suffixes: bool = False
    nearness: int = 0


class Script:
    """A call that is served takes all that happened within it along.

    It shows nothing past the next `resume`, since what follows was done by another process.
    """

    def __init__(self, records: list[Record], run_tools: bool) -> None:
        self._like_crashes, cut_off = map(set.union, _left_waiting(records), _closed_in_mid_call(records))
        self.results = {
            one["of"]: one for one in records if one["kind"] == "result" and one["seq"] not in cut_off
        }
        self.inner: dict[int, list[Record]] = {}  # by the served call's seq
        self._strands: dict[Hashable, deque[Record]] = {}
        self._chats: dict[tuple[str | None, int | None], list[Record]] = {}
        self.lookups: dict[tuple[str, str], deque[Record]] = {}
        self._resumed_patterns: list[Record] = []
        self.cancelled_chats: dict[str | None, Record] = {}  # the end of each
        self._around: dict[str | None, tuple[str, ...]] = {}  # the chats around each, from the inside out
        self._done: set[int] = set()
        self._ticks: deque[Record] = deque()
        self._all: deque[Record] = deque()
        self.resumes = deque(record for record in records if record["kind"] == "resume")
        last_resume = self.resumes[-1]["seq"] if self.resumes else 0
        served_by: dict[int | None, int] = {}
        self.decisions = {one["approval_id"]: one for one in records if one["kind"] == "approval_decision"}
        questions = (one for one in records if one["kind"] == "remote" and "transparent" not in one)
        elsewhere = {one["peer"] for one in questions if "peer" in one}
        self.stray_replies: list[Record] = []
        for record in (record for record in records if record["seq"] not in cut_off):
            kind, root = record["kind"], served_by.get(record.get("within"))
            strand = strand_of(record, record.get("chat_id"), record.get("within"))
            if root and strand != STOPS:
                self.inner[root].append(record)
            elif elsewhere and _is_a_stray_reply(record, elsewhere):
                self.stray_replies.append(record)
            elif is_compared(record) and kind != "result":
                self._strands.setdefault(strand, deque()).append(record)
                if kind == "chat_start":
                    self._chats.setdefault((record.get("parent"), record.get("within")), []).append(record)
                    if parent := record.get("parent"):
                        self._around[record["chat_id"]] = parent, *self._around.get(parent, ())
                elif kind == "chat_end" and was_cancelled(record):
                    self.cancelled_chats[record["chat_id"]] = record
            else:
                if kind == "memory_lookup":
                    self.lookups.setdefault((record["what"], record["subject"]), deque()).append(record)
                elif kind == "pattern_resumed":
                    self._resumed_patterns.append(record)
                continue
            self._all.append(record)
            if KINDS[kind].is_tick:
                self._ticks.append(record)
            if kind in WITH_INNER_EVENTS and root:
                served_by[record["seq"]] = root
            elif (
                kind in CALLS
                and not record.get("transparent")
                and self._is_served(record, run_tools, last_resume)
            ):
                served_by[record["seq"]], self.inner[record["seq"]] = record["seq"], []
        self.in_served_calls = served_by.keys()

    def _is_served(self, call: Record, run_tools: bool, last_resume: int) -> bool:
        """A call that a crash cut off is never run, and nor is a tool that did not run to its end."""
        if (result := self.results.get(call["seq"])) is None:
            return bool(call["seq"] < last_resume)
        return not (call["kind"] == "tool" and run_tools) or bool(
            {"interrupted", "cancelled"} & result.keys()
        )

    def _is_in_view(self, record: Record) -> bool:
        return not self.resumes or record["seq"] <= self.resumes[0]["seq"]

    @property
    def ends_in_a_crash(self) -> bool:
        """Or with a call that waited for approval or was given up, whose chat is cut off just the same."""
        resume = self.resumes[0] if self.resumes else {}
        return bool(resume.get("after_crash")) or resume.get("seq") in self._like_crashes

    @property
    def is_at_a_resume(self) -> bool:
        return bool(self.resumes) and self.next_of_all is self.resumes[0]

    @property
    def has_ticks_left(self) -> bool:
        return bool(self.next_tick or self._ticks)

    def next_in(self, strand: Hashable) -> Record | None:
        return self._first(self._strands.get(strand, deque()))

    @property
    def next_tick(self) -> Record | None:
        return self._first(self._ticks)

    @property
    def next_of_all(self) -> Record | None:
        return self._first(self._all)

    def upcoming(self) -> Iterable[Record]:
        return itertools.filterfalse(self.is_done, itertools.takewhile(self._is_in_view, self._all))

    def _first(self, records: deque[Record]) -> Record | None:
        while records and records[0]["seq"] in self._done:
            records.popleft()
        return records[0] if records and self._is_in_view(records[0]) else None

    def is_due(self, record: Record | None) -> bool:
        """Whether every earlier tick has happened. None stands for what comes after the last."""
        tick = self.next_tick
        return tick is None or (record is not None and tick["seq"] >= record["seq"])

    def is_due_to_be_copied(self, record: Record) -> bool:
        return self._is_in_view(record) and self.is_due(record)

    def is_done(self, record: Record) -> bool:
        return record["seq"] in self._done

    def mark_done(self, record: Record) -> None:
        self._done.add(record["seq"])

    def waiting_in(self, strand: Hashable) -> Iterable[Record]:
        in_view = itertools.takewhile(self._is_in_view, self._strands.get(strand, ()))
        return (record for record in in_view if record["seq"] not in self._done)

    def cancellations_around(self, record: Record) -> list[Record | None]:
        """For its chat and each around that, from the inside out: the end, if that was cancelled."""
        chat_id = record.get("chat_id")
        return [self.cancelled_chats.get(one) for one in (chat_id, *self._around.get(chat_id, ()))]

    def has_nothing_left(self, end: Record, within: int | None) -> bool:
        """Whether the chat that has yet to come to this end has no step left in this turn or call."""
        chat_id = end["chat_id"]
        strands = (strand_of({"kind": kind}, chat_id, within) for kind in ("turn", "chat_end"))
        is_ahead = self._is_in_view(end) and not self.is_done(end)
        has_steps = any(self.next_in(strand) not in (None, end) for strand in strands)
        return is_ahead and not (has_steps or self._chats.get((chat_id, within)))

    def has_a_chat_before(self, record: Record) -> bool:
        """One that is yet to begin, in the same chat and turn."""
        waiting = self._chats.get((record.get("chat_id"), record.get("within")), ())
        return any(chat["seq"] < record["seq"] for chat in waiting[:1])

    def claim_chat(
        self, names: tuple[str, str], parent: str | None, within: int | None, task: Opening
    ) -> str | None:
        """The recorded chat that is most like this one. The comparison shows any difference."""
        waiting = self._chats.get((parent, within))
        if not (waiting and self._is_in_view(waiting[0])):
            return None

        def records_of(chat: Record) -> deque[Record]:
            return self._strands[strand_of(chat, chat["chat_id"], within)]

        def likeness(chat: Record) -> _Likeness:
            recorded = chat["sender"], chat["recipient"]
            if list(map(own_name, recorded)) != list(map(own_name, names)):
                return _Likeness()
            opening = _opening_of(records_of(chat))
            is_alike = task.may_be(opening, is_due=chat["seq"] <= end_of_the_first)
            return _Likeness(True, is_alike, recorded == names, task.nearness_to(opening) if is_alike else 0)

        chat, end_of_the_first = waiting[0], records_of(waiting[0])[-1]["seq"]
        if likeness(chat) < _Likeness(True, True, True):
            chat = max(itertools.takewhile(lambda one: one["seq"] <= end_of_the_first, waiting), key=likeness)
            if not all(likeness(chat)[:-1]):
                chat = max(itertools.takewhile(self._is_in_view, waiting), key=likeness)
        waiting.remove(chat)
        return str(chat["chat_id"])

    def take_resumed_pattern(self, is_alike: Callable[[str], bool]) -> str | None:
        """It may lie behind: a replay passes at once a process that only took finished calls up."""
        for record in itertools.takewhile(self._is_in_view, self._resumed_patterns):
            if is_alike(record["piece"]):
                self._resumed_patterns.remove(record)
                return str(record["piece"])
        if ahead := self.next_of_all:  # the program has gone on to a new call without those before it
            self._resumed_patterns = [one for one in self._resumed_patterns if one["seq"] > ahead["seq"]]
        return None

    def names_only_in_served_calls(self) -> set[str]:
        """No object will come to claim these, and one of the same name must not be given them."""
        inner = [record for records in self.inner.values() for record in records]
        met = {record["agent"] for record in inner if record["kind"] == "agent"}
        return met - _names_in(record for strand in self._strands.values() for record in strand)


def _opening_of(chat: Iterable[Record]) -> list[Record]:
    steps = (step for step in itertools.islice(chat, 1, None) if step["kind"] != "task_move")
    if (first := next(steps, None)) is None or first["kind"] not in _OPENERS or "body" not in first:
        return []
    return [first, *itertools.takewhile(_is_part_of_a_task, steps if first["kind"] == "send" else ())]


def _is_part_of_a_task(step: Record) -> bool:
    return step["kind"] == "send" and not step.keys() & {"after", "reply", "relay"}


def _is_a_stray_reply(record: Record, served: set[str]) -> bool:
    """From an agent of another process, when its stand-in no longer waited: a late one, or a duplicate."""
    if record["kind"] == "refusal":
        return "bus" in record and record["code"] == "duplicate-delivery" and record.get("sender") in served
    return record["kind"] == "receive" and record.keys() >= {"late", "relay"} and record["peer"] in served


def was_cancelled(record: Record) -> bool:
    return bool(record.get("error", "").endswith(".CancelledError"))


def was_given_up(record: Record) -> bool:
    """By a run that was closed before the call had ended."""
    return record["kind"] == "result" and str(record.get("error")).endswith(".LamportError")


def _left_waiting(records: list[Record]) -> tuple[set[int], set[int]]:
    """Each resume that found a call waiting, and the ends of the chats that were cancelled in that wait."""
    resumes: set[int] = set()
    cut_off: set[int] = set()
    waiting: dict[int | None, str | None] = {}  # each request's chat
    last_ends: list[Record] = []
    for record in filter(is_compared, records):
        if record["kind"] == "resume":
            if waiting:
                resumes.add(record["seq"])
                cut_off.update(end["seq"] for end in last_ends)
            waiting, last_ends = {}, []
        elif record["kind"] == "chat_end" and "error" in record:
            last_ends.append(record)
        elif "error" not in record:
            ended = {end["chat_id"] for end in last_ends}
            waiting = {
                seq: chat
                for seq, chat in waiting.items()
                if chat not in ended and seq != record.get("within")
            }
            last_ends = []
            if record["kind"] == "approval_request":
                waiting[record["seq"]] = record.get("chat_id")
    return resumes, cut_off


def _closed_in_mid_call(records: list[Record]) -> tuple[set[int], set[int]]:
    """Each resume that follows a close in a chat's call, and the results that the close gave such calls."""
    resumes: set[int] = set()
    cut_off: set[int] = set()
    around: dict[str | None, set[str]] = {}  # each chat with those around it
    ended: set[str] = set()
    given_up: list[Record] = []
    for record in filter(is_compared, records):
        if record["kind"] == "resume":
            chats = {one["seq"]: around.get(one.get("chat_id")) for one in given_up}
            if results := {seq for seq, its in chats.items() if its and its.isdisjoint(ended)}:
                resumes.add(record["seq"])
                cut_off |= results
        elif record["kind"] == "chat_start":
            around[record["chat_id"]] = {record["chat_id"], *around.get(record.get("parent"), ())}
        elif record["kind"] == "chat_end":
            ended.add(record["chat_id"])
        given_up = [*given_up, record] if was_given_up(record) else []
    return resumes, cut_off


def _names_in(records: Iterable[Record]) -> set[str]:
    return {
        record[key] for record in records for key in ("agent", "peer", "sender", "recipient") if key in record
    }
