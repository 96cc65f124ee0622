"""Code runs, and their approval."""

from __future__ import annotations

from collections.abc import Callable
from types import MethodType
from typing import Any

from autogen_core.code_executor import CodeResult

from ...protocol.messages import Message
from ...protocol.records.base import Record
from ...run.stopping import Halted, Latch
from ...run.work import Outcome, Work
from ..shared.jobs import Job
from ..shared.patching import copy_with
from ..shared.prompts import until_stopped
from ..shared.scope import innermost
from ..shared.session import Actor
from ..shared.stoppable import StoppableBlocks
from .models import current_actor


class CodeRun(Job):
    kind = "code"

    def __init__(self, actor: Actor, blocks: Any) -> None:
        super().__init__(actor)
        self.blocks = StoppableBlocks.of(blocks, actor.session.latch)

    def request(self) -> Record:
        blocks = [(block.language, block.code) for block in self.blocks[:]]
        return self.asking(blocks)

    def outcome(self, value: Any) -> Outcome:
        return Outcome({"content": value.output}, {"exit_code": value.exit_code})

    def effects(self, value: Any) -> Message:
        return {} if value is None or type(value) is CodeResult else self.with_types(value)

    def rebuild(self, outcome: Outcome, work: Work) -> Any:
        return self.exactly(outcome, CodeResult(outcome.fields["exit_code"], outcome.body["content"]))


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

    return copy_with(agent, _approval_func=approve, _approval_func_is_async=True)
