"""Prompts to a person. A stop releases one that an async chat is waiting for."""

from __future__ import annotations

import asyncio
import builtins
import contextvars
import inspect
import sys
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from types import SimpleNamespace
from typing import Any

from autogen.io import IOStream

from ...protocol.records import Record
from ...run.stopping import Halted
from ...run.work import Outcome
from .host import CLASSIC, ConversableAgent
from .jobs import Job
from .member import Member


class Prompt(Job):
    kind = "human"

    def __init__(self, member: Member, /, prompt: Any = "", *_: Any, **__: Any) -> None:
        super().__init__(member)
        self.agent = member.agent
        self._prompt = prompt

    def request(self) -> Record:
        return {"body": self.session.journal.store_body({"content": self._prompt})}

    def outcome(self, value: Any) -> Outcome:
        return Outcome({"content": value}, {})

    def cancelled(self) -> Any:
        self.unwind_turn()
        return ""

    def note_in_turn(self, value: Any) -> None:
        super().note_in_turn(value)
        if self.scope.turn:
            self.scope.turn.typed = value


def get_human_input(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if member.async_prompts and member.session.top is Prompt(member).scope:  # that prompt's own thread
        return original(*args, **kwargs)
    return Prompt(member, *args, **kwargs).perform(lambda: original(*args, **kwargs))


async def a_get_human_input(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    prompt = Prompt(member, *args, **kwargs)
    member.async_prompts += 1
    try:
        return await prompt.a_perform(
            lambda: _until_stopped(member, _asking(member, original, *args, **kwargs))
        )
    except Halted:
        return prompt.cancelled()
    finally:
        member.async_prompts -= 1


async def _until_stopped(member: Member, asking: Awaitable[Any]) -> Any:
    loop, latch = asyncio.get_running_loop(), member.session.latch
    answer, stopped = asyncio.ensure_future(asking), asyncio.Event()

    def wake() -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(stopped.set)

    latch.waiters.add(wake)
    if latch.current:
        wake()
    waiting = asyncio.ensure_future(stopped.wait())
    try:
        await asyncio.wait([answer, waiting], return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise Halted
        return answer.result()
    finally:
        latch.waiters.discard(wake)
        answer.cancel()
        waiting.cancel()


def _asking(member: Member, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Awaitable[Any]:
    """The hosts block in the loop's own thread pool, which `asyncio.run` would wait for after a release."""
    if getattr(original, "__func__", None) is not ConversableAgent.a_get_human_input:
        return original(*args, **kwargs)  # type: ignore[no-any-return]
    if not CLASSIC:
        return _in_own_thread(lambda: member.agent.get_human_input(*args, *kwargs.values()))
    stream = kwargs.get("iostream") or IOStream.get_default()
    if not inspect.iscoroutinefunction(stream.input):

        async def read(prompt: str) -> Any:
            return await _in_own_thread(lambda: stream.input(prompt))

        kwargs["iostream"] = SimpleNamespace(input=read)
    return original(*args, **kwargs)  # type: ignore[no-any-return]


async def _in_own_thread(read: Callable[[], Any]) -> Any:
    result: Future[Any] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(read())
        except BaseException as error:
            result.set_exception(error)

    # A daemon thread that is reading a piped stdin makes the interpreter abort at exit.
    reads_a_pipe = inspect.isbuiltin(builtins.input) and sys.stdin is sys.__stdin__ and not _is_terminal()
    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=not reads_a_pipe).start()
    return await asyncio.wrap_future(result)


def _is_terminal() -> bool:
    return sys.stdin is not None and not sys.stdin.closed and sys.stdin.isatty()
