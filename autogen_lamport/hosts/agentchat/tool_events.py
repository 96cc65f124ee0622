"""Tells a tool event from the changed copy that a subclass or a wrapper shows in its place."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any

from autogen_agentchat.messages import ToolCallRequestEvent


@dataclass(eq=False, slots=True)
class _Original:
    message_id: str  # of its send
    is_a_request: bool
    call_ids: set[str]
    event_ids: set[str]  # with those of its copies
    shown: set[tuple[Hashable, str]] = field(default_factory=set)  # by which method, and about which call


class ToolEvents:
    """Those of a turn and of the turns within it. Each method may show each call, and each result, once."""

    def __init__(self) -> None:
        self._originals: list[_Original] = []
        self._open: set[str] = set()  # the turn's own calls

    def pass_on(self, event: Any, method: Hashable) -> None:
        for original in self._originals:
            if event.id in original.event_ids:
                original.shown.update((method, call_id) for call_id in _about(event)[1])

    def replaced_by(self, event: Any, method: Hashable) -> str | None:
        """The `message_id` of one about the same calls that this method has kept back, if any."""
        is_a_request, call_ids = _about(event)
        if not is_a_request and call_ids & self._open:
            return None
        shown = {(method, call_id) for call_id in call_ids}
        for original in reversed(self._originals):
            is_alike = original.is_a_request == is_a_request and call_ids <= original.call_ids
            if is_alike and shown.isdisjoint(original.shown):
                original.event_ids.add(event.id)
                original.shown |= shown
                return original.message_id
        return None

    def add(self, event: Any, message_id: str, method: Hashable, around: Iterable[ToolEvents]) -> None:
        is_a_request, call_ids = _about(event)
        self._open = self._open | call_ids if is_a_request else self._open - call_ids
        original = _Original(message_id, is_a_request, call_ids, {event.id})
        for events in (self, *around):
            events._originals.append(original)
        self.pass_on(event, method)


def _about(event: Any) -> tuple[bool, set[str]]:
    if isinstance(event, ToolCallRequestEvent):
        return True, {call.id for call in event.content}
    return False, {result.call_id for result in event.content}
