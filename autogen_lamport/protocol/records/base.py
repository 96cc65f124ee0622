"""What all kinds of record are made of.

A record travels as a plain dict. Its class says which fields it has and how each is treated. Unless it is
marked otherwise, a field is compared in a replay and shown, and any text in it is stored as a body, where
`redact` and `erase` reach it.
"""

import enum
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, TypeVar

import msgspec
from msgspec import Meta, Struct

from ..messages import Message, as_text
from ..stamps import MAX_CLOCK

FORMAT = "autogen-lamport"
VERSION = 2

Record = dict[str, Any]
T = TypeVar("T")
OPTIONAL: Any = msgspec.UNSET


class Mark(enum.Enum):
    CHAINED = "stays in the record's own line, and so is never redacted or erased"
    VOLATILE = "is not compared in a replay"
    BODY = "is the number of a body"
    SEQ = "is the seq of an earlier record, which a replay or a merge renumbers"


Chained = Annotated[T, Mark.CHAINED]
Volatile = Annotated[T, Mark.VOLATILE]
Name = Chained[str]
Id = Volatile[Name]
Flag = Volatile[bool]
Count = Annotated[int, Meta(ge=1, le=MAX_CLOCK)]
Index = Annotated[int, Meta(ge=0, le=MAX_CLOCK)]
Clock = Volatile[Count]
Body = Annotated[Count, Mark.BODY]
Seq = Annotated[Count, Mark.SEQ, Mark.VOLATILE]


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened. With both an `agent` and a `clock`, it is a tick of that agent's clock.

    `time` is in seconds since the Unix epoch and orders nothing. `data` is a body that is no message,
    such as a note's data or a stop's reason. `details` holds the fields particular to the kind.
    """

    seq: int
    kind: str
    time: float
    agent: str | None = None
    clock: int | None = None
    peer: str | None = None
    message_id: str | None = None
    chat_id: str | None = None
    message: Message | None = None
    label: str | None = None
    data: Any = None
    details: Mapping[str, Any] = field(default_factory=dict)


class AnyRecord(Struct, kw_only=True, tag_field="kind"):
    """`within` is the call or turn around it.

    `bodies` has those that it is the first to use: in a file their hashes, and `outlines` their tool calls.
    """

    # The rows of `show --kind` that it belongs to. None is for what is folded into another's row.
    row: ClassVar[str | None] = "other"
    is_event: ClassVar[bool] = True  # as against bookkeeping, which `Log.events` and a replay pass over
    has_message: ClassVar[bool] = False  # its body is a chat message, and not `data`

    seq: Volatile[Count]
    time: Volatile[Annotated[float, Meta(ge=0, le=1e11)]]
    hash: Id
    within: Seq = OPTIONAL
    source_line: Volatile[Count] = OPTIONAL
    bodies: Volatile[Chained[dict[Annotated[str, Meta(pattern=r"^[1-9][0-9]{0,15}$")], Any]]] = OPTIONAL
    outlines: Volatile[Chained[dict[str, dict[str, Any]]]] = OPTIONAL

    @classmethod
    def describe(cls, event: Event) -> str:
        """For `show`, `view` and the exports. It follows the agent's name."""
        fields = [f"{key}={as_text(value)}" for key, value in event.details.items() if key != "within"]
        return " ".join([event.kind.replace("_", " "), *fields]) + said(event)


class Bookkeeping(AnyRecord):
    is_event = False


class Act(AnyRecord, kw_only=True):
    """Something that an agent did. It has learnt of the records that it comes `after`."""

    agent: Name
    chat_id: Id = OPTIONAL
    after: list[Seq] = OPTIONAL


class Tick(Act, kw_only=True):
    """An event on an agent's timeline."""

    clock: Clock


class StoredMessage(Struct):
    """The number of its body, and its role and name where it gives them."""

    body: Body
    role: Name = OPTIONAL
    name: Name = OPTIONAL


# A list of messages, as new ones and `[start, stop]` slices of an earlier list.
ListPieces = Volatile[Chained[list[StoredMessage | tuple[Index, Index]]]]


def said(event: Event) -> str:
    return "" if event.data is None else f": {as_text(event.data)}"


def listed(names: Iterable[str], otherwise: str = "none") -> str:
    return ", ".join(names) or otherwise


def stored_message(send: Record) -> Record:
    """The fields of a send that hold its message."""
    return {key: send[key] for key in StoredMessage.__struct_fields__ if key in send}


def outline(record: Record) -> Record:
    """What is worth keeping of a record for a whole run: its bodies would add up to a copy of the log."""
    kept = record.copy()
    for key in ("bodies", "hash", "time", "kind"):
        kept.pop(key, None)
    return kept


def now() -> float:
    """In milliseconds' steps, which keeps lines short."""
    return int(time.time() * 1000) / 1000
