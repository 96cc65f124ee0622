"""The verdict on one log, or on the logs of one distributed run."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..protocol.errors import LamportError
from ..protocol.findings import REJECTION
from .anchors import require_checkpoint, require_signature
from .between import join
from .chain import Checkpoint
from .files import StrPath
from .report import MEANINGS, Report
from .signing import Verifier
from .verify import Verification


def check_logs(
    verify_all: Callable[[set[int]], list[Verification]],
    key: StrPath | None,
    checkpoint: str | Sequence[str] | None,
    *,
    strict: bool,
    allow_unclosed: bool,
    allow_erased: bool,
) -> Report:
    """`verify_all` is told which records' hashes to keep."""
    verifier = None if key is None else Verifier(key)
    given = (
        [] if checkpoint is None else checkpoint if isinstance(checkpoint, (list, tuple)) else [checkpoint]
    )
    checkpoints = [Checkpoint.parse(text) for text in given]
    logs = verify_all({checkpoint.seq for checkpoint in checkpoints})
    if not logs:
        raise LamportError("check needs at least one log")
    for log in logs:
        if log.integrity == "none" and (verifier or checkpoint is not None):
            log.report("broken-chain", 1, "it is reconstructed, so no key or checkpoint can vouch for it")
        if log.integrity == "none" or not log.rules_applied:
            continue
        anchored = checkpoint is not None and require_checkpoint(
            log, _checkpoint_for(log, checkpoints), allow_erased
        )
        signed = verifier is not None and require_signature(log, verifier)
        if log.integrity == "self-consistent" and log.scan.torn is None:
            log.integrity = "signed" if signed else "anchored" if anchored else log.integrity
    return verdict(logs, strict=strict, allow_unclosed=allow_unclosed)


def verdict(
    logs: list[Verification], *, strict: bool, allow_unclosed: bool, writer_is_alive: bool = False
) -> Report:
    join(logs)
    for log in logs:
        if log.rules_applied:
            log.add(log.rules.deliveries.undelivered())
            log.add(log.rules.interrupted_tools.so_far(writer_is_alive or log.sealed))
        if not allow_unclosed:
            log.require_seal()
        elif not log.sealed and log.integrity != "broken":
            log.notes.append(f"{log.source} has no seal, so records may be missing from its end")
    findings = [found for log in logs for found in sorted(log.findings, key=lambda found: found.line or 0)]
    checkpoints = {
        log.source: str(Checkpoint(log.count, log.head))
        for log in logs
        if log.integrity not in ("broken", "none") and log.rules_applied and log.count
    }
    report = Report(
        ok=not any(strict or found.severity == "error" for found in findings),
        integrity=min((log.integrity for log in logs), key=list(MEANINGS).index),
        findings=findings,
        notes=[note for log in logs for note in log.notes],
        records=sum(log.count for log in logs),
        checkpoint=checkpoints.get(logs[0].source) if len(logs) == 1 else None,
        checkpoints=checkpoints,
    )
    rejected = (log for log in logs if any(REJECTION in found.message for found in log.findings))
    report._cure = next((log.cure for log in rejected), "")
    return report


def _checkpoint_for(log: Verification, checkpoints: list[Checkpoint]) -> Checkpoint | None:
    if len(checkpoints) == 1:
        return checkpoints[0]
    return max((given for given in checkpoints if log.scan.hashes.get(given.seq) == given.hash), default=None)
