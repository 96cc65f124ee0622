"""Tool runs, seen by the innermost of a client's function middleware."""

from __future__ import annotations

import inspect
import weakref
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Any

from agent_framework import (
    Content,
    FunctionMiddleware,
    FunctionTool,
    MiddlewareTermination,
    ResponseStream,
    UserInputRequiredException,
)
from agent_framework._middleware import _as_middleware_list, categorize_middleware
from agent_framework._tools import _FunctionExecutionBatch
from agent_framework.exceptions import ToolException

from ...protocol.messages import Message
from ...protocol.records.base import Record
from ..port import (
    Halted,
    Outcome,
    Seat,
    StateChanges,
    ToolCall,
    as_json_text,
    caller,
    innermost,
    scope_in,
    set_to,
)
from .internals import agent_behind
from .member import FrameworkHost
from .payloads import KEEP, as_data, is_only_text, translated
from .streams import take_back
from .turns import running_turn

_STATE_CHANGES: ContextVar[StateChanges] = ContextVar("state_changes")


def _as_a_number(part: Any, path: object) -> Any:
    """As the model gave it, before the host made a `Decimal` of it, unless that would lose digits."""
    if isinstance(part, Decimal) and part.is_finite() and Decimal(repr(number := float(part))) == part:
        return int(part) if number.is_integer() else number
    return KEEP


class ToolRun(ToolCall):
    raises_its_own_errors = True
    asks: Sequence[Any] = ()
    _pictures: Sequence[Any] = ()  # and other files, which the text of a result leaves out

    def __init__(self, seat: Seat, context: Any, has_middleware: bool) -> None:
        tool = context.function
        self.runs_an_agent = bool(agent_behind(tool))
        arguments = as_json_text(translated(context.arguments, _as_a_number))
        super().__init__(seat, tool.name, arguments, context.metadata.get("call_id"))
        # A thread would run on, and its result be lost.
        self.can_be_cut = inspect.iscoroutinefunction(tool.func)
        self.session_changes, self._has_middleware = _STATE_CHANGES.get(StateChanges()), has_middleware
        self.session_changes.state = context.session.state if context.session else {}

    def request(self) -> Record:
        """An agent's run is a chat of its own, so a replay runs it, and serves the calls within."""
        return super().request() | ({"transparent": True} if self.runs_an_agent else {})

    def shown_to_the_model(self, outcome: Outcome) -> Any:
        uris = self._pictures or [one.get("uri") for one in outcome.effects.get("result", ())]
        return outcome.body.get("content"), list(filter(None, uris))

    def dump(self, value: Any) -> Outcome:
        self._pictures = [getattr(one, "uri", None) for one in value] if isinstance(value, list) else ()
        return Outcome({"content": Content.from_function_result("", result=value).result}, {})

    def effects(self, value: Any) -> Message:
        return self._of_its_value(value) | self.session_changes.effects(self, self._has_middleware)

    def _of_its_value(self, value: Any) -> Message:
        if value is None or self.redacts:
            return {}
        if not (isinstance(value, list) and all(isinstance(one, Content) for one in value)):
            return self.with_types(as_data(value))
        is_told = value == self.returned(self.dump(value).body["content"], False)
        return {} if is_told else {"result": [one.to_dict() for one in value]}

    def dump_error(self, error: BaseException) -> Outcome:
        asks = error.contents if isinstance(error, UserInputRequiredException) and not self.redacts else None
        effects = {"asks": [one.to_dict() for one in asks if isinstance(one, Content)]} if asks else {}
        return super().dump_error(error)._replace(effects=effects)

    def repeat_effects(self, effects: Message) -> None:
        self.asks = list(map(Content.from_dict, effects.get("asks", ())))
        self.session_changes.repeat(effects)

    def load(self, outcome: Outcome) -> Any:
        if "result" in outcome.effects:
            return list(map(Content.from_dict, outcome.effects["result"]))
        return self.exactly(outcome, super().load(outcome))

    def returned(self, content: Any, failed: bool) -> Any:
        return [Content.from_text(content)]


@dataclass(frozen=True)
class Tools(FunctionMiddleware):  # type: ignore[misc]
    client: weakref.ref[Any]  # which keeps its last middleware
    is_alone: bool

    async def process(self, context: Any, call_next: Callable[[], Any]) -> None:
        """The host makes a result of any error. Ours are kept, and raised by the next step."""

        async def run() -> Any:
            try:
                await call_next()
            except MiddlewareTermination as error:
                if not self.is_alone:
                    raise
                raise ToolException(str(error)) from error  # as it is where there is no middleware
            return context.result

        if (seat := caller(FrameworkHost, self.client())) is None:
            await run()
            return
        if turn := running_turn(innermost()):
            await turn.log_calls()
        call = ToolRun(seat, context, has_middleware=not self.is_alone)

        async def run_watched() -> Any:
            call.session_changes.watch(call, call.runs_an_agent)  # only now: a wait for approval may be long
            return await run()

        try:
            context.result = await call.a_perform(run_watched)
        except UserInputRequiredException as error:
            vars(error).setdefault("contents", call.asks)  # a recorded error has only its text
            raise
        except Exception as error:
            if not Halted.caused(error):
                raise
            context.result = call.load(call.so_far([]))  # the host would say only that it has failed


def get_response(original: Callable[..., Any], client: Any, /, *args: Any, **kwargs: Any) -> Any:
    given = _as_middleware_list(kwargs.get("middleware"))
    theirs = [*given, *_as_middleware_list((kwargs.get("client_kwargs") or {}).get("middleware"))]
    is_alone = not (client.function_middleware or (theirs and categorize_middleware(theirs)["function"]))
    return original(*args, **kwargs | {"middleware": [*given, Tools(weakref.ref(client), is_alone)]})


def tool_loop(
    original: Callable[..., Any], client: Any, /, *, execute_function_calls: Any, **more: Any
) -> Any:
    """A call that ends the run for the program's approval or result reaches no middleware."""
    changes = StateChanges(_STATE_CHANGES.get(None))

    async def execute(*, function_calls: list[Any], options: Any) -> Any:
        if turn := running_turn(innermost()):
            turn.expect_the_whole_batch(function_calls)
        seat = caller(FrameworkHost, client) if _asks_the_program(client, function_calls, options) else None
        if not (seat and scope_in(seat.host).cancel_if_stopped("tool", seat)):
            with changes.batch(len(function_calls)), set_to(_STATE_CHANGES, changes):
                return await execute_function_calls(function_calls=function_calls, options=options)
        results = (Content.from_function_result(one.call_id, result=str(Halted())) for one in function_calls)
        return _FunctionExecutionBatch([[result] for result in results])

    more["super_get_response"] = partial(_ask_the_model, more["super_get_response"])
    return original(execute_function_calls=execute, **more)


def _ask_the_model(get_response: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """A chat middleware may pass on copies of the updates, which must be taken back like the client's own."""
    given = get_response(*args, **kwargs)
    if not (isinstance(given, ResponseStream) and (turn := running_turn(innermost()))):
        return given
    updates: list[Any] = []

    def end(response: Any) -> None:
        # What was halted may be a middleware's own call, after this one had ended well.
        is_one_text = len(response.messages) <= 1 and all(map(is_only_text, response.messages))
        if turn.was_halted and is_one_text:
            take_back(updates, keeps_the_text=bool(response.text))

    return given.with_transform_hook(updates.append).with_result_hook(end)


def _asks_the_program(client: Any, calls: list[Any], options: Any) -> bool:
    tools = (one for one in (options or {}).get("tools") or () if isinstance(one, FunctionTool))
    asking = [one for one in tools if one.approval_mode == "always_require" or one.declaration_only]
    asking += client.function_invocation_configuration.get("additional_tools") or ()
    return any(call.type == "function_call" and call.name == tool.name for call in calls for tool in asking)
