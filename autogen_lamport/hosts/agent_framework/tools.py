"""Tool runs, seen by the innermost of a client's function middleware."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from agent_framework import Content, FunctionMiddleware

from ...protocol.messages import Message
from ...protocol.records.base import Record
from ..port import Outcome, Seat, ToolCall, as_json_text, caller, innermost
from .internals import agent_behind
from .member import FrameworkHost
from .payloads import as_data
from .turns import running_turn


class ToolRun(ToolCall):
    def __init__(self, seat: Seat, context: Any) -> None:
        self._tool = tool = context.function
        super().__init__(seat, tool.name, as_json_text(context.arguments), context.metadata.get("call_id"))
        self.can_be_cut = inspect.iscoroutinefunction(
            tool.func
        )  # a thread would run on, and its result be lost

    def request(self) -> Record:
        """An agent's run is a chat of its own, so a replay runs it, and serves the calls within."""
        return super().request() | ({"transparent": True} if agent_behind(self._tool) else {})

    def dump(self, value: Any) -> Outcome:
        return Outcome({"content": Content.from_function_result("", result=value).result}, {})

    def effects(self, value: Any) -> Message:
        if value is None or self.redacts:
            return {}
        if not (isinstance(value, list) and all(isinstance(one, Content) for one in value)):
            return self.with_types(as_data(value))
        is_told = value == self.returned(self.dump(value).body["content"], False)
        return {} if is_told else {"result": [one.to_dict() for one in value]}

    def load(self, outcome: Outcome) -> Any:
        if "result" in outcome.effects:
            return list(map(Content.from_dict, outcome.effects["result"]))
        return self.exactly(outcome, super().load(outcome))

    def returned(self, content: Any, failed: bool) -> Any:
        return [Content.from_text(content)]


class Tools(FunctionMiddleware):  # type: ignore[misc]
    async def process(self, context: Any, call_next: Callable[[], Any]) -> None:
        """The host makes a result of any error. Ours are kept, and raised by the next step."""

        async def run() -> Any:
            await call_next()
            return context.result

        scope = innermost()
        if (seat := caller(FrameworkHost) if scope else None) is None:
            await call_next()
            return
        if turn := running_turn(scope):
            await turn.log_calls()
        context.result = await ToolRun(seat, context).a_perform(run)


TOOLS = Tools()


def get_response(original: Callable[..., Any], client: Any, /, *args: Any, **kwargs: Any) -> Any:
    given = kwargs.get("middleware") or ()
    return original(
        *args, **kwargs | {"middleware": [*(given if isinstance(given, Sequence) else [given]), TOOLS]}
    )
