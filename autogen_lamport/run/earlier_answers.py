"""The answers that came in a step of a team or a workflow, which has a guarded call and was cut off.

The whole step begins anew, with its choice of speaker, its parallel turns and its nested teams. A model that
was asked again might not lead to the approved call, and might run another's tool a second time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..log.bodies import BodyReader
from ..log.rebuilding import Requests
from ..protocol.records.base import Record
from ..protocol.records.calls import UNFINISHED
from ..protocol.records.memory import NOTE_HEADING
from ..protocol.rules.sessions import Session
from ..protocol.values import holds_erased, is_within
from .outcomes import Outcome, outcome_of
from .waiting_turns import Whose


def is_a_note(message: Any) -> bool:
    """What a memory adds to a request is no part of the question: it says how old each item is by now."""
    content = message.get("content") if isinstance(message, dict) else None
    return isinstance(content, str) and content.startswith(NOTE_HEADING)


class Answer(NamedTuple):
    question: Any  # a request's messages as the log refers to them, or a tool's name and arguments
    outcome: Outcome
    seq: int  # of its call
    owner: str  # of its step


@dataclass(slots=True, eq=False)
class _Step:
    """All of a top-level chat since its recipient's state was last saved."""

    owner: str
    session: Session | None = None
    calls: dict[int, Record] = field(default_factory=dict)
    results: list[Record] = field(default_factory=list)
    failures: list[Record] = field(default_factory=list)  # of tools; those before a request have led to it
    sends: dict[int, int] = field(default_factory=dict)  # each with the turn or call that it is within
    has_begun: bool = False
    has_a_task: bool = False
    last_request: int = 0  # for approval

    @property
    def finished(self) -> set[int]:
        return {result["of"] for result in self.results}


class EarlierAnswers:
    """Each is given once, and only to the very same question."""

    def __init__(self) -> None:
        self._requests = Requests(lambda piece: piece)
        self._in_chats: dict[str | None, _Step] = {}
        self._latest: dict[str, _Step] = {}  # by its owner
        self._guarded: list[_Step] = []
        self._made_anew: list[_Step] = []
        self.of: dict[Whose, list[Answer]] = {}
        self.lost_sends: set[int] = set()  # which a step that begins anew makes again

    def add(self, record: Record, session: Session | None) -> None:
        kind, chat_id = record["kind"], record.get("chat_id")
        self._requests.add(record)
        if kind == "chat_start":
            if (step := self._in_chats.get(record.get("parent"))) is None:
                step = self._latest[record["recipient"]] = _Step(record["recipient"])
            self._in_chats[chat_id] = step
        elif kind == "resume":  # loading a state saves it, which ends no step
            self._latest.clear()
        elif kind == "saved_state":
            step = self._in_chats.get(chat_id) if chat_id else self._latest.get(record["owner"])
            if step and "within" not in record:
                self._end(step)
        elif (step := self._in_chats.get(chat_id)) is None:
            return
        elif kind == "turn":
            step.session, step.has_begun = step.session or session, True
            if step.has_a_task:
                self._drop(one for one in self._tries_of(step) if one is not step)
        elif kind == "send":
            step.has_a_task |= not (step.has_begun or "within" in record)
            if "within" in record and record.get("via") == "publish":
                step.sends[record["seq"]] = record["within"]
        elif kind == "cancelled" and not (step.calls or step.sends):  # so the step is yet to be made
            step.has_begun = False
        elif kind == "model" or (kind == "tool" and record.get("transparent")):
            step.calls[record["seq"]] = record
        elif kind == "result" and record["of"] in step.calls:
            if not (marks := UNFINISHED & record.keys()):
                step.results.append(record)
            elif marks == {"failed"} and step.calls[record["of"]]["kind"] == "tool":
                step.failures.append(record)
        elif kind == "approval_request":
            step.last_request, step.results, step.failures = record["seq"], step.results + step.failures, []
            self._guarded += [] if step in self._guarded else [step]
        elif kind == "chat_end":
            del self._in_chats[chat_id]
            if step not in self._in_chats.values():
                self._chat_ended(step, record.get("error"))

    def _chat_ended(self, step: _Step, error: str | None) -> None:
        if error is None:
            self._end(step)
        elif not error.endswith((".CancelledError", ".LamportError")):  # a later answer may be the cause
            for one in self._tries_of(step):
                one.results = [result for result in one.results if result["of"] < one.last_request]

    def _tries_of(self, step: _Step) -> list[_Step]:
        return [one for one in self._guarded if (one.owner, one.session) == (step.owner, step.session)]

    def _drop(self, steps: Iterable[_Step]) -> None:
        for step in steps:
            self._guarded.remove(step)

    def _end(self, step: _Step) -> None:
        """With it end the earlier tries. A chat that goes on saves its state before it begins, too."""
        if step.has_begun:
            step.calls, step.results, step.failures, step.sends, step.has_begun = {}, [], [], {}, False
            self._made_anew += (one for one in self._tries_of(step) if one is not step)
            self._drop(self._tries_of(step))

    def read(self, bodies: BodyReader, around: Callable[[int], Iterable[int]]) -> None:
        """Once the whole log has been added. `around` gives the calls that a turn is within."""
        for step in (*self._made_anew, *self._guarded):
            finished = step.finished
            self.lost_sends.update(
                seq for seq, within in step.sends.items() if finished.isdisjoint([within, *around(within)])
            )
        for step in self._guarded:
            finished = step.finished
            for result in sorted(step.results, key=lambda result: result["of"]):
                call = step.calls[result["of"]]
                if not finished.isdisjoint(around(call.get("within", 0))):  # that is given whole
                    continue
                question = self._question_of(call, bodies)
                outcome = outcome_of(result | {"remembered": True}, bodies)
                known = self.of.setdefault((call["agent"], step.session), [])
                is_a_repeat = "remembered" in result and any(one.question == question for one in known)
                if not (is_a_repeat or holds_erased([outcome.body, outcome.effects])):
                    known.append(Answer(question, outcome, call["seq"], step.owner))
        del self._requests, self._in_chats, self._latest, self._guarded, self._made_anew

    def _question_of(self, call: Record, bodies: BodyReader) -> Any:
        if call["kind"] == "tool":
            return call["tool"], bodies.message(call).get("content")
        try:
            return [one for one in self._requests.messages(call["seq"]) if not is_a_note(bodies.message(one))]
        except ValueError:  # it builds on no request, so none is like it
            return None

    @property
    def calls(self) -> set[int]:
        """Those whose answers are at hand."""
        return {answer.seq for known in self.of.values() for answer in known}

    def take(self, whose: Whose, question: Any) -> Answer | None:
        known = self.of.get(whose, [])
        return next((known.pop(at) for at, one in enumerate(known) if one.question == question), None)

    def forget(self, owner: str, session: Session | None) -> None:
        """At a new task, or once a whole chat has gone by."""
        for (agent, its), known in self.of.items():
            if its == session and is_within(agent, owner):
                known.clear()
            elif session in (its, None):
                known[:] = [one for one in known if one.owner != owner]
