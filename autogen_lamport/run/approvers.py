"""Asks the user's callback, or the console, about a call. Each has a thread that is outside any turn."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import threading
import warnings
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any

from ..protocol.values import on_one_line
from . import console
from .approvals import CALLBACK, CONSOLE, PendingApproval
from .recorder import Recorder

_Answer = tuple[bool, str] | None  # whether it is approved, and why not


def ask_approver(
    recorder: Recorder, call: PendingApproval, loop: asyncio.AbstractEventLoop | None, withdrawn: Future[None]
) -> None:
    """An async callback runs on `loop`, if the chat has one, until the question is `withdrawn`."""
    approver: Any = recorder.options.approver

    def is_waiting() -> bool:
        request = recorder.approvals.open.get(call.id)
        return (
            recorder.journal.usable
            and call.id in recorder.approvals.waits
            and bool(request and not request.decision)
        )

    def ask() -> None:
        answer = (
            _from_a_callback(approver, call, loop, withdrawn)
            if callable(approver)
            else _from_the_console(call, is_waiting, recorder.calls.is_the_console_taken)
        )
        with recorder.journal as journal, journal.lock:
            if answer and is_waiting():
                by = CALLBACK if callable(approver) else CONSOLE
                recorder.approvals.log_decision(call.id, answer[0], by, answer[1])
                return
        if answer:
            text = f"the answer about {call.tool} came after its wait had ended, and changes nothing"
            warnings.warn(text, RuntimeWarning, stacklevel=1)

    threading.Thread(target=contextvars.Context().run, args=(ask,), daemon=True).start()


def _from_a_callback(
    approver: Callable[[PendingApproval], Any],
    call: PendingApproval,
    loop: asyncio.AbstractEventLoop | None,
    withdrawn: Future[None],
) -> _Answer:
    async def awaited(answer: Awaitable[Any]) -> Any:
        task, ended = asyncio.ensure_future(answer), asyncio.wrap_future(withdrawn)
        try:
            await asyncio.wait([task, ended], return_when=asyncio.FIRST_COMPLETED)
            if was_withdrawn := task.cancel():
                await asyncio.wait([task])
        except asyncio.CancelledError:  # its loop is closing, which the callback's own error would not mean
            return None
        finally:
            ended.cancel()
        return None if was_withdrawn and task.cancelled() else task.result()

    try:
        answer = approver(call)
        if inspect.isawaitable(answer):
            asking = awaited(answer)
            answer = asyncio.run_coroutine_threadsafe(asking, loop).result() if loop else asyncio.run(asking)
        if answer is not None and not isinstance(answer, bool):
            raise TypeError(f"it must return True, False or None, not a {type(answer).__name__}")
    except BaseException as error:  # even `SystemExit` would end only this thread, and leave the call waiting
        warnings.warn(f"`approver` failed, so {call.tool} is denied: {error!r}", RuntimeWarning, stacklevel=1)
        return False, "the approver failed"
    return None if answer is None else (answer, "")


def _from_the_console(
    call: PendingApproval, is_waiting: Callable[[], bool], is_taken: Callable[[], bool]
) -> _Answer:
    what = (
        f"{on_one_line(call.agent)} wants to run {on_one_line(call.tool)} with {on_one_line(call.arguments)}"
    )
    try:
        typed = console.ask(f"{what}\nType y to approve, or else n or a reason: ", is_waiting, is_taken)
    except (EOFError, OSError, ValueError, RuntimeError):
        return False, "there is no console to ask at"
    if typed is None:
        return None
    word = typed.strip().lower()
    return word in ("y", "yes"), "" if word in ("y", "yes", "n", "no") else typed.strip()
