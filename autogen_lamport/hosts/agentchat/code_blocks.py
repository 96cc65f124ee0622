"""Code runs, and their approval."""

from __future__ import annotations

from collections.abc import Callable
from types import MethodType
from typing import Any

from autogen_core.code_executor import CodeResult

from ...protocol.messages import Message
from ..port import CodeCall, Halted, Outcome, Seat, caller, innermost, scope_in, until_stopped
from ..shared.patching import copy_with
from .member import AgentChatHost


class CodeRun(CodeCall):
    def dump(self, value: Any) -> Outcome:
        return Outcome({"content": value.output}, {"exit_code": value.exit_code})

    def effects(self, value: Any) -> Message:
        return {} if value is None or type(value) is CodeResult else self.with_types(value)

    def load(self, outcome: Outcome) -> Any:
        return self.exactly(outcome, CodeResult(outcome.fields["exit_code"], outcome.body["content"]))


async def execute_code_block(
    original: Callable[..., Any], agent: Any, /, code_blocks: Any, *args: Any, **kwargs: Any
) -> Any:
    seat = caller(AgentChatHost) if innermost() else None
    if seat is None:
        return await original(code_blocks, *args, **kwargs)
    run = CodeRun(seat, code_blocks)
    if agent._approval_func is not None and not run.scope.call:
        original = MethodType(original.__func__, _with_stoppable_approval(agent, seat))  # type: ignore[attr-defined]

    async def execute() -> Any:
        result = await original(run.blocks, *args, **kwargs)
        if run.is_cut and result.exit_code and "cancelled" in result.output.lower():
            raise Halted  # the host's executors make a result of their cancellation
        return (
            CodeResult(exit_code=1, output=run.noted_as_cut(result.output))
            if run.blocks.cut_short
            else result
        )

    return await run.a_perform(execute)


def _with_stoppable_approval(agent: Any, seat: Seat) -> Any:
    """A copy for one run. Asking for approval is a prompt, and code approved after a stop must not start."""

    async def approve(request: Any) -> Any:
        answer = agent._approval_func(request)
        answer = await until_stopped(seat, answer) if agent._approval_func_is_async else answer
        if scope_in(seat.host).stop:
            raise Halted
        return answer

    return copy_with(agent, _approval_func=approve, _approval_func_is_async=True)
