"""A tool, or code. It may wait for approval, and is never run a second time unasked after a crash."""

from __future__ import annotations

import asyncio
from abc import abstractmethod
from collections.abc import Generator
from concurrent.futures import Future
from functools import cached_property
from typing import Any

from ...protocol.errors import LamportError
from ...protocol.records.base import Record
from ...protocol.values import encode
from ..approvals import is_guarded, misspelling_of
from ..approvers import ask_approver
from ..finished_calls import logged_arguments
from ..outcomes import Outcome
from ..publishing import PublishingHost
from ..resuming import Resumption
from ..stops import CUT_SHORT, Stop
from ..unanswered_tools import InterruptedCall
from .call import Call, Wait


class GuardedCall(Call):
    tool: str
    can_be_cut = True
    _request: Record | None = None
    _is_withdrawn = False
    _stopped_by: Stop | None = None

    @abstractmethod
    def failed(self, text: str) -> Outcome:
        """What the log keeps, and `load` is given, in the place of its result."""

    def so_far(self, items: list[Any]) -> Outcome:
        return self.failed(CUT_SHORT)

    @cached_property
    def is_guarded(self) -> bool:
        """A replay follows its recording, and needs no function. A call that was held stays so."""
        recorder = self._recorder
        with recorder.journal as journal, journal.lock:
            recorded = recorder.outcomes.recorded_next(self.seat.name, self.scope.chat_id)
            was_held = recorder.approvals.left_waiting(
                self.seat.name, self.scope.chat_id, self.tool, self.arguments
            )
        if was_held or (recorded and recorded["kind"] == "approval_request"):
            return True
        if is_guarded(recorder.options.approve, self.seat.name, self.tool, self.arguments):
            return True
        if recorder.outcomes.is_live and (name := misspelling_of(self.tool, recorder.options.approve)):
            self.warn_once(
                f'{self.tool} runs without approval: `approve` has "{name}", which is spelt otherwise'
            )
        return False

    def withdraw(self) -> None:
        """The host has been told to cancel the call. One that is still waiting is denied."""
        self._is_withdrawn = True
        with self._recorder.journal as journal, journal.lock:
            if self._request:
                self._recorder.approvals.wake(self._request["approval_id"])

    def asking(self, content: object) -> Record:
        """The very body that was approved, so that the chain shows it even once that is erased."""
        return {"body": self._request["body"]} if self._request else super().asking(content)

    def evidence(self) -> Record:
        return {"not_run": True} if self._in_its_place or self._is_known else {}

    def _was_begun_before(self) -> bool:
        return self._earlier() is not None

    def _begin(self, **fields: int) -> None:
        if (earlier := self._earlier()) and (resumption := self._recorder.resumption):
            fields["repeats"] = earlier.seq
            self._in_its_place = resumption.tools.outcome_for(
                earlier, self.failed, self._may_differ_from(earlier)
            )
            # Otherwise it is forgotten once it has been sent.
            is_for_a_history = earlier in resumption.tools.interrupted or any(
                call.key.id in (self.call_id, self.tool)
                for call in self._recorder.journal.rules.tool_calls.all_open()
            )
            if (
                self.scope.ask
                or self.kind == "code"
                or (self._is_nested and resumption.tools.begins_anew(earlier))
                or isinstance(self.seat.host, PublishingHost)
                or not (is_for_a_history and earlier.call_id == self.call_id)
            ):
                resumption.tools.forget(earlier)
        super()._begin(**fields)

    def _may_differ_from(self, earlier: InterruptedCall) -> bool:
        """Where all that they are known to share is what `redact` has left of their arguments."""
        masks = self._recorder.journal.masks
        if not masks.redacts or self.scope.ask or (self.call_id and earlier.call_id == self.call_id):
            return False
        return bool(encode(self.arguments, masks.clean) != encode(self.arguments, masks.without_secrets))

    @property
    def _is_nested(self) -> bool:
        return bool(self.scope.chat and self.scope.chat.nested)

    def _earlier(self) -> InterruptedCall | None:
        resumption, journal = self._recorder.resumption, self._recorder.journal
        if resumption is None:
            return None
        # Where the turn that crashed begins anew, the model gives the same call another ID.
        any_id = isinstance(self.seat.host, PublishingHost)
        among = self.scope.ask.unfinished if self.scope.ask else None
        earlier = resumption.tools.find(
            self.seat.name,
            self.tool,
            logged_arguments(self),
            self.call_id,
            any_id,
            self.scope.session,
            among,
            journal.masks.clean,
            self._is_nested,
        )
        if earlier and resumption.tools.was_taken_back(earlier) and self._ran_in_the_recording():
            return None
        if earlier is None or any_id or earlier in resumption.tools.interrupted:
            return earlier
        if self._is_nested and resumption.tools.begins_anew(earlier):
            return earlier
        return None if self._is_made_anew(resumption) else earlier

    def _is_made_anew(self, resumption: Resumption) -> bool:
        """Under the same ID."""
        calls = self._recorder.journal.rules.tool_calls.all_open()
        made = {call.made.seq for call in calls if call.key.id == self.call_id and call.made.clock}
        anew = {seq for seq in made if seq > resumption.last_seq}
        return bool(anew) and (not anew <= resumption.restoring_sends or self._ran_in_the_recording())

    def _ran_in_the_recording(self) -> bool:
        """Earlier releases took a call in messages that were loaded for a new one."""
        recorded = self._recorder.outcomes.recorded_next(self.seat.name, self.scope.chat_id)
        return recorded is not None and not recorded.get("not_run")

    def _cleared(self) -> Generator[Wait, None, None]:
        recorder = self._recorder
        if self._in_its_place or not (
            (recorder.options.approve or recorder.outcomes.paces or recorder.approvals.open)
            and self.is_guarded
        ):
            yield from super()._cleared()
            return
        approvals, signal, key, state = recorder.approvals, recorder.stop_signal, "", None
        woken, withdrawn = Future[None](), Future[None]()
        for future in (woken, withdrawn):  # so that no waiter can cancel it
            future.set_running_or_notify_cancel()
        try:
            with recorder.journal as journal, journal.lock:
                if self.scope.cancel_if_stopped(self.kind, self.seat):
                    return
                request = self._request = approvals.request(
                    self.seat.name, self.scope.chat_id, self.tool, self.arguments, self.call_id
                )
                self.scope, key = self.scope.for_record(request), request["approval_id"]
                approvals.waits[key], state = woken, approvals.open[key]
                signal.waiters.add(self._stop_the_wait)
                is_recorded = recorder.outcomes.serve_decision(request)
                pending = None if state.decision or self._is_withdrawn else approvals.shown(key)
            if pending and is_recorded:
                yield Wait(request)
            elif pending and not woken.done():
                if recorder.options.approver:
                    loop = None if self._blocks else asyncio.get_running_loop()
                    ask_approver(recorder, pending, loop, withdrawn)
                self._warn_if_blocking()
                yield Wait(woken, recorder.options.approval_timeout)
            with self.scope.inner(), journal, journal.lock:
                self._act_on_the_decision(request, is_recorded)
        finally:
            # The callback itself may have given somebody's decision, and have more to do.
            if not (state and "by" in (state.decision or ())):
                withdrawn.set_result(None)
            if key in approvals.waits:
                del approvals.waits[key]
                signal.waiters.discard(self._stop_the_wait)

    def _stop_the_wait(self) -> None:
        assert self._request
        self._stopped_by = self._recorder.stop_signal.current
        self._recorder.approvals.wake(self._request["approval_id"])

    def _warn_if_blocking(self) -> None:
        if self._blocks and asyncio._get_running_loop() and not self._recorder.options.approver:
            self.warn_once(
                f"{self.tool} waits for approval in sync code on an event loop's thread, which blocks that "
                "loop: use a_initiate_chat and async nested chats, or run the chat with asyncio.to_thread"
            )

    def _act_on_the_decision(self, request: Record, is_recorded: bool) -> None:
        recorder, key = self._recorder, request["approval_id"]
        approvals, journal = recorder.approvals, recorder.journal
        state = approvals.open.get(key)
        if journal.closed or (state and state.left_at):
            error = LamportError(
                f"{self.tool} was waiting for approval when its chat or run ended, and has not run"
            )
            if self.scope.turn:
                self.scope.turn.abandoned = error
            raise error
        journal.require_open()
        if self.scope.cancel_if_stopped(self.kind, self.seat):
            return
        if state is None:  # by a stop that has been cleared since
            if self.scope.chat:
                self.scope.chat.stopped_by = self._stopped_by
            journal.append(
                journal.draft_in(
                    self.scope.chat_id, "cancelled", {"agent": self.seat.name, "what": self.kind}
                )
            )
            return
        if not state.decision and is_recorded:
            raise recorder.outcomes.lacks_decision(request)
        if not state.decision:
            seconds = recorder.options.approval_timeout
            why = (
                "the call was cancelled"
                if self._is_withdrawn
                else f"nobody decided within {seconds:g} seconds"
            )
            approvals.log_decision(key, False, None, why)
        assert state.decision
        if not state.decision["approved"]:
            self._in_its_place = self.failed(approvals.denial(state.decision))
        self._begin()
