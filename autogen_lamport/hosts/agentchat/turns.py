"""The wrappers around an agent's `on_messages` and `on_messages_stream`."""

from __future__ import annotations

import asyncio
import dataclasses
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from typing import Any

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.base import Response
from autogen_agentchat.messages import (
    BaseAgentEvent,
    BaseMessage,
    ModelClientStreamingChunkEvent,
    ToolCallExecutionEvent,
    ToolCallRequestEvent,
)

from ...protocol.errors import LamportError
from ...protocol.records.base import Record
from ...protocol.values import safe_name
from ..port import Halted, Scope, Turn, Voice, current_scope, scope_in, steps_of, unattached
from ..shared.patching import with_argument
from . import messages as stamps
from .member import Member, meet
from .tool_events import ToolEvents


async def on_messages(original: Callable[..., Any], agent: Any, /, *args: Any, **kwargs: Any) -> Any:
    turn = _AgentsTurn.of(agent, *args, **kwargs)
    if turn is None:
        with unattached():  # which matters only outside any scope
            return await original(*args, **kwargs)

    turn.collects_events = _is_the_hosts(type(agent).on_messages)

    async def as_stream() -> AsyncIterator[Any]:
        yield await turn.ask(original, args, kwargs)

    return [item async for item in turn.run(original, as_stream)][-1]


def on_messages_stream(original: Callable[..., Any], agent: Any, /, *args: Any, **kwargs: Any) -> Any:
    if outer := _AgentsTurn.under_way(agent):
        return outer.observe(original, original(*args, **kwargs))
    turn = _AgentsTurn.of(agent, *args, **kwargs)
    if turn is None:
        return steps_of(lambda: original(*args, **kwargs), unattached)
    return turn.run(original, lambda: turn.ask(original, args, kwargs))


def _is_the_hosts(method: Any) -> bool:
    return str(getattr(method, "__module__", "")).startswith("autogen_agentchat")


class _AgentsTurn(Turn):
    def __init__(self, member: Member, given: Any) -> None:
        self._member, self._host, self._given = member, member.host, list(given)
        super().__init__(member.agent, None, given)
        self._outer = scope_in(member.host)
        if self._outer is member.host.top and member.holder and member.holder.scope:
            self._outer = member.holder.scope  # the user's own runtime was started before the team ran
        self._tools_running = self._has_results = self._has_another_task = False
        self.collects_events = False  # the host's `on_messages` loses them if a stop keeps its answer back
        self._events: list[Any] = []
        self.tool_events = ToolEvents()
        self._replaced: tuple[Any, Any] = None, None  # a message of its own, and the copy that was sent

    @property
    def _scope(self) -> Scope:
        return self._outer.for_turn(self)

    @staticmethod
    def under_way(agent: Any) -> _AgentsTurn | None:
        scope = current_scope()
        return scope.turn if scope and scope.turn and scope.turn.agent is agent else None

    @classmethod
    def of(cls, agent: Any, /, messages: Any = (), *_: Any, **__: Any) -> _AgentsTurn | None:
        if cls.under_way(agent):  # each of the two methods may call the other
            return None
        member = meet(agent)
        return (
            cls(member, messages)
            if member and not member.stands_in and isinstance(messages, (list, tuple))
            else None
        )

    def ask(self, original: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if self._has_another_task:
            args, kwargs = with_argument(args, kwargs, 0, "messages", self._given)
        return original(*args, **kwargs)

    async def run(self, method: Any, start: Callable[[], AsyncIterator[Any]]) -> AsyncIterator[Any]:
        try:
            answer = None
            with self._outer.outermost():
                async with aclosing(self._items(method, start)) as items:
                    async for item in items:
                        answer = item if isinstance(item, Response) else answer
                        yield item
                return
            if answer is None:  # it was ended early
                yield Response(chat_message=stamps.placeholder(self._host, self._member.agent.name))
        except LamportError as error:
            self._outer.keep(error)
            raise
        finally:
            self.end()

    async def observe(self, method: Any, items: AsyncIterator[Any]) -> AsyncIterator[Any]:
        """`on_messages` shows its tool calls once they have run; the stream beneath it does so before."""
        # Only the outermost, since a subclass may hide or change those of its base.
        is_outermost, self.collects_events = self.collects_events, False
        collects = is_outermost and not self._outer.turn
        logs_all = is_outermost and _is_the_hosts(method) and self._host.is_past_format_1
        async for item in items:
            is_a_message = isinstance(item, BaseMessage) and not isinstance(
                item, ModelClientStreamingChunkEvent
            )
            is_about_tools = isinstance(item, (ToolCallRequestEvent, ToolCallExecutionEvent))
            if is_about_tools or (logs_all and isinstance(item, BaseAgentEvent)):
                await self._log(item, method)
            if collects and is_a_message:
                self._events.append(item)
            yield item

    async def _items(self, method: Any, start: Callable[[], AsyncIterator[Any]]) -> AsyncGenerator[Any, None]:
        await self._outer.before_use(self._member)
        try:
            await self._begin()
            async with aclosing(steps_of(start, self._scope.inner)) as items:
                async for item in items:
                    await self._log(item, method)
                    if isinstance(item, Response):
                        await self._scope.end_turn(self._member, was_stopped=False)
                    yield self._as_sent(item)
            # A SocietyOfMindAgent resets its team only now.
            if self._host.is_past_format_1 and not isinstance(self.agent, AssistantAgent):
                await self._scope.save_state(self._member)
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) or not Halted.caused(error):
                if self._must_keep_results(error):
                    await self._scope.save_state(self._member)
                raise
            with self._scope:
                self._scope.cancel_if_stopped("delivery", self._member)
            await self._scope.end_turn(self._member, was_stopped=True)
            stopped = stamps.placeholder(self._host, self._member.agent.name)
            yield Response(chat_message=stopped, inner_messages=self._events or None)

    def _must_keep_results(self, error: BaseException) -> bool:
        """A lone agent remembers what its tools did. A task alone is dropped, since it may be at fault.

        The error of one that is a tool is only a result, with which its caller goes on.
        """
        if self._outer.is_in_call and not isinstance(error, (LamportError, asyncio.CancelledError)):
            return bool(self._host.is_past_format_1)
        is_whole = self._has_results and not isinstance(error, LamportError)
        return is_whole and not self._is_asked_again() and self._host.is_past_format_1

    def _is_asked_again(self) -> bool:
        """By a team, a turn or a stand-in. An agent that was attached before its team has no holder."""
        member, chat = self._member, self._outer.chat
        is_in_anothers_chat = chat and chat.sender is not self.agent
        return bool(member.holder or self._outer.turn or is_in_anothers_chat or member.is_served)

    async def _begin(self) -> None:
        member, outer = self._member, self._outer
        self.is_bare = outer.is_outermost and self._host.is_past_format_1
        again = stamps.of_waiting_turn(outer, member) if self.is_bare and not self._given else []
        self._given = self._given or again
        with outer.inner():
            outer.log_turn(member, self)
        scope = self._scope
        if outer.turn:
            outer.turn.echoes.append(member.agent.name)
        with scope.inner():
            await scope.pace(member)
            # Within a team, a message that no run has seen comes from a state that was loaded.
            origin = {"restored": True} if outer.chat else {}
            voice: Voice = "other" if outer.turn else "agent"
            self._has_another_task = stamps.publish_task(scope, self._given, voice, **origin) or bool(again)
            stamps.receive(scope, member, self._given)
            scope.go_on_with_waiting_turn(member)
            if not scope.may_reply(member):
                stamps.leave_unread(outer, member, member.holder, self._given)
                raise Halted

    async def _log(self, item: Any, method: Any) -> None:
        if self.abandoned:
            raise self.abandoned
        is_answer = isinstance(item, Response)
        for message in [*(item.inner_messages or ()), item.chat_message] if is_answer else [item]:
            if not stamps.is_message(message) or not self._host.is_open:
                continue
            if isinstance(message, (ToolCallRequestEvent, ToolCallExecutionEvent)):
                await self._log_tool_event(message, item, method)
            # What a tool streams is the tool's, and a replay does not run it.
            elif self._is_new(message) and (is_answer or not self._tools_running):
                await self._publish(message, item)

    async def _log_tool_event(self, event: Any, item: Any, method: Any) -> None:
        is_answer = isinstance(item, Response)
        shown_by = self.record, getattr(method, "__func__", method), is_answer
        if not self._is_new(event):
            self.tool_events.pass_on(event, shown_by)
            return
        self._tools_running = isinstance(event, ToolCallRequestEvent)
        self._has_results = not self._tools_running
        # The events of the method that runs the tools are new, even with an inner agent's IDs.
        runs_the_tools = not is_answer and isinstance(self.agent, AssistantAgent) and _is_the_hosts(method)
        original = None if runs_the_tools else self.tool_events.replaced_by(event, shown_by)
        await self._publish(event, item, about_tools=True, original=original)
        if original is None and (send := stamps.send_of(self._host, event)):
            around = (one.tool_events for one in self._outer.turns() if isinstance(one, _AgentsTurn))
            self.tool_events.add(event, send["message_id"], shown_by, around)

    async def _publish(
        self, message: Any, item: Any, about_tools: bool = False, original: str | None = None
    ) -> None:
        with self._scope:
            await self._scope.pace(self._member)
            self._send(
                message, isinstance(item, Response) and message is item.chat_message, about_tools, original
            )

    def _as_sent(self, item: Any) -> Any:
        own, sent = self._replaced
        if isinstance(item, Response) and own is not None and item.chat_message is own:
            return dataclasses.replace(item, chat_message=sent)
        return sent if item is own else item

    def _is_new(self, message: Any) -> bool:
        """An agent may give one and the same object in each of its turns."""
        message = self._as_sent(message)
        earlier = stamps.send_of(self._host, message)
        if earlier and earlier["agent"] == self._member.name:
            return bool(earlier.get("within") != self.record)
        return not stamps.is_known(self._host, message)

    def _send(self, message: Any, is_answer: bool, about_tools: bool, original: str | None) -> None:
        member = self._member
        fields: Record = {}
        # An agent may pass on the answer of one that it has just asked.
        if (is_answer or about_tools) and message.source not in (member.agent.name, *self.echoes):
            fields["claims"] = safe_name(message.source)
        origin = "tool" if isinstance(message, ToolCallExecutionEvent) else self.origin or "rule"
        fields["reply"] = self._scope.reply(member, None, {"origin": origin})
        if original:
            fields |= {"forwards": original} | self._scope.flag_for_send(member, "relay")
        voice: Voice = "person" if origin == "human" else "agent"
        if not is_answer or origin in ("tool", "code"):
            voice = "other"
        if (sent := stamps.publish(self._scope, member.name, message, voice, **fields)) is not message:
            self._replaced = message, sent
