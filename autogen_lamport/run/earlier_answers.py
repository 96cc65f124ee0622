"""The answers that came in a step of a team or a workflow, which was left with a call waiting for approval.

The whole step begins anew, with its choice of speaker, its parallel turns and its nested teams. A model that
was asked again might not lead to the approved call, and might run another's tool a second time.
"""

from __future__ import annotations

from collections.abc import Container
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


@dataclass(slots=True)
class _Step:
    owner: str
    calls: dict[int, tuple[Record, Session | None]] = field(default_factory=dict)
    results: list[Record] = field(default_factory=list)
    waits: bool = False


class EarlierAnswers:
    """Each is given once, and only to the very same question."""

    def __init__(self, waiting: Container[str]) -> None:
        self._waiting = waiting
        self._requests = Requests(lambda piece: piece)
        self._steps: dict[str | None, _Step] = {}  # by chat: the last of the outermost one around it
        self.of: dict[Whose, list[Answer]] = {}

    def add(self, record: Record, session: Session | None) -> None:
        kind, chat_id = record["kind"], record.get("chat_id")
        self._requests.add(record)
        if kind == "chat_start":
            self._steps[chat_id] = self._steps.get(record.get("parent")) or _Step(record["recipient"])
        elif kind == "saved_state" and record.keys().isdisjoint(("within", "chat_id")):
            for each in self._steps.values():
                if each.owner == record["owner"] and not each.waits:
                    each.results.clear()
        elif (step := self._steps.get(chat_id)) is None:
            return
        elif kind == "model" or (kind == "tool" and record.get("transparent")):
            step.calls[record["seq"]] = record, session
        elif kind == "result" and record["of"] in step.calls and _UNFINISHED.isdisjoint(record):
            step.results.append(record)
        elif kind == "approval_request":
            step.waits |= record["approval_id"] in self._waiting
        elif kind == "chat_end" and not step.waits:
            del self._steps[chat_id]

    def read(self, bodies: BodyReader) -> None:
        """Once the whole log has been added."""
        for step in {id(step): step for step in self._steps.values() if step.waits}.values():
            for result in sorted(step.results, key=lambda result: result["of"]):
                call, session = step.calls[result["of"]]
                question: Any = (
                    self._requests.messages(call["seq"])
                    if call["kind"] == "model"
                    else (call["tool"], bodies.message(call).get("content"))
                )
                outcome = outcome_of(result | {"remembered": True}, bodies)
                known = self.of.setdefault((call["agent"], session), [])
                is_a_repeat = "remembered" in result and any(one.question == question for one in known)
                if not (is_a_repeat or holds_erased([outcome.body, outcome.effects])):
                    known.append(Answer(question, outcome, call["seq"]))
        del self._requests, self._steps

    def take(self, whose: Whose, question: Any) -> Answer | None:
        known = self.of.get(whose, [])
        return next((known.pop(at) for at, one in enumerate(known) if one.question == question), None)

    def forget(self, owner: str, session: Session | None) -> None:
        """Once a whole chat has gone by."""
        for agent, its in list(self.of):
            if its == session and f"{agent}/".startswith(f"{owner}/"):
                del self.of[agent, its]
