"""Where in a run the calling code is: in which chat, in whose turn to reply, and within what call."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, Token
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ..protocol.rules.sessions import Session
from .call_log import LoggedCall
from .finished_calls import Finished
from .journal import CURRENT, Journal
from .outcomes import Outrun
from .recorder import Recorder
from .requests import RequestSeries
from .stops import Stop

T = TypeVar("T")
P = TypeVar("P", bound="Place")


@dataclass(eq=False, slots=True)
class Chat:
    """One call of `initiate_chat`, or run of a team. `cause` is why it would end, were that now."""

    id: str
    sender: Any
    recipient: Any
    recipient_name: str
    nested: bool
    began_stopped: bool
    nested_in_its_host: bool  # or whoever began it is the program, even within a chat of another host
    session: Session | None = None
    sends_of_sender: int = 0
    cause: str | None = None
    stopped_by: Stop | None = None
    error: Exception | None = None  # ours, where the host will raise only its text
    has_failed: bool = False
    has_ended: bool = False  # in the log
    is_over: bool = False

    @property
    def has_gone_by(self) -> bool:
        """Whole, once it is ending. What a crash has left of an earlier one is then no longer asked for.

        A stop command counts, since with `stop_on` it may be how every chat ends.
        """
        is_cut_short = self.stopped_by and (self.began_stopped or self.stopped_by.source != "command")
        return not (self.nested or is_cut_short or self.has_failed)


@dataclass(eq=False, slots=True)
class Turn:
    """One reply of an agent, which an adapter may know more of. `messages` is as given, before any hook."""

    agent: Any
    sender: Any
    messages: Any
    record: int | None = None  # the seq of its own record, if it has one
    origin: str | None = None  # the kind of its last call
    produced: Any = None  # and what that gave
    echoes: list[Any] = field(default_factory=list)  # what chats and agents within this turn came up with
    is_bare: bool = False  # within nothing, and with its end logged
    finished: Finished | None = None  # its calls, as an earlier process made them
    abandoned: Exception | None = None  # why it must not go on, where the host would swallow that
    is_over: bool = False

    def end(self) -> None:
        self.is_over = True


@dataclass(eq=False, slots=True)
class Ask:
    """A pattern's question to the agent in `seat`. A review has `bodies` of its own, which its rules read."""

    asker: str
    seat: Any
    bodies: dict[bytes, int] | None
    finished: Finished = field(default_factory=list)  # by an earlier process, for this very question
    unfinished: set[int] = field(default_factory=set)  # the same, by their records
    requests: defaultdict[Hashable, RequestSeries] = field(default_factory=lambda: defaultdict(RequestSeries))


@dataclass(eq=False, slots=True)
class Place:
    """Entered with `with`. `within` is the record of the call or turn that the caller is part of."""

    host: Any
    journal: Journal
    recorder: Recorder
    parent: Any = None
    chat: Chat | None = None
    chat_id: str | None = None
    within: int | None = None
    turn: Any = None
    call: LoggedCall | None = None
    ask: Ask | None = None
    _token: Any = None

    def inner(self: P) -> P:
        inner = self._derived(self.chat, self.within, self.turn, self.call)
        inner.chat_id = self.chat_id  # which may be that of another host's chat
        return inner

    def _derived(
        self: P,
        chat: Chat | None,
        within: int | None,
        turn: Turn | None = None,
        call: LoggedCall | None = None,
    ) -> P:
        chat_id = chat.id if chat else None
        return type(self)(
            self.host, self.journal, self.recorder, self, chat, chat_id, within, turn, call, self.ask
        )

    def keep(self, error: Exception) -> None:
        """A team passes on only an error's text, so the first of ours waits here to be raised."""
        if self.chat and not self.chat.error and not isinstance(error, Outrun):
            self.chat.error = error

    @property
    def speaker(self) -> Any:
        """The agent whose turn it is or, between turns, the one who began the chat."""
        return self.turn.agent if self.turn else self.chat and self.chat.sender

    @property
    def session(self) -> Session | None:
        """That of its chat, or of one around that."""
        return (self.chat and self.chat.session) or (self.parent and self.parent.session)

    @property
    def is_in_call(self) -> bool:
        return bool(self.call or (self.parent and self.parent.is_in_call))

    @property
    def is_in_served_call(self) -> bool:
        """Whether a replay would never get here, since it serves the call around this."""
        is_served = self.call is not None and not self.call.record.get("transparent")
        return is_served or bool(self.parent and self.parent.is_in_served_call)

    @property
    def begins_steps_anew(self) -> bool:
        """Whether its host does after a resume, or that of a chat around it."""
        return bool(self.host.begins_steps_anew or (self.parent and self.parent.begins_steps_anew))

    @property
    def nests_chats(self) -> bool:
        """Within another host's chat, only if a resume begins that one's step anew."""
        return bool(self.chat or self.turn or (self.chat_id and self.parent.begins_steps_anew))

    @property
    def is_outermost(self) -> bool:
        return not (self.chat or self.turn or self.call)

    @property
    def is_under_way(self) -> bool:
        """A task that was started within a chat or a turn may live on in its scope."""
        is_own = (self.chat and not self.chat.is_over) or (self.turn and not (self.chat or self.turn.is_over))
        return bool(is_own or (self.parent and self.parent.is_under_way))

    def turns(self) -> list[Any]:
        """The turns under way, innermost first."""
        place: Place | None = self
        turns: list[Turn] = []
        while place:
            if place.turn and not (turns and place.turn is turns[-1]):
                turns.append(place.turn)
            place = place.parent
        return turns

    def run(self, call: Callable[[], T]) -> T:
        """As `with`, where no other scope is sure to be around it: Ctrl-C can cut `__exit__` off."""
        previous = CURRENT.get()
        try:
            CURRENT.set(self)
            return call()
        finally:
            CURRENT.set(previous)

    def __enter__(self: P) -> P:
        self._token = CURRENT.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        undo(self._token)


def undo(token: Token[Any]) -> None:
    try:  # noqa: SIM105
        token.var.reset(token)
    except ValueError:  # an abandoned coroutine is closed in another context, which is none of its business
        pass


@contextmanager
def set_to(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        undo(token)


async def steps_of(
    start: Callable[[], AsyncIterator[Any]], within: Callable[[], AbstractContextManager[object]]
) -> AsyncGenerator[Any, None]:
    """Runs a generator within a scope, which must not leak to whoever consumes it."""
    with within():
        items = aiter(start())
    try:
        while True:
            with within():
                try:
                    item = await anext(items)
                except StopAsyncIteration:
                    return
            yield item
    finally:
        if close := getattr(items, "aclose", None):
            with within():
                await close()
