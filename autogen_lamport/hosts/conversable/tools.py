"""Tool runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ...protocol.diffs import same
from ...protocol.records import Record
from ...protocol.values import describe, safe_name
from ...run.work import Outcome
from .closing import CANCELLED
from .host import history_of
from .jobs import Job
from .member import Member


class ToolRun(Job):
    kind = "tool"

    def __init__(self, member: Member, /, func_call: Any, *_: Any, call_id: Any = None, **__: Any) -> None:
        super().__init__(member)
        self.agent = member.agent
        self._call = func_call if isinstance(func_call, Mapping) else {}
        self.tool = safe_name(self._call.get("name", ""))
        self.call_id = call_id or self._find_id()

    def _find_id(self) -> Any:
        """0.2 does not pass the ID on, so it is looked up in the message being answered."""
        turn = self.scope.turn
        messages = turn and (turn.messages or history_of(self.agent, turn.sender))
        last = messages[-1] if isinstance(messages, list) and messages else None
        made = last.get("tool_calls") if isinstance(last, Mapping) else None
        calls = [call for call in made if isinstance(call, Mapping)] if isinstance(made, list) else []
        identical = [call for call in calls if call.get("function") is self._call]
        found = identical or [call for call in calls if same(call.get("function"), self._call)]
        return found[0].get("id") if found else None

    def request(self) -> Record:
        fields = {
            "tool": self.tool,
            "body": self.session.journal.store_body({"content": self._call.get("arguments")}),
        }
        return fields | {"call_id": safe_name(self.call_id)} if self.call_id else fields

    def outcome(self, value: Any) -> Outcome:
        succeeded, returned = value if isinstance(value, tuple) and len(value) == 2 else (True, value)
        content = returned.get("content") if isinstance(returned, Mapping) else returned
        fields: Record = {} if succeeded else {"failed": True}
        if not succeeded and self.tool not in self.agent._function_map:
            fields["missing"] = self.tool
        return Outcome({"content": self._as_text(content)}, fields)

    def _as_text(self, content: Any) -> Any:
        """Classic returns the tool's own object, and makes text of it later, in one of two ways."""
        if in_a_pattern := getattr(self.agent, "_normalize_tool_content", None):
            return in_a_pattern(content)
        return content if content is None or isinstance(content, (str, list)) else describe(content)

    def cancelled(self) -> Any:
        self.note_in_turn(None)
        return self._returned(False, CANCELLED)

    def _returned(self, succeeded: bool, content: Any) -> tuple[bool, Record]:
        return succeeded, {"name": self._call.get("name", ""), "role": "function", "content": content}


def execute_function(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return ToolRun(member, *args, **kwargs).perform(lambda: original(*args, **kwargs))


async def a_execute_function(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return await ToolRun(member, *args, **kwargs).a_perform(lambda: original(*args, **kwargs))
