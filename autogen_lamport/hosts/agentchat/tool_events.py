"""Tells a tool event from the changed copy that a subclass or a wrapper shows in its place."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from autogen_agentchat.messages import ToolCallRequestEvent


@dataclass(eq=False, slots=True)
class _Original:
    event: Any
    is_a_request: bool
    call_ids: set[str]
    event_ids: set[str]  # with those of its copies
    shown_by: set[Hashable]


class ToolEvents:
    """Those of a turn and of the turns within it. Each method that one passes through may show it once."""

    def __init__(self) -> None:
        self._originals: list[_Original] = []
        self._open: set[str] = set()  # the turn's own calls

    def pass_on(self, event: Any, method: Hashable) -> None:
        for original in self._originals:
            if event.id in original.event_ids:
                original.shown_by.add(method)

    def replaced_by(self, event: Any, method: Hashable) -> Any:
        """The one about the same calls that this method has kept back, if any."""
        is_a_request, call_ids = _about(event)
        if not is_a_request and call_ids & self._open:
            return None
        for original in reversed(self._originals):
            is_alike = original.is_a_request == is_a_request and call_ids <= original.call_ids
            if is_alike and method not in original.shown_by:
                original.event_ids.add(event.id)
                original.shown_by.add(method)
                return original.event
        return None

    def add(self, event: Any, method: Hashable, around: Iterable[ToolEvents]) -> None:
        is_a_request, call_ids = _about(event)
        self._open = self._open | call_ids if is_a_request else self._open - call_ids
        original = _Original(event, is_a_request, call_ids, {event.id}, {method})
        for events in (self, *around):
            events._originals.append(original)


def _about(event: Any) -> tuple[bool, set[str]]:
    if isinstance(event, ToolCallRequestEvent):
        return True, {call.id for call in event.content}
    return False, {result.call_id for result in event.content}
