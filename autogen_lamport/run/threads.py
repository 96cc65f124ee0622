"""Sync code in a thread of its own. The loop's pool is small, and `asyncio.run` waits for it."""

from __future__ import annotations

import asyncio
import builtins
import contextvars
import inspect
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

SHARED_LOOP = "autogen-lamport patterns"  # the name of its thread
WATCHER = "autogen-lamport watcher"


def start_thread(function: Callable[[], Any], daemon: bool = True) -> asyncio.Future[Any]:
    result: Future[Any] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(function())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=daemon).start()
    return asyncio.wrap_future(result)


def console_reader_may_be_daemon() -> bool:
    """A daemon thread that is reading a piped stdin makes the interpreter abort at exit."""
    is_a_terminal = sys.stdin is not None and not sys.stdin.closed and sys.stdin.isatty()
    return is_a_terminal or not (inspect.isbuiltin(builtins.input) and sys.stdin is sys.__stdin__)


async def in_a_thread(function: Callable[[], Any]) -> Any:
    def caught() -> tuple[Any, BaseException | None]:
        try:
            return function(), None
        except BaseException as error:  # as a value, since a future cannot hold a StopIteration
            return None, error

    result, error = await start_thread(caught)
    if error is not None:
        raise error
    return result
