"""Where in a run the calling code is: in which chat, in whose turn to reply, and within what work."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from ...run.stopping import Stop
from ...run.work import Work

if TYPE_CHECKING:
    from .session import BaseSession

T = TypeVar("T")


@dataclass(eq=False, slots=True)
class Chat:
    """One call of `initiate_chat`, or run of a team. `cause` is why it would end, were that now."""

    id: str
    sender: Any
    nested: bool
    began_stopped: bool
    sends_of_sender: int = 0
    cause: str | None = None
    stopped_by: Stop | None = None
    error: Exception | None = None  # ours, where the host will raise only its text


@dataclass(eq=False, slots=True)
class Turn:
    """One call of `generate_reply` or `on_messages`. `messages` is as given, before any hook."""

    agent: Any
    sender: Any
    messages: Any
    record: int | None = None  # the seq of its own record, if it has one
    observer: Any = None  # whoever logs what the agent streams meanwhile
    after_hooks: Any = None
    visited: Any = None
    considered: Any = None
    asked: Any = None
    origin: str | None = None
    produced: Any = None  # what the last piece of work gave
    echoes: list[Any] = field(default_factory=list)  # what chats and agents within this turn came up with
    terminated: bool = False
    no_speaker: bool = False


@dataclass(eq=False, slots=True)
class Restoring:
    """One call of a manager's `resume`, which sends each old message to every member."""

    last_message: object = None


@dataclass(eq=False, slots=True)
class Scope:
    """Entered with `with`. `within` is the record of the work that the caller is part of."""

    session: BaseSession
    parent: Scope | None = None
    chat: Chat | None = None
    chat_id: str | None = None
    within: int | None = None
    turn: Turn | None = None
    work: Work | None = None
    restoring: Restoring | None = None
    _previous: Scope | None = None

    def inner(self) -> Scope:
        return Scope(
            self.session, self, self.chat, self.chat_id, self.within, self.turn, self.work, self.restoring
        )

    def for_chat(self, chat: Chat) -> Scope:
        return Scope(self.session, self, chat, chat.id, self.within)

    def for_turn(self, turn: Turn) -> Scope:
        return Scope(self.session, self, self.chat, self.chat_id, turn.record or self.within, turn)

    def keep(self, error: Exception) -> None:
        """A team passes on only an error's text, so the first of ours waits here to be raised."""
        if self.chat and not self.chat.error:
            self.chat.error = error

    @property
    def is_in_work(self) -> bool:
        return bool(self.work or (self.parent and self.parent.is_in_work))

    @property
    def is_in_served_work(self) -> bool:
        """Whether a replay would never get here, since it serves the work around this."""
        is_served = self.work is not None and not self.work.record.get("transparent")
        return is_served or bool(self.parent and self.parent.is_in_served_work)

    @property
    def is_outermost(self) -> bool:
        return not (self.chat or self.turn or self.work)

    def turns(self) -> list[Turn]:
        """The turns under way, innermost first."""
        scope: Scope | None = self
        turns: list[Turn] = []
        while scope:
            if scope.turn and not (turns and scope.turn is turns[-1]):
                turns.append(scope.turn)
            scope = scope.parent
        return turns

    def run(self, call: Callable[[], T]) -> T:
        """As `with`, where no other scope is sure to be around it: Ctrl-C can cut `__exit__` off."""
        previous = _CURRENT.get()
        try:
            _CURRENT.set(self)
            return call()
        finally:
            _CURRENT.set(previous)

    def __enter__(self) -> Scope:
        self._previous = _CURRENT.get()
        _CURRENT.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _CURRENT.set(self._previous)  # not `reset`: an abandoned coroutine is closed in another context


_CURRENT: ContextVar[Scope | None] = ContextVar("autogen_lamport_scope", default=None)

current_scope = _CURRENT.get


_UNATTACHED = ContextVar("autogen_lamport_unattached", default=False)
is_unattached = _UNATTACHED.get


@contextmanager
def unattached() -> Iterator[None]:
    """Around an agent that no run holds. Its calls are no run's, even on a client that it shares with one."""
    previous = _UNATTACHED.get()
    try:
        _UNATTACHED.set(True)
        yield
    finally:
        _UNATTACHED.set(previous)


def innermost() -> Scope | None:
    """Raises within a chat that has outlived its replay, and so would go live."""
    scope = _CURRENT.get()
    if scope and scope.session.journal.closed:
        scope.session.refuse_if_outlived()
        return None
    return scope


def scope_in(session: BaseSession) -> Scope:
    scope = _CURRENT.get()
    return scope if scope and scope.session is session else session.top


def current_turn() -> Turn | None:
    scope = _CURRENT.get()
    return scope.turn if scope else None
