"""The tools that a resumed log shows as started and never answered. None is run a second time unasked."""

from __future__ import annotations

import warnings
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from ..log.bodies import BodyReader
from ..log.rebuilding import HistoryBook
from ..protocol.messages import Message, tool_parts
from ..protocol.records.base import Record
from .finished_calls import Question
from .outcomes import Outcome, outcome_of

_INTERRUPTED = "Error: this call was interrupted by a crash and was not run again. It may have taken effect."


@dataclass(frozen=True)
class InterruptedCall:
    """A tool that was started and left no result. It may or may not have had its effect."""

    agent: str
    tool: str
    arguments: Any
    call_id: str | None
    seq: int


class UnansweredTools:
    def __init__(self) -> None:
        # By the record of each start, with the outcome if it got as far as that.
        self._unanswered: dict[int, tuple[InterruptedCall, Outcome | None]] = {}
        self._running: set[int] = set()
        self._open_chats: dict[int, str] = {}  # of the starts, until that chat or its process ends
        self._questions: dict[int, Question] = {}  # of those in a pattern, whose chats a resume begins anew

    def add(self, record: Record, bodies: BodyReader, book: HistoryBook, question: Question | None) -> None:
        kind, chat_id = record["kind"], record.get("chat_id")
        if kind == "tool" and not record.get("transparent"):
            arguments = bodies.message(record).get("content")
            call = InterruptedCall(
                record["agent"], record["tool"], arguments, record.get("call_id"), record["seq"]
            )
            any_id = "within" in record and bool(chat_id)
            ended = self._at_hand_in(chat_id, question) - self._running  # it repeats none that still runs
            self.forget(self.find(call.agent, call.tool, call.arguments, call.call_id, any_id, ended))
            self._unanswered[call.seq] = call, None
            self._running.add(call.seq)
            self._open_chats |= {call.seq: chat_id} if chat_id else {}
            self._questions |= {call.seq: question} if question else {}
        elif kind == "result":
            self._running.discard(record["of"])
            if record["of"] in self._unanswered and not {"error", "interrupted"} & record.keys():
                call = self._unanswered[record["of"]][0]
                self._unanswered[call.seq] = call, outcome_of(record, bodies)
        elif kind == "resume":
            self._running.clear()
            self._open_chats.clear()
        elif kind == "chat_end":
            self._open_chats = {seq: chat for seq, chat in self._open_chats.items() if chat != chat_id}
        elif kind == "saved_state":
            # A team goes on from its saved state, and so must not repeat the tools that it ran since.
            for call, outcome in list(self._unanswered.values()):
                if outcome and f"{call.agent}/".startswith(f"{record['owner']}/"):
                    self.forget(call)
        elif kind == "send" and self._unanswered and "body" in record and record.get("via") != "publish":
            self.sent(record["agent"], bodies.message(record), chat_id, question)
        elif kind == "reply" and chat_id is None and self._unanswered:
            # The program itself has taken the results.
            finished = [call for call, outcome in self._unanswered.values() if outcome]
            for call in finished if not _ends_in_a_call(book, record["agent"]) else ():
                self.forget(call)

    def _at_hand_in(self, chat_id: str | None, question: Question | None) -> set[int]:
        """Chats that run at once may use the same call IDs."""
        return {
            seq
            for seq in self._unanswered
            if self._questions.get(seq) == question
            if not chat_id or self._open_chats.get(seq, chat_id) == chat_id
        }

    def sent(
        self, agent: str, message: Message, chat_id: str | None = None, question: Question | None = None
    ) -> None:
        """A call is dealt with only once its result has been sent."""
        for key in tool_parts(message).results:
            for seq in self._at_hand_in(chat_id, question):
                call = self._unanswered[seq][0]
                by_name = key.legacy and not call.call_id and key.id == call.tool
                if by_name or (call.agent == agent and key.id == (call.call_id or "")):
                    self.forget(call)

    @property
    def interrupted(self) -> list[InterruptedCall]:
        return [call for call, outcome in self._unanswered.values() if outcome is None]

    def contents(self) -> list[Any]:
        return [[call.arguments, outcome and outcome.body] for call, outcome in self._unanswered.values()]

    def find(
        self,
        agent: str,
        tool: str,
        arguments: Any,
        call_id: str | None,
        any_id: bool,
        among: Container[int] | None = None,
    ) -> InterruptedCall | None:
        for call in (call for call, _ in self._unanswered.values() if among is None or call.seq in among):
            if (call.agent, call.tool, call.arguments) == (agent, tool, arguments) and (
                any_id or call.call_id == call_id
            ):
                return call
        return None

    def outcome_for(self, call: InterruptedCall) -> Outcome:
        """What stands in for running the tool a second time."""
        if outcome := self._unanswered[call.seq][1]:
            return outcome
        text = f"{call.tool} was interrupted, and is not run again: see run.interrupted_calls"
        warnings.warn(text, RuntimeWarning, stacklevel=2)
        return Outcome({"content": _INTERRUPTED}, {"failed": True, "interrupted": True})

    def forget_started_at(self, seq: int) -> None:
        self._unanswered.pop(seq, None)

    def forget(self, call: InterruptedCall | None) -> None:
        if call:
            del self._unanswered[call.seq]


def _ends_in_a_call(book: HistoryBook, agent: str) -> bool:
    histories = (history for (owner, _), history in book.histories.items() if owner == agent)
    return any(history and tool_parts(history[-1]).calls for history in histories)
