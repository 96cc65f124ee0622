"""What real histories say about tool calls. Users load, trim and edit them at any time, unseen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..messages import CallKey, ToolParts, tool_parts
from ..records.base import Record
from .tool_calls import Move, OpenCall, take_call

History = Sequence[Any]


class Evidence(NamedTuple):
    """A conversation as its two sides keep it, and the other histories that the sender can draw on."""

    receiver: History
    sender: History = ()
    elsewhere: Sequence[History] = ()


class _Summary(NamedTuple):
    open: list[OpenCall]
    calls: Counter[CallKey]
    results: Counter[CallKey]


def correction(evidence: Evidence, about: Iterable[CallKey]) -> Record:
    """The fields of a `correction` record, for a message that answers the calls in `about`."""
    receiver = _summarise(evidence.receiver)
    # Where the receiver's history was cleared in mid-call, the sender's still shows the call.
    still_open = receiver.open + [
        call
        for call in _summarise(evidence.sender).open
        if call.key not in receiver.calls and call.key not in receiver.results
    ]
    keys = list(dict.fromkeys(about))
    elsewhere = [_summarise(history) for history in evidence.elsewhere] if keys else []
    # IDs get reused, so what counts is whether the sender has seen one more often than the receiver.
    held = [
        key
        for key in keys
        if any(max(other.calls[key], other.results[key]) > receiver.results[key] for other in elsewhere)
    ]
    return {
        "open": [{**_stored(call.key), "tool": call.tool} for call in still_open],
        "about": [_stored(key) for key in keys],
        "answered": [_stored(key) for key in keys if key in receiver.results],
        "held": [_stored(key) for key in held],
    }


def open_calls(history: History) -> list[OpenCall]:
    return _summarise(history).open


def _summarise(history: History) -> _Summary:
    summary = _Summary([], Counter(), Counter())
    unplaced = Move(0, None, "", ToolParts())
    for message in list(history):
        if not isinstance(message, Mapping):
            continue
        parts = tool_parts(message)
        for key in parts.results:
            take_call(summary.open, key)
            summary.results[key] += 1
        for key, tool in parts.calls:
            summary.open.append(OpenCall(key, tool, unplaced))
            summary.calls[key] += 1
    return summary


def _stored(key: CallKey) -> Record:
    return {"id": key.id, "legacy": True} if key.legacy else {"id": key.id}
