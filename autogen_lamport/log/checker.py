"""`check`: the verdict on one log, or on the logs of one distributed run."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ..protocol.deliveries import judge_against
from ..protocol.errors import LamportError
from ..protocol.stamps import issuing_run
from .chain import Checkpoint
from .lines import open_lines
from .reader import Log
from .report import MEANINGS, Report
from .signing import Verifier
from .sinks import StrPath
from .verification import Verification


def check(
    *sources: StrPath | Log,
    key: StrPath | None = None,
    checkpoint: str | Sequence[str] | None = None,
    strict: bool = False,
    allow_unclosed: bool = False,
) -> Report:
    """Verifies logs. Given a `key` or a `checkpoint` (one for each log), anything less fails.

    Raises `LogError` if a file cannot be read or is no log. Damage to a log is a finding.
    """
    if not sources:
        raise LamportError("check needs at least one log")
    verifier = None if key is None else Verifier(key)
    given = (
        [] if checkpoint is None else checkpoint if isinstance(checkpoint, (list, tuple)) else [checkpoint]
    )
    checkpoints = [Checkpoint.parse(text) for text in given]
    logs = []
    for source in sources:
        path = source.source if isinstance(source, Log) else source
        with open_lines(path) as lines:
            logs.append(Verification(os.fspath(path), lines, checkpoints))
    for log in logs:
        if log.integrity == "broken":
            continue
        anchored = checkpoint is not None and log.require_checkpoint(_checkpoint_for(log, checkpoints))
        signed = verifier is not None and log.require_signature(verifier)
        if log.integrity == "self-consistent" and log.torn is None:
            log.integrity = "signed" if signed else "anchored" if anchored else log.integrity
    return verdict(logs, strict=strict, allow_unclosed=allow_unclosed)


def verdict(logs: list[Verification], *, strict: bool, allow_unclosed: bool) -> Report:
    _join(logs)
    for log in logs:
        if log.rules_applied:
            log.add(log.rules.deliveries.undelivered())
        if not allow_unclosed:
            log.require_seal()
        elif not log.sealed and log.integrity != "broken":
            log.notes.append(f"{log.source} has no seal, so records may be missing from its end")
    findings = [found for log in logs for found in sorted(log.findings, key=lambda found: found.line or 0)]
    checkpoints = {
        log.source: str(Checkpoint(log.count, log.head))
        for log in logs
        if log.integrity != "broken" and log.count
    }
    return Report(
        ok=not any(strict or found.severity == "error" for found in findings),
        integrity=min((log.integrity for log in logs), key=list(MEANINGS).index),
        findings=findings,
        notes=[note for log in logs for note in log.notes],
        records=sum(log.count for log in logs),
        checkpoint=checkpoints.get(logs[0].source) if len(logs) == 1 else None,
        checkpoints=checkpoints,
    )


def _checkpoint_for(log: Verification, checkpoints: list[Checkpoint]) -> Checkpoint | None:
    if len(checkpoints) == 1:
        return checkpoints[0]
    return max((given for given in checkpoints if log.hashes.get(given.seq) == given.hash), default=None)


def _join(logs: list[Verification]) -> None:
    """Matches each receive from another run with its send, where that run's log is at hand."""
    by_run = {log.rules.deliveries.run_id: log for log in logs if log.rules_applied}
    for log in logs:
        unverified = 0
        for receive in log.rules.deliveries.from_other_runs:
            origin = by_run.get(issuing_run(receive["message_id"]) or "")
            send = origin.rules.deliveries.in_flight.pop(receive["message_id"], None) if origin else None
            if origin is None:
                unverified += 1
                continue
            why_not_sent = None if send else f"{origin.source} has no such send awaiting delivery"
            # The send is an event of the other log, and a finding lists those of its own.
            found = judge_against(receive, send and send | {"seq": receive["seq"]}, why_not_sent)
            log.add(found)
        if unverified:
            log.notes.append(
                f"{log.source} has {unverified} receive(s) from other runs, whose stamps only "
                "those runs' logs can confirm: check them together"
            )
