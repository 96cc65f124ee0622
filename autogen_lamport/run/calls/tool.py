"""A call to a tool."""

from __future__ import annotations

import json
from abc import abstractmethod
from typing import Any

from ...protocol.errors import LamportError
from ...protocol.records.base import Record
from ...protocol.values import encode, safe_name, untagged
from ..call_log import LoggedCall
from ..host import Seat
from ..outcomes import Outcome
from ..stops import Halted
from .guarded import GuardedCall


def as_json_text(arguments: Any) -> str:
    """For a host that has parsed them already."""
    return untagged(json.dumps(encode(arguments), ensure_ascii=False))


class CannotLoad(Exception):
    """The value holds what no log can store, such as a function."""


class ToolCall(GuardedCall):
    kind = "tool"
    raises_its_own_errors = False  # as against those of whatever runs it, which leave its outcome unknown

    def __init__(self, seat: Seat, tool: Any, arguments: Any, call_id: Any) -> None:
        super().__init__(seat)
        self.tool, self.arguments = safe_name(tool), arguments
        self.call_id = safe_name(call_id) if call_id else None

    @abstractmethod
    def returned(self, content: Any, failed: bool) -> Any:
        """The host's value for a result."""

    def request(self) -> Record:
        optional = {"call_id": self.call_id, "not_run": self._in_its_place is not None}
        given = {key: value for key, value in optional.items() if value}
        return {"tool": self.tool, **self.asking(self.arguments), **given}

    def load(self, outcome: Outcome) -> Any:
        return self.returned(outcome.body["content"], bool(outcome.fields.get("failed")))

    def dump_error(self, error: BaseException) -> Outcome:
        outcome = super().dump_error(error)
        is_ours = isinstance(error, LamportError) or Halted.caused(error)
        has_ended = self.raises_its_own_errors and isinstance(error, Exception) and not is_ours
        return outcome._replace(fields=outcome.fields | {"failed": True}) if has_ended else outcome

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
