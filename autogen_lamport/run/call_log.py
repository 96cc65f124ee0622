"""Each call is logged before it starts and again when it ends. Callers hold the journal's lock."""

from __future__ import annotations

from typing import Any, ClassVar

from ..protocol.errors import LamportError
from ..protocol.records.base import Record
from ..protocol.usage import TOKENS
from ..protocol.values import encode, safe_name
from .journal import Journal
from .outcomes import Outcome, failure
from .stop_signal import StopSignal

_GIVEN_UP = failure(LamportError("the run was closed before this ended"))


class LoggedCall:
    kind: ClassVar[str]
    record: Record  # of its start
    arguments: Any = None  # of a tool, or code's blocks
    call_id: str | None = None  # of a tool's
    outer: LoggedCall | None = None
    can_be_cut = may_read_the_console = False

    def __init__(self) -> None:
        self.usage: list[Record] = []

    def cut_short(self) -> None:
        """Called under the lock, from any thread."""

    def count_unfinished(self) -> None:
        """Adds the usage of one that was left in the middle."""

    def shown_to_the_model(self, outcome: Outcome) -> Any:
        """Of a tool's result, for telling whether it repeats another."""
        return outcome.body.get("content")

    def streamed_so_far(self) -> Record:
        """As effects."""
        return {}

    def evidence(self) -> Record:
        """More fields for its record, if the rules find fault with that."""
        return {}

    def add_usage(self, usage: Record, cached: bool) -> None:
        numbers = {key: usage.get(key) for key in (*TOKENS, "cost")}
        entry: Record = {key: value if _is_amount(value) else 0 for key, value in numbers.items()}
        entry["total_tokens"] = entry["total_tokens"] or entry["prompt_tokens"] + entry["completion_tokens"]
        entry["model"] = safe_name(usage.get("model", ""))
        self.usage.append(entry | {"cached": True} if cached else entry)


def _is_amount(value: object) -> bool:
    if type(value) is int:
        return 0 <= value < 2**53
    return (
        isinstance(value, (int, float)) and type(value) is not bool and value >= 0 and encode(value) == value
    )


class CallLog:
    def __init__(self, journal: Journal, stop_signal: StopSignal) -> None:
        self._journal = journal
        self._stop_signal = stop_signal
        self._under_way: dict[LoggedCall, None] = {}

    def begin(self, call: LoggedCall, agent: str, chat_id: str | None, fields: Record) -> None:
        record = self._journal.draft_in(chat_id, call.kind, {"agent": agent, **fields})
        if findings := self._journal.rules.judge(record):
            record |= call.evidence()
        call.record = self._journal.append(record, None if findings else [])
        self._under_way[call] = None

    def under_way(self, seq: int | None) -> Record | None:
        return next((call.record for call in self._under_way if call.record["seq"] == seq), None)

    @property
    def are_all_over(self) -> bool:
        return not self._under_way

    def give_up(self) -> None:
        """For one that outlasts the run, such as the model call of a cancelled chat."""
        for call in list(self._under_way):
            call.count_unfinished()
            self.finish(call, _GIVEN_UP._replace(effects=call.streamed_so_far()))

    def cut_short(self) -> None:
        """Only the innermost, so that those around them can make use of what they give."""
        around = {call.outer for call in self._under_way}
        for call in [call for call in self._under_way if call.can_be_cut and call not in around]:
            call.cut_short()

    @property
    def has_opaque_calls(self) -> bool:
        """Whether any call is under way that a replay would serve instead of running."""
        return any(not call.record.get("transparent") for call in list(self._under_way))

    def is_the_console_taken(self) -> bool:
        return any(call.may_read_the_console for call in list(self._under_way))

    def forget_all(self) -> None:
        self._under_way.clear()

    def finish(self, call: LoggedCall, outcome: Outcome) -> None:
        journal = self._journal
        self._under_way.pop(call, None)
        fields = {"body": journal.store_body(outcome.body), **outcome.fields}
        if outcome.effects:
            fields["effects"] = journal.store_effects(outcome.effects)
        if call.usage:
            fields["usage"] = call.usage
        start = call.record
        journal.append(
            journal.draft_in(
                start.get("chat_id"), "result", {"agent": start["agent"], "of": start["seq"], **fields}
            )
        )
        if outcome[:2] == _GIVEN_UP[:2]:  # nothing is left to stop, and a resume counts it from the log
            return
        for usage in call.usage:
            self._stop_signal.spent(usage["total_tokens"], usage["cost"])
        if call.kind == "tool":
            self._stop_signal.tool_ran(start, call.arguments, call.shown_to_the_model(outcome))
