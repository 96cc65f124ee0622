"""One pass over one log: its chain, its records against the rules, and its seal."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence

from ..protocol.findings import SEVERITIES, Finding
from ..protocol.records import KINDS, Record
from ..protocol.rules import Rules
from .body_checks import BodyNumbers, SharedTexts, fingerprint, malformed_value
from .breaks import misplaced
from .chain import GENESIS, Checkpoint, claimed_hash, follows, signed_part
from .lines import Line, one_record_a_line
from .parsing import BadRecord, json_object, native_lines, newer_version, parse
from .report import Integrity

_MAX_BREAKS = 10
_REFORMATTED = (
    "the log has been re-serialised (by jq, say). It can still be read, but its hashes are over "
    "the bytes as first written, so nothing here can be vouched for: check the original"
)


class Verification:
    def __init__(
        self,
        source: str,
        lines: Iterator[Line],
        wanted: Sequence[Checkpoint] = (),
        keep: Callable[[Record], None] | None = None,
        in_place: bool = False,
        among_others: bool = False,
    ) -> None:
        """With `in_place`, the lines are an import of `source`, and findings name the lines of that file.

        `among_others`, it remembers what each body says, to be compared with the other logs.
        Whoever would `keep` the records has the shared texts too, and must look for a missing one.
        """
        self._contents: dict[int, bytes | None] | None = {} if among_others else None
        self._source_lines: dict[int, int] | None = {} if in_place else None
        self._keep = keep
        self._bodies = BodyNumbers()
        self._texts = None if keep else SharedTexts()
        self.source = source
        self.rules = Rules()
        self.findings: list[Finding] = []
        self.notes: list[str] = []
        self.integrity: Integrity = "self-consistent"
        self.count = 0
        self.head = GENESIS
        self.last: Record = {}
        self.torn: Line | None = None
        self.last_line = 0
        self._before_last = GENESIS
        self.seals: dict[int, tuple[str, bytes] | None] = {}  # by seq: the signature, and what it is over
        self.resumes: list[int] = []
        self._rules_apply = True
        self._later_kinds: set[str] = set()
        self._wanted = {checkpoint.seq for checkpoint in wanted}
        self.hashes: dict[int, bytes] = {}
        # Blank lines move a record's line away from its seq; each entry starts a run with one offset.
        self._offsets: list[tuple[int, int]] = [(0, 0)]

        lines, reformatted = one_record_a_line(lines)
        lines = native_lines(lines, source)
        if reformatted:
            self._break(next(lines)[0], _REFORMATTED)
        else:
            self._walk(lines)
        if self.sealed and self.last.get("snapshot"):
            self.notes.append(
                f"{source} is a copy taken while its run was still open; the run may have gone on"
            )
        if self._later_kinds:
            kinds = ", ".join(sorted(self._later_kinds))
            self.notes.append(
                f"{source} has records of a later release, checked for chain and clock only: {kinds}"
            )

    @property
    def sealed(self) -> bool:
        return self.last.get("kind") == "seal" and self.torn is None

    @property
    def is_final(self) -> bool:
        return self.sealed and not self.last.get("snapshot")

    def content_of(self, record: Record) -> bytes | None:
        """None if the log may not hold the record's message as it was."""
        return None if self.rules.redacted else (self._contents or {}).get(record.get("body", 0))

    @property
    def rules_applied(self) -> bool:
        return self._rules_apply

    def _walk(self, lines: Iterator[Line]) -> None:
        offset = 0
        for number, line in lines:
            digest = follows(line, self.head)
            if digest is None:
                self._walk_damage((number, line), lines)
                return
            self._before_last, self.head = self.head, digest
            self.last_line = number
            self.count = seq = self.count + 1
            if number - seq != offset:
                offset = number - seq
                self._offsets.append((seq, offset))
            if seq in self._wanted:
                self.hashes[seq] = digest
            self._take(number, line)

    def _take(self, number: int, line: bytes) -> None:
        try:
            record = parse(line)
        except BadRecord as error:
            self.last = {}
            if error.field == "clock":
                self._stop_rules(number)
                self.report("bad-stamp", number, "its clock is not an integer from 1 to 2**53")
            elif self._rules_apply:
                self._break(number, f"this line is chained, but {error}")
            return
        previous, self.last = self.last, record
        if not self._rules_apply:
            return
        kind = record["kind"]
        if kind == "seal":
            self.seals[self.count] = signed_part(line, self._before_last)
        elif kind == "header" and "reconstructed" in record:
            self.integrity = "none"
            self.notes.append(describe_import(self.source, record))
        elif self._source_lines is not None and "source_line" in record:
            self._source_lines[self.count] = record["source_line"]
        elif kind == "resume":
            self._note_resume(number, record, after_seal=previous.get("kind") == "seal")
        if why := misplaced(record, self.count, previous):
            self._break(number, why)
        elif b'"$"' in line and (flaw := malformed_value(record)):
            self._break(number, f"this line is chained, but holds a {flaw}")
        else:
            if kind not in KINDS:
                self._later_kinds.add(kind)
            if self._keep:
                self._keep(record)
            if self._contents is not None and "bodies" in record:
                self._contents |= {int(key): fingerprint(body) for key, body in record["bodies"].items()}
            if found := self.rules.feed(record):
                self.add(found)
            if (body := self._bodies.first_missing(record)) is not None and kind in KINDS:
                self._break(number, f"it refers to body {body}, which no earlier line holds")
            elif "bodies" in record and self._texts and self._texts.lacks_one(record["bodies"]):
                self._break(number, "it refers to a text that no earlier line holds")

    def _note_resume(self, number: int, record: Record, after_seal: bool) -> None:
        self.resumes.append(self.count)
        if not after_seal:
            kept = f"; its torn last record is kept in {record['torn']}" if "torn" in record else ""
            self.notes.append(
                f"{self.source} was resumed at line {number}, after a run that left no seal{kept}"
            )

    def _walk_damage(self, first: Line, rest: Iterator[Line]) -> None:
        """Names each break from the first on, picking the chain up again from the hash that a line claims."""
        number, line = first
        following = next(rest, None)
        if following is None and claimed_hash(line) is None and json_object(line) is None:
            self.torn = first
            self.report(
                "torn-tail", number, "the log ends inside a record: its writer died, or the file was cut"
            )
            return
        fields = json_object(line)
        if fields and "hash" in fields and not (line.startswith(b'{"seq":') and line[7:8].isdigit()):
            self._break(number, _REFORMATTED)
            return
        self._break(number, self._why_broken(line, fields))
        self.count += 1
        previous, breaks = claimed_hash(line), 1
        while following and breaks < _MAX_BREAKS:
            number, line = following
            self.count += 1
            if previous and not follows(line, previous):
                self._break(number, "the chain breaks here too")
                breaks += 1
            previous, following = claimed_hash(line), next(rest, None)

    def _why_broken(self, line: bytes, fields: Record | None) -> str:
        seq, expected = (fields or {}).get("seq"), self.count + 1
        if fields is None:
            return "this line is not a JSON record: it was damaged, or added later"
        if type(seq) is int and seq != expected:
            return (
                f"record {seq} stands where record {expected} belongs: lines were removed, repeated or moved"
            )
        if expected == 1 and (reason := newer_version(line)):
            return f"the header does not match its hash; also, {reason}"
        return "this line does not match its hash: it was edited or re-serialised after it was written"

    def _break(self, number: int, why: str) -> None:
        self.integrity = "broken"
        self._stop_rules(number)
        self.report("broken-chain", number, why)

    def _stop_rules(self, number: int) -> None:
        if self._rules_apply:
            self._rules_apply = False
            self.notes.append(f"the rules were not applied to {self.source} from line {number} on")

    def report(self, code: str, line: int, message: str) -> None:
        found = Finding(code=code, severity=SEVERITIES[code], message=message, line=line, source=self.source)
        self.findings.append(found)

    def add(self, findings: Iterable[Finding]) -> None:
        """Takes findings of the rules, which know records by `seq` only."""
        for found in findings:
            seq = found.line or 0
            line = self.line_of(seq) if self._source_lines is None else self._source_lines.get(seq)
            place = {"line": line, "source": self.source}
            self.findings.append(found.model_copy(update=place))

    def line_of(self, seq: int) -> int:
        return seq + next(offset for start, offset in reversed(self._offsets) if start <= seq)

    def require_seal(self) -> None:
        if not self.sealed and self.torn is None and self._rules_apply:
            why = "there is no seal after this line: the run is still going, it died, or lines were cut off"
            self.report("unclosed", self.last_line, f"{why} (--allow-unclosed accepts that)")


def describe_import(source: str, header: Record) -> str:
    made = header["reconstructed"]
    skipped = f"{made['skipped']} {'line or entry' if made['skipped'] == 1 else 'lines or entries'}"
    errors = f", {made['logger_errors']} of them the logger's own errors" if "logger_errors" in made else ""
    return f"{source} is reconstructed from a saved history ({made['format']}); {skipped} skipped{errors}"
