"""The calls that were finished for a pattern's question, which a crash or a stop then left unanswered."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from ..log.bodies import BodyReader
from ..log.compare import own_name
from ..protocol.records.base import Record
from ..protocol.records.kinds import CALLS, WITH_INNER_EVENTS
from ..protocol.values import decode, encode, holds_erased
from .earlier_answers import Answer
from .outcomes import Outcome, outcome_of
from .waiting_turns import WaitingTurn

Question = tuple[str, str, int]  # its pattern's name, what is asked for, and which one
Finished = list[tuple[Hashable, Outcome]]


def _identity(kind: str, agent: str, tool: str | None, arguments: Any) -> Hashable:
    """After the same outcomes, a question makes the same requests. Its tools may run in any order."""
    return (tool, repr(arguments)) if kind == "tool" else (kind, own_name(agent))


class FinishedCalls:
    def __init__(self) -> None:
        self.of: dict[Question, Finished] = {}
        self._chats: dict[Any, Question] = {}
        self._begun: dict[int, tuple[Question, Hashable]] = {}
        self._functions: list[int] = []
        self._served: dict[int | None, Question] = {}  # calls that are served whole, and all within them

    def add(self, record: Record, bodies: BodyReader) -> bool:
        """Says whether it is the result of such a call."""
        kind, chat_id = record["kind"], record.get("chat_id")
        if kind in ("question", "answer"):
            question = record["piece"], record["what"], record["number"]
            self._chats |= {chat_id: question} if chat_id else {}
            if kind == "answer":
                self.of.pop(question, None)
        elif kind == "chat_start" and record.get("parent") in self._chats:
            self._chats[chat_id] = self._chats[record["parent"]]
        elif kind in WITH_INNER_EVENTS and chat_id in self._chats:
            if self._served.get(record.get("within")) == self._chats[chat_id]:  # and not a pattern within it
                self._served[record["seq"]] = self._chats[chat_id]
            elif kind in CALLS and not record.get("transparent"):
                self._served[record["seq"]] = self._chats[chat_id]
                arguments = bodies.message(record).get("content") if kind == "tool" else None
                identity = _identity(kind, record["agent"], record.get("tool"), arguments)
                self._begun[record["seq"]] = self._chats[chat_id], identity
                self._functions += [record["seq"]] if kind == "function" else []
        elif kind == "cancelled":  # a `verify` that is under way may now give half an answer
            for seq in self._functions:
                self._begun.pop(seq, None)
            self._functions.clear()
        elif kind == "result" and record["of"] in self._begun and "error" not in record:
            question, identity = self._begun.pop(record["of"])
            if "remembered" not in record:
                outcome = outcome_of(record, bodies)
                outcome.fields["remembered"] = True
                self.of.setdefault(question, []).append((identity, outcome))
            return True
        return False

    def question_in(self, chat_id: str | None) -> Question | None:
        return self._chats.get(chat_id)

    def take(self, question: Question) -> tuple[Finished, set[int]]:
        """With the records of the calls that were begun for it, and never ended."""
        return self.of.pop(question, []), {seq for seq, (its, _) in self._begun.items() if its == question}


def finished_in(turn: WaitingTurn, agent: str, bodies: BodyReader) -> Finished:
    """Its model calls, and its agents that are tools, whose models might not act alike a second time."""
    calls = [(_identity("model", agent, None, None), result) for result in turn.results if turn.is_in_order]
    for start, result in turn.delegated:
        identity = _identity("tool", agent, start["tool"], bodies.message(start).get("content"))
        calls.append((identity, result))
    finished = [(identity, outcome_of(result | {"remembered": True}, bodies)) for identity, result in calls]
    return [] if holds_erased([outcome.body for _, outcome in finished]) else finished


def serve_finished(call: Any) -> Outcome | None:
    """A policy."""
    served = take_finished(call)
    if served and call.kind == "model":  # the earlier process has paid for it
        call.add_usage({}, cached=True)
    return served


def take_finished(call: Any) -> Outcome | None:
    """Both are used up, since they may hold the same call. Only its step knows those that failed."""
    of_its_step, of_its_turn = _take_delegated(call), _take_of_its_turn(call)
    return of_its_step or of_its_turn


def logged_arguments(call: Any) -> Any:
    return decode(encode(call.arguments, call.scope.journal.masks.cleaner()))


def _take_delegated(call: Any) -> Outcome | None:
    """The answer of an agent that is a tool, whose own tools will then not be asked for."""
    if call.kind != "tool" or not (answer := take_earlier(call, lambda: (call.tool, logged_arguments(call)))):
        return None
    resumption = call.scope.recorder.resumption
    with call.scope.journal.lock:
        resumption.tools.forget_answered(lambda seq: answer.seq in resumption.waiting_turns.around(seq))
    return answer.outcome


def take_earlier(call: Any, question: Callable[[], Any]) -> Answer | None:
    scope, whose = call.scope, (call.seat.name, call.scope.session)
    resumption = scope.recorder.resumption
    if not (resumption and resumption.answers.of.get(whose) and scope.begins_steps_anew) or scope.ask:
        return None
    with scope.journal.lock:
        answer: Answer | None = resumption.answers.take(whose, question())
    return answer


def _take_of_its_turn(call: Any) -> Outcome | None:
    scope = call.scope
    finished = scope.ask.finished if scope.ask else scope.turn and not scope.call and scope.turn.finished
    if not finished:
        return None
    identity = _identity(call.kind, call.seat.name, getattr(call, "tool", None), logged_arguments(call))
    with call.scope.journal.lock:
        index = next((at for at, (known, _) in enumerate(finished) if known == identity), None)
        served: Outcome | None = None if index is None else finished.pop(index)[1]
    return served
