"""Tool runs, code runs and prompts to a person."""

from __future__ import annotations

import asyncio
import builtins
import json
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from types import MethodType
from typing import Any

from autogen_agentchat.agents._user_proxy_agent import cancellable_input
from autogen_core.code_executor import CodeResult
from autogen_core.tools import TextResultContent, ToolResult

from ...protocol.errors import LamportError
from ...protocol.records import Record
from ...protocol.values import encode, safe_name
from ...run.stopping import Halted, Latch
from ...run.work import Outcome, Work
from ..shared.jobs import Job
from ..shared.prompts import in_own_thread, until_stopped
from ..shared.scope import innermost
from ..shared.session import Actor
from ..shared.stoppable import StoppableBlocks
from .models import current_actor


class ToolRun(Job):
    kind = "tool"

    def __init__(
        self,
        actor: Actor,
        bench: Any,
        /,
        name: str,
        arguments: Any = None,
        *_: Any,
        call_id: Any = None,
        **__: Any,
    ) -> None:
        super().__init__(actor)
        self._bench, self._name, self._call_id = bench, name, call_id
        self._arguments = json.dumps(encode(arguments), ensure_ascii=False)

    def _is_part_of_another(self) -> bool:
        """A workbench may call its base class, or hand the call to another."""
        work = self.scope.work
        return not self.session.is_open or bool(work and work.record.get("tool") == self._name)

    def request(self) -> Record:
        fields = {
            "tool": safe_name(self._name),
            "body": self.session.journal.store_body({"content": self._arguments}),
        }
        if self._call_id:
            fields["call_id"] = safe_name(self._call_id)
        tools = getattr(self._bench, "_tools", ())
        # An agent or team keeps state of its own, so a replay runs it, and serves the work within.
        if any(tool.name == self._name and hasattr(tool, "_task_runner") for tool in tools):
            fields["transparent"] = True
        return fields

    def outcome(self, value: Any) -> Outcome:
        return Outcome({"content": value.to_text()}, {"failed": True} if value.is_error else {})

    def rebuild(self, outcome: Outcome, work: Work) -> Any:
        return self.returned(outcome.body["content"], bool(outcome.fields.get("failed")))

    def earlier_outcome(self) -> Outcome | None:
        """The turn that crashed is begun anew, so the model gives the same call another ID."""
        resumption = self.session.recorder.resumption
        if resumption is None:
            return None
        call = resumption.tools.find(
            self.actor.name, self._name, self.as_stored(self._arguments), None, any_id=True
        )
        outcome = resumption.tools.outcome_for(call) if call else None
        resumption.tools.forget(call)
        return outcome

    def cancelled(self) -> Any:
        self.note_in_turn(None)
        return self.returned(str(Halted()), True)

    def returned(self, text: str, is_error: bool) -> Any:
        return ToolResult(name=self._name, result=[TextResultContent(content=text)], is_error=is_error)


# An agent hangs if its workbench raises. The errors caught here are latched, and raised by the next step.
async def call_tool(original: Callable[..., Any], bench: Any, /, *args: Any, **kwargs: Any) -> Any:
    actor = current_actor() if innermost() else None
    if actor is None:
        return await original(*args, **kwargs)
    run = ToolRun(actor, bench, *args, **kwargs)
    try:
        return await run.a_perform(lambda: original(*args, **kwargs))
    except LamportError as error:
        return run.returned(str(error), True)


async def call_tool_stream(
    original: Callable[..., Any], bench: Any, /, *args: Any, **kwargs: Any
) -> AsyncIterator[Any]:
    actor = current_actor() if innermost() else None
    if actor is None:
        async for item in original(*args, **kwargs):
            yield item
        return
    run = ToolRun(actor, bench, *args, **kwargs)
    try:
        async with aclosing(run.a_stream(lambda: original(*args, **kwargs), ToolResult)) as items:
            async for item in items:
                yield item
    except LamportError as error:
        yield run.returned(str(error), True)


async def run_function(original: Callable[..., Any], tool: Any, /, *args: Any, **kwargs: Any) -> Any:
    """The host runs a sync function in a thread that would not know which work it is part of."""
    scope, function = innermost(), tool._func
    if scope is None or scope.work is None or asyncio.iscoroutinefunction(function):
        return await original(*args, **kwargs)

    def in_scope(**arguments: Any) -> Any:
        with scope.inner():
            return function(**arguments)

    return await original.__func__(_copy_with(tool, _func=in_scope), *args, **kwargs)  # type: ignore[attr-defined]


def _copy_with(original: Any, **attributes: Any) -> Any:
    changed = object.__new__(type(original))
    vars(changed).update(vars(original), **attributes)
    return changed


class CodeRun(Job):
    kind = "code"

    def __init__(self, actor: Actor, blocks: Any) -> None:
        super().__init__(actor)
        self.blocks = StoppableBlocks.of(blocks, actor.session.latch)

    def request(self) -> Record:
        blocks = [(block.language, block.code) for block in self.blocks[:]]
        return {"body": self.session.journal.store_body({"content": blocks})}

    def outcome(self, value: Any) -> Outcome:
        return Outcome({"content": value.output}, {"exit_code": value.exit_code})

    def rebuild(self, outcome: Outcome, work: Work) -> Any:
        return CodeResult(exit_code=outcome.fields["exit_code"], output=outcome.body["content"])

    def cancelled(self) -> Any:
        raise Halted


async def execute_code_block(
    original: Callable[..., Any], agent: Any, /, code_blocks: Any, *args: Any, **kwargs: Any
) -> Any:
    actor = current_actor() if innermost() else None
    if actor is None:
        return await original(code_blocks, *args, **kwargs)
    run = CodeRun(actor, code_blocks)
    if agent._approval_func is not None and not run.scope.work:
        original = MethodType(original.__func__, _with_stoppable_approval(agent, actor.session.latch))  # type: ignore[attr-defined]

    async def execute() -> Any:
        result = await original(run.blocks, *args, **kwargs)
        return (
            CodeResult(exit_code=1, output=run.blocks.noted(result.output))
            if run.blocks.cut_short
            else result
        )

    return await run.a_perform(execute)


def _with_stoppable_approval(agent: Any, latch: Latch) -> Any:
    """A copy for one run. Asking for approval is a prompt, and code approved after a stop must not start."""

    async def approve(request: Any) -> Any:
        answer = agent._approval_func(request)
        answer = await until_stopped(latch, answer) if agent._approval_func_is_async else answer
        if latch.current:
            raise Halted
        return answer

    return _copy_with(agent, _approval_func=approve, _approval_func_is_async=True)


class Prompt(Job):
    kind = "human"

    def __init__(self, actor: Actor, prompt: str) -> None:
        super().__init__(actor)
        self._prompt = prompt

    def request(self) -> Record:
        return {"body": self.session.journal.store_body({"content": self._prompt})}

    def outcome(self, value: Any) -> Outcome:
        return Outcome({"content": value}, {})

    def rebuild(self, outcome: Outcome, work: Work) -> Any:
        return outcome.body["content"]

    def cancelled(self) -> Any:
        raise Halted


async def get_input(original: Callable[..., Any], agent: Any, /, prompt: str, cancellation_token: Any) -> Any:
    actor = current_actor() if innermost() else None
    if actor is None:
        return await original(prompt, cancellation_token)

    async def ask() -> Any:
        # The host blocks in the loop's own thread pool, which `asyncio.run` would wait for after a release.
        if agent.input_func is cancellable_input:
            reading = in_own_thread(lambda: builtins.input(prompt))
            return await (cancellation_token.link_future(reading) if cancellation_token else reading)
        if not agent._is_async:
            return await in_own_thread(lambda: agent.input_func(prompt))
        return await original(prompt, cancellation_token)

    return await Prompt(actor, prompt).a_perform(lambda: until_stopped(actor.session.latch, ask()))
