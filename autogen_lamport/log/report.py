"""The checker's verdict."""

from __future__ import annotations

from typing import Literal

from pydantic import BaseModel, ConfigDict, PrivateAttr

from ..protocol.findings import Finding

Integrity = Literal["broken", "none", "self-consistent", "anchored", "signed"]

# From weakest to strongest, each with all that it proves.
MEANINGS: dict[Integrity, str] = {
    "broken": "this is not the log as it was written",
    "none": "reconstructed from another file; nothing vouches for it",
    "self-consistent": "the chain holds, but anyone can recompute one; a checkpoint or a key proves more",
    "anchored": "it matches the checkpoint that you gave",
    "signed": "it is sealed with the key that you gave; only the latest checkpoint rules out a later seal",
}


class Report(BaseModel):
    """`ok` means no error or, if strict, no finding at all. `notes` say what was not checked.

    `checkpoints` has each intact log's checkpoint; `checkpoint` is that of the only log.
    """

    model_config = ConfigDict(frozen=True, defer_build=True)

    ok: bool
    integrity: Integrity
    findings: list[Finding]
    notes: list[str]
    records: int
    checkpoint: str | None
    checkpoints: dict[str, str]
    _cure: str = PrivateAttr("")  # for the 400 that a finding predicts

    def __bool__(self) -> bool:
        return self.ok

    def summary(self) -> str:
        errors = sum(found.severity == "error" for found in self.findings)
        counts = [(self.records, "record"), (errors, "error"), (len(self.findings) - errors, "warning")]
        listed = ", ".join(f"{count} {noun}{'' if count == 1 else 's'}" for count, noun in counts)
        if self._cure:
            return f"{'WARNING' if self.ok else 'FAILED'}: {listed}; a provider may answer 400: {self._cure}"
        if self.ok and any(found.code == "partly-read" for found in self.findings):
            return f"WARNING: {listed}; not all was judged"
        return f"{'ok' if self.ok else 'FAILED'}: {listed}"

    def details(self) -> list[str]:
        return [
            f"integrity: {self.integrity} ({MEANINGS[self.integrity]})",
            *(
                f"checkpoint: {value}" if self.checkpoint else f"checkpoint of {source}: {value}"
                for source, value in self.checkpoints.items()
            ),
            *(f"note: {note}" for note in self.notes),
        ]

    def __str__(self) -> str:
        return "\n".join([*map(str, self.findings), *verdict_lines(self)])


def verdict_lines(report: Report) -> list[str]:
    """A summary that asks for action comes last, where it is read."""
    return [*report.details(), report.summary()] if report._cure else [report.summary(), *report.details()]
