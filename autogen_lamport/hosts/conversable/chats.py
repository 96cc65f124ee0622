"""Wrappers on the host's classes, which see a chat begin even between agents not met before."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .host import Agent, members_of
from .member import member_of
from .scope import Restoring, Scope, entered, innermost, scope_in
from .session import Session, taken

HELPER = "_lamport_helper"


def initiate_chat(original: Callable[..., Any], sender: Agent, /, *args: Any, **kwargs: Any) -> Any:
    with _chat(sender, *args, **kwargs):
        return original(*args, **kwargs)


async def a_initiate_chat(original: Callable[..., Any], sender: Agent, /, *args: Any, **kwargs: Any) -> Any:
    with _chat(sender, *args, **kwargs):
        return await original(*args, **kwargs)


@contextmanager
def _chat(sender: Agent, /, recipient: Agent = None, *_: Any, **__: Any) -> Iterator[None]:
    session = _session_for(sender, recipient)
    if session is None:
        yield
        return
    outer = scope_in(session)
    with session.journal:
        # Before the host clears any history, so that contact with another run does no harm.
        names = [session.join(agent) for agent in (sender, recipient)]
        chat_id = session.recorder.begin_chat(names[0], names[1], outer.chat_id)
    try:
        with entered(Scope(session, outer, chat_id)):
            yield
    finally:
        with session.journal as journal:
            if not (journal.closed or journal.failure):
                session.settle_chat(sender, recipient)
                session.reconcile_open_calls(chat_id)
                journal.append(journal.draft("chat_end", chat_id=chat_id))


def _session_for(sender: Agent, recipient: Agent) -> Session | None:
    if HELPER in vars(sender) or not hasattr(recipient, "name"):
        return None
    scope = innermost()
    members = list(filter(None, map(member_of, [sender, recipient, *_groups(sender, recipient)])))
    if not members:
        return scope.session if scope else None
    # Helpers that another user's run merely came across must not put this user's chat in its log.
    if scope and scope.session is not members[0].session and not any(member.named for member in members):
        raise taken(members[0])
    return members[0].session


def _groups(*agents: Agent) -> list[Agent]:
    return [member for agent in agents for member in members_of(agent)]


def resume(original: Callable[..., Any], manager: Agent, /, *args: Any, **kwargs: Any) -> Any:
    with _restoring(manager) as note_opener:
        return note_opener(original(*args, **kwargs))


async def a_resume(original: Callable[..., Any], manager: Agent, /, *args: Any, **kwargs: Any) -> Any:
    with _restoring(manager) as note_opener:
        return note_opener(await original(*args, **kwargs))


@contextmanager
def _restoring(manager: Agent) -> Iterator[Callable[[Any], Any]]:
    session = _session_for(manager, manager)
    if session is None:
        yield lambda result: result
        return

    def note_opener(result: Any) -> Any:
        """The last old message is returned, for the user to open the next chat with."""
        session.resumed_opener = result[1]
        return result

    with session.journal:
        session.join(manager)
    outer = scope_in(session)
    with entered(Scope(session, outer, outer.chat_id, restoring=Restoring())):
        yield note_opener
