"""The rules for a model request, as it is after hooks, transforms and model contexts.

A request is logged as slices of an earlier one and new messages. Pairing is local, so only the places where
those pieces meet are judged, and a fault that a request inherits is not reported again.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from ..findings import Finding
from ..messages import CallKey
from ..providers import Provider, provider_for
from ..records.base import Record
from .older_requests import OlderRequests
from .pairing import Fault, Outline, Pairing

# Any request may be built on later, and a log does not say which will not be.
_MOST_MESSAGES_KEPT = 1_000_000
_OVERHEAD = 50  # of a request, counted as messages
_BLAME = {
    True: "The stored history is at fault",
    False: "The stored history is sound, so something between it and the model is at fault: "
    "a hook, a transform or a model context",
    None: "The log does not show what history the request was made from",
}
_Mark = tuple[str, CallKey]


@dataclass(slots=True)
class _Request:
    messages: list[Outline] = field(default_factory=list)
    reported: frozenset[_Mark] = frozenset()
    ids: set[CallKey] = field(default_factory=set)  # shared with all that build on it
    is_scattered: bool = False


class _Pieces:
    """A request's messages by their index, without putting the list together."""

    def __init__(self, record: Record, old: list[Outline], outline_of: Callable[[Record], Outline]) -> None:
        self.pieces: list[Outline | range] = []
        self.starts: list[int] = []
        self.count = 0
        self._old = old
        for stored in record["pieces"]:
            piece = outline_of(stored) if type(stored) is dict else range(len(old))[slice(*stored)]
            self.pieces.append(piece)
            self.starts.append(self.count)
            self.count += len(piece) if isinstance(piece, range) else 1

    def __getitem__(self, at: int) -> Outline:
        index = bisect_right(self.starts, at) - 1
        piece = self.pieces[index]
        return self._old[piece[at - self.starts[index]]] if isinstance(piece, range) else piece

    def new_calls(self) -> Iterator[CallKey]:
        return (key for piece in self.pieces if isinstance(piece, Outline) for key, _ in piece.parts.calls)

    def may_reuse_an_id(self, used: set[CallKey]) -> bool:
        new = list(self.new_calls())
        kept = sorted((piece.start, piece.stop) for piece in self.pieces if isinstance(piece, range))
        is_kept_twice = any(second[0] < first[1] for first, second in pairwise(kept))
        return is_kept_twice or len(set(new)) < len(new) or not used.isdisjoint(new)

    def around(self, seams: list[int]) -> list[range]:
        """Each reaches back to the call of any results before its seam, and on past any results after it."""
        windows: list[range] = []
        for seam in seams:
            done = windows[-1].stop if windows else 0
            if seam < done:
                continue
            first, last = max(seam - 1, 0), seam
            while first > 0 and first >= done and self[first].parts.results:
                first -= 1
            while last < self.count and self[last].parts.results:
                last += 1
            windows.append(range(windows.pop().start if first < done else first, min(last + 1, self.count)))
        return windows

    def faults_within(self, window: range, pairing: Pairing) -> list[Fault]:
        for at in window:
            pairing.add(at, self[at])
        if window.stop == self.count:
            pairing.end()
        return pairing.faults


def _is_scattered(request: _Pieces, base: _Request, provider: Provider) -> bool:
    """Whether a result may be far from its call, for a provider that allows that. Then nothing is local."""
    if provider.results_follow_at_once:
        return False
    windows = request.around([*request.starts, request.count])
    return base.is_scattered or any(request.faults_within(window, Pairing()) for window in windows)


class Requests:
    def __init__(self, outline_of: Callable[[Record], Outline]) -> None:
        self.older: OlderRequests | None = None
        self.repaired = self.unjudged = 0
        self._outline_of = outline_of
        self._requests: dict[int, _Request] = {}
        self._kept = 0

    def judge(self, record: Record) -> list[Finding]:
        if (base := self._base_of(record)) is None:
            return []
        faults = self._faults(record, base)
        return [self._finding(record, fault) for mark, fault in faults.items() if mark not in base.reported]

    def add(self, record: Record, has_findings: bool) -> None:
        self.repaired += "repairs" in record
        if (base := self._base_of(record)) is None:
            self.unjudged += 1
            return
        reported = frozenset(self._faults(record, base) if has_findings or base.reported else ())
        old, request = base.messages, _Pieces(record, base.messages, self._outline_of)
        provider = self._provider(record)
        is_scattered = _is_scattered(request, base, provider)
        if provider.never_reuses_ids:
            base.ids.update(request.new_calls())
        pieces, messages = request.pieces, []
        if old and pieces[:1] == [range(len(old))]:  # no writer builds again on one that it has continued
            self._forget(record["base"])
            pieces, messages = pieces[1:], old
        for piece in pieces:
            messages += old[piece.start : piece.stop] if isinstance(piece, range) else [piece]
        self._requests[record["seq"]] = _Request(messages, reported, base.ids, is_scattered)
        self._kept += len(messages) + _OVERHEAD
        while self._kept > _MOST_MESSAGES_KEPT and len(self._requests) > 1:
            self._forget(next(iter(self._requests)))

    def is_kept(self, seq: int) -> bool:
        """Whether one that builds on it would be judged as if it stood alone."""
        return self.older is None and seq in self._requests and not self._requests[seq].reported

    def _forget(self, seq: int) -> None:
        self._kept -= len(self._requests.pop(seq).messages) + _OVERHEAD

    def _base_of(self, record: Record) -> _Request | None:
        """None if it is no longer known, or if the slices add up to more than can be kept."""
        size = sum(max(piece[1] - piece[0], 0) for piece in record["pieces"] if type(piece) is not dict)
        if size > _MOST_MESSAGES_KEPT:
            return None
        return self._requests.get(record.get("base", 0)) if size else _Request()

    def _provider(self, record: Record) -> Provider:
        return provider_for(self.older.rules_for(record) if self.older else record.get("rules"))

    def _faults(self, record: Record, base: _Request) -> dict[_Mark, Fault]:
        provider, request = self._provider(record), _Pieces(record, base.messages, self._outline_of)
        opening = -1  # the first message that is a user's, or makes a call
        if provider.user_speaks_first:
            openers = (
                at for at in range(request.count) if request[at].role == "user" or any(request[at].parts)
            )
            opening = next(openers, -1)
        if not (provider.is_judged and request.count):
            windows = []
        elif _is_scattered(request, base, provider) or (
            provider.never_reuses_ids and request.may_reuse_an_id(base.ids)
        ):
            windows = [range(request.count)]
        else:
            windows = request.around(sorted({*request.starts, max(opening, 0), request.count}))
        faults: dict[_Mark, Fault] = {}
        for window in windows:
            for fault in request.faults_within(window, Pairing(provider, window.start <= opening)):
                if fault.rejection:
                    faults.setdefault((fault.kind, fault.part.key), fault)
        return faults

    def _finding(self, record: Record, fault: Fault) -> Finding:
        call_id, seq = fault.part.key.id, record["seq"]
        if self.older:
            is_stored = self.older.is_faulty_in_history(record, fault.part.key)
        else:
            is_stored = call_id in record["faulty_in_history"] if "faulty_in_history" in record else None
        text = fault.describe(lambda at: f"message {at + 1}")
        message = f"in {record['agent']}'s request, {text}. {_BLAME[is_stored]}"
        return Finding(code=fault.code, severity="warning", message=message, line=seq, events=(seq,))
