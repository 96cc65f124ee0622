"""The commands `stop`, `approve` and `deny`, which reach a live run through its log."""

import getpass
import os
from pathlib import Path
from typing import Annotated

import typer

from ..audit.folders import foreign
from ..log.control import Request, ask
from ..log.intact import IntactLog
from ..log.sole_writer import has_a_writer
from ..protocol.errors import LogError
from ..protocol.messages import parsed_arguments
from ..protocol.values import on_one_line, safe_name
from .terminal import FAILED, complain, say

LiveLog = Annotated[str, typer.Argument(metavar="LOG", help="A log that is being written.")]
Approval = Annotated[str | None, typer.Argument(metavar="[ID]", help="Without one, list what waits.")]
By = Annotated[str | None, typer.Option(metavar="NAME", help="Who asks. By default, your account.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why, for the log.")]


def stop(
    log: LiveLog,
    reason: Reason = "",
    by: By = None,
    cancel: Annotated[bool, typer.Option("--cancel", help="Also cut short what is under way.")] = False,
) -> None:
    """Stop a live run."""
    _send(log, Request(what="stop", account=_account(), by=by, reason=reason, cancel=cancel))


def approve(log: LiveLog, approval: Approval = None, by: By = None) -> None:
    """Approve a call that waits, if the program allows that."""
    if approval is None:
        return _list_waiting(log)
    return _send(log, Request(what="approve", account=_account(), by=by, approval=approval))


def deny(log: LiveLog, approval: Approval = None, by: By = None, reason: Reason = "") -> None:
    """Deny a call that waits."""
    if approval is None:
        return _list_waiting(log)
    return _send(log, Request(what="deny", account=_account(), by=by, approval=approval, reason=reason))


def _account() -> str:
    """The system's own word for it, where there is one: the environment can say anything."""
    if os.name == "nt":
        return getpass.getuser()
    import pwd

    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # as in a container
        return f"uid {os.getuid()}"


def _send(log: str, request: Request) -> None:
    if Path(log).is_file() and (note := foreign(log)):
        raise LogError(note.text)
    request.reason, request.approval = safe_name(request.reason), safe_name(request.approval)
    request.by = request.by and safe_name(request.by)
    answer = ask(log, request)
    if not answer.is_done:
        complain(f"{log}: {answer.text}")
        raise typer.Exit(FAILED)
    say(f"{log}: {answer.text}")


def _list_waiting(log: str) -> None:
    recording = IntactLog(log, "list the approvals of")
    requests = recording.verification.rules.approvals.open
    waiting = [request.record for request in requests.values() if not request.decision]
    for record in waiting:
        arguments = on_one_line(parsed_arguments(recording.bodies.message(record).get("content")))
        say(f"{record['approval_id']}  {record['agent']}  {record['tool']}  {arguments}")
    if not waiting:
        say(f"{log}: no call waits for approval")
    if not has_a_writer(Path(log)):
        complain(f"{log}: no process is writing this log{': resume it to decide' if waiting else ''}")
        raise typer.Exit(FAILED)
