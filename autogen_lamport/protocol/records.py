"""The records of the log format. pydantic validates against these and derives the JSON Schema.

They are typed dicts, not model classes: a record is built, judged and written as one plain dict.
"""

from typing import Annotated, Any, Literal, get_args

from pydantic import Discriminator, with_config
from typing_extensions import NotRequired, TypedDict

from .bus_records import Drop, EndpointOpened, Handling, OnTheBus, Timeout
from .coordination.records import STEPS, CoordinationRecord
from .record_parts import STRICT, AnyRecord, Count, Index, Span, StoredMessage, Tick
from .work_records import (
    Cancelled,
    DeadEnd,
    ModelCall,
    OtherWork,
    Reply,
    Result,
    Speaker,
    StopCleared,
    Stopped,
    ToolRun,
    TurnBegins,
)

FORMAT = "autogen-lamport"
VERSION = 1
# A `history` whose peer starts with this holds part of a team's saved state.
STATE = "state:"

Record = dict[str, Any]


class Setting(AnyRecord):
    writer: str
    host: str | None
    host_version: str | None
    options: dict[str, Any]
    redacted: bool
    metadata: Any


@with_config(STRICT)
class Parent(TypedDict):
    """The recording that a run replayed, up to this checkpoint."""

    run_id: str
    checkpoint: str
    source: str


@with_config(STRICT)
class Reconstructed(TypedDict):
    """The log was imported from a file of this format, of which `skipped` lines or entries were not used."""

    format: str
    source: str
    skipped: Index
    logger_errors: NotRequired[Count]


class Header(Setting):
    """The first record."""

    kind: Literal["header"]
    format: Literal["autogen-lamport"]
    version: Count
    run_id: str
    parent: NotRequired[Parent]
    reconstructed: NotRequired[Reconstructed]


class Resume(Setting):
    """Another process goes on with the log. `torn` names the file that keeps a half-written record."""

    kind: Literal["resume"]
    after_crash: NotRequired[bool]
    torn: NotRequired[str]


class AgentJoined(AnyRecord):
    """`agent` is the name in this log; `name` is the agent's own, which others may share."""

    kind: Literal["agent"]
    agent: str
    name: str
    type: str


class Local(Tick):
    """A note, or the gate's tick before a reply."""

    kind: Literal["local"]
    label: str
    body: NotRequired[Count]


class Send(Tick, OnTheBus):
    """`via` names the road, if it was not an agent's `send`. A `relay` repeats an earlier message.

    Without a `peer`, any agents may receive it, each once. `ref` is the host's own ID for it, `handoff`
    its target, and `claims` a source other than its sender. A `remote` one is for another process, last known
    as `run`. A team passes on the words of the served agent that it `stands_for`.
    """

    kind: Literal["send"]
    body: NotRequired[Count]
    role: NotRequired[str]
    name: NotRequired[str]
    thread: NotRequired[str]
    number: NotRequired[Count]
    peer: str | None
    message_id: str
    via: NotRequired[Literal["transport", "receive", "gate", "forward", "publish"]]
    ref: NotRequired[str]
    claims: NotRequired[str]
    handoff: NotRequired[str]
    forwards: NotRequired[str]
    relay: NotRequired[bool]
    restored: NotRequired[bool]
    unobserved: NotRequired[bool]
    reply: NotRequired[Count]
    rewritten: NotRequired[bool]
    remote: NotRequired[bool]
    run: NotRequired[str]
    hops: NotRequired[Count]
    stands_for: NotRequired[str]
    digest: NotRequired[str]


class Receive(Tick, OnTheBus):
    """`stamp` is the clock that came with the message. There is a body only if the send has not got it.

    `skipped` says why no handler ran. Nobody waited for a `late` reply. A `stand_in` has no clock.
    """

    kind: Literal["receive"]
    peer: str | None
    message_id: NotRequired[str]
    stamp: NotRequired[Any]
    via: NotRequired[Literal["transport", "gate", "publish"]]
    body: NotRequired[Count]
    role: NotRequired[str]
    name: NotRequired[str]
    relay: NotRequired[bool]
    addressee: NotRequired[str]
    digest: NotRequired[str]
    tampered: NotRequired[bool]
    skipped: NotRequired[str]
    late: NotRequired[bool]
    stand_in: NotRequired[bool]


class SavedMessage(AnyRecord, StoredMessage):
    """An imported message whose delivery is not known. It is the `number`th of its source."""

    kind: Literal["message"]
    thread: str
    number: Count
    agent: NotRequired[str]
    chat_id: NotRequired[str]


class Refusal(AnyRecord, StoredMessage):
    """A message that the guard did not let through, or a `step` of coordination."""

    kind: Literal["refusal"]
    code: str
    reason: str
    sender: str | None
    recipient: str | None
    events: list[Count]
    bus: NotRequired[bool]
    step: NotRequired[str]
    message_id: NotRequired[str]
    chat_id: NotRequired[str]


@with_config(STRICT)
class StoredCall(TypedDict):
    id: str
    legacy: NotRequired[bool]
    tool: NotRequired[str]


class Correction(AnyRecord):
    """What the real histories say of tool calls, where the records so far say otherwise.

    `open` lists the conversation's open calls. Of the calls in `about`, the recipient's history
    has `answered` some, and the sender has `held` some from elsewhere.
    """

    kind: Literal["correction"]
    sender: str | None
    recipient: str
    gate: NotRequired[bool]
    open: list[StoredCall]
    about: list[StoredCall]
    answered: list[StoredCall]
    held: list[StoredCall]


class History(AnyRecord):
    """`owner`'s history with `peer` changed other than by a delivery.

    It is now `pieces`: messages, and `[start, stop]` slices of what it was. With `group`, it is the
    list of messages of the group that `owner` manages.
    """

    kind: Literal["history"]
    owner: str
    peer: str
    group: NotRequired[bool]
    pieces: list[StoredMessage | Span]


class ChatStart(AnyRecord):
    kind: Literal["chat_start"]
    chat_id: str
    sender: str
    recipient: str
    parent: NotRequired[str]


class ChatEnd(AnyRecord):
    """The body is the summary or, if the `cause` is an exception, its text."""

    kind: Literal["chat_end"]
    chat_id: str
    cause: str
    goes_on_with: NotRequired[str]  # a team's member whose turn a stop cut short, and who speaks next
    error: NotRequired[str]
    body: NotRequired[Count]


class Seal(AnyRecord):
    """Ends a run. `signature` is Ed25519 over the hash that this line would have without it."""

    kind: Literal["seal"]
    signature: NotRequired[str]
    snapshot: NotRequired[bool]


class LaterRecord(AnyRecord):
    """A kind that a later release added. With an agent and a clock it counts as a local event."""

    kind: str
    agent: NotRequired[str]
    clock: NotRequired[Count]


KnownRecord = (
    Header
    | Resume
    | AgentJoined
    | Local
    | Send
    | Receive
    | SavedMessage
    | Refusal
    | Correction
    | History
    | ChatStart
    | ChatEnd
    | TurnBegins
    | Reply
    | ModelCall
    | ToolRun
    | OtherWork
    | Result
    | DeadEnd
    | Speaker
    | Stopped
    | StopCleared
    | Cancelled
    | EndpointOpened
    | Handling
    | Drop
    | Timeout
    | CoordinationRecord
    | Seal
)


def kinds_of(record_type: Any) -> tuple[str, ...]:
    return get_args(record_type.__annotations__["kind"])


KINDS = frozenset(kind for known in get_args(KnownRecord) for kind in kinds_of(known))
WORK = frozenset({"model", "tool", "code", "human", "summary", "remote"})
WITH_INNER_EVENTS = WORK | {"turn"}
TICKS = STEPS | {"send", "receive", "local"}
MESSAGE_FIELDS = ("body", "role", "name")


def stored_message(send: Record) -> Record:
    """The fields of a send that hold its message."""
    return {key: send[key] for key in MESSAGE_FIELDS if key in send}


def outline(record: Record) -> Record:
    """What is worth keeping of a record for a whole run: its bodies would add up to a copy of the log."""
    return {key: value for key, value in record.items() if key not in ("bodies", "hash", "time", "kind")}


def adapter() -> Any:
    from pydantic import TypeAdapter  # `check` does without it

    return TypeAdapter(Annotated[KnownRecord, Discriminator("kind")])


def json_schema() -> dict[str, Any]:
    """The schema of one line of a log."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"{FORMAT} log record, version {VERSION}",
        **adapter().json_schema(),
    }
