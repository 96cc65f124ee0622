"""What a run does at the commands `stop`, `approve` and `deny`."""

from __future__ import annotations

from collections.abc import Callable

from ..log.control import Answer, Request
from ..protocol.errors import LamportError
from .recorder import Recorder

_Stop = Callable[[str, str, bool, str], None]


def obey(recorder: Recorder, stop: _Stop, request: Request, reply: Callable[[Answer], None]) -> None:
    """It replies before the lock is free, and so before the program's `on_event`, which may take long."""
    with recorder.journal as journal, journal.lock:
        try:
            journal.require_open()
            is_an_agent = journal.rules.approvals.is_an_agent
            by = request.by or request.account + (" (account)" if is_an_agent(request.account) else "")
            if not by.strip() or is_an_agent(by):
                raise LamportError("--by must be the name of a person, and of no agent of the run")
            text = (
                _stop(recorder, stop, request, by)
                if request.what == "stop"
                else _decide(recorder, request, by)
            )
        except LamportError as error:
            reply(Answer(False, str(error)))
        else:
            reply(Answer(True, text))


def _stop(recorder: Recorder, stop: _Stop, request: Request, by: str) -> str:
    earlier = recorder.stop_signal.current
    stop(request.reason, by, request.cancel, request.account)
    if not recorder.stop_signal.current:
        raise LamportError("it is still replaying, and has a recorded stop to come")
    return f"it was stopped already: {earlier.reason or 'no reason given'}" if earlier else f"stopped by {by}"


def _decide(recorder: Recorder, request: Request, by: str) -> str:
    is_approved, key = request.what == "approve", request.approval
    if is_approved and not recorder.options.allow_cli_approval:
        raise LamportError("the program takes no approval from outside: attach with allow_cli_approval=True")
    recorder.approvals.decide(key, is_approved, by, request.reason, request.account)
    text = f"{key} is {'approved' if is_approved else 'denied'} by {by}"
    is_awaited = key in recorder.approvals.waits
    return (
        text
        if is_awaited
        else f"{text}, but its chat has ended: that counts once the program goes on with it"
    )
