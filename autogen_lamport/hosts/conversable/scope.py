"""Where in a run the calling code is: in which chat, and in whose turn to reply."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from .host import Agent

if TYPE_CHECKING:
    from .session import Session


@dataclass(eq=False, slots=True)
class Turn:
    """One call of `generate_reply`. `messages` is as given, before any hook has changed it."""

    agent: Agent
    sender: Agent | None
    messages: Any


@dataclass(eq=False, slots=True)
class Restoring:
    """One call of a manager's `resume`, which sends each old message to every member."""

    last_message: object = None


@dataclass(eq=False, slots=True)
class Scope:
    session: Session
    parent: Scope | None = None
    chat_id: str | None = None
    turn: Turn | None = None
    restoring: Restoring | None = None

    def turns(self) -> Iterator[Turn]:
        """The turns under way, innermost first."""
        scope: Scope | None = self
        while scope:
            if scope.turn:
                yield scope.turn
            scope = scope.parent


_CURRENT: ContextVar[Scope | None] = ContextVar("autogen_lamport_scope", default=None)


def innermost() -> Scope | None:
    scope = _CURRENT.get()
    return scope if scope and scope.session.is_open else None


def scope_in(session: Session) -> Scope:
    scope = _CURRENT.get()
    return scope if scope and scope.session is session else session.top


@contextmanager
def entered(scope: Scope) -> Iterator[Scope]:
    previous = _CURRENT.get()
    _CURRENT.set(scope)
    try:
        yield scope
    finally:
        _CURRENT.set(previous)  # not `reset`: an abandoned coroutine is closed in another context
