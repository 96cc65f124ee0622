"""The wrappers around the `run` and `run_stream` of teams and agents. Each such run is a chat."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from typing import Any

from autogen_agentchat.base import TaskResult, Team
from autogen_agentchat.messages import BaseMessage, ModelClientStreamingChunkEvent, TextMessage

from ...protocol.errors import LamportError
from ...protocol.records.base import Record
from ..port import Chat, Halted, Scope, Stop, Voice, scope_in, steps_of, unattached
from . import managers
from . import messages as stamps
from .classes import wrap_subclasses
from .conditions import count_again
from .member import Member, meet


def run_stream(original: Callable[..., Any], runner: Any, /, *args: Any, **kwargs: Any) -> Any:
    member = _member_for(runner, kwargs)
    if member is None or args:
        return steps_of(lambda: original(*args, **kwargs), unattached)
    return _RecordedRun(member, kwargs).stream(original)


async def run(original: Callable[..., Any], agent: Any, /, *args: Any, **kwargs: Any) -> Any:
    """An agent's, which unlike a team's does not go through `run_stream`."""
    member = _member_for(agent, kwargs)
    if member is None or args:
        with unattached():
            return await original(*args, **kwargs)

    async def as_stream(**options: Any) -> AsyncIterator[Any]:
        yield await original(**options)

    return [item async for item in _RecordedRun(member, kwargs).stream(as_stream)][-1]


def _member_for(runner: Any, options: dict[str, Any]) -> Member | None:
    is_running = getattr(runner, "_is_running", False)  # then the host raises
    return None if is_running else meet(runner, options.get("task"))


def _stop_reason(stop: Stop) -> str:
    return f"Stopped{f' by {stop.by}' if stop.by else ''}: {stop.reason or 'no reason given'}"


class _RecordedRun:
    _scope: Scope
    _chat: Chat

    def __init__(self, member: Member, options: dict[str, Any]) -> None:
        self._member, self._host = member, member.host
        self._is_team = isinstance(member.agent, Team)
        self._outer = scope_in(member.host)
        task = options.get("task")
        if isinstance(task, str):  # as the host would, but here the message can be stamped
            options = options | {"task": (task := TextMessage(content=task, source="user"))}
        self._again = (
            stamps.of_waiting_turn(self._outer, member) if task is None and not self._is_team else []
        )
        if self._again:
            options = options | {"task": (task := self._again)}
        self._in_a_team = self._member_in_a_team() if self._is_team else None
        if (
            task == []
            and self._in_a_team
            and (self._in_a_team.holder.was_stopped or self._host.goes_on_from_the_log)
        ):
            options = options | {"task": None}  # nobody has spoken since its turn, and the host refuses []
        self._options = options
        self._task = list(task) if isinstance(task, (list, tuple)) else [task] if task else []
        self._seen: list[Any] = []

    def _member_in_a_team(self) -> Member | None:
        """The participant of a running team whose turn this run is: this team, or a SocietyOfMindAgent."""
        member = self._member
        if member.holder and getattr(member.holder.agent, "_team", None) is member.agent:
            member = member.holder
        team = member.holder
        participants = getattr(team.agent, "_participants", ()) if team and team.scope else ()
        return member if any(each is member.agent for each in participants) else None

    async def stream(self, start: Callable[..., AsyncIterator[Any]]) -> AsyncIterator[Any]:
        result = None
        with self._outer.outermost():
            async with aclosing(self._stream(start)) as items:
                async for item in items:
                    if isinstance(item, TaskResult):
                        result = item
                    else:
                        yield item
        yield result or TaskResult(messages=self._seen, stop_reason="The recorded process died here.")

    async def _stream(self, start: Callable[..., AsyncIterator[Any]]) -> AsyncGenerator[Any, None]:
        member, seen = self._member, self._seen
        if self._is_team:
            managers.drop_stale_error(member.agent)
            await self._outer.before_use(member)
            member.goes_on = not self._task
            await count_again(member, member.goes_on)
        if self._is_team and self._host.placeholders and member.agent._initialized:
            await managers.tidy_up(member)  # its last stream may have been left before its end
        scope = member.scope = self._begin()
        member.cut_short = None
        member.task = [] if managers.speaks_itself(member.agent) else self._task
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
            except asyncio.CancelledError as error:  # a token would not end the wait
                is_a_part = self._is_team or self._chat.nested_in_its_host
                if not (is_a_part or self._options.get("cancellation_token")):
                    with scope.inner():
                        await scope.pace_cancellation(member, error)
                raise
            except Exception:
                with scope.inner():
                    await scope.pace_cancellation(member)
                raise
            with scope.inner():
                await scope.pace_cancellation(member)  # a team that is cancelled runs on to its end first
                closing = await self._end(result)
            for item in (*closing, result):
                yield item
        except BaseException as error:
            ours = self._chat.error or scope.failure
            cause = ours if ours and isinstance(error, Exception) else error
            scope.fail_chat(cause)
            if isinstance(cause, LamportError):
                member.was_cut_off = self._is_team
                self._outer.keep(cause)
            if cause is error:
                raise
            raise cause from None
        finally:
            member.scope = None
            if self._is_team:
                managers.hold_until_idle(member.agent, self._outer)

    def _begin(self) -> Scope:
        host, member = self._host, self._member
        wrap_subclasses(member.agent)
        with self._outer.inner():
            host.attach(member.agent)
            opener = self._task[-1] if self._task else None
            known = stamps.send_of(host, opener)
            names = known["agent"] if known else host.mention("user"), member.name
            task = (getattr(message, "content", None) for message in self._task)
            self._scope = self._outer.begin_chat(names, member.agent, None, task)
        assert self._scope.chat
        self._chat = self._scope.chat
        return self._scope

    async def _open(self) -> None:
        host, member, chat = self._host, self._member, self._chat
        voice: Voice = "other" if chat.nested or self._again else "person"
        if self._task and voice == "person":
            self._scope.forget_cut_off_step(member)
        # To wait with nothing to log would be to wait for the chat's own end.
        if any(stamps.unpublished(host, self._task, voice)) or managers.speaks_itself(member.agent):
            await self._scope.pace()
        is_valid = all(isinstance(message, BaseMessage) for message in self._task)  # else the host raises
        if is_valid and stamps.publish_task(self._scope, self._task, voice):
            self._options = self._options | {"task": self._task}
        if managers.speaks_itself(member.agent):
            stamps.receive(self._scope, member, self._task)

    def _is_shown(self, message: Any) -> bool:
        return self._chat.nested_in_its_host or getattr(message, "id", None) not in self._host.placeholders

    async def _end(self, result: Any) -> list[Any]:
        """Mends the result in place, and gives the closing reply, if there is one."""
        host, member, chat, closing = self._host, self._member, self._chat, []
        if not host.is_open:
            return []
        is_unfinished = result.stop_reason == str(Halted()) or any(
            getattr(message, "id", None) in host.placeholders for message in result.messages
        )
        scope = self._scope
        await scope.pace()
        scope.cancel_if_stopped("summary", member)
        fields: Record = {}
        if stop := chat.stopped_by:
            result.messages = list(filter(self._is_shown, result.messages))
            result.stop_reason = _stop_reason(stop)
            if chat.nested_in_its_host and not result.messages:  # the team around it needs one
                result.messages = [stamps.placeholder(host, member.agent.name)]
            if (text := scope.take_closing_reply()) is not None:
                closing = [TextMessage(content=text, source=member.agent.name)]
                stamps.publish(scope, member.name, closing[0], "other", after=True)
                result.messages += closing
        if self._is_team and stop:
            member.was_stopped = True
            await managers.tidy_up(member)
            if inner := await managers.give_turn_back(member, scope):
                fields["goes_on_with"] = inner.name
            if self._in_a_team and (is_unfinished or inner):
                self._in_a_team.holder.cut_short = self._in_a_team
        if self._is_team:
            member.counted_from = None
            await scope.save_state(member)
        reason = _stop_reason(scope.as_logged(stop)) if stop else result.stop_reason
        scope.end_chat(_cause(reason), reason, **fields)
        return closing


def _cause(reason: str | None) -> str:
    if reason is None:
        return "answered"
    return (
        "max_turns"
        if reason.startswith(("Maximum number of turns", "Max rounds"))
        else "termination_condition"
    )
