"""Work whose outcome code cannot recompute: model calls, tools, code, people and summaries.

Each is logged before it starts and again when it ends. Callers hold the journal's lock.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..log.bodies import BodyReader
from ..protocol.diffs import difference, patched, same, snapshot
from ..protocol.errors import LamportError
from ..protocol.messages import Message
from ..protocol.records import Record
from ..protocol.values import describe, encode, safe_name
from .journal import Journal
from .stopping import Latch

_MOST_HISTORIES = 16
_OUTCOME_FIELDS = (
    "whole",
    "error",
    "status",
    "failed",
    "missing",
    "exit_code",
    "choice",
    "remembered",
    "verdict",
)


class Outcome(NamedTuple):
    """What came back: a body, and the result record's other fields."""

    body: Message
    fields: Record


def outcome_of(result: Record, bodies: BodyReader) -> Outcome:
    return Outcome(bodies.message(result), {key: result[key] for key in _OUTCOME_FIELDS if key in result})


@dataclass(eq=False, slots=True)
class Work:
    kind: str
    record: Record
    usage: list[Record] = field(default_factory=list)
    has_asked: bool = False  # a request has gone out for it

    def add_usage(self, usage: Record, cached: bool) -> None:
        numbers = {
            key: usage.get(key) for key in ("prompt_tokens", "completion_tokens", "total_tokens", "cost")
        }
        entry: Record = {key: value if _is_amount(value) else 0 for key, value in numbers.items()}
        entry["model"] = safe_name(usage.get("model", ""))
        self.usage.append(entry | {"cached": True} if cached else entry)


def _is_amount(value: object) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool) and encode(value) == value


class _Request(NamedTuple):
    seq: int
    messages: list[Message]
    parameters: Any
    parameters_body: int


class WorkLog:
    def __init__(self, journal: Journal, latch: Latch) -> None:
        self._journal = journal
        self._latch = latch
        self._last_requests: dict[Hashable, list[_Request]] = {}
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

    def request_fields(self, series: Hashable, messages: Sequence[Any], parameters: Any) -> Record:
        """A model request as its difference from the last of its series. It must be the next record."""
        given = [message if isinstance(message, dict) else {"content": message} for message in messages]
        journal, recent = self._journal, self._last_requests.setdefault(series, [])
        # One agent may be given several histories in turn.
        continued = (
            old for old in reversed(recent) if same(old.messages[-1:], given[len(old.messages) - 1 :][:1])
        )
        last = next(continued, None)
        if last:
            recent[:] = [old for old in recent if old is not last]
        last = last or (recent[-1] if recent else None)
        earlier = last.messages if last else []
        pieces = [
            piece if isinstance(piece, slice) else snapshot(piece) for piece in difference(earlier, given)
        ]
        if last and same(parameters, last.parameters):
            parameters, body = last.parameters, last.parameters_body
        else:
            parameters, body = snapshot(parameters, 20), journal.store_body({"content": parameters})
        fields: Record = {"body": body, "pieces": journal.store_pieces(pieces)}
        if last:
            fields["base"] = last.seq
        recent[:] = [
            *recent[-_MOST_HISTORIES:],
            _Request(journal.count + 1, patched(earlier, pieces), parameters, body),
        ]
        return fields

    def finish(self, work: Work, outcome: Outcome) -> None:
        journal = self._journal
        self._under_way.pop(work, None)
        fields = {"body": journal.store_body(outcome.body), **outcome.fields}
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
