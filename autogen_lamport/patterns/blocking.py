"""The sync form of a pattern is its async one, run on one loop that the process shares.

That loop is never closed, because an async model client keeps its connections on the loop that made them.
"""

from __future__ import annotations

import asyncio
import contextvars
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, ParamSpec, TypeVar

from ..protocol.errors import LamportError
from ..run.threads import SHARED_LOOP, in_a_thread

P = ParamSpec("P")
T = TypeVar("T")

_Jobs = SimpleQueue[Callable[[], None] | None]  # None once the pattern has ended
_CALLER: contextvars.ContextVar[_Jobs | None] = contextvars.ContextVar("autogen_lamport_caller", default=None)
BLOCKED_LOOP: contextvars.ContextVar[object] = contextvars.ContextVar("autogen_lamport_blocked", default=None)
_TIME_TO_UNWIND = 5.0
_STARTING = threading.Lock()


@functools.cache
def _shared_loop(process: int) -> asyncio.AbstractEventLoop:
    def run() -> None:
        while True:
            with suppress(KeyboardInterrupt, SystemExit):  # its task has it too, and passes it to its caller
                loop.run_forever()

    loop = asyncio.new_event_loop()
    threading.Thread(target=run, name=SHARED_LOOP, daemon=True).start()
    return loop


def blocking(pattern: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    @functools.wraps(pattern)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        if threading.current_thread().name == SHARED_LOOP:
            raise LamportError(
                f"this would block the pattern around it: await {pattern.__name__}(...) instead"
            )
        return _wait_for(pattern(*args, **kwargs))

    call.__name__ = call.__qualname__ = pattern.__name__.removeprefix("a_")
    return call


def _wait_for(coroutine: Coroutine[Any, Any, T]) -> T:
    jobs, ended, blocked = _Jobs(), threading.Event(), asyncio._get_running_loop()
    started: Future[asyncio.Task[T]] = Future()

    def start() -> None:
        _CALLER.set(jobs)
        BLOCKED_LOOP.set(blocked)
        started.set_result(task := loop.create_task(coroutine))
        task.add_done_callback(lambda _: ended.set())
        task.add_done_callback(lambda _: jobs.put(None))

    with _STARTING:
        loop = _shared_loop(os.getpid())
    try:
        loop.call_soon_threadsafe(start)
        while job := jobs.get():
            job()
    except BaseException:  # Ctrl-C: its chats should end in the log before the run does
        loop.call_soon_threadsafe(lambda: started.done() and started.result().cancel())
        ended.wait(_TIME_TO_UNWIND)
        raise
    return started.result().result()


async def off_the_loop(function: Callable[[], T]) -> T:
    """In the thread of a sync pattern's caller, where signals and its database connections work."""
    if (jobs := _CALLER.get()) is None:
        value: T = await in_a_thread(function)
        return value
    result: Future[Future[T]] = Future()  # nested, since an awaited future cannot hold a StopIteration

    def job() -> None:
        _CALLER.set(None)
        if result.set_running_or_notify_cancel():
            outcome: Future[T] = Future()
            try:
                outcome.set_result(function())
            except Exception as error:
                outcome.set_exception(error)
            result.set_result(outcome)

    jobs.put(functools.partial(contextvars.copy_context().run, job))
    return (await asyncio.wrap_future(result)).result()
