"""The verdict on one log, or on the logs of one distributed run."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..protocol.deliveries import judge_against
from ..protocol.errors import LamportError
from ..protocol.stamps import issuing_run
from .chain import Checkpoint
from .report import MEANINGS, Report
from .signing import Verifier
from .sinks import StrPath
from .verification import Verification


def check_logs(
    verify_all: Callable[[Sequence[Checkpoint]], list[Verification]],
    key: StrPath | None,
    checkpoint: str | Sequence[str] | None,
    *,
    strict: bool,
    allow_unclosed: bool,
) -> Report:
    """`verify_all` is told which checkpoints to look out for."""
    verifier = None if key is None else Verifier(key)
    given = (
        [] if checkpoint is None else checkpoint if isinstance(checkpoint, (list, tuple)) else [checkpoint]
    )
    checkpoints = [Checkpoint.parse(text) for text in given]
    logs = verify_all(checkpoints)
    if not logs:
        raise LamportError("check needs at least one log")
    for log in logs:
        if log.integrity == "none" and (verifier or checkpoint is not None):
            log.report("broken-chain", 1, "it is reconstructed, so no key or checkpoint can vouch for it")
        if log.integrity in ("broken", "none"):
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
        if log.integrity not in ("broken", "none") and log.count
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
