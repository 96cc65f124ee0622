"""What ties a log to something that its holder cannot rewrite: a checkpoint, or a signature."""

from __future__ import annotations

from .chain import Checkpoint
from .scan import Signature
from .signing import Verifier
from .verify import Verification


def require_checkpoint(log: Verification, checkpoint: Checkpoint | None, allow_erased: bool) -> bool:
    """Whether the checkpoint vouches for the whole log; if not, a finding says why."""
    line, written = log.scan.line, log.last.get("seq", 0)
    if checkpoint is None:
        log.fail(line, "none of the checkpoints given fits this log: it was rewritten, or is another log")
    elif checkpoint.seq > log.count:
        log.fail(line, f"the checkpoint is of record {checkpoint.seq}, but the log ends at {log.count}")
    elif log.scan.hashes[checkpoint.seq] != checkpoint.hash:
        log.fail(line, "the log does not match the checkpoint: it was rewritten, or is another log")
    elif checkpoint.seq < written - log.sealed:
        why = f"the checkpoint vouches for records 1 to {checkpoint.seq} only, and the log has {log.count}"
        log.report("broken-chain", line, f"{why}: give the checkpoint taken after the run was closed")
    elif max(log.erasures, default=0) > checkpoint.seq and not allow_erased:
        why = "text has been erased since the checkpoint was taken"
        log.report("broken-chain", line, f"{why}: give the one that `erase` gave, or pass --allow-erased")
    else:
        if checkpoint.seq < written:
            log.notes.append(
                "the checkpoint was taken before the seal, so it cannot show that the run ended there"
            )
        return True
    return False


def require_signature(log: Verification, verifier: Verifier) -> bool:
    """Whether the key vouches for the whole log; if not, a finding says why."""
    line, latest = log.scan.line, log.signature
    unsigned = [seq for seq, signature in log.erasures.items() if not fits(signature, verifier)]
    if latest is None:
        log.report("broken-chain", line, "a key was given, but the log ends in no signed seal")
    elif not fits(latest, verifier):
        log.fail(
            log.scan.line_of(latest.seq),
            "the signature does not fit: the log was rewritten, or has another key",
        )
    elif unsigned:
        log.fail(
            log.scan.line_of(unsigned[0]),
            "this erasure is not signed with the key, so anybody may have made it",
        )
    elif not log.sealed or latest.seq != log.last["seq"]:
        line = log.scan.line_of(latest.seq)
        reach = f"the signature reaches to record {latest.seq} of {log.count}, at line {line}"
        log.report("unsigned-tail", line, f"{reach}: anybody may have changed or cut what came after that")
    else:
        _note_adopted_records(log, verifier)
        return True
    return False


def fits(signature: Signature | None, verifier: Verifier) -> bool:
    return signature is not None and verifier.accepts(signature.value, signature.digest)


def _note_adopted_records(log: Verification, verifier: Verifier) -> None:
    start = 1
    for resume, last, signature in log.resumes:
        first = max(start, signature.seq + 1) if signature and fits(signature, verifier) else start
        if first <= last:
            log.notes.append(
                f"lines {log.scan.line_of(first)} to {log.scan.line_of(last)} of {log.source} were "
                "adopted unsigned on resuming: the key shows only that they have not changed since"
            )
        start = resume
