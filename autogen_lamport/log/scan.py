"""One pass over a log's lines, of either format: its records, and where it stops being as it was written."""

from __future__ import annotations

from array import array
from collections.abc import Container, Iterator
from hashlib import sha256
from typing import Any, NamedTuple

from ..protocol.errors import LogError
from ..protocol.records.base import VERSION, Record
from ..protocol.records.kinds import bodies_used_by
from ..protocol.values import TAG, Erased, decode
from .bodies import is_text, with_texts
from .chain import GENESIS, claimed_hash, follows, signed_part
from .lines import Line, one_record_a_line
from .parsing import BadRecord, json_object, native_lines, newer_version, parse, validate
from .v1 import SharedTexts, upgraded
from .v2 import outline_of, records_in

REFORMATTED = (
    "the log has been re-serialised (by jq, say). It can still be read, but its hashes are over "
    "the bytes as first written, so nothing here can be vouched for: check the original"
)
_MOST_BREAKS = 10
_OF_AN_AGENTS_EVENT = frozenset({"agent", "clock", "peer", "message_id", "chat_id", "within"})
_OTHER, _TEXT = range(2)
_Waiting = tuple[int, bytes, Record]


class Signature(NamedTuple):
    seq: int
    kind: str
    value: str
    digest: bytes  # what it must be over


class Scan:
    """Iterate over it once. It goes on past damage, which it lists in `breaks`.

    A broadcast's line stands for its records up to the `seq` of the next line. In the last line it stands
    for all, or for those up to `last_seq`.
    """

    def __init__(
        self, source: str, lines: Iterator[Line], wanted: Container[int] = (), last_seq: int | None = None
    ) -> None:
        self.source = source
        self.breaks: list[tuple[int, str]] = []
        self.unreadable: tuple[int, BadRecord] | None = None  # the first such line
        self.torn: int | None = None  # the line at which a record begins that was not written to its end
        self.count = self.line = 0
        self.head = GENESIS
        self.hashes: dict[int, bytes] = {}  # of the `wanted` records
        self.signature: Signature | None = None  # that of the latest record
        self.version = 1
        self.missing: dict[int, int] = {}  # bodies without a line, and the record that would hold each
        self.erased: dict[int, int] = {}  # the same, once an erasure has owned up to them
        self.ends_in_a_broadcast = False
        self._wanted, self._last_seq = wanted, last_seq
        self.lines = array("I", [0])  # of each record, by its seq
        self._bodies = bytearray(1)  # by number: whether it is a text that others may refer to
        self._stray_bodies: set[int] = set()
        self._old_texts = SharedTexts()
        self._is_sealed = False
        lines, self._is_reformatted = one_record_a_line(lines)
        self._input = native_lines(lines, source)

    def line_of(self, seq: int) -> int:
        return self.lines[min(seq, self.count)]

    def __iter__(self) -> Iterator[Record]:
        waiting: list[_Waiting] = []
        folded: list[Record] = []
        unparsed: tuple[int, bytes, BadRecord] | None = None
        for number, line in self._input:
            if unparsed:
                self._skip(*unparsed)
                unparsed = None
            try:
                record = parse(line)
                if "salt" in record and "seq" not in record:
                    waiting.append((number, line, record))
                    continue
                seq = validate(record)["seq"]
            except BadRecord as error:
                yield from self._unfold(folded, None)
                self.torn = waiting[0][0] if waiting else number  # unless another line follows
                unparsed, waiting, folded = (number, line, error), [], []
                continue
            self.ends_in_a_broadcast = record["kind"] == "erasure" and (
                self.ends_in_a_broadcast or bool(folded)
            )
            if folded:
                yield from self._unfold(folded, seq - 1)
                folded = []
            self._follow(number, line, record)
            if waiting or "bodies" in record:
                self._take_bodies(number, line, record, waiting)
                waiting = []
            self._require_bodies(number, record)
            if record["kind"] == "broadcast":
                record, *folded = records_in(record)
            yield record if self.version > 1 else upgraded(record)
        if unparsed and (unparsed[2].field or claimed_hash(unparsed[1])):
            self._skip(*unparsed)
        self.ends_in_a_broadcast |= bool(folded)
        yield from self._unfold(folded, self._last_seq)
        self.torn = self.torn or (waiting[0][0] if waiting else None)
        if self.missing:
            body, seq = min(self.missing.items())
            self.breaks.append(
                (self.line_of(seq), f"the line of body {body} is missing, and no erasure lists it")
            )
            self.breaks.sort()

    def _unfold(self, records: list[Record], last: int | None) -> list[Record]:
        """Counts those of a broadcast, after its first, that came about."""
        if records and last is not None:
            del records[max(last - records[0]["seq"] + 1, 0) :]
        seqs = range(self.count + 1, self.count + 1 + len(records))
        self.hashes |= {seq: self.head for seq in seqs if seq in self._wanted} if self._wanted else {}
        self.lines.extend([self.line] * len(records))
        self.count += len(records)
        return records

    def _break(self, number: int, why: str) -> None:
        if len(self.breaks) < _MOST_BREAKS and not (self.breaks and self.breaks[-1][1] is REFORMATTED):
            self.breaks.append((number, why))

    def _advance(self, number: int, line: bytes, fields: Record | None) -> bool:
        """Whether the line continues the chain. If not, that goes on from the hash that it claims."""
        self.count, self.line = self.count + 1, number
        self.lines.append(number)
        digest = None if self._is_reformatted else follows(line, self.head)
        if digest is None and self.head:
            self._break(number, self._why_broken(line, fields))
        self.head = digest or claimed_hash(line) or b""
        if self.count in self._wanted:
            self.hashes[self.count] = self.head
        return digest is not None

    def _why_broken(self, line: bytes, fields: Record | None) -> str:
        if self.breaks:
            return "the chain breaks here too"
        if self.count == 1 and (reason := newer_version(line)):
            return f"the header does not match its hash; also, {reason}"
        if self._is_reformatted or (
            fields and "hash" in fields and not (line.startswith(b'{"seq":') and line[7:8].isdigit())
        ):
            return REFORMATTED
        if fields is None:
            return "this line is not a JSON record: it was damaged, or added later"
        if type(seq := fields.get("seq")) is int and seq != self.count:
            where = f"record {seq} stands where record {self.count} belongs"
            return f"{where}: lines were removed, repeated or moved"
        return "this line does not match its hash: it was edited or re-serialised after it was written"

    def _skip(self, number: int, line: bytes, error: BadRecord) -> None:
        self.torn, self.unreadable = None, self.unreadable or (number, error)
        if self._advance(number, line, json_object(line)):
            self._break(number, f"this line is chained, but {error}")

    def _follow(self, number: int, line: bytes, record: Record) -> None:
        previous, kind = self.head, record["kind"]
        if self._advance(number, line, record) and not self.breaks:
            if record["seq"] != self.count:
                self._break(number, f"record {self.count} is numbered {record['seq']}")
            elif (kind == "header") != (self.count == 1):
                self._break(number, "a log has one header, and that is its first record")
            elif self._is_sealed and kind not in ("resume", "erasure"):
                self._break(number, "this record comes after the seal")
        self._is_sealed = kind == "seal" or (self._is_sealed and kind == "erasure")
        signed = signed_part(line, previous) if "signature" in record else None
        self.signature = Signature(self.count, kind, *signed) if signed else None
        if kind in ("header", "resume"):
            self.version = record.get("version", 1)
            if self.version > VERSION and not self.breaks:
                raise LogError(f"{self.source}:{number}: {newer_version(line)}")
            self._require_readable(number, record["metadata"])
        elif kind == "erasure":
            if not _OF_AN_AGENTS_EVENT.isdisjoint(record):  # an earlier checkpoint may let it pass
                self._break(number, "an erasure is no agent's event")
            for body in record["erased"]:
                if body in self.missing:
                    self.erased[body] = self.missing.pop(body)
                else:
                    self._break(number, f"it lists body {body} as erased, which it is not")

    def _take_bodies(self, number: int, line: bytes, record: Record, waiting: list[_Waiting]) -> None:
        """Leaves their values in the record, as format 1 has them."""
        listed = record.get("bodies", {})
        if self.version == 1 and all(type(body) is dict for body in listed.values()) and not waiting:
            self._old_texts.learn(listed)
            for key, body in listed.items():
                self._know(int(key), _TEXT if is_text(body) else _OTHER)
                self._require_readable(number, body if b'"$"' in line else None)
            return
        outlines, bodies = record.pop("outlines", {}), {}
        is_sound = not (self.breaks and self.breaks[-1][0] == number)  # else its hashes say nothing
        waiting.reverse()
        for key, digest in listed.items():
            body = int(key)
            if body != len(self._bodies):
                self._break(number, f"body {len(self._bodies)} is numbered {body}")
            if waiting and waiting[-1][2].get("body") == body:
                place, text, fields = waiting.pop()
                value = bodies[key] = fields["value"] if type(fields.get("value")) is dict else {}
                if is_sound and sha256(text).hexdigest() != digest:
                    self._break(place, "this body does not match its record's hash of it: it was edited")
                elif is_sound and outline_of(value) != outlines.get(key, {}):
                    self._break(number, f"its outline of body {body} is not that of the body")
                self._require_readable(place, value if b'"$"' in text else None)
                self._know(body, _TEXT if is_text(value) else _OTHER)
            else:
                outlined = {name: part for name, part in outlines.get(key, {}).items() if name != TAG}
                bodies[key], self.missing[body] = outlined | {"content": Erased.of(body)}, self.count
                self._require_readable(number, outlined)
                self._know(body, _TEXT)
        if waiting and is_sound:
            self.breaks.append(
                (waiting[-1][0], "this body is not the next record's: lines were added, edited or moved")
            )
            self.breaks[:] = sorted(self.breaks)[:_MOST_BREAKS]
        if bodies:
            record["bodies"] = bodies

    def _know(self, body: int, what: int) -> None:
        """A writer numbers bodies in order, so this takes a byte for each."""
        if body == len(self._bodies):
            self._bodies.append(what)
        else:
            self._stray_bodies.add(body)

    def _require_bodies(self, number: int, record: Record) -> None:
        for body in bodies_used_by(record):
            if body >= len(self._bodies) and body not in self._stray_bodies and not self.breaks:
                self._break(number, f"it refers to body {body}, which no earlier line holds")

    def _require_readable(self, number: int, stored: Any) -> None:
        if stored is None or self.breaks:
            return
        try:
            if not isinstance(decode(with_texts(stored, self._stand_in_for)), dict):
                raise ValueError("it holds a body that is not a message")
        except ValueError as error:
            self._break(
                number,
                str(error)
                if str(error).startswith("it ")
                else f"this line holds a malformed value ({error})",
            )
        except RecursionError:
            self._break(number, "this line holds a value that is nested too deeply")

    def _stand_in_for(self, text: Any) -> str:
        """It is valid as text, as hex and as base64."""
        is_a_body = type(text) is int and self.version > 1 and 0 < text < len(self._bodies)
        if not (self._bodies[text] == _TEXT if is_a_body else text in self._old_texts):
            raise ValueError("it refers to a text that no earlier line holds")
        return "0000"
