"""A call to a tool. One that a resumed log shows as started is never made a second time unasked."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

from ...protocol.records.base import Record
from ...protocol.values import decode, encode, safe_name
from ..call_log import LoggedCall
from ..host import Seat
from ..outcomes import Outcome
from ..publishing import PublishingHost
from ..stops import Halted
from ..unanswered_tools import InterruptedCall
from .guarded import GuardedCall


class CannotLoad(Exception):
    """The value holds what no log can store, such as a function."""


class ToolCall(GuardedCall):
    kind = "tool"

    def __init__(self, seat: Seat, tool: Any, arguments: Any, call_id: Any) -> None:
        super().__init__(seat)
        self.tool, self.arguments = safe_name(tool), arguments
        self.call_id = safe_name(call_id) if call_id else None

    @abstractmethod
    def returned(self, content: Any, failed: bool) -> Any:
        """The host's value for a result."""

    def request(self) -> Record:
        return {"tool": self.tool, **self.asking(self.arguments)} | (
            {"call_id": self.call_id} if self.call_id else {}
        )

    def load(self, outcome: Outcome) -> Any:
        return self.returned(outcome.body["content"], bool(outcome.fields.get("failed")))

    def failed(self, text: str) -> Outcome:
        return Outcome({"content": text}, {"failed": True})

    def refused(self) -> Any:
        self.note_in_turn(None)
        return self.returned(str(Halted()), True)

    def is_part_of(self, outer: LoggedCall) -> bool:
        return False

    def _loaded(self, outcome: Outcome) -> Any:
        try:
            return self.load(outcome)
        except CannotLoad as error:
            if self._is_served:
                raise self._recorder.outcomes.give_up(self.record, str(error)) from None
            return self.returned(outcome.body.get("content"), False)  # in a resumed run the text must do

    def _was_begun_before(self) -> bool:
        return self._earlier() is not None

    def _begin(self) -> None:
        if (earlier := self._earlier()) and (resumption := self._recorder.resumption):
            self._in_its_place = resumption.tools.outcome_for(earlier)
            if self.scope.ask or isinstance(self.seat.host, PublishingHost):
                resumption.tools.forget(earlier)
        super()._begin()

    def _earlier(self) -> InterruptedCall | None:
        resumption, journal = self._recorder.resumption, self._recorder.journal
        if resumption is None:
            return None
        # Where the turn that crashed begins anew, the model gives the same call another ID.
        any_id, stored = (
            isinstance(self.seat.host, PublishingHost),
            decode(encode(self.arguments, journal.masks.cleaner())),
        )
        among = self.scope.ask.unfinished if self.scope.ask else None
        earlier = resumption.tools.find(self.seat.name, self.tool, stored, self.call_id, any_id, among)
        if earlier is None or any_id or earlier in resumption.tools.interrupted:
            return earlier
        # Elsewhere it may make the same call, under the same ID, anew.
        made = [
            call
            for calls in journal.rules.tool_calls.open.values()
            for call in calls
            if call.key.id == self.call_id
        ]
        return (
            None if any(call.made.clock and call.made.seq > resumption.last_seq for call in made) else earlier
        )
