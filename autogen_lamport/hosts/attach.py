"""`attach`: the one line."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal

from ..log.files import StrPath
from ..protocol.errors import LamportError
from ..protocol.records.base import Event
from ..protocol.stop_commands import Matcher
from ..run.approvals import PendingApproval
from ..run.limits import Limits
from ..run.options import OnViolation, Options, validated
from ..run.outcomes import OutcomeSource
from ..run.run import Run
from .adapters import start


def attach(
    *agents: Any,
    log: StrPath | None = None,
    overwrite: bool = False,
    resume: bool = False,
    renamed: Mapping[str, str | None] | None = None,
    wait: float = 0,
    allow_redacted: bool = False,
    all_agents: bool = False,
    on_violation: OnViolation = "raise",
    repair: bool | None = None,
    approve: str | Iterable[str] | Callable[[PendingApproval], object] | None = None,
    approver: Callable[[PendingApproval], Any] | Literal["console"] | None = None,
    approval_timeout: float | None = None,
    allow_cli_approval: bool = False,
    stop_on: Matcher | Iterable[Matcher] | None = None,
    stop_from: Any = None,
    stop_reply: str | None = None,
    limits: Limits | None = None,
    prices: Mapping[str, tuple[float, float]] | None = None,
    redact: Callable[[str], str] | None = None,
    key: StrPath | None = None,
    fsync: bool = False,
    metadata: Mapping[str, Any] | None = None,
    on_event: Callable[[Event], object] | None = None,
    otel: bool | Iterable[Literal["content", "deliveries"]] = False,
) -> Run:
    """Stamps, validates and logs every delivery of these agents and of any that they come to meet.

    Args:
        agents: Agents, group chats, handoff patterns, teams or workflows. A manager brings its members.
        log: The file to write, or a folder to make one in. None keeps the log in memory.
        overwrite: Replace an existing log, closing this process's earlier run on it.
        resume: Go on with the log if it exists, restoring clocks and histories from it.
        renamed: For agents of that log, each one's name now, or None if it is gone for good.
        wait: The seconds to wait for another run to close the log, before raising `LogInUse`.
        allow_redacted: Resume even though the restored histories are redacted.
        all_agents: Also attach every agent that this process creates until `close()`.
        on_violation: "raise" refuses a bad message; "record" logs the finding and lets it through.
        repair: Pair the tool calls and results of each model request on its way out, as `repair` does.
        approve: The tools that wait for `run.approve`: names, patterns, "code" for code blocks, or a function
            of the call. A resume keeps the log's `approve` and `repair` unless they are given.
        approver: Told of each call that waits. It returns True, False, or None to leave it waiting.
        approval_timeout: Deny a call that has waited this many seconds.
        allow_cli_approval: Obey `autogen-lamport approve`, which any code that runs as this user can call.
        stop_on: The stop commands: texts, compiled patterns, functions of the message, `TERMINATE`, or `()`
            for none. By default `/stop` from any agent, and `stop`, `停止` and `请停止` from a person.
        stop_from: The agents whose commands count. By default all.
        stop_reply: One closing reply to a stop.
        limits: Stop the run when any of these is reached.
        prices: For each model's name or pattern, what a million prompt and completion tokens cost.
        redact: Applied to stored content, never to IDs, names or the live chat. Must be idempotent.
        key: An Ed25519 private key file, to sign the log with.
        fsync: Flush each record to the disk, to survive a power cut as well as a crash.
        metadata: Your own labels, for the header.
        on_event: Called with each event after it is logged.
        otel: Send spans to the program's OpenTelemetry provider. A list says what they carry besides.
    """
    options = validated(Options, **{name: value for name, value in locals().items() if name != "agents"})
    if approve is None and not resume and (approver or approval_timeout):
        raise LamportError("no call would wait for approval: say in `approve` which tools do")
    return start(agents, options, OutcomeSource())
