"""The records of chats, their messages and the histories that those end up in."""

from typing import Any, Literal

from msgspec import Struct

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
    ListPieces,
    Name,
    Seq,
    Tick,
    Volatile,
    said,
)

ENDINGS = {
    "stop": "it was stopped",
    "limit": "a limit was reached",
    "termination_message": "a termination message",
    "max_round": "max_round was reached",
    "max_turns": "max_turns was reached",
    "auto_reply_limit": "the auto-reply limit was reached",
    "human_exit": "a person typed exit",
    "no_speaker": "no speaker was found",
    "termination_condition": "the team's own condition",
    "answered": "the agent answered",
    "no_reply": "there was no reply",
    "idle": "the workflow has nothing left to do",
    "waiting": "it waits for an answer from the program",
}


class Local(Tick, tag="local"):
    """A note, or the gate's tick before a reply."""

    row = "note"

    label: Name
    body: Body = OPTIONAL

    @classmethod
    def describe(cls, event: Event) -> str:
        return "" if event.label == "reply" else f"{event.label}{said(event)}"


class Delivery(Tick, kw_only=True):
    """`bus` is request, reply, publish or broadcast. A reply `answers` a request, perhaps with an `error`."""

    row = "bus"
    has_message = True

    peer: Name | None
    body: Body = OPTIONAL
    role: Name = OPTIONAL
    name: Name = OPTIONAL
    relay: Flag = OPTIONAL
    bus: Id = OPTIONAL
    topic: Name = OPTIONAL
    answers: Id = OPTIONAL
    error: Name = OPTIONAL
    digest: Id = OPTIONAL  # stored only by format 1

    @classmethod
    def describe(cls, event: Event) -> str:
        """Only for a stand-in's traffic, since the row of any other is its message."""
        details = event.details
        if "bus" not in details or not details.get("relay") or "error" in details:
            return ""
        verb = "hears from" if event.kind == "receive" else "answers" if "answers" in details else "asks"
        return f"{verb} {event.peer} over the bus"


class Send(Delivery, tag="send"):
    """`via` names the road, if it was not an agent's `send`. A `relay` repeats an earlier message.

    Without a `peer`, any agents may receive it, each once. `ref` is the host's own ID for it, `author` the
    host's name for its source, `handoff` its target, and `claims` a source that its sender may not use. A
    `remote` one is for another process, last known as `run`. A team passes on the words of the served agent
    that it `stands_for`. One that comes `after` a stop takes that one's clock as its `stamp`. Its
    `thread` is the history that it is part of, in an import or where an agent has one for each chat.
    A fork has put an `edited` one in the place of what its sender said. A `shared` one stands for the host's
    equal messages to several.
    """

    message_id: Id
    thread: Id = OPTIONAL
    number: Volatile[Count] = OPTIONAL
    via: Volatile[Literal["transport", "receive", "gate", "forward", "publish"]] = OPTIONAL
    stamp: Volatile[Index] = OPTIONAL
    ref: Id = OPTIONAL
    author: Id = OPTIONAL
    claims: Name = OPTIONAL
    handoff: Name = OPTIONAL
    forwards: Id = OPTIONAL
    restored: Flag = OPTIONAL
    unobserved: Flag = OPTIONAL
    reply: Seq = OPTIONAL
    rewritten: Flag = OPTIONAL
    remote: Flag = OPTIONAL
    run: Id = OPTIONAL
    hops: Volatile[Count] = OPTIONAL
    stands_for: Id = OPTIONAL
    edited: Flag = OPTIONAL
    shared: Flag = OPTIONAL


class BroadcastLine(Send, tag="broadcast", kw_only=True):
    """How a send is stored together with the same to the `others`, and with the receives at `clocks`.

    No reader sees it: it is expanded into those records, up to the `seq` of the next line.
    """

    peer: Name
    others: list[Name]
    clocks: list[Clock] = OPTIONAL


class Receive(Delivery, tag="receive"):
    """`stamp` is the clock that came with the message. There is a body only if the send has not got it.

    `skipped` says why no handler ran. Nobody waited for a `late` reply. A `stand_in` has no clock.
    """

    message_id: Id = OPTIONAL
    stamp: Volatile[Chained[Any]] = OPTIONAL
    via: Volatile[Literal["transport", "gate", "publish"]] = OPTIONAL
    addressee: Id = OPTIONAL
    tampered: Flag = OPTIONAL
    skipped: Id = OPTIONAL
    late: Flag = OPTIONAL
    stand_in: Flag = OPTIONAL


class WithMessage(AnyRecord, kw_only=True):
    row = None
    has_message = True

    body: Body
    role: Name = OPTIONAL
    name: Name = OPTIONAL
    chat_id: Id = OPTIONAL


class ImportedMessage(WithMessage, tag="message"):
    """Its delivery is not known. It is the `number`th of its source, and judged by the `rules` of a provider.

    A `relay` is an agent's own copy of what its team said. An `aside` is in no history, and only shown.
    """

    thread: Id
    number: Volatile[Count]
    rules: Id = OPTIONAL
    relay: Flag = OPTIONAL
    aside: Flag = OPTIONAL
    agent: Name = OPTIONAL


class Refusal(WithMessage, tag="refusal"):
    """A message that the guard did not let through, or a `step` of coordination."""

    code: Name
    reason: Id
    sender: Name | None
    recipient: Name | None
    events: list[Seq]
    bus: Flag = OPTIONAL
    step: Id = OPTIONAL
    piece: Name = OPTIONAL
    message_id: Id = OPTIONAL


class StoredCall(Struct):
    id: str
    legacy: bool = OPTIONAL
    tool: str = OPTIONAL


class Correction(Bookkeeping, tag="correction"):
    """What the real histories say of tool calls, where the records so far say otherwise.

    `open` lists the conversation's open calls. Of the calls in `about`, the recipient's history
    has `answered` some, and the sender has `held` some from elsewhere.
    """

    sender: Name | None
    recipient: Name
    open: list[StoredCall]
    about: list[StoredCall]
    answered: list[StoredCall]
    held: list[StoredCall]
    gate: bool = OPTIONAL


class History(Bookkeeping, tag="history"):
    """`owner`'s history with `peer`, or the messages of its `group`, changed other than by a delivery."""

    owner: Name
    peer: Name
    pieces: ListPieces
    group: bool = OPTIONAL


class AutoReplies(Bookkeeping, tag="auto_replies"):
    """Each pair is an agent and a peer whose bare `send` it answers from now `on`, or no longer does."""

    on: list[tuple[Name, Name]]
    off: list[tuple[Name, Name]]


class StateSaved(Bookkeeping, tag="saved_state"):
    """The `lists` of an agent's or a team's state that have changed. The one named "" holds all the rest.

    An agent with sessions names the chat whose whole turn the state now holds.
    """

    owner: Name
    lists: Chained[dict[str, ListPieces]]
    chat_id: Id = OPTIONAL


class ChatStart(AnyRecord, tag="chat_start"):
    row = "chat"

    chat_id: Id
    sender: Name
    recipient: Name
    parent: Id = OPTIONAL

    @classmethod
    def describe(cls, event: Event) -> str:
        return f"{event.chat_id} begins: {event.details['sender']} with {event.details['recipient']}"


class ChatEnd(AnyRecord, tag="chat_end"):
    """The body is the summary or an exception's text. A team `goes_on_with` one that a stop cut short."""

    row = "chat"

    chat_id: Id
    cause: Name
    goes_on_with: Id = OPTIONAL
    error: Name = OPTIONAL
    body: Body = OPTIONAL
    signature: Id = OPTIONAL

    @classmethod
    def describe(cls, event: Event) -> str:
        cause = event.details["cause"]
        why = ENDINGS.get(cause) or f"{event.details.get('error', cause)}: {event.data}"
        return f"{event.chat_id} ends: {why} ({cause})"
