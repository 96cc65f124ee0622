"""The rules that pair tool results with their calls.

A result is in order if its call is open in the conversation, or if its sender was given that call
or that result elsewhere and is passing it on. It is a duplicate if the conversation has had its
answer since. Anything else is an orphan.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..findings import REJECTION, Finding, finding
from ..messages import CallKey, ToolParts
from ..records.base import Record

Conversation = frozenset[str | None]
_TEAM = "its team"
_NOBODY = "an unnamed sender"


class Move(NamedTuple):
    """One message, as these rules see it.

    With `gate`, it was handed to `generate_reply` within a history of the caller's own making.
    """

    seq: int
    sender: str | None
    recipient: str
    parts: ToolParts
    clock: int = 0
    chat_id: str | None = None
    body: int = 0
    gate: bool = False
    judged_elsewhere: bool = False  # by the run that sent it


@dataclass(eq=False, slots=True)
class OpenCall:
    """One call, shared by every conversation that it is relayed to, so that it is reported once."""

    key: CallKey
    tool: str
    made: Move
    answered: bool = False
    reported: bool = False
    is_held: bool = False  # for approval, and never started

    def __str__(self) -> str:
        if not self.made.clock:
            return f"{self.key}, found in the history"
        return f"{self.key}, made by {self.made.sender} at clock {self.made.clock}"


class _Sighting(NamedTuple):
    """The last message in which an agent was given a call or its result."""

    seq: int
    body: int = 0
    calls: tuple[OpenCall, ...] = ()


def conversation(sender: str | None, recipient: str, gate: bool = False) -> Conversation:
    return frozenset((None if gate else sender, recipient))


class ToolCalls:
    def __init__(self) -> None:
        self.open: dict[Conversation, list[OpenCall]] = {}
        self._threads: set[Conversation] = set()  # those of the open ones that are a chat's own
        self._answered_at: dict[tuple[Conversation, CallKey], int] = {}
        self._sightings: dict[tuple[str | None, CallKey], _Sighting] = {}

    def all_open(self) -> list[OpenCall]:
        return [call for calls in self.open.values() for call in calls]

    def judge(self, move: Move) -> list[Finding]:
        """What is wrong with this message. Changes nothing."""
        between = conversation(move.sender, move.recipient, move.gate)
        waiting = list(self.open.get(between, ()))
        findings = self._judge_results(move, between, waiting)
        if move.gate:
            return findings
        if not move.parts.results:
            why = f"{move.sender or _NOBODY} went on with another message to {move.recipient or _TEAM}"
            findings += [_unanswered(call, why, move.seq) for call in _unreported(waiting)]
        keys = [call.key for call in waiting if not call.answered]
        for call in self._calls_in(move, waiting):
            if call.made is move and not call.key.legacy and (not call.key.id or call.key in keys):
                flaw = f'the ID "{call.key.id}" of another open call' if call.key.id else "no ID"
                text = f"{move.sender} called {call.tool} with {flaw}; results are paired by position"
                findings.append(finding("ambiguous-tool-call-id", text, move.seq))
            keys.append(call.key)
        return findings

    def rests_on_the_past(self, move: Move) -> bool:
        """Whether a result passes only for a call that was closed or given up, and may since be forgotten."""
        waiting = self.open.get(conversation(move.sender, move.recipient, move.gate), ())
        for key in move.parts.results:
            calls = [call for call in waiting if call.key == key]
            if calls:
                stale = all(call.reported for call in calls)
            else:
                sighted = self._sightings.get((move.sender, key), _Sighting(0)).calls
                stale = bool(sighted) and not _unreported(sighted)
            if stale:
                return True
        return False

    def _judge_results(self, move: Move, between: Conversation, waiting: list[OpenCall]) -> list[Finding]:
        findings = []
        sender, recipient = move.sender or _NOBODY, move.recipient or _TEAM
        answered_here: set[CallKey] = set()
        were_open = waiting.copy()
        for key in move.parts.results:
            if call := take_call(waiting, key):
                if call.key.id and not key.id:
                    text = f"{sender} gave a result without an ID; it is paired by position with {call}"
                    findings.append(finding("ambiguous-tool-call-id", text, move.seq, call.made.seq))
                answered_here.add(key)
                continue
            answered_at = move.seq if key in answered_here else self._answered_at.get((between, key), 0)
            sighting = self._sightings.get((move.sender, key))
            if move.judged_elsewhere or (sighting and sighting.seq > answered_at):
                continue
            if answered_at:
                text = f"{sender} answered {key} again: {recipient}'s history already holds its answer"
                findings.append(finding("duplicate-tool-result", text, move.seq, answered_at))
            else:
                listed = "; ".join(map(str, were_open)) or "none"
                text = f"{sender} answered {key} to {recipient}, but no such call is open (open: {listed})"
                findings.append(
                    finding("orphan-tool-result", text, move.seq, *(c.made.seq for c in were_open))
                )
        return findings

    def _calls_in(self, move: Move, waiting: Sequence[OpenCall]) -> list[OpenCall]:
        """The message's calls: known ones if it passes them on, else new ones."""
        calls: list[OpenCall] = []
        for key, tool in move.parts.calls:
            sighting = self._sightings.get((move.sender, key), _Sighting(0))
            relayed = (
                call
                for call in sighting.calls
                if call.tool == tool and call not in calls and call not in waiting
                if not (call.answered or call.reported)
                or (sighting.body == move.body and call.made.sender != move.sender)
            )
            calls.append(next(relayed, None) or OpenCall(key, tool, move))
        return calls

    def deliver(self, move: Move) -> None:
        between = conversation(move.sender, move.recipient, move.gate)
        waiting = self.open.pop(between, [])
        for key in move.parts.results:
            sighted = self._sightings.get((move.sender, key), _Sighting(0)).calls
            call = take_call(waiting, key) or next((c for c in sighted if not c.answered), None)
            if call:
                call.answered = True
            self._answered_at[between, key] = move.seq
            self._sightings[move.recipient, key] = _Sighting(move.seq)
        if not move.parts.results:
            # A call answered elsewhere was only a copy. Any other may still get a late answer.
            waiting = [call for call in waiting if not call.answered]
            for call in waiting:
                call.reported = True
        calls = self._calls_in(move, waiting)
        for key, _ in move.parts.calls:
            sighting = _Sighting(move.seq, move.body, tuple(call for call in calls if call.key == key))
            self._sightings[move.recipient, key] = sighting
            if sighting.calls[0].made is move:  # a copy that its maker sends later is the same call
                self._sightings[move.sender, key] = sighting._replace(seq=0)
        if not move.gate:  # there the reply is returned, not sent, so the answer would never be seen
            waiting += calls
        self._threads.discard(between)
        if waiting:
            self.open[between] = waiting
            if move.recipient == move.chat_id:
                self._threads.add(between)

    def forward(self, move: Move) -> None:
        """A copy of a message that was judged already: its receiver may now answer or pass it on."""
        for key in (*move.parts.results, *(key for key, _ in move.parts.calls)):
            calls = self._sightings.get((move.sender, key), _Sighting(0)).calls
            self._sightings[move.recipient, key] = _Sighting(move.seq, move.body, calls)

    def correct(self, record: Record) -> None:
        seq, sender = record["seq"], record["sender"]
        between = conversation(sender, record["recipient"], record.get("gate", False))
        known = self.open.pop(between, [])
        found = Move(seq, None, record["recipient"], ToolParts())
        for stored in record["open"]:
            key = _key(stored)
            call = next((call for call in reversed(known) if call.key == key), None)
            if call:
                known.remove(call)
            self.open.setdefault(between, []).append(call or OpenCall(key, stored.get("tool", ""), found))
        answered, held = set(map(_key, record["answered"])), set(map(_key, record["held"]))
        for key in map(_key, record["about"]):
            self._answered_at.pop((between, key), None)
            self._sightings.pop((sender, key), None)
            if key in held:
                self._sightings[sender, key] = _Sighting(seq)
            elif key in answered:
                self._answered_at[between, key] = seq

    def resume(self) -> None:
        """A chat that was a thread of its own, if a crash cut it off, left no history for its calls."""
        self.open = {between: calls for between, calls in self.open.items() if between not in self._threads}
        self._threads.clear()

    def given_to(
        self, executor: str, keys: list[CallKey], tool: str, chat_id: str | None = None
    ) -> OpenCall | None:
        """The call that the executor has under one of these keys. Other chats may give it the same keys."""
        waiting = (
            call for between, calls in self.open.items() if executor in between for call in reversed(calls)
        )
        for call in waiting if chat_id else ():
            if call.key in keys and (call.tool, call.made.chat_id, call.answered) == (tool, chat_id, False):
                return call
        sightings = filter(None, (self._sightings.get((executor, key)) for key in keys))
        return next((call for one in sightings for call in one.calls if call.tool == tool), None)

    def unanswered(self, chat_id: str | None) -> dict[Conversation, list[OpenCall]]:
        """The unreported calls made in this chat or, given None, anywhere."""
        found = {
            between: [call for call in _unreported(calls) if chat_id in (None, call.made.chat_id)]
            for between, calls in self.open.items()
        }
        return {between: calls for between, calls in found.items() if calls}

    def end(self, chat_id: str | None, seq: int) -> list[Finding]:
        """A message with a call that is held gets its results when the conversation goes on."""
        unanswered = dict.fromkeys(call for calls in self.unanswered(chat_id).values() for call in calls)
        held = {call.made.seq for call in unanswered if call.is_held}
        calls = [call for call in unanswered if call.made.seq not in held]
        for call in calls:
            call.reported = True
        return [_unanswered(call, f"the {'chat' if chat_id else 'run'} ended", seq) for call in calls]


def take_call(waiting: list[OpenCall], key: CallKey) -> OpenCall | None:
    """Removes and returns the call that a result answers: by ID or, where one is missing, by position."""
    matches = [call for call in waiting if call.key == key]
    if not matches and not key.legacy:
        matches = [call for call in waiting if not call.key.legacy and not (call.key.id and key.id)]
    if not matches:
        return None
    call = next(iter(_unreported(matches)), matches[0])
    waiting.remove(call)
    return call


def _unreported(calls: Iterable[OpenCall]) -> list[OpenCall]:
    return [call for call in calls if not (call.answered or call.reported)]


def _unanswered(call: OpenCall, why: str, seq: int) -> Finding:
    text = f"{call}, got no result before {why}; providers answer {REJECTION}"
    return finding("unanswered-tool-call", text, seq, call.made.seq)


def _key(stored: Record) -> CallKey:
    return CallKey(stored["id"], stored.get("legacy", False))
