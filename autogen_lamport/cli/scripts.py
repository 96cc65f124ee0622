"""The commands `record` and `replay`, which run an unchanged script."""

import atexit
import os
import re
import sys
import threading
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

import typer

from ..hosts.attach import attach
from ..hosts.replay import PLACEHOLDER_KEYS, start_replay
from ..protocol.errors import LamportError, ReplayDivergence
from ..protocol.stop_commands import TERMINATE
from ..run.limits import Limits
from ..run.open_runs import seal_all
from ..run.options import validated
from ..run.replay.replayer import Replayer
from ..run.replay.resumes import ProcessEnded
from ..run.replay.settings import Settings
from ..run.run import Run
from .arguments import Ignore, ignoring
from .script_process import ScriptProcess
from .sigterm import TERMINATED, stopping_at_sigterm
from .terminal import FAILED, complain, say

Script = Annotated[str, typer.Argument(metavar="SCRIPT", help="A Python file.")]
Arguments = Annotated[
    list[str] | None, typer.Argument(metavar="[ARGS]...", help="The script's own arguments.")
]
StopOn = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TEXT", help="A stop command; repeat for more. TERMINATE means that word ending a message."
    ),
]
NoStop = Annotated[bool, typer.Option("--no-stop-commands", help="Let no message stop the run.")]
StopFrom = Annotated[
    list[str] | None, typer.Option(metavar="AGENT", help="Only this agent's commands count.")
]
StopReply = Annotated[str | None, typer.Option(metavar="TEXT", help="One closing reply to a stop.")]
LimitList = Annotated[
    list[str] | None,
    typer.Option(
        "--limit",
        metavar="NAME=N",
        help=f"Stop at this limit. NAME is one of {', '.join(Limits.model_fields)}.",
    ),
]
Approve = Annotated[
    list[str] | None,
    typer.Option(
        metavar="TOOL", help="Ask at the console before this tool, or `code`, runs; may be repeated."
    ),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the log if it exists.")]


def record(
    script: Script,
    output: Annotated[str, typer.Option("--output", "-o", metavar="LOG", help="The log to write.")],
    arguments: Arguments = None,
    overwrite: Overwrite = False,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the log if it exists.")] = False,
    repair: Annotated[
        bool | None, typer.Option("--repair/--no-repair", help="Repair each model request on its way out.")
    ] = None,
    approve: Approve = None,
    allow_cli_approval: Annotated[
        bool,
        typer.Option("--allow-cli-approval", help="Wait for `autogen-lamport approve`, not the console."),
    ] = False,
    key: Annotated[
        str | None, typer.Option(metavar="FILE", help="Sign the log with this private key.")
    ] = None,
    stop_on: StopOn = None,
    no_stop_commands: NoStop = False,
    stop_from: StopFrom = None,
    stop_reply: StopReply = None,
    limit: LimitList = None,
) -> None:
    """Run a script, and record every agent that it creates. Its exit status passes through."""
    _require_script(script, output)
    options = _stop_options(stop_on, no_stop_commands, stop_from, stop_reply, limit)
    options |= {"approve": approve or None, "allow_cli_approval": allow_cli_approval}
    options |= {"approver": "console"} if (approve or resume) and not allow_cli_approval else {}
    run = attach(
        log=output, overwrite=overwrite, resume=resume, key=key, repair=repair, all_agents=True, **options
    )

    def report() -> None:
        stopped = f"; it was stopped: {run.stopped.reason}" if run.stopped else ""
        say(f"autogen-lamport: recorded {run.path}, checkpoint {run.checkpoint}{stopped}", stderr=True)

    with stopping_at_sigterm(run, report) as terminated:
        status = _run_script(run, script, arguments or [])
    report()
    raise typer.Exit(status or (TERMINATED if terminated.is_set() else 0))


def replay(
    log: Annotated[str, typer.Argument(metavar="LOG", help="The recording.")],
    script: Script,
    arguments: Arguments = None,
    run_tools: Annotated[
        bool, typer.Option("--run-tools", help="Really run tools, and compare their results.")
    ] = False,
    ignore: Ignore = None,
    live_after: Annotated[int | None, typer.Option(metavar="SEQ", help="Go live after this event.")] = None,
    edit: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SEQ=TEXT", help="Replace this message, reply or result, and go live from there."
        ),
    ] = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="LOG", help="Write the new run's log.")
    ] = None,
    overwrite: Overwrite = False,
    allow_redacted: Annotated[
        bool, typer.Option("--allow-redacted", help="Go live from a redacted log.")
    ] = False,
    approve: Approve = None,
    stop_on: StopOn = None,
    no_stop_commands: NoStop = False,
    stop_from: StopFrom = None,
    stop_reply: StopReply = None,
    limit: LimitList = None,
) -> None:
    """Run a script offline against its recording. Exits 1 on a divergence, else as the script does."""
    _require_script(script, output)
    fork = {"live_after": live_after, "edit": _edit(edit) if edit else None}
    settings = validated(
        Settings, normalize=ignoring(ignore), run_tools=run_tools, reruns_program=True, **fork
    )
    if not settings.forks:
        for name, placeholder in PLACEHOLDER_KEYS.items():
            os.environ.setdefault(name, placeholder)
    options: dict[str, Any] = {"overwrite": overwrite, "allow_redacted": allow_redacted, "all_agents": True}
    options |= _stop_options(stop_on, no_stop_commands, stop_from, stop_reply, limit)
    options |= {"approve": approve or None, "approver": "console"}
    run = start_replay((), log, output, settings, options)
    try:
        status = _run_script(run, script, arguments or [])
    except ReplayDivergence as divergence:
        first, *rest = str(divergence).split("\n")
        complain(first)
        for line in rest:
            say(line, stderr=True)
        raise typer.Exit(FAILED) from None
    until = f" up to the edit of {min(settings.edit)}" if settings.edit else f" up to {live_after}"
    say(f"autogen-lamport: the replay matches {log}{until if settings.forks else ''}", stderr=True)
    raise typer.Exit(status)


def _edit(given: list[str]) -> dict[int, str]:
    if given[1:]:
        raise LamportError("give --edit once, since all after it is live: to edit more, fork the fork's log")
    if not (found := re.fullmatch(r"#?([0-9]{1,18})=(.*)", given[0], re.DOTALL)):
        raise LamportError(f"--edit takes SEQ=TEXT, such as 17='out of stock', not {given[0]}")
    return {int(found[1]): found[2]}


def _require_script(script: str, output: str | None) -> None:
    if output is not None and os.path.realpath(output) == os.path.realpath(script):
        raise LamportError(f"{output} is the script: write the log to another file")
    if script.startswith("-"):
        raise LamportError(
            f"{script} stands where the script should: give options before the other arguments"
        )
    if not (os.path.isfile(script) and os.access(script, os.R_OK)):  # noqa: PTH113
        raise LamportError(f"cannot read the script {script}: give the path of a Python file")


def _run_script(run: Run, script: str, arguments: list[str]) -> int:
    """As `python script` would. The script's status is returned once the run is closed."""
    project = Path(script).resolve().parent
    sys.path.insert(0, str(project))
    outcomes, process = run._recorder.outcomes, ScriptProcess(project)
    main = partial(_execute_as_main, script, arguments)
    with run:
        # A log that `record --resume` has continued holds one run of the script after another.
        while isinstance(outcomes, Replayer) and outcomes.has_resumes_left:
            records, status = run.checkpoint, _run_earlier_process(main, process, outcomes)
            if run.checkpoint == records or not outcomes.awaits_next_process:
                break
            process.start_over()
        else:
            status = _status_of(main)
        # What Python does at exit: chats in threads, pools and exit handlers belong to the run.
        threading._shutdown()  # type: ignore[attr-defined]
        atexit.unregister(seal_all)
        atexit._run_exitfuncs()
        atexit.register(seal_all)
        run._end(has_failed=status != 0)
    return status


def _run_earlier_process(main: Callable[[], None], process: ScriptProcess, outcomes: Replayer) -> int:
    def is_over() -> bool:
        return outcomes.awaits_next_process or not outcomes.has_resumes_left

    dies = outcomes.ends_in_a_crash
    with process.holding_exit_handlers() as handlers:
        status = _status_of(main)
        process.join_threads(until=is_over)
        while handlers and not (dies and is_over()):
            _status_of(handlers.pop().call)
    return status


def _status_of(program: Callable[[], object]) -> int:
    try:
        program()
    except SystemExit as leaving:
        if not isinstance(leaving.code, int | None):
            print(leaving.code, file=sys.stderr)
        return leaving.code if isinstance(leaving.code, int) else int(leaving.code is not None)
    except ProcessEnded:
        return 0
    except ReplayDivergence:
        raise
    except Exception as error:
        sys.last_value = error  # as Python would, for the script's own runs at their exit
        traceback.print_exc()
        return 1
    return 0


def _execute_as_main(script: str, arguments: list[str]) -> None:
    """`runpy` would take `__main__` back too early for the script's threads and exit handlers."""
    sys.argv, path = [script, *arguments], Path(script).absolute()
    main = sys.modules["__main__"] = ModuleType("__main__")
    main.__file__ = str(path)
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(main))


def _stop_options(
    stop_on: list[str] | None,
    none: bool,
    stop_from: list[str] | None,
    stop_reply: str | None,
    limits: list[str] | None,
) -> dict[str, Any]:
    """Only those that were given, so that a replay keeps the recorded rest."""
    if stop_on and none:
        raise LamportError("give either --stop-on or --no-stop-commands")
    options: dict[str, Any] = {}
    if stop_on or none:
        options["stop_on"] = [TERMINATE if text == "TERMINATE" else text for text in stop_on or ()]
    if stop_from:
        options["stop_from"] = stop_from
    if stop_reply is not None:
        options["stop_reply"] = stop_reply
    if limits:
        options["limits"] = Limits(**dict(map(_limit, limits)))
    return options


def _limit(text: str) -> tuple[str, float | str]:
    name, _, value = text.partition("=")
    if name == "scope":
        return name, value
    try:
        return name, int(value) if value.isdecimal() else float(value)
    except ValueError:
        raise LamportError(f"--limit takes NAME=NUMBER, such as messages=200, not {text}") from None
