"""Tool runs."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

from ...protocol.lists import same
from ...protocol.messages import Message
from ...protocol.records.base import Record
from ...protocol.values import describe
from ..port import Outcome, ToolCall, scope_in
from ..shared.patching import with_argument
from . import display, handoffs
from .internals import history_of
from .member import Member
from .reach import agents_held_by


class ToolRun(ToolCall):
    is_async = False

    def __init__(self, member: Member, /, func_call: Any, *_: Any, call_id: Any = None, **__: Any) -> None:
        self.agent, self._given_id = member.agent, call_id
        self._call = call = func_call if isinstance(func_call, Mapping) else {}
        self._as_given = dict(call)
        call_id = call_id or self._find_id(scope_in(member.host).turn)
        super().__init__(member, call.get("name", ""), call.get("arguments"), call_id)
        self._context = handoffs.context_of(self.agent)

    def made(self, original: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """The call is part of a history, which may have been edited while it waited for approval."""
        if not same(self._call, self._as_given):
            args, kwargs = with_argument(args, kwargs, 0, "func_call", self._as_given)
        return original(*args, **kwargs)

    def _find_id(self, turn: Any) -> Any:
        """0.2 does not pass the ID on, so it is looked up in the message being answered."""
        messages = turn and (turn.messages or history_of(self.agent, turn.sender))
        last = messages[-1] if isinstance(messages, list) and messages else None
        made = last.get("tool_calls") if isinstance(last, Mapping) else None
        calls = [call for call in made if isinstance(call, Mapping)] if isinstance(made, list) else []
        identical = [call for call in calls if call.get("function") is self._call]
        found = identical or [call for call in calls if same(call.get("function"), self._call)]
        return found[0].get("id") if found else None

    def request(self) -> Record:
        return super().request() | ({} if self.tool in self.agent._function_map else {"unregistered": True})

    def dump(self, value: Any) -> Outcome:
        succeeded, returned = value if isinstance(value, tuple) and len(value) == 2 else (True, value)
        content = returned.get("content") if isinstance(returned, Mapping) else returned
        fields: Record = {} if succeeded else {"failed": True}
        if not succeeded and self.tool not in self.agent._function_map:
            fields["missing"] = self.tool
        self._content, self._changed = content, handoffs.describe(self.agent, self._context, content)
        return Outcome({"content": self._as_text(content), **self._changed}, fields)

    def effects(self, value: Any) -> Message:
        return {} if value is None else handoffs.effects(self._content, self._changed, self.with_types)

    def succeeded(self) -> None:
        target = handoffs.unstorable_target(self._changed)
        if target and not handoffs.transfer_target(self.agent, self.tool):
            text = (
                f"{self.tool} returned a {target}, which a log cannot hold: a replay will need run_tools=True"
            )
            self.warn_once(text)

    def load(self, outcome: Outcome) -> Any:
        exact = self.exactly(outcome, {})
        if "content" in exact and not same(self._as_text(exact["content"]), outcome.body.get("content")):
            del exact["content"]  # such as a defaultdict, whose text names its factory
        return self.returned(
            handoffs.apply(self.agent, self.tool, outcome, exact), bool(outcome.fields.get("failed"))
        )

    def with_text(self, text: str, outcome: Outcome) -> Outcome:
        """It still sets its context variables, and hands over."""
        body: Message = outcome.body | {"content": text}
        if "handoff" in body:
            body["handoff"] = body["handoff"] | {"in_reply": True}
        return Outcome(body, {}, outcome.effects)

    def _as_shown(self) -> Record:
        arguments: Any = {}
        if self.tool in self.agent._function_map:
            try:
                arguments = json.loads(self.agent._format_json_str(self._call.get("arguments", "{}")))
            except (TypeError, ValueError):  # the result says so
                arguments = None
        arguments = arguments if isinstance(arguments, dict) else None
        return {"func_name": self._call.get("name", ""), "call_id": self._given_id, "arguments": arguments}

    def show_start(self, outcome: Outcome) -> None:
        if self.tool in self.agent._function_map and (call := self._as_shown())["arguments"] is not None:
            display.tool_begins(self.agent, self.is_async, **call)

    def show_end(self, outcome: Outcome, value: Any) -> None:
        if "cancelled" not in outcome.fields:
            display.tool_ends(self.agent, value[0], value[1]["content"], **self._as_shown())

    def agents_within(self) -> list[Any]:
        return agents_held_by(self.agent._function_map.get(self.tool))

    def _as_text(self, content: Any) -> Any:
        """Classic returns the tool's own object, and makes text of it later, in one of two ways."""
        if in_a_pattern := getattr(self.agent, "_normalize_tool_content", None):
            return in_a_pattern(content)
        return content if content is None or isinstance(content, (str, list)) else describe(content)

    def returned(self, content: Any, failed: bool) -> tuple[bool, Record]:
        return not failed, {"name": self._call.get("name", ""), "role": "function", "content": content}


def execute_function(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    run = ToolRun(member, *args, **kwargs)
    return run.perform(lambda: run.made(original, args, kwargs))


async def a_execute_function(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    run = ToolRun(member, *args, **kwargs)
    run.is_async = True
    return await run.a_perform(lambda: run.made(original, args, kwargs))
