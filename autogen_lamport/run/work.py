"""Work whose outcome code cannot recompute: model calls, tools, code, people and summaries.

Each is logged before it starts and again when it ends. Callers hold the journal's lock.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from ..log.bodies import BodyReader
from ..protocol.errors import LamportError
from ..protocol.messages import Message
from ..protocol.records.base import Record
from ..protocol.values import describe, encode, safe_name
from .journal import Journal
from .stopping import Latch

_OUTCOME_FIELDS = (
    "whole",
    "error",
    "status",
    "failed",
    "missing",
    "exit_code",
    "choice",
    "remembered",
    "interrupted",
    "verdict",
)


class Outcome(NamedTuple):
    """What came back: a body, the result record's other fields, and what the work did besides."""

    body: Message
    fields: Record
    effects: Message = {}  # noqa: RUF012  (never changed in place)


def outcome_of(result: Record, bodies: BodyReader) -> Outcome:
    fields = {key: result[key] for key in _OUTCOME_FIELDS if key in result}
    return Outcome(bodies.message(result), fields, effects_of(result, bodies))


def effects_of(result: Record, bodies: BodyReader) -> Message:
    return bodies.message({"body": result["effects"]}) if "effects" in result else {}


@dataclass(eq=False, slots=True)
class Work:
    kind: str
    record: Record
    usage: list[Record] = field(default_factory=list)
    has_asked: bool = False  # a request has gone out for it
    answered_by: str = ""  # the model, as the server named it

    def add_usage(self, usage: Record, cached: bool) -> None:
        numbers = {
            key: usage.get(key) for key in ("prompt_tokens", "completion_tokens", "total_tokens", "cost")
        }
        entry: Record = {key: value if _is_amount(value) else 0 for key, value in numbers.items()}
        entry["total_tokens"] = entry["total_tokens"] or entry["prompt_tokens"] + entry["completion_tokens"]
        entry["model"] = safe_name(usage.get("model", ""))
        self.usage.append(entry | {"cached": True} if cached else entry)


def _is_amount(value: object) -> bool:
    if type(value) is int and 0 <= value < 2**53:
        return True
    return isinstance(value, (int, float)) and not isinstance(value, bool) and encode(value) == value


class WorkLog:
    def __init__(self, journal: Journal, latch: Latch) -> None:
        self._journal = journal
        self._latch = latch
        self._under_way: dict[Work, None] = {}

    def begin(self, kind: str, agent: str, chat_id: str | None, fields: Record) -> Work:
        work = Work(kind, self._journal.append(self._journal.draft_in(chat_id, kind, agent=agent, **fields)))
        self._under_way[work] = None
        return work

    def under_way(self, seq: int | None) -> Record | None:
        return next((work.record for work in self._under_way if work.record["seq"] == seq), None)

    def give_up(self) -> None:
        """For work that outlasts the run, such as the model call of a cancelled chat."""
        for work in list(self._under_way):
            self.finish(work, failure(LamportError("the run was closed before this ended")))

    @property
    def has_opaque_work(self) -> bool:
        """Whether any work is under way that a replay would serve instead of running."""
        return any(not work.record.get("transparent") for work in list(self._under_way))

    def forget_all(self) -> None:
        self._under_way.clear()

    def finish(self, work: Work, outcome: Outcome) -> None:
        journal = self._journal
        self._under_way.pop(work, None)
        fields = {"body": journal.store_body(outcome.body), **outcome.fields}
        if outcome.effects:
            fields["effects"] = journal.store_effects(outcome.effects)
        if work.usage:
            fields["usage"] = work.usage
        start = work.record
        journal.append(
            journal.draft_in(start.get("chat_id"), "result", agent=start["agent"], of=start["seq"], **fields)
        )
        for usage in work.usage:
            self._latch.spent(usage["total_tokens"], usage["cost"])


def failure(error: BaseException) -> Outcome:
    kind = type(error)
    fields: Record = {"error": safe_name(f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins."))}
    status = error.code if isinstance(error, SystemExit) else getattr(error, "status_code", None)
    if type(status) is int:
        fields["status"] = status
    return Outcome({"content": describe(error)}, fields)
