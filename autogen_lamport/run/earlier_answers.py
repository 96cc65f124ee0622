"""The answers that came in a step of a team or a workflow, which has a guarded call and was cut off.

The whole step begins anew, with its choice of speaker, its parallel turns and its nested teams. A model that
was asked again might not lead to the approved call, and might run another's tool a second time.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..log.bodies import BodyReader
from ..log.rebuilding import Requests
from ..protocol.records.base import Record
from ..protocol.rules.sessions import Session
from ..protocol.values import holds_erased
from .outcomes import Outcome, outcome_of
from .waiting_turns import Whose

_UNFINISHED = {"error", "failed", "cancelled"}


class Answer(NamedTuple):
    question: Any  # a request's messages as the log refers to them, or a tool's name and arguments
    outcome: Outcome
    seq: int  # of its call


@dataclass(slots=True, eq=False)
class _Step:
    """All of a top-level chat since its recipient's state was last saved."""

    owner: str
    session: Session | None = None
    calls: dict[int, Record] = field(default_factory=dict)
    results: list[Record] = field(default_factory=list)
    has_begun: bool = False


class EarlierAnswers:
    """Each is given once, and only to the very same question."""

    def __init__(self) -> None:
        self._requests = Requests(lambda piece: piece)
        self._in_chats: dict[str | None, _Step] = {}
        self._latest: dict[str, _Step] = {}  # by its owner
        self._guarded: list[_Step] = []
        self.of: dict[Whose, list[Answer]] = {}

    def add(self, record: Record, session: Session | None) -> None:
        kind, chat_id = record["kind"], record.get("chat_id")
        self._requests.add(record)
        if kind == "chat_start":
            if (step := self._in_chats.get(record.get("parent"))) is None:
                step = self._latest[record["recipient"]] = _Step(record["recipient"])
            self._in_chats[chat_id] = step
        elif kind == "saved_state":
            step = self._in_chats.get(chat_id) if chat_id else self._latest.get(record["owner"])
            if step and "within" not in record:
                self._end(step)
        elif (step := self._in_chats.get(chat_id)) is None:
            return
        elif kind == "turn":
            step.session, step.has_begun = step.session or session, True
        elif kind == "model" or (kind == "tool" and record.get("transparent")):
            step.calls[record["seq"]] = record
        elif kind == "result" and record["of"] in step.calls and _UNFINISHED.isdisjoint(record):
            step.results.append(record)
        elif kind == "approval_request" and step not in self._guarded:
            self._guarded.append(step)
        elif kind == "chat_end":
            del self._in_chats[chat_id]
            if "error" not in record and step not in self._in_chats.values():
                self._end(step)

    def _end(self, step: _Step) -> None:
        """With it end the earlier tries. A chat that goes on saves its state before it begins, too."""
        if step.has_begun:
            step.calls, step.results, step.has_begun = {}, [], False
            self._guarded = [
                one for one in self._guarded if (one.owner, one.session) != (step.owner, step.session)
            ]

    def read(self, bodies: BodyReader) -> None:
        """Once the whole log has been added."""
        for step in self._guarded:
            for result in sorted(step.results, key=lambda result: result["of"]):
                call = step.calls[result["of"]]
                question: Any = (
                    self._requests.messages(call["seq"])
                    if call["kind"] == "model"
                    else (call["tool"], bodies.message(call).get("content"))
                )
                outcome = outcome_of(result | {"remembered": True}, bodies)
                known = self.of.setdefault((call["agent"], step.session), [])
                is_a_repeat = "remembered" in result and any(one.question == question for one in known)
                if not (is_a_repeat or holds_erased([outcome.body, outcome.effects])):
                    known.append(Answer(question, outcome, call["seq"]))
        del self._requests, self._in_chats, self._latest, self._guarded

    def take(self, whose: Whose, question: Any) -> Answer | None:
        known = self.of.get(whose, [])
        return next((known.pop(at) for at, one in enumerate(known) if one.question == question), None)

    def forget(self, owner: str, session: Session | None) -> None:
        """Once a whole chat has gone by."""
        for agent, its in list(self.of):
            if its == session and f"{agent}/".startswith(f"{owner}/"):
                del self.of[agent, its]
