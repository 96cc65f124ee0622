"""All that an adapter may ask of a run. Each method is one step, and does nothing once the run is closed."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from ..protocol.errors import ReplayDivergence
from ..protocol.messages import CallKey, Message, split
from ..protocol.records.base import Record
from ..protocol.rules.approvals import matches
from .asking import Asking
from .call_log import LoggedCall
from .direct_messages import DirectMessages
from .host import UNATTACHED, Host, Seat
from .journal import CURRENT
from .outcomes import failure
from .place import Chat, Turn, set_to
from .publishing import PublishedMessages
from .replay.resumes import CutOff
from .stops import Stop

_NO_CONTEXT = nullcontext()
_NOT_RUN = "Not run: the conversation went on while this waited for approval."


class Scope(DirectMessages, PublishedMessages, Asking):
    __slots__ = ()

    # Order

    async def pace(self, seat: Seat | None = None) -> None:
        """Async code awaits this before each step that ticks a clock, so that a replay keeps its order."""
        if self.recorder.outcomes.paces:
            await self.pace_cut_off()
            await self.recorder.outcomes.a_wait(seat.name if seat else None)

    async def pace_cut_off(self) -> None:
        """And this before a turn or a chat begins, and before a chat ends."""
        if self.recorder.outcomes.paces and self.host.passes_cancellation_on:
            await self.recorder.outcomes.a_wait_if_cut_off()

    async def pace_cancellation(self, seat: Seat, error: BaseException | None = None) -> None:
        """On leaving a turn that the program's timeout may have cut off, unless the host passes that on."""
        # Before 3.11 a task cannot say that it is being cancelled. A recorded error is of a subclass.
        if sys.version_info >= (3, 11) or type(error) is not asyncio.CancelledError:
            await self.recorder.outcomes.a_wait_for_cancellation(seat.name)

    def outermost(self) -> AbstractContextManager[None]:
        """Around a chat or a turn. It may end that early and silently, where a recorded crash did."""
        return self.recorder.held_chat(self.is_outermost) if self.recorder.holds_chats else _NO_CONTEXT

    def held(self) -> Callable[[], None]:
        """For work that the host goes on with after its chat. Call what it gives once that is over."""
        return self.recorder.hold()

    def may_guard(self, tool: str) -> bool:
        approve = self.recorder.options.approve
        held = (request.record["tool"] for request in list(self.recorder.approvals.open.values()))
        return callable(approve) or matches(tool, approve or ()) or tool in held

    def maker_of(self, key: CallKey) -> str | None:
        """The log name of whoever made this open call."""
        with self.journal as journal, journal.lock:
            calls = journal.rules.tool_calls.all_open()
            return next((call.made.sender for call in calls if call.key == key), None)

    def results_of_held_calls(self, call_ids: list[str]) -> list[str] | None:
        """For a message's open calls, if the chat goes on without one left waiting for approval."""
        with self.journal as journal, journal.lock:
            if journal.closed or not self.recorder.approvals.is_left_unanswered(call_ids):
                return None
            resumption = self.recorder.resumption
            known = [resumption.tools.text_for(each) if resumption else None for each in call_ids]
        return [_NOT_RUN if text is None else text for text in known]

    def replacement_for(self, sender: str) -> str | None:
        """A text to send in the place of the message at hand. Its send must then be marked `edited`."""
        if not self.recorder.outcomes.paces:
            return None
        with self.journal as journal, journal.lock:
            return None if journal.closed else self.recorder.outcomes.edit_of_message(sender, self.chat_id)

    # Stops

    @property
    def stop(self) -> Stop | None:
        return self.recorder.stop_signal.current

    @property
    def failure(self) -> Exception | None:
        """Why the run cannot go on. The host may have swallowed it."""
        return self.journal.failure

    @property
    def repeats_a_crash(self) -> bool:
        """Whether the chats are being unwound where the recorded process died."""
        return isinstance(self.failure, CutOff)

    def cancel_if_stopped(self, what: str, seat: Seat) -> bool:
        """Whether a stop keeps `what` from happening. That is logged, and is also why the chat ends."""
        if not (self.recorder.stop_signal.current or self.recorder.outcomes.paces):
            return False
        with self.journal as journal, journal.lock:
            signal = self.recorder.stop_signal
            stop = None if journal.closed else signal.cancel_if_stopped(what, seat.name, self.chat_id)
        if stop and self.chat:
            self.chat.stopped_by = stop
        return stop is not None

    def end_by_the_stop(self, what: str, seat: Seat) -> None:
        """For a turn that it has cut short. The first in a chat logs that, and in a replay the same one."""
        with self.journal as journal, journal.lock:
            outcomes = self.recorder.outcomes
            recorded = outcomes.recorded_next(seat.name, self.chat_id)
            is_first = outcomes.is_live and self.chat is not None and not self.chat.stopped_by
        if is_first or (recorded and recorded["kind"] == "cancelled"):
            self.cancel_if_stopped(what, seat)

    def take_closing_reply(self) -> str | None:
        """The `stop_reply`, once for each stop, and only in a chat of its own that the stop has ended."""
        if self.chat and (self.chat.nested_in_its_host or self.chat.began_stopped):
            return None
        with self.journal as journal, journal.lock:
            return self.recorder.stop_signal.take_closing_reply()

    def as_logged(self, stop: Stop) -> Stop:
        return self.recorder.stop_signal.as_logged(stop)

    # Chats

    def begin_chat(
        self, names: tuple[str, str], sender: Any, recipient: Any, task: Iterable[object]
    ) -> Scope:
        """`task` gives the content of each message that it begins with, and only a replay reads it."""
        recorder, nested, in_its_host = self.recorder, self.nests_chats, bool(self.chat or self.turn)
        if self.call:
            self.call.can_be_cut = False
        if recorder.resumption and not nested:
            self.host.report_unmatched()
        if self.stop and not nested:
            recorder.stop_signal.warn_of_the_stop()
        with self.journal as journal, journal.lock:
            chat_id = recorder.outcomes.chat_id(names, self.chat_id, task)
            if chat_id is None:
                recorder.chats += 1
                chat_id = f"chat-{recorder.chats}"
            record = journal.draft("chat_start", chat_id=chat_id, sender=names[0], recipient=names[1])
            if not journal.closed:
                journal.append(record | {"parent": self.chat_id} if self.chat_id else record)
            chat = Chat(chat_id, sender, recipient, names[1], nested, self.stop is not None, in_its_host)
            return self._derived(chat, self.within)

    def end_chat(self, cause: str, summary: Any = None, **fields: Any) -> None:
        """A stop that has kept anything in the chat from happening is its cause instead."""
        assert self.chat
        if stop := self.chat.stopped_by:
            cause = "limit" if stop.limit else "stop"
        self._end(self.chat, {"cause": cause, **fields}, {"content": summary} if summary else None)

    def fail_chat(self, error: BaseException) -> None:
        assert self.chat
        self.chat.has_failed = True
        body, fields, _ = failure(error)
        try:
            self._end(self.chat, {"cause": "exception", "error": fields["error"]}, body)
        except ReplayDivergence:
            if isinstance(error, Exception):  # Ctrl-C stays Ctrl-C, and closing the run still raises this
                raise

    def _end(self, chat: Chat, fields: Record, body: Message | None) -> None:
        chat.is_over = True
        with self.inner(), self.journal as journal, journal.lock:
            if journal.usable and not chat.has_ended:
                chat.has_ended = True
                self.host.settle_chat(chat)
                self.recorder.stop_signal.chat_ended(chat.id)
                stored = {"body": journal.store_body(body)} if body else {}
                journal.append(journal.draft("chat_end", chat_id=chat.id, **fields, **stored))
                self.recorder.approvals.wake_the_ended()

    def select_speakers(self, manager: Seat, names: list[Any], by_chance: bool = False) -> list[Any]:
        """Gives the log names to go on with, or None for nobody. Chance is not asked twice in a replay."""
        with self.journal as journal, journal.lock:
            recorded = self.recorder.outcomes.recorded_next(manager.name, self.chat_id) if by_chance else None
            if recorded and recorded.get("by_chance"):
                names = [recorded["peer"]]
            names = list(names)
            for at in range(0 if journal.closed else len(names)):
                # Several may come from a set, whose order differs from process to process.
                recorded = self.recorder.outcomes.recorded_next(manager.name, self.chat_id)
                if recorded and recorded.get("peer") in names[at + 1 :]:
                    names.insert(at, names.pop(names.index(recorded["peer"], at)))
                record = journal.draft_in(self.chat_id, "speaker", {"agent": manager.name, "peer": names[at]})
                journal.append(record | {"by_chance": True} if by_chance else record)
        return names

    def may_give_turn_back(self, team: Seat) -> bool:
        """To a member that a stop has cut short. Earlier releases went on with the next speaker."""
        with self.inner(), self.journal as journal, journal.lock:
            recorded = self.recorder.outcomes.recorded_next(team.name, self.chat_id)
        return not recorded or "goes_on_with" in recorded

    # Turns

    def log_turn(self, seat: Seat, turn: Turn, asked: Message | None = None) -> None:
        """For one that may run beside others of the same agent or chat, which a replay must tell apart."""
        with self.journal as journal, journal.lock:
            if not journal.closed:
                fields: Record = {"body": journal.store_body(split(asked)[0])} if asked else {}
                if self.chat and self.chat.session and self.chat.session.agent == seat.name:
                    fields["session"] = self.chat.session.id
                fields |= {"bare": True} if turn.is_bare else {}
                turn.record = journal.append(
                    journal.draft_in(self.chat_id, "turn", {"agent": seat.name, **fields})
                )["seq"]

    def for_turn(self, turn: Turn) -> Scope:
        if self.call:  # it ends by itself once its agents have stopped, and with their histories whole
            self.call.can_be_cut = False
        return self._derived(self.chat, turn.record or self.within, turn)

    def for_call(self, call: LoggedCall) -> Scope:
        return self._derived(self.chat, call.record["seq"], self.turn, call)

    def for_record(self, record: Record) -> Scope:
        return self._derived(self.chat, record["seq"], self.turn, self.call)

    def may_reply(self, seat: Seat) -> bool:
        """Ticks the agent's clock, and says whether it may go on to work out its reply."""
        self.recorder.outcomes.wait(seat.name)
        with self.journal as journal, journal.lock:
            if not journal.closed:
                journal.append(journal.draft_tick("local", seat.name, self.chat_id, {"label": "reply"}))
            return not self.cancel_if_stopped("reply", seat)

    def reply(self, seat: Seat, message: Message | None, fields: Record, after_the_stop: bool = False) -> int:
        """Logs how the agent came by its reply. The number that it gives goes into the send's `reply`."""
        with self.journal as journal, journal.lock:
            if journal.closed:
                return 0
            if message and self.recorder.resumption:
                self.recorder.resumption.tools.made_anew(message, journal.masks.clean)
            stored = {} if message is None else journal.store(message)
            record = journal.draft_in(self.chat_id, "reply", {"agent": seat.name, **fields, **stored})
            seq: int = journal.append(self.recorder.guard.linked(record) if after_the_stop else record)["seq"]
            return seq


current_scope: Callable[[], Scope | None] = CURRENT.get


def innermost() -> Scope | None:
    """Raises within a chat that has outlived its run, and so would go live or unguarded."""
    scope = current_scope()
    return scope if scope and scope.host.is_in_force() else None


def scope_in(host: Host) -> Scope:
    scope = current_scope()
    if scope and scope.host is host:
        return scope
    if scope and scope.recorder is host.recorder and (host.joins_other_hosts or scope.host.joins_other_hosts):
        return Scope(
            host, host.journal, host.recorder, scope, None, scope.chat_id, scope.within, None, scope.call
        )
    top: Scope = host.top or Scope(host, host.journal, host.recorder)
    host.top = top
    return top


def unattached() -> AbstractContextManager[None]:
    """Around an agent that no run holds. Its calls are no run's, even on a client that it shares with one."""
    return set_to(UNATTACHED, True)
