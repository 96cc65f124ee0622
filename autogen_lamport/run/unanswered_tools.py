"""The tools that a resumed log shows as started and never answered. None is run a second time unasked."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from ..log.bodies import BodyReader
from ..log.rebuilding import HistoryBook
from ..protocol.messages import CallKey, Message, as_text, canonical_arguments, is_code_output, tool_parts
from ..protocol.records.approvals import CODE
from ..protocol.records.base import Record, outline
from ..protocol.records.kinds import WITH_INNER_EVENTS
from ..protocol.rules.sessions import Session, fits
from ..protocol.values import Clean, is_within, untagged
from .finished_calls import Question
from .outcomes import Outcome, outcome_of

_INTERRUPTED = "Error: this call was interrupted by a crash and was not run again. It may have taken effect."
_IN_DOUBT = (
    "Skipped as a repeat. Before a restart, a call that differs at most in redacted parts gave: {}\n"
    "Call again only if this one is meant for something else."
)


@dataclass(frozen=True)
class InterruptedCall:
    """A tool that was started and left no result. It may or may not have had its effect."""

    agent: str
    tool: str
    arguments: Any
    call_id: str | None
    seq: int


@dataclass(slots=True)
class _Start:
    call: InterruptedCall
    question: Question | None  # in a pattern, whose chats a resume begins anew
    open_chat: str | None  # until that chat or its process ends
    outermost_chat: str | None
    recipient: str | None  # of that chat, or whose bare turn it is
    is_code: bool
    session: Session | None
    first_seq: int  # of the call that it stands in for, or its own
    bare_turn: int | None  # that it is within
    begins_anew: bool  # it is guarded, in a nested chat, which any host holds again after a crash
    outer_calls: tuple[int, ...] = ()  # the `first_seq` of each tool that it is within
    is_running: bool = True
    has_stood_in: bool = False
    outcome: Outcome | None = None
    got_the_error: bool = False  # for an interrupted call, which is given once
    is_left_over: bool = False  # its turn was lost, so that no later saved state holds its result
    was_taken_back: bool = False  # its result was sent, but the messages that were loaded since lack that

    @property
    def is_answered(self) -> bool:
        return self.outcome is not None or self.got_the_error

    def is_awaited_in(self, book: HistoryBook) -> bool:
        return not self.begins_anew and _ends_in_a_call(book, self.call.agent)

    def is_asked_for_in(self, message: Message, clean: Clean) -> bool:
        if self.is_code:
            text = "" if is_code_output(message) else clean(as_text(message.get("content")))
            blocks = self.call.arguments if isinstance(self.call.arguments, list) else ()
            return any(isinstance(one, (list, tuple)) and str(one[-1]) in text for one in blocks)
        return any(self._has(key) for key, _ in tool_parts(message).calls)

    def is_answered_in(self, message: Message) -> bool:
        """By one that is loaded. Output may be of earlier code, and so says nothing of an interrupted run."""
        if self.is_code:
            return self.is_answered and is_code_output(message)
        return any(map(self._has, tool_parts(message).results))

    def _has(self, key: CallKey) -> bool:
        return key.id == (self.call.tool if key.legacy and not self.call.call_id else self.call.call_id or "")

    def is_at_hand_in(self, chat_id: str | None, question: Question | None) -> bool:
        """Chats that run at once may use the same call IDs."""
        return self.question == question and (not chat_id or self.open_chat in (None, chat_id))


class UnansweredTools:
    def __init__(self, calls_around: Callable[[int], Iterable[int]]) -> None:
        self._calls_around = calls_around
        self._unanswered: dict[int, _Start] = {}  # by its record
        self._around: dict[int | None, int | None] = {}  # what each request for approval is within
        self._outermost: dict[str | None, str | None] = {}  # the chat around each that is within another
        self._recipients: dict[str | None, str] = {}  # of the open chats
        self._bare: dict[object, Record] = {}  # for each such turn, and each turn, call or chat within it
        # Until somebody has replied to their results: by open chat, or under None if that is over.
        self._last_sent: dict[str | None, list[_Start]] = {}

    def add(
        self,
        record: Record,
        bodies: BodyReader,
        book: HistoryBook,
        question: Question | None,
        session: Session | None,
    ) -> None:
        kind, chat_id, starts = record["kind"], record.get("chat_id"), self._unanswered.values()
        if (self._bare or "bare" in record) and (kind in WITH_INNER_EVENTS or kind == "chat_start"):
            around = record.get("within") or record.get("parent") or chat_id
            if bare := outline(record) if "bare" in record else self._bare.get(around):
                self._bare[chat_id if kind == "chat_start" else record["seq"]] = bare
        is_guarded_code = kind == "code" and (record.get("within") in self._around or "not_run" in record)
        if is_guarded_code or (kind == "tool" and not record.get("transparent")):
            self._started(record, bodies.message(record).get("content"), question, session)
        elif kind == "approval_request":
            self._around[record["seq"]] = record.get("within")
        elif kind == "result" and (start := self._unanswered.get(record["of"])):
            start.is_running, start.got_the_error = False, "interrupted" in record
            if "interrupted" not in record and ("error" not in record or "failed" in record):
                start.outcome = outcome_of(record, bodies)
            elif start.is_code and record.get("error", "").endswith(".Halted") and "cancelled" not in record:
                self.forget(start.call)  # a stop came during the host's own approval, so it never began
        elif kind == "resume":
            self.end_process()
        elif kind == "turn_end":
            self.bare_turn_ended(record)
        elif kind == "chat_start":
            self._recipients[chat_id] = record["recipient"]
            if "parent" in record:
                self._outermost[chat_id] = self._outermost.get(record["parent"], record["parent"])
        elif kind == "chat_end":
            self._chat_ended(record, book)
        elif kind == "saved_state" and "within" not in record:  # or the turn around it would ask it again
            self._state_saved(record["owner"], chat_id, book)
        elif kind == "send" and record.keys() >= {"restored", "body"} and "via" not in record:
            self.loaded(bodies.message(record))
        elif kind == "send" and self._unanswered and "body" in record and record.get("via") != "publish":
            is_for_a_manager = (record["peer"], None) in book.histories
            if not is_for_a_manager:  # whose group lacks it until it is passed on
                self._forget_nested(lambda start: start.outermost_chat == chat_id)  # their turn has answered
            self.sent(record["agent"], bodies.message(record), chat_id, question)
        elif kind == "reply" and chat_id:
            self._last_sent.pop(chat_id, None)
            self._last_sent.pop(None, None)
        elif kind == "reply" and self._unanswered:
            # The program itself has taken the results.
            finished = [start.call for start in starts if start.outcome and not start.bare_turn]
            for call in finished if not _ends_in_a_call(book, record["agent"]) else ():
                self.forget(call)

    def _started(
        self, record: Record, arguments: Any, question: Question | None, session: Session | None
    ) -> None:
        """It takes the place of the same call in an earlier try, but not of one in the same turn."""
        agent, tool, call_id = record["agent"], record.get("tool", CODE), record.get("call_id")
        chat_id, within, seq = record.get("chat_id"), record.get("within"), record["seq"]
        bare = self._bare.get(seq, {})
        any_id = self._around.get(within, within) is not None and bool(chat_id or bare)
        outermost, is_code = self._outermost.get(chat_id, chat_id), record["kind"] == "code"

        def is_of_an_earlier_try(one: _Start) -> bool:
            if bare:
                return bool(one.bare_turn != bare["seq"])
            is_of_this_one = one.open_chat or (one.outermost_chat == outermost and not one.is_left_over)
            return not ((any_id or one.begins_anew) and is_of_this_one)

        ended = {
            one.call.seq
            for one in self._unanswered.values()
            if one.is_at_hand_in(chat_id, question) and not one.is_running and is_of_an_earlier_try(one)
        }
        call = InterruptedCall(agent, tool, arguments, call_id, seq)
        is_nested = chat_id in self._outermost
        begins_anew = is_nested and within in self._around and not question
        recipient = bare.get("agent") or self._recipients.get(outermost)
        start = _Start(
            call, question, chat_id, outermost, recipient, is_code, session, seq, bare.get("seq"), begins_anew
        )
        outer = filter(None, map(self._unanswered.get, self._calls_around(seq)))
        start.outer_calls = tuple(one.first_seq for one in outer)
        if record.get("repeats") in ended:  # its process knew which of the equal ones were settled
            ended = {record["repeats"]}
        if earlier := self.find(agent, tool, arguments, call_id, any_id, session, ended, is_nested=is_nested):
            replaced = self._unanswered.pop(earlier.seq)
            start.first_seq = replaced.first_seq
            if record.get("not_run"):  # a crash may keep its result from being logged again
                start.outcome, start.has_stood_in = replaced.outcome, replaced.outcome is not None
                start.begins_anew |= is_nested and replaced.begins_anew
        self._unanswered[seq] = start

    def end_process(self) -> None:
        for start in self._unanswered.values():
            start.is_running, start.open_chat = False, None
            start.is_left_over = start.outermost_chat is not None or start.bare_turn is not None
        self._last_sent = {None: [start for starts in self._last_sent.values() for start in starts]}

    def _state_saved(self, owner: str, chat_id: str | None, book: HistoryBook) -> None:
        """A team goes on from its saved state, and so must not repeat the tools that it ran since."""
        for start in list(self._unanswered.values()):
            is_anothers = start.session and start.session.agent == owner and start.outermost_chat != chat_id
            is_its_own = is_within(start.call.agent, owner) and not is_anothers
            is_a_guests = start.recipient == owner and chat_id in (None, start.outermost_chat)
            has_returned = not (start.open_chat or start.question or start.is_awaited_in(book))
            if (
                start.is_answered
                and (is_its_own or (is_a_guests and has_returned))
                and not start.is_left_over
            ):
                self.forget(start.call)

    def made_anew(self, message: Message, clean: Clean) -> None:
        """A reply may hold the very same code, or call with the same ID, for a new task."""
        self._last_sent.pop(None, None)
        ids = {key.id for key, _ in tool_parts(message).calls}
        for start in list(self._unanswered.values()):
            is_again = start.is_asked_for_in(message, clean) if start.is_code else start.call.call_id in ids
            if start.outcome and is_again and not (start.question or start.begins_anew):
                self.forget(start.call)

    def bare_turn_ended(self, end: Record) -> None:
        """A whole one goes by as a chat does, though not for a team that its agent is a member of."""
        for start in list(self._unanswered.values()):
            has_gone_by = "stopped" not in end and start.recipient == end["owner"] and not start.question
            if start.is_answered and (has_gone_by or start.bare_turn == end["of"]):
                self.forget(start.call)

    def _chat_ended(self, end: Record, book: HistoryBook) -> None:
        """A result that no history waits for has gone to whatever code called the tool."""
        self._outermost.pop(end["chat_id"], None)
        self._recipients.pop(end["chat_id"], None)
        self._last_sent.pop(end["chat_id"], None)
        for start in list(self._unanswered.values()):
            if start.open_chat == end["chat_id"]:
                start.open_chat = None
            if start.outermost_chat != end["chat_id"] or start.bare_turn:
                continue
            if "error" in end:
                start.is_left_over = True
            elif start.is_answered and not (start.question or start.is_awaited_in(book)):
                self.forget(start.call)

    def sent(
        self, agent: str, message: Message, chat_id: str | None = None, question: Question | None = None
    ) -> None:
        """A call is dealt with only once its result has been sent, in a chat that a resume goes on with."""
        results, sent = tool_parts(message).results, []
        for start in [one for one in self._unanswered.values() if not (one.begins_anew and one.outcome)]:
            call = start.call
            is_answered = start.is_at_hand_in(chat_id, question) and any(
                (key.legacy and not call.call_id and key.id == call.tool)
                or (call.agent == agent and key.id == (call.call_id or ""))
                for key in results
            )
            # The executor's first message in a nested chat that begins anew is no result.
            has_ended = start.got_the_error if start.begins_anew else not start.is_running
            if is_answered or (start.is_code and has_ended and call.agent == agent):
                self.forget(call)
                sent.append(start)
        if chat_id and sent:
            self._last_sent[chat_id] = sent

    def loaded(self, message: Message, clean: Clean = str) -> None:
        """Each of the old ones that a group is given, in order. A later one may open a call again."""
        settled = self._last_sent.setdefault(None, [])
        for start in list(self._unanswered.values()):
            if not (start.question or start.begins_anew or start.open_chat) and start.is_answered_in(message):
                self.forget(start.call)
                settled.append(start)
        for start in [one for one in settled if one.is_asked_for_in(message, clean)]:
            settled.remove(start)
            start.open_chat, start.was_taken_back = None, True
            self._unanswered[start.call.seq] = start

    def was_taken_back(self, call: InterruptedCall) -> bool:
        return self._unanswered[call.seq].was_taken_back

    @property
    def interrupted(self) -> list[InterruptedCall]:
        return [start.call for start in self._unanswered.values() if start.outcome is None]

    def contents(self) -> list[Any]:
        return [[one.call.arguments, one.outcome and one.outcome.body] for one in self._unanswered.values()]

    def find(
        self,
        agent: str,
        tool: str,
        arguments: Any,
        call_id: str | None,
        any_id: bool,
        session: Session | None,
        among: Container[int] | None = None,
        clean: Clean = str,
        is_nested: bool = False,
    ) -> InterruptedCall | None:
        """A chat that `is_nested` begins anew on any host, so there a guarded call may have a new ID."""
        for start in sorted(self._unanswered.values(), key=attrgetter("first_seq")):
            call = start.call
            if not fits(start.session, session) or (among is not None and call.seq not in among):
                continue
            is_same = (call.agent, call.tool) == (agent, tool) and _are_same(call.arguments, arguments, clean)
            may_have_a_new_id = any_id or (is_nested and start.begins_anew and not start.got_the_error)
            if is_same and (may_have_a_new_id or call.call_id == call_id):
                return call
        return None

    def outcome_for(
        self, call: InterruptedCall, failed: Callable[[str], Outcome], is_in_doubt: bool
    ) -> Outcome:
        """What stands in for running the tool a second time, or for a call that may be another."""
        if (outcome := self._unanswered[call.seq].outcome) and is_in_doubt:
            text = (
                f"{call.tool} is not run: redact has hidden whether it repeats a call from before the resume"
            )
            warnings.warn(text, RuntimeWarning, stacklevel=2)
            return failed(_IN_DOUBT.format(as_text(outcome.body.get("content"))))
        if outcome:
            self._forget_within(self._unanswered[call.seq])
            return outcome
        text = f"{call.tool} was interrupted, and is not run again: see run.interrupted_calls"
        warnings.warn(text, RuntimeWarning, stacklevel=2)
        body, fields, _ = failed(_INTERRUPTED)
        return Outcome(body, fields | {"interrupted": True})

    def text_for(self, call_id: str) -> str | None:
        """None if that call was never started."""
        start = next(
            (one for one in reversed(self._unanswered.values()) if one.call.call_id == call_id), None
        )
        if start is None:
            return None
        return as_text(start.outcome.body.get("content")) if start.outcome else _INTERRUPTED

    def forget_finished_of(self, owner: str, session: Session | None) -> None:
        """Those in chats that are over, of this agent or team, all within it, and all that it has run."""
        for start in list(self._unanswered.values()):
            was_run_by_it = start.recipient == owner
            is_its = (was_run_by_it or is_within(start.call.agent, owner)) and fits(start.session, session)
            is_its |= was_run_by_it and session is None  # an inner agent may have a session of its own
            if start.is_answered and is_its and not start.question and start.open_chat is None:
                self.forget(start.call)

    def forget_left_over_of_nested_chats(self, recipient: str) -> None:
        self._forget_nested(lambda start: start.is_left_over and start.recipient == recipient)

    def _forget_nested(self, is_settled: Callable[[_Start], bool]) -> None:
        for start in list(self._unanswered.values()):
            if start.begins_anew and start.outcome and is_settled(start):
                self.forget(start.call)

    def begins_anew(self, call: InterruptedCall) -> bool:
        return self._unanswered[call.seq].begins_anew

    def forget_answered(self, is_settled: Callable[[int], bool]) -> None:
        """It is asked about the record of each."""
        for seq, start in list(self._unanswered.items()):
            if start.is_answered and is_settled(seq):
                self.forget(start.call)

    def forget_started_at(self, seq: int) -> None:
        self._unanswered.pop(seq, None)

    def forget(self, call: InterruptedCall | None) -> None:
        if call and (start := self._unanswered.pop(call.seq, None)) and start.has_stood_in:
            self._forget_within(start)  # only now: after one more crash, the model may word it otherwise

    def _forget_within(self, outer: _Start) -> None:
        """Its result stands in for theirs too. After a failure the model may well try again."""
        if outer.outcome and not outer.outcome.fields.get("failed"):
            for seq, start in list(self._unanswered.items()):
                if start.outcome and outer.first_seq in start.outer_calls:
                    del self._unanswered[seq]


def _are_same(logged: Any, given: Any, clean: Clean) -> bool:
    """An older log may have tags, whose values `redact` did not see."""
    if not isinstance(logged, str):
        return bool(logged == given)
    return canonical_arguments(given) in map(canonical_arguments, (logged, clean(untagged(logged))))


def _ends_in_a_call(book: HistoryBook, agent: str) -> bool:
    histories = (history for (owner, _), history in book.histories.items() if owner == agent)
    return any(history and tool_parts(history[-1]).calls for history in histories)
