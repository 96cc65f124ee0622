"""Rows for what a transcript folds away: each call's latency and usage, and a model's prompt."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from ..log.reader import Log
from ..log.repeats import is_an_earlier_answer
from ..protocol.errors import LamportError
from ..protocol.messages import Message, as_text
from ..protocol.records.base import Event
from ..protocol.records.kinds import CALLS
from ..protocol.usage import cost_of
from ..protocol.values import on_one_line
from .transcript import Row, Transcript


class CallRows:
    """Without `as_cost`, they leave the usage out."""

    def __init__(
        self, as_length: Callable[[float], str], as_cost: Callable[[float | None], str] | None
    ) -> None:
        self._as_length, self._as_cost = as_length, as_cost
        self._begun: dict[int, Event] = {}

    def rows(self, events: Iterable[Event]) -> Iterator[Row]:
        for event in events:
            if event.kind in CALLS:
                self._begun[event.seq] = event
            elif event.kind == "result" and (call := self._begun.pop(event.details["of"], None)):
                what = f"{call.details.get('tool', call.kind)} call #{call.seq}"
                facts = [self._as_length(max(event.time - call.time, 0)), *self._usage_of(event)]
                if "not_run" in call.details or is_an_earlier_answer(call, event):
                    facts = ["not run" if "not_run" in call.details else "an earlier answer"]
                yield Row(event, "call", 0, f"{what}: {', '.join(facts)}", event.agent)

    def _usage_of(self, result: Event) -> list[str]:
        if not (self._as_cost and (usage := result.details.get("usage"))):
            return []
        about = "about " if any("estimated" in one for one in usage) else ""
        return [
            f"{about}{sum(one['total_tokens'] for one in usage)} tokens",
            f"cost {self._as_cost(cost_of(usage))}",
        ]


def prompts_of(log: Log, transcript: Transcript, seq: int) -> list[Row]:
    """A row for each message that this model call was sent, or those that led to this row."""
    event = log.event(log.event(seq).details.get("of", seq) if log.event(seq).kind == "result" else seq)
    row = transcript.row_of.get(seq)
    own = (one for one in log.events if one.kind == "model" and row and row.event.agent in (None, one.agent))
    folded = (one for one in own if transcript.row_of.get(one.seq) is row)
    if not (calls := [event] if event.kind == "model" else list(folded)):
        raise LamportError(
            f"event {seq} is no model call, nor the answer to one: `show --usage` gives their numbers"
        )
    return [
        Row(call, "message", 0, whole_text(one), str(one.get("role", "user")))
        for call in calls
        for one in log.request(call)
    ]


def whole_text(message: Message) -> str:
    rest = [
        f"{key}: {on_one_line(value)}"
        for key, value in message.items()
        if value and key not in ("role", "content")
    ]
    return "\n".join(filter(None, [as_text(message.get("content")), *rest]))
