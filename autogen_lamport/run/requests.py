"""Each model request is stored as its difference from an earlier one, which keeps a log linear."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..protocol.diffs import difference, patched, same, snapshot
from ..protocol.messages import Message
from ..protocol.records import Record
from .journal import Journal

_MOST_HISTORIES = 16


class _Request(NamedTuple):
    seq: int
    messages: list[Message]
    parameters: Any
    parameters_body: int


class RequestSeries:
    """One agent's latest requests for one purpose and peer. It may be given several histories in turn."""

    def __init__(self) -> None:
        self._recent: list[_Request] = []

    def fields(self, journal: Journal, messages: Sequence[Any], parameters: Any) -> Record:
        """The request must be the next record."""
        last, changes = self._changes(list(messages))
        pieces = [piece if isinstance(piece, slice) else snapshot(piece) for piece in changes]
        if last and same(parameters, last.parameters):
            parameters, body = last.parameters, last.parameters_body
        else:
            parameters, body = snapshot(parameters, 20), journal.store_body({"content": parameters})
        fields: Record = {"body": body, "pieces": journal.store_pieces(pieces)}
        if last:
            fields["base"] = last.seq
        del self._recent[:-_MOST_HISTORIES]
        whole = patched(last.messages if last else [], pieces)
        self._recent.append(_Request(journal.count + 1, whole, parameters, body))
        return fields

    def _changes(self, given: list[Any]) -> tuple[_Request | None, list[Any]]:
        """The request to build on, which is forgotten if this one continues it, and the difference."""
        recent = self._recent
        known = len(recent[-1].messages) if recent else 0
        if known and same(given[:known], recent[-1].messages):  # as usual, the last with a few messages more
            return recent.pop(), [slice(0, known), *map(_as_message, given[known:])]
        given = list(map(_as_message, given))
        for index, old in reversed(list(enumerate(recent))):
            if same(old.messages[-1:], given[len(old.messages) - 1 :][:1]):
                return recent.pop(index), difference(old.messages, given)
        return (recent[-1], difference(recent[-1].messages, given)) if recent else (None, given)


def _as_message(item: Any) -> Message:
    return item if isinstance(item, dict) else {"content": item}
