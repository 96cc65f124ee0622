"""The records of what agents do between deliveries: replies, work, choices and stops."""

from typing import Literal

from pydantic import with_config
from typing_extensions import NotRequired, TypedDict

from .record_parts import STRICT, AnyRecord, Count, Index, Span, StoredMessage


class Act(AnyRecord):
    """Something that an agent did between two ticks of its clock."""

    agent: str
    chat_id: NotRequired[str]


class TurnBegins(Act):
    """An agent is asked in a way that may run beside others. The body is the last message, if logged."""

    kind: Literal["turn"]
    body: NotRequired[Count]


class Reply(Act):
    """Which reply function answered. There is no body if it gave no reply."""

    kind: Literal["reply"]
    origin: str
    function: NotRequired[str]
    position: NotRequired[Index | None]
    withheld: NotRequired[bool]
    body: NotRequired[Count]
    role: NotRequired[str]
    name: NotRequired[str]


class ModelCall(Act):
    """The body is the parameters. The messages are `pieces`: new ones, and slices of request `base`."""

    kind: Literal["model"]
    body: Count
    pieces: list[StoredMessage | Span]
    base: NotRequired[Count]
    purpose: NotRequired[str]
    provider: NotRequired[str]


class ToolRun(Act):
    """The body is the arguments. A `transparent` tool is an agent or a team, which a replay runs."""

    kind: Literal["tool"]
    tool: str
    body: Count
    call_id: NotRequired[str]
    unregistered: NotRequired[bool]
    transparent: NotRequired[bool]


class OtherWork(Act):
    """The body is the code blocks, the prompt to a person, or what a stand-in asks of its `peer`."""

    kind: Literal["code", "human", "summary", "remote"]
    body: NotRequired[Count]
    peer: NotRequired[str]
    transparent: NotRequired[bool]


@with_config(STRICT)
class Usage(TypedDict):
    model: str
    prompt_tokens: int | float
    completion_tokens: int | float
    total_tokens: int | float
    cost: int | float
    cached: NotRequired[bool]


class Result(Act):
    """How the work of record `of` ended. With `error`, the exception's type, the body is its text.

    `effects` is a second body, of what a replay must repeat besides: changes to the client and to the
    request's messages, what was streamed, and the value with its types.
    """

    kind: Literal["result"]
    of: Count
    body: Count
    effects: NotRequired[Count]
    whole: NotRequired[bool]
    usage: NotRequired[list[Usage]]
    error: NotRequired[str]
    status: NotRequired[int]
    failed: NotRequired[bool]
    missing: NotRequired[str]
    exit_code: NotRequired[int]
    choice: NotRequired[Index]
    remembered: NotRequired[bool]
    interrupted: NotRequired[bool]
    verdict: NotRequired[bool]


class DeadEnd(Act):
    """The handoff in the send numbered `of` was to a `peer` that the team does not have."""

    kind: Literal["dead_end"]
    of: Count
    peer: str


class Speaker(Act):
    """A manager selected `peer`, or found nobody."""

    kind: Literal["speaker"]
    peer: str | None
    by_chance: NotRequired[bool]


class Stopped(AnyRecord):
    """The body is the reason. Without an `agent` who stopped the run, `clock` is the highest there was.

    One that came over a bus has the `message_id` of its first record, and who it was `by` there.
    """

    kind: Literal["stop"]
    source: str
    body: Count
    clock: Index
    agent: NotRequired[str]
    limit: NotRequired[str]
    message_id: NotRequired[str]
    by: NotRequired[str]


class StopCleared(AnyRecord):
    kind: Literal["stop_cleared"]


class Cancelled(Act):
    """The stop kept `what` from happening."""

    kind: Literal["cancelled"]
    what: str
