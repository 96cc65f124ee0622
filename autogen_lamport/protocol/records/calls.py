"""The records of what agents do between deliveries: replies, calls, choices and stops."""

from typing import ClassVar

from msgspec import Struct

from .base import (
    OPTIONAL,
    Act,
    AnyRecord,
    Body,
    Bookkeeping,
    Count,
    Event,
    Flag,
    Id,
    Index,
    ListPieces,
    Name,
    Seq,
    Volatile,
)

_PREVENTED = {
    "reply": "replying",
    "delivery": "delivering a reply",
    "speaker": "choosing a speaker",
    "summary": "summing up the chat",
    "model": "calling its model",
    "tool": "running a tool",
    "code": "running code",
    "human": "asking a person",
    "remote": "asking another process",
    "function": "running a function",
}


class Folded(Act):
    """It is shown as part of the message that it leads up to."""

    row: ClassVar[str | None] = None


class TurnBegins(Folded, tag="turn"):
    """An agent is asked in a way that may run beside others. The body is the last message, if logged.

    `session` is the ID of the conversation that its chat is in, for an agent that may hold several.
    A `bare` one is within nothing, runs its own tools, and is cut off unless a `turn_end` follows.
    """

    body: Body = OPTIONAL
    session: Volatile[str] = OPTIONAL
    bare: Flag = OPTIONAL


class TurnEnded(Bookkeeping, tag="turn_end"):
    """`owner` has answered in the bare turn numbered `of`, or was `stopped`."""

    owner: Name
    of: Seq
    stopped: bool = OPTIONAL


class Replied(Folded, tag="reply"):
    """Which reply function answered. There is no body if it gave no reply."""

    has_message = True

    origin: Name
    function: Id = OPTIONAL
    position: Volatile[Index | None] = OPTIONAL
    withheld: bool = OPTIONAL
    body: Body = OPTIONAL
    role: Name = OPTIONAL
    name: Name = OPTIONAL


class CallBegins(Folded, kw_only=True):
    """A `transparent` call is of an agent or a team, which a replay runs instead of serving its result.

    A tool or guarded code that was denied, or whose outcome was known already, is `not_run`. It then
    `repeats` the call of an earlier process whose outcome that is.
    """

    transparent: Flag = OPTIONAL
    not_run: Flag = OPTIONAL
    repeats: Seq = OPTIONAL


class ModelAsked(CallBegins, tag="model"):
    """The body is the parameters. The messages are `pieces`: new ones, and slices of request `base`.

    `rules` names a provider whose own rules apply. `repairs` lists what was changed before it left. Of the
    calls that it has a fault with, the stored history has one with those in `faulty_in_history`.
    """

    row = "repair"

    body: Body
    pieces: ListPieces
    base: Volatile[Count] = OPTIONAL
    purpose: Name = OPTIONAL
    provider: Id = OPTIONAL
    rules: Id = OPTIONAL
    repairs: list[str] = OPTIONAL
    faulty_in_history: Volatile[list[Name]] = OPTIONAL

    @classmethod
    def describe(cls, event: Event) -> str:
        repairs = event.details.get("repairs", [])
        listed = repairs if isinstance(repairs, list) else [repairs]  # it may be erased
        return "\n".join(["has its request repaired:", *map(str, listed)]) if repairs else ""


class ToolAsked(CallBegins, tag="tool"):
    """The body is the arguments."""

    tool: Name
    body: Body
    call_id: Id = OPTIONAL
    unregistered: bool = OPTIONAL


class CodeAsked(CallBegins, tag="code"):
    """The body is the code blocks."""

    body: Body = OPTIONAL


class PersonAsked(CallBegins, tag="human"):
    """The body is the prompt."""

    body: Body = OPTIONAL


class SummaryAsked(CallBegins, tag="summary"):
    """The user's own summary function runs."""


class FunctionAsked(CallBegins, tag="function"):
    """A pattern runs the user's `verify` or `evidence`. The body is the draft."""

    body: Body


class RemoteAsked(CallBegins, tag="remote"):
    """A stand-in asks its `peer`. If the reply is lost, the next question has the same `idempotency_key`."""

    peer: Name = OPTIONAL
    idempotency_key: Id = OPTIONAL


class Usage(Struct):
    """A `cost` of 0 is unknown, unless it is by the user's prices: then the host's is in `host_cost`.

    That of a call which was cut short is `estimated` from its texts. Where the provider has billed other
    tokens than the host counted, `host_tokens` has the host's three numbers: none if it missed a request.
    """

    model: str
    prompt_tokens: int | float
    completion_tokens: int | float
    total_tokens: int | float
    cost: int | float
    host_cost: int | float = OPTIONAL
    host_tokens: list[int | float] = OPTIONAL
    cached: bool = OPTIONAL
    estimated: bool = OPTIONAL


class MayFail(Act, kw_only=True):
    """With `error`, an exception's type, the body is its text."""

    row = "error"

    error: Name = OPTIONAL

    @classmethod
    def describe(cls, event: Event) -> str:
        return f"{event.details['error']}: {event.data}" if "error" in event.details else ""


UNFINISHED = {"error", "failed", "cancelled"}  # marks of a result that is no answer


class Result(MayFail, tag="result"):
    """How the call of record `of` ended.

    `effects` is a second body, of what a replay must repeat besides: changes to the client and to the
    request's messages, what was streamed, and the value with its types. One that a stop cut short is
    `cancelled`, and has what had come by then. An `edited` one has a fork's text in the place of its own.
    """

    of: Seq
    body: Body
    effects: Volatile[Body] = OPTIONAL
    usage: Volatile[list[Usage]] = OPTIONAL
    whole: Flag = OPTIONAL
    status: Volatile[int] = OPTIONAL
    failed: bool = OPTIONAL
    missing: Id = OPTIONAL
    exit_code: int = OPTIONAL
    choice: Index = OPTIONAL
    remembered: Flag = OPTIONAL
    interrupted: Flag = OPTIONAL
    cancelled: Flag = OPTIONAL
    verdict: Flag = OPTIONAL
    edited: Flag = OPTIONAL

    @classmethod
    def describe(cls, event: Event) -> str:
        return "has a call cut short by the stop" if "cancelled" in event.details else super().describe(event)


class DeadEnd(Folded, tag="dead_end"):
    """The handoff in the send numbered `of` was to a `peer` that the team does not have."""

    of: Seq
    peer: Name


class Speaker(Folded, tag="speaker"):
    """A manager selected `peer`, or found nobody."""

    peer: Name | None
    by_chance: Flag = OPTIONAL


class Stopped(AnyRecord, tag="stop"):
    """The body is the reason. Without an `agent` who stopped the run, `clock` is the highest there was.

    One that came over a bus has the `message_id` of its first record, and who it was `by` there.
    One from the command line has the `account` that it was run under.
    """

    row = "stop"

    source: Name
    body: Body
    clock: Volatile[Index]
    agent: Name = OPTIONAL
    limit: Name = OPTIONAL
    message_id: Id = OPTIONAL
    by: Id = OPTIONAL
    account: Id = OPTIONAL

    @classmethod
    def describe(cls, event: Event) -> str:
        where = " from another process" if event.message_id else ""
        return f"stopped the run{where}: {event.data or 'no reason given'}"


class StopCleared(AnyRecord, tag="stop_cleared"):
    row = "stop"

    @classmethod
    def describe(cls, event: Event) -> str:
        return "the stop was cleared"


class Cancelled(Act, tag="cancelled"):
    """The stop kept `what` from happening."""

    row = "stop"

    what: Name

    @classmethod
    def describe(cls, event: Event) -> str:
        what = event.details["what"]
        return f"is kept by the stop from {_PREVENTED.get(what) or f'its {what}'}"
