"""An intact log with all its records, for replaying, resuming and comparing."""

from __future__ import annotations

import os
import warnings

from ..protocol.errors import LogError
from ..protocol.records.base import Record
from ..protocol.records.kinds import KINDS, bodies_used_by
from .bodies import BodyReader
from .contrast import name_of
from .files import StrPath
from .lines import NotALog, open_lines
from .scan import Scan
from .verify import Verification

_INSTEAD = (
    "which lacks the requests and outcomes that a run records. To go on from it, "
    "give `autogen-lamport export --format messages` to GroupChatManager.resume"
)
_ADVICE = {"compare": "import it first", "erase from": "so edit the history itself, and import that again"}


class IntactLog:
    """Findings of the rules, a missing seal and a torn last record are accepted. A broken chain is not."""

    def __init__(self, path: StrPath, purpose: str) -> None:
        self.records: list[Record] = []
        try:
            with open_lines(path) as lines:
                self.source = os.fspath(path)
                self.verification = log = Verification(Scan(self.source, lines), self.records.append)
        except NotALog as error:
            advice = _ADVICE.get(purpose, f"it cannot serve to {purpose}, {_INSTEAD}")
            raise LogError(f"{error}. If it is a saved history, {advice}") from None
        if log.integrity == "none" and purpose != "compare":
            raise LogError(
                f"cannot {purpose} {self.source}: it is reconstructed from a saved history, "
                f"{_ADVICE.get(purpose, _INSTEAD)}"
            )
        if not log.rules_applied:
            damage = next(found for found in log.findings if not found.events)
            raise LogError(f"cannot {purpose} a damaged log: {damage}")
        if purpose in ("replay", "compare"):  # the others deal with the fragment
            self._require_header()
            if log.scan.torn:
                text = f"{self.source}:{log.scan.torn}: the log ends inside a record, which is left out"
                warnings.warn(text, stacklevel=4)
        self.bodies = BodyReader()
        for record in self.records:
            self.bodies.learn(record)

    def require_unerased(self, purpose: str, last_seq: int | None = None) -> None:
        for body, seq in sorted(self.verification.scan.erased.items()):
            if seq <= (last_seq or seq) and self.records[seq - 1]["kind"] != "erasure":
                raise LogError(f"cannot {purpose} {self.source}: {self.lacks(body)}")

    def lacks(self, body: int) -> str:
        """Names the event whose text is erased."""
        first = self.verification.scan.erased[body]
        users = (record for record in self.records[first - 1 :] if body in bodies_used_by(record))
        record = next((one for one in users if KINDS[one["kind"]].is_event), self.records[first - 1])
        return (
            f"the text of event {record['seq']} ({name_of(record)}, line {self.line_of(record)}) was erased"
        )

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
        return self.verification.scan.line_of(record["seq"])
