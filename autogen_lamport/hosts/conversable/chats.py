"""Wrappers on the host's classes, which see a chat begin even between agents not met before."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from autogen import ChatResult, gather_usage_summary

from ...protocol.errors import ReplayDivergence
from ...protocol.records.base import Record
from ...run.stopping import Halted
from ...run.work import failure
from ..shared.scope import Chat, Restoring, Scope, innermost, scope_in
from ..shared.session import STANDS_IN
from .host import Agent, history_of, is_stand_in, members_of
from .member import member_of
from .session import SESSIONS, Session

HELPER = "_lamport_helper"


def initiate_chat(original: Callable[..., Any], sender: Agent, /, *args: Any, **kwargs: Any) -> Any:
    chat = _RecordedChat.of(sender, *args, **kwargs)
    if chat is None:
        return original(*args, **kwargs)

    def talk() -> Any:
        try:
            return chat.end(original(*args, **kwargs))
        except Halted:
            return chat.cut_short()
        except BaseException as error:
            chat.fail(error)
            raise

    with chat.outermost():
        return chat.begin(kwargs.get("message")).run(talk)
    return chat.so_far("")


async def a_initiate_chat(original: Callable[..., Any], sender: Agent, /, *args: Any, **kwargs: Any) -> Any:
    chat = _RecordedChat.of(sender, *args, **kwargs)
    if chat is None:
        return await original(*args, **kwargs)
    with chat.outermost(), chat.begin(kwargs.get("message")):
        try:
            await chat.director.a_wait(None)
            return chat.end(await original(*args, **kwargs))
        except Halted:
            return chat.cut_short()
        except BaseException as error:
            chat.fail(error)
            raise
    return chat.so_far("")


class _RecordedChat:
    _chat: Chat

    def __init__(
        self, session: Session, sender: Agent, recipient: Agent, max_turns: Any, clears: Any
    ) -> None:
        self.director = session.director
        self._clears = clears
        self._session = session
        self._sender = sender
        self._recipient = recipient
        self._max_turns = max_turns
        self._outer = scope_in(session)
        self._ended = False

    @classmethod
    def of(
        cls,
        sender: Agent,
        /,
        recipient: Agent = None,
        clear_history: Any = True,
        silent: Any = False,
        cache: Any = None,
        max_turns: Any = None,
        *_: Any,
        **__: Any,
    ) -> _RecordedChat | None:
        session = _session_for(sender, recipient)
        return cls(session, sender, recipient, max_turns, clear_history) if session else None

    def outermost(self) -> AbstractContextManager[None]:
        return self._session.outermost(self._outer)

    def begin(self, message: Any) -> Scope:
        opener = message.get("content") if isinstance(message, dict) else message
        session, outer = self._session, self._outer
        nested = bool(outer.chat or outer.turn)
        if (stop := session.latch.current) and not nested:
            warnings.warn(stop.warning, RuntimeWarning, stacklevel=5)
        with session.journal as journal, journal.lock:
            # Before the host clears any history, so that contact with another run does no harm.
            names = [session.join(agent) for agent in (self._sender, self._recipient)]
            if not nested:
                history = history_of(self._sender, self._recipient)
                session.restorer.warn_if_spoilt(names[0], names[1], self._clears, history, message)
            chat_id = session.recorder.begin_chat(names[0], names[1], outer.chat_id, opener)
            self._chat = Chat(chat_id, self._sender, nested, began_stopped=session.latch.current is not None)
        return outer.for_chat(self._chat)

    def end(self, result: Any) -> Any:
        summary = getattr(result, "summary", None)
        if turn := self._outer.turn:
            last = [history[-1] for history in self._histories() if history and isinstance(history[-1], dict)]
            turn.echoes += [summary, *(message.get("content") for message in last)]
        self._log_end({"cause": self._cause()}, {"content": summary} if summary else None)
        return result

    def cut_short(self) -> Any:
        """A hook or a message function wanted a model after a stop, outside any reply."""
        return self.end(self.so_far(self._sender._summarize_chat(None, {}, self._recipient)))

    def so_far(self, summary: Any) -> Any:
        """The rest of the host's `initiate_chat`."""
        sender, recipient = self._sender, self._recipient
        for agent in (sender, recipient):
            agent.client_cache, agent.previous_cache = getattr(agent, "previous_cache", None), None
        history, cost = sender.chat_messages[recipient], gather_usage_summary([sender, recipient])
        return ChatResult(chat_history=history, summary=summary, cost=cost, human_input=sender._human_input)

    def fail(self, error: BaseException) -> None:
        body, fields, _ = failure(error)
        try:
            self._log_end({"cause": "exception", "error": fields["error"]}, body)
        except ReplayDivergence:
            if isinstance(error, Exception):  # Ctrl-C stays Ctrl-C, and closing the run still raises this
                raise

    def _histories(self) -> list[list[Any]]:
        group = getattr(self._recipient, "_groupchat", None)
        return [history_of(self._sender, self._recipient), group.messages if group else []]

    def _cause(self) -> str:
        chat = self._chat
        if chat.stopped_by:
            return "limit" if chat.stopped_by.limit else "stop"
        if chat.cause or not isinstance(self._max_turns, int):
            return chat.cause or "no_reply"
        if chat.sends_of_sender >= self._max_turns:
            return "max_turns"
        return "auto_reply_limit" if chat.sends_of_sender else "no_reply"  # classic's loop gives up by itself

    def _log_end(self, fields: Record, body: Record | None) -> None:
        session, chat_id = self._session, self._chat.id
        with session.journal as journal, journal.lock:
            if self._ended or not journal.usable:
                return
            self._ended = True
            session.settle_chat(self._sender, self._recipient)
            session.reconcile_open_calls(chat_id)
            session.recorder.end_chat(chat_id, fields, body)


def _session_for(sender: Agent, recipient: Agent) -> Session | None:
    if HELPER in vars(sender) or not hasattr(recipient, "name"):
        return None
    scope = innermost()
    in_groups = [*members_of(sender), *members_of(recipient)]
    members = list(filter(None, map(member_of, [sender, recipient, *in_groups])))
    if not members:
        for agent in filter(is_stand_in, [sender, recipient, *in_groups]):
            if (session := vars(agent)[STANDS_IN]).is_open:
                return session  # type: ignore[no-any-return]
        if scope and isinstance(scope.session, Session):
            return scope.session
        return next((one for one in SESSIONS.all() if one.takes_chat_of(sender, recipient)), None)
    # Helpers that another user's run merely came across must not put this user's chat in its log.
    if scope and scope.session is not members[0].session and not any(member.named for member in members):
        raise members[0].session.taken(members[0].agent.name)
    return members[0].session


def resume(original: Callable[..., Any], manager: Agent, /, *args: Any, **kwargs: Any) -> Any:
    session = _session_for(manager, manager)
    if session is None:
        return original(*args, **kwargs)
    return _note_opener(session, _restoring(session, manager).run(lambda: original(*args, **kwargs)))


async def a_resume(original: Callable[..., Any], manager: Agent, /, *args: Any, **kwargs: Any) -> Any:
    session = _session_for(manager, manager)
    if session is None:
        return await original(*args, **kwargs)
    with _restoring(session, manager):
        return _note_opener(session, await original(*args, **kwargs))


def _restoring(session: Session, manager: Agent) -> Scope:
    with session.journal as journal, journal.lock:
        session.join(manager)
    scope = scope_in(session).inner()
    scope.restoring = Restoring()
    return scope


def _note_opener(session: Session, result: Any) -> Any:
    """The last old message is returned, for the user to open the next chat with."""
    session.resumed_opener = result[1]
    return result
