"""One log's records against the rules, and what its chain and signatures can show."""

from __future__ import annotations

import json
import shlex
from collections.abc import Callable, Iterable
from hashlib import sha256
from typing import Any

from ..protocol.findings import SEVERITIES, Finding, finding
from ..protocol.records.base import Record
from ..protocol.records.kinds import KINDS
from ..protocol.rules.engine import Rules
from ..protocol.values import HIDDEN, LONG_TEXT, TAG, Erased
from .bodies import is_text
from .report import Integrity
from .scan import Scan, Signature
from .v1 import long_texts


class Verification:
    def __init__(
        self,
        scan: Scan,
        keep: Callable[[Record], None] | None = None,
        in_place: bool = False,
        among_others: bool = False,
    ) -> None:
        """With `in_place`, the lines are an import of the source, and findings name the lines of that file.

        `among_others`, it remembers what each body says, to be compared with the other logs.
        """
        self.scan, self.source = scan, scan.source
        self.rules = Rules()
        self.findings: list[Finding] = []
        self.notes: list[str] = []
        self.cure = "attach with repair=True, or run `autogen-lamport repair FILE -o OUT` on a saved history"
        self.integrity: Integrity = "self-consistent"
        self.last: Record = {}  # erasures aside
        self.signature: Signature | None = None  # the writers' latest
        self.erasures: dict[int, Signature | None] = {}
        self.resumes: list[
            tuple[int, int, Signature | None]
        ] = []  # each with `last` and `signature` till then
        self._contents = _Contents() if among_others else None
        self._source_lines: dict[int, int] | None = {} if in_place else None
        self._later_kinds: set[str] = set()
        for record in scan:
            if not scan.breaks:
                self._take(record)
                if found := self.rules.feed(record):
                    self.add(found)
                if keep:
                    keep(record)
        self.count, self.head, self.rules_applied = scan.count, scan.head, not scan.breaks
        self._report_damage()
        self._add_notes()

    @property
    def sealed(self) -> bool:
        return self.last.get("kind") == "seal" and self.scan.torn is None and self.rules_applied

    @property
    def is_final(self) -> bool:
        return self.sealed and not self.last.get("snapshot")

    def content_of(self, record: Record) -> bytes | None:
        """None if the log may not hold the record's message as it was."""
        return (
            None
            if self.rules.redacted or self._contents is None
            else self._contents.get(record.get("body", 0))
        )

    def _take(self, record: Record) -> None:
        kind = record["kind"]
        if kind in ("header", "resume"):
            self._take_writer(record)
        elif self._source_lines is not None and "source_line" in record:
            self._source_lines[record["seq"]] = record["source_line"]
        if kind == "seal" and "summary" in record:
            self._judge_summary(record)
        if kind == "erasure":
            self.erasures[record["seq"]] = self.scan.signature
        else:
            self.last, self.signature = record, self.scan.signature or self.signature
        if not KINDS[kind].is_known:
            self._later_kinds.add(kind)
        if self._contents is not None:
            self._contents.learn(record)

    def _judge_summary(self, seal: Record) -> None:
        true, said = self.rules.summary(), seal["summary"]
        if true["has_errors"] or self._later_kinds:  # it fails anyway, or has records that may count
            return
        if self.scan.missing or self.scan.erased:  # an error may have been in what is erased
            del true["has_errors"]
        if wrong := [
            f"{key} is {said[key]!r:.80}, not {true[key]!r:.80}" for key in true if said[key] != true[key]
        ]:
            text = f"the seal's summary does not fit the records: {'; '.join(wrong)}"
            self.add([finding("wrong-summary", text, seal["seq"])])

    def _take_writer(self, record: Record) -> None:
        if record["kind"] == "header":
            if "reconstructed" in record:
                self.integrity = "none"
                self._take_import(record)
            elif "edit" in (parent := record.get("parent", {})):
                self.notes.append(
                    f"{self.source} is a fork of {parent['source']}, whose event {parent['edit']} was edited"
                )
            return
        self.resumes.append((record["seq"], self.last["seq"], self.signature))
        if self.last["kind"] != "seal":
            kept = f"; its torn last record is kept in {record['torn']}" if "torn" in record else ""
            self.notes.append(
                f"{self.source} was resumed at line {self.scan.line}, after a run that left no seal{kept}"
            )

    def _take_import(self, header: Record) -> None:
        made, source = header["reconstructed"], shlex.quote(self.source)
        self.notes.append(describe_import(self.source, header))
        if made.get("mostly_skipped"):
            text = "most of it was not understood, so it cannot be called ok: cut it down to the chat"
            self.findings.append(
                Finding(code="mostly-skipped", severity="error", message=text, source=self.source)
            )
        elif unread := made.get("unread"):
            text = f"not all of it was judged: {unread}"
            self.findings.append(
                Finding(code="partly-read", severity="warning", message=text, source=self.source)
            )
        if self._source_lines is None or not made["format"].endswith("messages"):
            self.cure = (
                "export it with `--format messages -o FILE`, and run `autogen-lamport repair FILE -o OUT`"
            )
        elif self.source.startswith("<"):  # a value
            self.cure = "call lamport.repair(history), or run `autogen-lamport repair FILE -o OUT`"
        else:
            self.cure = f"run `autogen-lamport repair {source} -o OUT`"

    def _report_damage(self) -> None:
        scan = self.scan
        for line, why in scan.breaks:
            if (
                scan.unreadable
                and (line, "clock") == (scan.unreadable[0], scan.unreadable[1].field)
                and "is chained" in why
            ):
                self.report("bad-stamp", line, "its clock is not an integer from 1 to 2**53")
            else:
                self.fail(line, why)
        if scan.breaks:
            self.notes.append(f"the rules were not applied to {self.source} from line {scan.breaks[0][0]} on")
        if scan.torn:
            self.report(
                "torn-tail", scan.torn, "the log ends inside a record: its writer died, or the file was cut"
            )

    def _add_notes(self) -> None:
        if self.sealed and self.last.get("snapshot"):
            self.notes.append(
                f"{self.source} is a copy taken while its run was still open; the run may have gone on"
            )
        if self.scan.ends_in_a_broadcast:
            self.notes.append(
                f"{self.source} ends in a broadcast, which is logged before it is made: "
                "it may not have reached everybody"
            )
        if count := self.rules.requests.repaired:
            self.cure = "keep repair=True, or run `autogen-lamport repair FILE -o OUT` on the saved history"
            self.notes.append(
                f"{count} request(s) of {self.source} were repaired, and are judged as they left"
            )
        if count := self.rules.requests.unjudged:
            self.notes.append(
                f"{count} request(s) of {self.source} were not judged: they build on one too far back"
            )
        if count := sum(not request.decision for request in self.rules.approvals.open.values()):
            self.notes.append(f"{count} call(s) of {self.source} wait for approval, and have not run")
        if self.rules.approvals.chosen_by_a_function:
            self.notes.append(
                f"a function chose the calls of {self.source} that need approval: "
                "only those that it held are judged"
            )
        if self._later_kinds:
            kinds = ", ".join(sorted(self._later_kinds))
            self.notes.append(
                f"{self.source} has records of a later release, checked for chain and clock only: {kinds}"
            )

    def report(self, code: str, line: int, message: str) -> None:
        found = Finding(code=code, severity=SEVERITIES[code], message=message, line=line, source=self.source)
        self.findings.append(found)

    def fail(self, line: int, why: str) -> None:
        self.integrity = "broken"
        self.report("broken-chain", line, why)

    def add(self, findings: Iterable[Finding]) -> None:
        """Takes findings of the rules, which know records by `seq` only."""
        for found in findings:
            seq = found.line or 0
            line = self.scan.line_of(seq) if self._source_lines is None else self._source_lines.get(seq)
            self.findings.append(found.model_copy(update={"line": line, "source": self.source}))

    def require_seal(self) -> None:
        if not self.sealed and self.scan.torn is None and self.rules_applied:
            why = "there is no seal after this line: the run is still going, it died, or lines were cut off"
            self.report("unclosed", self.scan.line, f"{why} (--allow-unclosed accepts that)")


class _Contents:
    """For each body, what is the same in any log, whichever texts are shared there."""

    def __init__(self) -> None:
        self._digests: dict[int, bytes | None] = {}
        self._texts: dict[int, str | None] = {}

    def get(self, body: int) -> bytes | None:
        """None if a key was masked in it, or it is erased."""
        return self._digests.get(body)

    def learn(self, record: Record) -> None:
        for key, body in record.get("bodies", {}).items():
            try:
                canonical = self._canonical(body)
            except LookupError:
                continue
            self._digests[int(key)] = sha256(json.dumps(canonical, sort_keys=True).encode()).digest()[:16]
            if is_text(body) and len(body["content"]) >= LONG_TEXT:
                self._texts[int(key)] = canonical["content"]

    def _canonical(self, part: Any) -> Any:
        if isinstance(part, dict) and part.get(TAG) == "text" and type(part["value"]) is int:
            return self._texts[part["value"]]
        if isinstance(part, dict):
            return {key: self._canonical(inner) for key, inner in part.items()}
        if isinstance(part, list):
            return list(map(self._canonical, part))
        if isinstance(part, Erased) or (isinstance(part, str) and HIDDEN in part):
            raise LookupError
        return next(({TAG: "text", "value": digest} for digest, _ in long_texts(part)), part)


def describe_import(source: str, header: Record) -> str:
    made = header["reconstructed"]
    skipped = f"{made['skipped']} {'line or entry' if made['skipped'] == 1 else 'lines or entries'}"
    errors = f", {made['logger_errors']} of them the logger's own errors" if "logger_errors" in made else ""
    return f"{source} is reconstructed from a saved history ({made['format']}); {skipped} skipped{errors}"
