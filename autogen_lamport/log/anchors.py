"""What ties a log to something that its holder cannot rewrite: a checkpoint, or a signature."""

from __future__ import annotations

from .chain import Checkpoint
from .signing import Verifier
from .verification import Verification


def require_checkpoint(log: Verification, checkpoint: Checkpoint | None) -> bool:
    """Whether the checkpoint vouches for the whole log; if not, a finding says why."""
    line = log.last_line
    if checkpoint is None:
        _fail(log, line, "none of the checkpoints given fits this log: it was rewritten, or is another log")
    elif checkpoint.seq > log.count:
        _fail(log, line, f"the checkpoint is of record {checkpoint.seq}, but the log ends at {log.count}")
    elif log.hashes[checkpoint.seq] != checkpoint.hash:
        _fail(log, line, "the log does not match the checkpoint: it was rewritten, or is another log")
    elif checkpoint.seq == log.count:
        return True
    elif checkpoint.seq == log.count - 1 and log.sealed:
        log.notes.append(
            "the checkpoint was taken before the seal, so it cannot show that the run ended there"
        )
        return True
    else:
        why = f"the checkpoint vouches for records 1 to {checkpoint.seq} only, and the log has {log.count}"
        log.report("broken-chain", line, f"{why}: give the checkpoint taken after the run was closed")
    return False


def require_signature(log: Verification, verifier: Verifier) -> bool:
    """Whether the key vouches for the whole log; if not, a finding says why."""
    signed = log.seals.get(log.count)
    if not log.sealed or signed is None:
        log.report("broken-chain", log.last_line, "a key was given, but the log ends in no signed seal")
    elif verifier.accepts(*signed):
        _note_adopted_records(log, verifier)
        return True
    else:
        _fail(log, log.last_line, "the signature does not fit: the log was rewritten, or has another key")
    return False


def _note_adopted_records(log: Verification, verifier: Verifier) -> None:
    for start, resume in zip([1, *log.resumes], log.resumes, strict=False):
        signed = log.seals.get(resume - 1)
        if not (signed and verifier.accepts(*signed)):
            log.notes.append(
                f"lines {log.line_of(start)} to {log.line_of(resume - 1)} of {log.source} were "
                "adopted unsigned on resuming: the key shows only that they have not changed since"
            )


def _fail(log: Verification, line: int, why: str) -> None:
    log.integrity = "broken"
    log.report("broken-chain", line, why)
