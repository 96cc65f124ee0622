"""Tool runs."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Any

from autogen_core.tools import TextResultContent, ToolResult

from ...protocol.errors import LamportError
from ...protocol.messages import Message
from ...protocol.records.base import Record
from ..port import Halted, LoggedCall, Outcome, Seat, ToolCall, as_json_text, caller, innermost, is_json
from ..shared.patching import copy_with
from .member import AgentChatHost


class ToolRun(ToolCall):
    def __init__(
        self,
        seat: Seat,
        bench: Any,
        /,
        name: str,
        arguments: Any = None,
        cancellation_token: Any = None,
        *_: Any,
        call_id: Any = None,
        **__: Any,
    ) -> None:
        super().__init__(seat, name, as_json_text(arguments), call_id)
        self._bench, self._name = bench, name
        if cancellation_token and self.scope.may_guard(self.tool):
            cancellation_token.add_callback(self.withdraw)

    def is_part_of(self, outer: LoggedCall) -> bool:
        """A workbench may call its base class, or hand the call to another."""
        return bool(outer.record.get("tool") == self._name)

    def request(self) -> Record:
        return super().request() | ({"transparent": True} if self._runs_an_agent() else {})

    def _runs_an_agent(self) -> bool:
        """An agent or team keeps state of its own, so a replay runs it, and serves the calls within."""
        tools = getattr(self._bench, "_tools", ())
        return any(tool.name == self._name and hasattr(tool, "_task_runner") for tool in tools)

    def dump(self, value: Any) -> Outcome:
        return Outcome({"content": value.to_text()}, {"failed": True} if value.is_error else {})

    def effects(self, value: Any) -> Message:
        """The host's own dump, since an image is no data class."""
        if value is None or self.redacts:
            return {}
        is_told = value == self.returned(value.to_text(), value.is_error)
        return {} if is_told else {"result": value.model_dump()}

    def streamed(self, items: list[Any], value: Any) -> Message:
        return self.with_types(items) if items and not self._runs_an_agent() else {}

    def stream_again(self, outcome: Outcome) -> list[Any]:
        return list(self.exactly(outcome, []))

    def load(self, outcome: Outcome) -> Any:
        if "result" in outcome.effects:
            return ToolResult.model_validate(outcome.effects["result"])
        return super().load(outcome)

    def returned(self, content: Any, failed: bool) -> Any:
        return _result(self._name, content, failed)


def _result(name: str, text: str, is_error: bool) -> Any:
    return ToolResult(name=name, result=[TextResultContent(content=text)], is_error=is_error)


def _refusal(error: LamportError, /, name: str, *_: Any, **__: Any) -> Any:
    """An agent hangs if its workbench raises. Our errors are kept, and raised by the next step."""
    return _result(name, str(error), True)


async def call_tool(original: Callable[..., Any], bench: Any, /, *args: Any, **kwargs: Any) -> Any:
    try:
        if innermost() and (seat := caller(AgentChatHost)):
            return await ToolRun(seat, bench, *args, **kwargs).a_perform(lambda: original(*args, **kwargs))
    except LamportError as error:
        return _refusal(error, *args, **kwargs)
    return await original(*args, **kwargs)


async def call_tool_stream(
    original: Callable[..., Any], bench: Any, /, *args: Any, **kwargs: Any
) -> AsyncIterator[Any]:
    try:
        if innermost() and (seat := caller(AgentChatHost)):
            run = ToolRun(seat, bench, *args, **kwargs)
            async with aclosing(run.a_stream(lambda: original(*args, **kwargs), ToolResult)) as items:
                async for item in items:
                    yield item
            return
    except LamportError as error:
        yield _refusal(error, *args, **kwargs)
        return
    async for item in original(*args, **kwargs):
        yield item


class _DirectRun(ToolCall):
    """Of a tool that an agent calls without a workbench. It is the agent's own code, unless it is guarded."""

    raises_its_own_errors = True

    def effects(self, value: Any) -> Message:
        return {} if is_json(value) else self.with_types(value)

    def load(self, outcome: Outcome) -> Any:
        return self.exactly(outcome, outcome.body["content"])

    def returned(self, content: Any, failed: bool) -> Any:
        return content

    def refused(self) -> Any:
        raise Halted


async def run_json(original: Callable[..., Any], tool: Any, /, args: Any, *more: Any, **kwargs: Any) -> Any:
    scope = innermost()
    if scope and scope.turn and not scope.call and scope.may_guard(tool.name):
        is_a_handoff = any(tool is each for each in getattr(scope.turn.agent, "_handoff_tools", ()))
        if not is_a_handoff and (seat := caller(AgentChatHost)):
            run = _DirectRun(seat, tool.name, as_json_text(args), kwargs.get("call_id"))
            if run.is_guarded:
                return await run.a_perform(lambda: original(args, *more, **kwargs))
    return await original(args, *more, **kwargs)


async def run_function(original: Callable[..., Any], tool: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The host runs a sync function in a thread that would not know which call it is part of."""
    scope, function = innermost(), tool._func
    if scope is None or scope.call is None or asyncio.iscoroutinefunction(function):
        return await original(*args, **kwargs)
    scope.call.can_be_cut = False  # its thread would run on, and its result be lost

    def in_scope(**arguments: Any) -> Any:
        with scope.inner():
            return function(**arguments)

    return await original.__func__(copy_with(tool, _func=in_scope), *args, **kwargs)  # type: ignore[attr-defined]
