"""The wrappers around the `run` and `run_stream` of teams and agents. Each such run is a chat."""

from __future__ import annotations

import warnings
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from typing import Any

from autogen_agentchat.base import TaskResult, Team
from autogen_agentchat.messages import BaseMessage, ModelClientStreamingChunkEvent, TextMessage

from ...protocol.errors import LamportError
from ...protocol.records.base import Record
from ...run.stopping import Halted, Stop, Voice
from ...run.work import failure
from ..shared.jobs import steps_of
from ..shared.scope import Chat, scope_in, unattached
from . import managers
from . import messages as stamps
from .classes import wrap_subclasses
from .session import Member, meet
from .state import keeper_of


def run_stream(original: Callable[..., Any], runner: Any, /, *args: Any, **kwargs: Any) -> Any:
    member = _member_for(runner)
    if member is None or args:
        return steps_of(lambda: original(*args, **kwargs), unattached)
    return _RecordedRun(member, kwargs).stream(original)


async def run(original: Callable[..., Any], agent: Any, /, *args: Any, **kwargs: Any) -> Any:
    """An agent's, which unlike a team's does not go through `run_stream`."""
    member = _member_for(agent)
    if member is None or args:
        with unattached():
            return await original(*args, **kwargs)

    async def as_stream(**options: Any) -> AsyncIterator[Any]:
        yield await original(**options)

    return [item async for item in _RecordedRun(member, kwargs).stream(as_stream)][-1]


def _member_for(runner: Any) -> Member | None:
    return None if getattr(runner, "_is_running", False) else meet(runner)  # then the host raises


def _stop_reason(stop: Stop) -> str:
    return f"Stopped{f' by {stop.by}' if stop.by else ''}: {stop.reason or 'no reason given'}"


class _RecordedRun:
    _chat: Chat

    def __init__(self, member: Member, options: dict[str, Any]) -> None:
        self._member, self._session = member, member.session
        self._is_team = isinstance(member.runner, Team)
        self._outer = scope_in(member.session)
        task = options.get("task")
        if isinstance(task, str):  # as the host would, but here the message can be stamped
            options = options | {"task": (task := TextMessage(content=task, source="user"))}
        self._team_around = member.parent if self._is_team and self._is_a_members_turn() else None
        if (
            task == []
            and (team := self._team_around)
            and (team.was_stopped or self._session.recorder.resumption)
        ):
            options = options | {"task": None}  # nobody has spoken since its turn, and the host refuses []
        self._options = options
        self._task = list(task) if isinstance(task, (list, tuple)) else [task] if task else []
        self._seen: list[Any] = []
        self._ended = False

    def _is_a_members_turn(self) -> bool:
        parent = self._member.parent
        members = getattr(parent.runner, "_participants", ()) if parent and parent.scope else ()
        return any(each is self._member.runner for each in members)

    async def stream(self, start: Callable[..., AsyncIterator[Any]]) -> AsyncIterator[Any]:
        result = None
        with self._session.outermost(self._outer):
            async with aclosing(self._stream(start)) as items:
                async for item in items:
                    if isinstance(item, TaskResult):
                        result = item
                    else:
                        yield item
        yield result or TaskResult(messages=self._seen, stop_reason="The recorded process died here.")

    async def _stream(self, start: Callable[..., AsyncIterator[Any]]) -> AsyncGenerator[Any, None]:
        member, seen = self._member, self._seen
        if self._is_team and member.keeps_own_state:
            await keeper_of(member).restore()
        if self._is_team and self._session.placeholders and member.runner._initialized:
            await managers.tidy_up(member)  # its last stream may have been left before its end
        await self._begin()
        member.cut_short = None
        member.task = [] if managers.speaks_itself(member.runner) else self._task
        scope = member.scope = self._outer.for_chat(self._chat)
        try:
            with scope.inner():
                await self._open()
            try:
                async with aclosing(steps_of(lambda: start(**self._options), scope.inner)) as items:
                    async for item in items:
                        if isinstance(item, TaskResult):
                            result = item
                        elif self._is_shown(item):
                            seen += [] if isinstance(item, ModelClientStreamingChunkEvent) else [item]
                            yield item
            except Halted:  # MagenticOne plans before it asks anybody
                result = TaskResult(messages=seen or list(self._task))
            with scope.inner():
                closing = await self._end(result)
            for item in (*closing, result):
                yield item
        except BaseException as error:
            ours = self._chat.error or self._session.journal.failure
            cause = ours if ours and isinstance(error, Exception) else error
            body, fields, _ = failure(cause)
            self._log_end({"cause": "exception", "error": fields["error"]}, body)
            if isinstance(cause, LamportError):
                self._outer.keep(cause)
            if cause is error:
                raise
            raise cause from None
        finally:
            member.scope = None

    async def _begin(self) -> None:
        session, outer = self._session, self._outer
        nested = bool(outer.chat or outer.turn)
        if (stop := session.latch.current) and not nested:
            warnings.warn(stop.warning, RuntimeWarning, stacklevel=5)
        wrap_subclasses(self._member.runner)
        with outer.inner(), session.journal as journal, journal.lock:
            session.adopt(self._member.runner)
            opener = self._task[-1] if self._task else None
            known = stamps.send_of(session, opener)
            sender = known["agent"] if known else session.recorder.roster.enrol_name("user")
            chat_id = session.recorder.begin_chat(
                sender, self._member.name, outer.chat_id, getattr(opener, "content", None)
            )
            self._chat = Chat(
                chat_id, self._member.runner, nested, began_stopped=session.latch.current is not None
            )

    async def _open(self) -> None:
        session, member, chat = self._session, self._member, self._chat
        voice: Voice = "other" if chat.nested else "person"
        # To wait with nothing to log would be to wait for the chat's own end.
        if any(stamps.unpublished(session, self._task, voice)) or managers.speaks_itself(member.runner):
            await session.director.a_wait(None)
        with session.journal as journal, journal.lock:
            if all(isinstance(message, BaseMessage) for message in self._task):  # else the host raises
                stamps.publish_task(session, self._task, voice, chat.id)
            if managers.speaks_itself(member.runner):
                stamps.receive(member, self._task, chat.id)

    def _is_shown(self, message: Any) -> bool:
        return self._chat.nested or getattr(message, "id", None) not in self._session.placeholders

    async def _end(self, result: Any) -> list[Any]:
        """Mends the result in place, and gives the closing reply, if there is one."""
        session, member, chat, closing = self._session, self._member, self._chat, []
        if not session.is_open:
            return []
        is_unfinished = result.stop_reason == str(Halted()) or any(
            getattr(message, "id", None) in session.placeholders for message in result.messages
        )
        await session.director.a_wait(None)
        with session.journal as journal, journal.lock:
            session.forbids("summary", member, scope_in(session))
            if stop := chat.stopped_by:
                result.messages = list(filter(self._is_shown, result.messages))
                result.stop_reason = _stop_reason(stop)
                if chat.nested and not result.messages:  # the team around it needs one
                    result.messages = [stamps.placeholder(session, member.runner.name)]
                if (
                    not (chat.nested or chat.began_stopped)
                    and (text := session.latch.take_closing_reply()) is not None
                ):
                    closing = [TextMessage(content=text, source=member.runner.name)]
                    stamps.publish(session, member.name, closing[0], "other", chat.id, after_the_stop=True)
                    result.messages += closing
        fields: Record = {}
        if self._is_team and stop:
            member.was_stopped = True
            await managers.tidy_up(member)
            if inner := await managers.give_turn_back(member, chat.id):
                fields["goes_on_with"] = inner.name
            if self._team_around and (is_unfinished or inner):
                self._team_around.cut_short = member
        if self._is_team and member.keeps_own_state:
            await keeper_of(member).save()
        reason = _stop_reason(session.latch.as_logged(stop)) if stop else result.stop_reason
        self._log_end({"cause": self._cause(reason), **fields}, {"content": reason} if reason else None)
        return closing

    def _cause(self, reason: str | None) -> str:
        if self._chat.stopped_by:
            return "limit" if self._chat.stopped_by.limit else "stop"
        if reason is None:
            return "answered"
        return (
            "max_turns"
            if reason.startswith(("Maximum number of turns", "Max rounds"))
            else "termination_condition"
        )

    def _log_end(self, fields: Record, body: Record | None) -> None:
        with self._outer.inner(), self._session.journal as journal, journal.lock:
            if journal.usable and not self._ended:
                self._ended = True
                self._session.recorder.end_chat(self._chat.id, fields, body)
