"""The records of the log itself: who wrote it, and how it ended."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from .base import (
    OPTIONAL,
    AnyRecord,
    Body,
    Bookkeeping,
    Chained,
    Clock,
    Count,
    Event,
    Flag,
    Id,
    Index,
    Name,
    Volatile,
    said,
)


class Parent(Struct):
    """The recording that a run replayed, up to this checkpoint. A fork replaced its event numbered `edit`."""

    run_id: str
    checkpoint: str
    source: str
    edit: Count = OPTIONAL


class Reconstructed(Struct):
    """The log was imported from a file of this format, of which `skipped` lines or entries were not used.

    With `mostly_skipped`, less of it was read than was not understood. `unread` says where a chat, a
    tool call or a result was first passed over.
    """

    format: str
    source: str
    skipped: Index
    logger_errors: Count = OPTIONAL
    mostly_skipped: bool = OPTIONAL
    unread: str = OPTIONAL


class Setting(AnyRecord, kw_only=True):
    writer: Id
    host: Id | None
    host_version: Id | None
    options: Volatile[Chained[dict[str, Any]]]
    redacted: Flag
    metadata: Volatile[Chained[Any]]


class Header(Setting, tag="header"):
    """The first record."""

    is_event = False

    format: Literal["autogen-lamport"]
    version: Count
    run_id: Id
    parent: Parent = OPTIONAL
    reconstructed: Reconstructed = OPTIONAL
    signature: Id = OPTIONAL


class Resume(Setting, tag="resume"):
    """Another process goes on with the log. `torn` names the file that keeps a half-written record."""

    row = "chat"

    version: Volatile[Count] = OPTIONAL
    after_crash: Flag = OPTIONAL
    torn: Id = OPTIONAL

    @classmethod
    def describe(cls, event: Event) -> str:
        return f"the run is resumed{' after a crash' if event.details.get('after_crash') else ''}"


class AgentJoined(Bookkeeping, tag="agent"):
    """`agent` is the name in this log; `name` is the agent's own, which others may share."""

    agent: Name
    name: Name
    type: Name


class Summary(Struct):
    """Of the whole log so far. `exceptions` counts chats that ended in one; `has_errors` is of findings."""

    agents: list[str]
    tools: list[str]
    messages: Index
    tokens: int
    cost: float | None
    exceptions: Index
    stops: Index
    has_errors: bool


class Seal(Bookkeeping, tag="seal"):
    """Ends a run. `signature` is Ed25519 over the hash that this line would have without it.

    It is `completed` unless an exception, a stop or an unfinished call has cut the program off.
    """

    snapshot: bool = OPTIONAL
    completed: Flag = OPTIONAL
    summary: Chained[Summary] = OPTIONAL
    signature: Id = OPTIONAL


class Erasure(AnyRecord, tag="erasure"):
    """The lines of the `erased` bodies were taken out of the file. The body is the reason."""

    row = "erasure"

    erased: Annotated[list[Count], Meta(min_length=1)]
    body: Body = OPTIONAL
    signature: Id = OPTIONAL

    @classmethod
    def describe(cls, event: Event) -> str:
        return f"{len(event.details['erased'])} stored text(s) were erased{said(event)}"


class LaterRecord(AnyRecord):
    """A kind that a later release added. With an agent and a clock it counts as a local event."""

    agent: Name = OPTIONAL
    clock: Clock = OPTIONAL
