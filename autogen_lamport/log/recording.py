"""An intact log with all its records, for replaying, resuming and comparing."""

from __future__ import annotations

import os
from collections.abc import Sequence

from ..protocol.errors import LogError
from ..protocol.records import Record
from .bodies import BodyReader
from .chain import Checkpoint
from .lines import open_lines
from .sinks import StrPath
from .verification import Verification


class Recording:
    """Findings of the rules, a missing seal and a torn last record are accepted. A broken chain is not."""

    def __init__(self, path: StrPath, purpose: str, wanted: Sequence[Checkpoint] = ()) -> None:
        self.records: list[Record] = []
        with open_lines(path) as lines:
            self.source = os.fspath(path)
            self.verification = log = Verification(self.source, lines, wanted, self.records.append)
        if not log.rules_applied:
            damage = next(found for found in log.findings if found.code == "broken-chain" or not found.events)
            raise LogError(f"cannot {purpose} a damaged log: {damage}")
        self.bodies = BodyReader()
        for record in self.records:
            self.bodies.learn(record)

    @property
    def header(self) -> Record:
        if not self.records:
            raise LogError(f"{self.source} ends inside its header, and holds nothing")
        return self.records[0]

    @property
    def redacted(self) -> bool:
        return any(
            record.get("redacted") for record in self.records if record["kind"] in ("header", "resume")
        )

    def line_of(self, record: Record) -> int:
        return self.verification.line_of(record["seq"])
