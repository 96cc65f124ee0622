"""Where a log stops being as it was written, for those who read it without applying the rules."""

from __future__ import annotations

from ..protocol.records import KINDS, Record
from .bodies import BodyReader
from .body_checks import BodyNumbers, malformed_value
from .chain import GENESIS, follows


def misplaced(record: Record, count: int, previous: Record) -> str | None:
    """Why the record cannot be a log's `count`th, if so."""
    if record["seq"] != count:
        return f"record {count} is numbered {record['seq']}"
    if (record["kind"] == "header") != (count == 1):
        return "a log has one header, and that is its first record"
    if previous and previous["kind"] == "seal" and record["kind"] != "resume":
        return "this record comes after the seal"
    return None


class Chain:
    """Follows a log's lines up to the first that `check` would call a break."""

    def __init__(self, bodies: BodyReader) -> None:
        self._bodies = bodies
        self._numbers = BodyNumbers()
        self._head = GENESIS
        self._count = 0
        self._previous: Record = {}

    def goes_on_with(self, line: bytes, record: Record) -> bool:
        """The record's bodies must have been learnt."""
        digest = follows(line, self._head)
        self._count += 1
        if digest is None or misplaced(record, self._count, self._previous):
            return False
        self._head, self._previous = digest, record
        if self._numbers.first_missing(record) is not None and record["kind"] in KINDS:
            return False
        return "bodies" not in record or b'"$"' not in line or self._is_whole(record)

    def _is_whole(self, record: Record) -> bool:
        try:
            self._bodies.require_whole(record)
        except ValueError:
            return False
        return malformed_value(record) is None
