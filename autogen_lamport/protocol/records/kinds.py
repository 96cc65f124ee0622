"""What the rest of the package needs to know of each kind of record, worked out from its class."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, get_args, get_origin

import msgspec

from . import approvals, bus, calls, chat, coordination, log, memory, patterns  # noqa: F401  (found once defined)
from .base import FORMAT, OPTIONAL, VERSION, AnyRecord, Body, Mark, Record, Tick


class Kind:
    def __init__(self, record: type[AnyRecord]) -> None:
        self.record = record
        self.is_known = record is not log.LaterRecord
        self.is_event = record.is_event
        self.is_tick = issubclass(record, Tick) and self.is_known
        self.is_step = issubclass(record, coordination.Step)
        self.is_call = issubclass(record, calls.CallBegins)
        self.is_signed = "signature" in record.__struct_fields__
        marks = {field.name: set(_marks(field.type)) for field in msgspec.structs.fields(record)}
        self.texts = tuple(name for name in marks if str in marks[name])  # each is stored as a body
        self.bodies = tuple(name for name in marks if Mark.BODY in marks[name] or name in self.texts)
        self.seqs = tuple(name for name in marks if Mark.SEQ in marks[name])
        self.compared = frozenset(
            [
                "kind",
                *(name for name in marks if Mark.VOLATILE not in marks[name] and name not in self.bodies),
            ]
        )
        self.compared_bodies = tuple(name for name in self.bodies if Mark.VOLATILE not in marks[name])
        self.stored: Any = record
        if self.texts:
            fields = [(name, Body, OPTIONAL) for name in self.texts]
            self.stored = msgspec.defstruct(
                record.__name__, fields, bases=(record,), tag=_tag(record), kw_only=True
            )


def _marks(hint: Any, is_chained: bool = False) -> Iterator[object]:
    """With `str` for any text that is not marked to stay in the chain."""
    marks = [mark for mark in getattr(hint, "__metadata__", ()) if isinstance(mark, Mark)]
    yield from marks
    if hint in (str, Any) and not is_chained:
        yield str
    elif get_origin(hint) is not Literal:
        for part in get_args(hint)[: 1 if get_origin(hint) is Annotated else None]:
            yield from _marks(part, is_chained or Mark.CHAINED in marks)


def _tag(record: type[AnyRecord]) -> Any:
    """msgspec names an untagged class after itself."""
    tag = record.__struct_config__.tag
    return None if tag == record.__name__ else tag


def _classes(base: type[AnyRecord] = AnyRecord) -> dict[str, type[AnyRecord]]:
    found: dict[str, type[AnyRecord]] = {}
    for record in base.__subclasses__():
        inner = _classes(record)
        found |= inner | ({_tag(record): record} if _tag(record) not in (None, _tag(base)) else {})
    return found


class _Kinds(dict[str, Kind]):
    def __missing__(self, name: str) -> Kind:
        if record := _classes().get(name):
            return self.setdefault(name, Kind(record))
        return _LATER


_LATER = Kind(log.LaterRecord)
KINDS = _Kinds()
CALLS = frozenset(_classes(calls.CallBegins))
STEPS = frozenset(_classes(coordination.Step))
DEFINITIONS = frozenset(_classes(coordination.Definition))
WITH_INNER_EVENTS = CALLS | {"turn", "approval_request"}


def row_kinds() -> list[str]:
    return list(dict.fromkeys(record.row for record in _classes().values() if record.row and record.is_event))


def bodies_used_by(record: Record) -> list[int]:
    numbers = [record[name] for name in KINDS[record["kind"]].bodies if name in record]
    if record["kind"] in ("model", "history", "saved_state"):
        for pieces in record["lists"].values() if record["kind"] == "saved_state" else [record["pieces"]]:
            numbers += [piece["body"] for piece in pieces if type(piece) is dict]
    return numbers


def renumbered(record: Mapping[str, Any], kind: str, numbers: Mapping[int, int]) -> Record:
    """The fields that name earlier records, for another log. One that is not there is left out, or is 0."""
    fields = {name: record[name] for name in KINDS[kind].seqs if name in record}
    return {
        name: [numbers[seq] for seq in seqs if seq in numbers] if type(seqs) is list else numbers.get(seqs, 0)
        for name, seqs in fields.items()
    }


def json_schema() -> dict[str, Any]:
    """The schema of a chained line of a log."""
    records = functools.reduce(operator.or_, (KINDS[name].stored for name in _classes()))
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"{FORMAT} log record, version {VERSION}",
        **msgspec.json.schema(records),
    }
