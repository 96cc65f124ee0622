"""What the rules remember of each stored body: only its IDs, so that memory does not grow with the text."""

from __future__ import annotations

from typing import Any

from ..messages import NO_TOOLS, ToolParts, is_blank, tool_parts
from ..records.base import Record
from .pairing import UNKNOWN, Outline, outline

_RESULT_ROLES = ("tool", "function")


class KnownBodies:
    def __init__(self) -> None:
        self.blank: set[int] = set()
        self._sdk_messages: dict[int, Outline] = {}
        self._parts: dict[int, ToolParts] = {}
        self._call_ids: dict[int, Any] = {}

    def learn(self, number: int, body: Record) -> None:
        if is_blank(body):
            self.blank.add(number)
        if len(body) > 1 or "content" not in body:
            if (parts := tool_parts(body)) is not NO_TOOLS:
                self._parts[number] = parts
            elif "tool_call_id" in body:
                self._call_ids[number] = body["tool_call_id"]
        elif isinstance(dumped := body["content"], dict) and dumped.get("role") == "assistant":
            self._sdk_messages[number] = outline("assistant", tool_parts(dumped))

    def tool_parts(self, record: Record) -> ToolParts:
        if (body := record.get("body", 0)) in self._parts:
            return self._parts[body]
        if "role" in record and record["role"] in _RESULT_ROLES:
            return tool_parts({**record, "tool_call_id": self._call_ids.get(body)})
        return NO_TOOLS

    def outline(self, stored: Record) -> Outline:
        return outline(stored.get("role"), self.tool_parts(stored))

    def outline_in_a_request(self, piece: Record) -> Outline:
        """An SDK's object is stored as a content with no role, and may have been erased."""
        known = self.outline(piece)
        return (
            known if "role" in piece or any(known.parts) else self._sdk_messages.get(piece["body"], UNKNOWN)
        )
