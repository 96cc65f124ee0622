"""Code execution, by an agent's own method or by its code executor."""

from __future__ import annotations

import asyncio
import copy
import threading
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from autogen.code_utils import infer_lang
from autogen.coding import CodeResult

from ...protocol.messages import Message
from ..port import CodeCall, Outcome, in_a_thread, innermost
from . import display
from .closing import CANCELLED
from .member import Member, member_of

_CODE_REPLIES = ("generate_code_execution_reply", "_generate_code_execution_reply_using_executor")
_LOCKS: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, Any] = weakref.WeakKeyDictionary()
_LEFT_LOOP: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar(
    "autogen_lamport_left_loop", default=None
)


def _lock_of_the_loop() -> threading.RLock:
    """One at a time, as on the loop itself: blocks that overlap in a folder may run each other's files."""
    loop = asyncio._get_running_loop() or _LEFT_LOOP.get()
    return _LOCKS.setdefault(loop, threading.RLock()) if loop else threading.RLock()


class CodeRun(CodeCall):
    def __init__(self, member: Member, blocks: Any, by_executor: bool) -> None:
        super().__init__(member, blocks)
        self._by_executor = by_executor

    def run(self, execute: Callable[[list[Any]], Any]) -> Any:
        def call() -> Any:
            with self.holding(_lock_of_the_loop()):
                value = execute(self.blocks)
            return self._marked_as_cut(value) if self.blocks.cut_short else value

        return self.perform(call)

    def _marked_as_cut(self, value: Any) -> Any:
        output = self.noted_as_cut(self.dump(value).body["content"])
        if not self._by_executor:
            return 1, output
        value = copy.copy(value)
        value.exit_code, value.output = 1, output
        return value

    def dump(self, value: Any) -> Outcome:
        exit_code, output = (value.exit_code, value.output) if self._by_executor else value
        return Outcome({"content": output}, {"exit_code": exit_code if type(exit_code) is int else 1})

    def effects(self, value: Any) -> Message:
        return {} if value is None or type(value) in (tuple, CodeResult) else self.with_types(value)

    def load(self, outcome: Outcome) -> Any:
        return self.exactly(outcome, self._returned(outcome.fields["exit_code"], outcome.body["content"]))

    def show_start(self, outcome: Outcome) -> None:
        """An executor's blocks are shown by the reply function, which does run."""
        for number, (language, code) in enumerate([] if self._by_executor else self.arguments):
            display.code_block(self.seat.agent, number, language or infer_lang(code), code)

    def refused(self) -> Any:
        self.unwind_turn()
        return self._returned(1, CANCELLED)

    def _returned(self, exit_code: int, output: str) -> Any:
        return CodeResult(exit_code=exit_code, output=output) if self._by_executor else (exit_code, output)


def execute_code_blocks(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return _run(member, False, original, args, kwargs)


def executor_blocks(original: Callable[..., Any], executor: Any, /, *args: Any, **kwargs: Any) -> Any:
    """On the executor's class, since agents and runs may share one executor."""
    scope = innermost()
    return _run(member_of(scope.turn.agent) if scope and scope.turn else None, True, original, args, kwargs)


def code_replies_off_the_loop(agent: Any, excluded: Any) -> dict[Any, Any]:
    """The hosts run code in sync functions even in an async chat, where a wait would block the loop."""

    def off_the_loop(function: Callable[..., Any]) -> Callable[..., Any]:
        async def reply(*args: Any, **kwargs: Any) -> Any:
            loop = asyncio.get_running_loop()

            def run() -> Any:
                _LEFT_LOOP.set(loop)
                return function(*args, **kwargs)

            return await in_a_thread(run)

        return reply

    functions = [entry.get("reply_func") for entry in agent._reply_func_list]
    running_code = (one for one in functions if getattr(one, "__name__", None) in _CODE_REPLIES)
    return {function: off_the_loop(function) for function in running_code if function not in excluded}


def _run(
    member: Member | None,
    by_executor: bool,
    original: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    given = [*args, *kwargs.values()]
    if member is None or not given or not isinstance(given[0], (list, tuple)):
        return original(*args, **kwargs)
    return CodeRun(member, given[0], by_executor).run(
        lambda blocks: (
            original(blocks, *args[1:], **kwargs)
            if args
            else original(**kwargs | {next(iter(kwargs)): blocks})
        )
    )
