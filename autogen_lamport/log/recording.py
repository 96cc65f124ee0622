"""An intact log with all its records, for replaying, resuming and comparing."""

from __future__ import annotations

import os
import warnings

from ..protocol.errors import LogError
from ..protocol.records import Record
from .bodies import BodyReader
from .files import StrPath
from .lines import open_lines
from .recognising import NotALog
from .verification import Verification

_INSTEAD = (
    "which lacks the requests and outcomes that a run records. To go on from it, "
    "give `autogen-lamport export --format messages` to GroupChatManager.resume"
)


class Recording:
    """Findings of the rules, a missing seal and a torn last record are accepted. A broken chain is not."""

    def __init__(self, path: StrPath, purpose: str) -> None:
        self.records: list[Record] = []
        try:
            with open_lines(path) as lines:
                self.source = os.fspath(path)
                self.verification = log = Verification(self.source, lines, (), self.records.append)
        except NotALog as error:
            advice = (
                "import it first" if purpose == "compare" else f"it cannot serve to {purpose}, {_INSTEAD}"
            )
            raise LogError(f"{error}. If it is a saved history, {advice}") from None
        if log.integrity == "none" and purpose != "compare":
            raise LogError(
                f"cannot {purpose} {self.source}: it is reconstructed from a saved history, {_INSTEAD}"
            )
        if not log.rules_applied:
            damage = next(found for found in log.findings if found.code == "broken-chain" or not found.events)
            raise LogError(f"cannot {purpose} a damaged log: {damage}")
        if purpose != "resume":  # which keeps the fragment, and notes it in the log
            self._require_header()
            if log.torn:
                text = f"{self.source}:{log.torn[0]}: the log ends inside a record, which is left out"
                warnings.warn(text, stacklevel=4)
        self.bodies = BodyReader()
        for record in self.records:
            if "bodies" in record:
                self.bodies.learn(record)
                try:
                    self.bodies.require_whole(record)
                except ValueError as error:
                    where = f"{self.source}:{self.line_of(record)}"
                    raise LogError(f"cannot {purpose} a damaged log: {where}: {error}") from None

    def _require_header(self) -> None:
        if not self.records:
            raise LogError(f"{self.source} ends inside its header, and holds nothing")

    @property
    def header(self) -> Record:
        return self.records[0]

    @property
    def redacted(self) -> bool:
        return any(
            record.get("redacted") for record in self.records if record["kind"] in ("header", "resume")
        )

    def line_of(self, record: Record) -> int:
        return self.verification.line_of(record["seq"])
