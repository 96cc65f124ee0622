"""Each model request is stored as its difference from an earlier one, which keeps a log linear."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..protocol.lists import Growing, difference, patched, same, snapshot
from ..protocol.messages import Message
from ..protocol.records.base import Record
from .journal import Journal

_MOST_HISTORIES = 16
_UNKNOWN = object()


class _Request(NamedTuple):
    seq: int
    messages: list[Message]
    parameters: Any
    parameters_body: int


# The request to build on, the pieces of the new one, and all its messages.
_Difference = tuple[_Request | None, list[Message | slice], list[Message]]


class RequestSeries:
    """One agent's latest requests for one purpose and peer. It may be given several histories in turn."""

    def __init__(self) -> None:
        self._recent: list[_Request] = []
        self._drafted: _Request | None = None

    @property
    def is_new(self) -> bool:
        return not self._recent

    def go_on_from(self, seq: int, messages: list[Message]) -> None:
        """A request of an earlier process."""
        self._recent.append(_Request(seq, messages, _UNKNOWN, 0))

    def fields(self, journal: Journal, messages: Sequence[Any], parameters: Any) -> Record:
        """The request must be the next record. Call `logged` once it is."""
        last, pieces, whole = self._continued(messages) or self._changed(list(map(_as_message, messages)))
        if last and same(parameters, last.parameters):
            parameters, body = last.parameters, last.parameters_body
        else:
            parameters, body = snapshot(parameters), journal.store_body({"content": parameters})
        fields: Record = {"body": body, "pieces": journal.store_pieces(pieces)}
        if last:
            fields["base"] = last.seq
        self._drafted = _Request(journal.count + 1, whole, parameters, body)
        return fields

    def logged(self) -> list[Message]:
        """Only now may a later request build on this one. Gives its messages as they were logged."""
        request, self._drafted = self._drafted, None
        assert request is not None
        del self._recent[:-_MOST_HISTORIES]
        self._recent.append(request)
        return request.messages

    def _continued(self, given: Sequence[Any]) -> _Difference | None:
        """The usual request is the last with a few messages more. A long list is costly even to copy."""
        if not (self._recent and self._recent[-1].messages):
            return None
        last = self._recent.pop()  # first, so that Ctrl-C leaves no request longer than it was logged
        whole, known = last.messages, len(last.messages)
        added = list(
            given[known:] if type(given) is Growing else map(snapshot, map(_as_message, given[known:]))
        )
        whole += added
        start = known - 1 if getattr(given, "known", 0) == known else 0
        if same(given[start:], whole[start:]) if start else same(given, whole):
            return last, [slice(0, known), *added], whole
        del whole[known:]
        self._recent.append(last)
        return None

    def _changed(self, given: list[Message]) -> _Difference:
        last = self._recent[-1] if self._recent else None
        for index, old in reversed(list(enumerate(self._recent))):
            if same(old.messages[-1:], given[len(old.messages) - 1 :][:1]):
                last = self._recent.pop(index)
                break
        earlier = last.messages if last else []
        pieces = [one if isinstance(one, slice) else snapshot(one) for one in difference(earlier, given)]
        return last, pieces, patched(earlier, pieces)


def _as_message(item: Any) -> Message:
    return item if isinstance(item, dict) else {"content": item}
