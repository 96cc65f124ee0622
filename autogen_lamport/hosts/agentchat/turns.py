"""The wrappers around an agent's `on_messages` and `on_messages_stream`."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing
from typing import Any

from autogen_agentchat.base import Response
from autogen_agentchat.messages import ToolCallExecutionEvent, ToolCallRequestEvent

from ...protocol.errors import LamportError
from ...protocol.records.base import Record
from ...protocol.values import safe_name
from ...run.stopping import Halted, Voice
from ..shared.jobs import steps_of
from ..shared.scope import Scope, Turn, current_turn, scope_in, unattached
from . import messages as stamps
from .session import Member, meet
from .state import keeper_of


async def on_messages(original: Callable[..., Any], agent: Any, /, *args: Any, **kwargs: Any) -> Any:
    turn = _AgentsTurn.of(agent, *args, **kwargs)
    if turn is None:
        with unattached():  # which matters only outside any scope
            return await original(*args, **kwargs)

    async def as_stream() -> AsyncIterator[Any]:
        yield await original(*args, **kwargs)

    return [item async for item in turn.run(as_stream)][-1]


def on_messages_stream(original: Callable[..., Any], agent: Any, /, *args: Any, **kwargs: Any) -> Any:
    if (outer := current_turn()) and outer.agent is agent and outer.observer:
        return outer.observer.observe(original(*args, **kwargs))
    turn = _AgentsTurn.of(agent, *args, **kwargs)
    if turn is None:
        return steps_of(lambda: original(*args, **kwargs), unattached)
    return turn.run(lambda: original(*args, **kwargs))


class _AgentsTurn:
    _scope: Scope

    def __init__(self, member: Member, given: Any) -> None:
        self._member, self._session, self._given = member, member.session, list(given)
        self._turn = Turn(member.runner, None, given, observer=self)
        self._outer = scope_in(member.session)
        if self._outer is member.session.top and member.parent and member.parent.scope:
            self._outer = member.parent.scope  # the user's own runtime was started before the team ran
        self._tools_running = False

    @classmethod
    def of(cls, agent: Any, /, messages: Any = (), *_: Any, **__: Any) -> _AgentsTurn | None:
        if (turn := current_turn()) and turn.agent is agent:  # each of the two methods may call the other
            return None
        member = meet(agent)
        return (
            cls(member, messages)
            if member and not member.stands_in and isinstance(messages, (list, tuple))
            else None
        )

    async def run(self, start: Callable[[], AsyncIterator[Any]]) -> AsyncIterator[Any]:
        try:
            answer = None
            with self._session.outermost(self._outer):
                async with aclosing(self._items(start)) as items:
                    async for item in items:
                        answer = item if isinstance(item, Response) else answer
                        yield item
                return
            if answer is None:  # the recorded process died here
                yield Response(chat_message=stamps.placeholder(self._session, self._member.runner.name))
        except LamportError as error:
            self._outer.keep(error)
            raise

    async def observe(self, items: AsyncIterator[Any]) -> AsyncIterator[Any]:
        """`on_messages` shows its tool calls once they have run; the stream beneath it does so before."""
        async for item in items:
            if isinstance(item, (ToolCallRequestEvent, ToolCallExecutionEvent)):
                await self._log(item)
            yield item

    async def _items(self, start: Callable[[], AsyncIterator[Any]]) -> AsyncGenerator[Any, None]:
        keeper = keeper_of(self._member) if self._member.keeps_own_state else None
        if keeper:
            await keeper.restore()
        try:
            await self._begin()
            async with aclosing(steps_of(start, self._scope.inner)) as items:
                async for item in items:
                    await self._log(item)
                    if keeper and isinstance(item, Response):
                        await keeper.save()
                    yield item
        except Exception as error:
            if not Halted.caused(error):
                raise
            with self._scope.inner(), self._session.journal as journal, journal.lock:
                self._session.forbids("delivery", self._member, self._scope)
            yield Response(chat_message=stamps.placeholder(self._session, self._member.runner.name))

    async def _begin(self) -> None:
        session, name, outer = self._session, self._member.name, self._outer
        with outer.inner(), session.journal as journal, journal.lock:
            self._turn.record = journal.append(journal.draft_in(outer.chat_id, "turn", agent=name))["seq"]
        self._scope = outer.for_turn(self._turn)
        if outer.turn:
            outer.turn.echoes.append(self._member.runner.name)
        with self._scope.inner():
            await session.director.a_wait(name)
            with session.journal as journal, journal.lock:
                # Within a team, a message that no run has seen comes from a state that was loaded.
                origin = {"restored": True} if outer.chat else {}
                stamps.publish_task(
                    session, self._given, "other" if outer.turn else "agent", outer.chat_id, **origin
                )
                stamps.receive(self._member, self._given, outer.chat_id)
                journal.append(journal.draft_tick("local", name, outer.chat_id, label="reply"))
                if session.forbids("reply", self._member, self._scope):
                    raise Halted

    async def _log(self, item: Any) -> None:
        session, is_answer = self._session, isinstance(item, Response)
        for message in [*(item.inner_messages or ()), item.chat_message] if is_answer else [item]:
            own = isinstance(message, (ToolCallRequestEvent, ToolCallExecutionEvent))
            if stamps.kept(message) is None or not session.is_open or not self._is_new(message):
                continue
            if own:
                self._tools_running = isinstance(message, ToolCallRequestEvent)
            elif self._tools_running and not is_answer:
                continue  # what a tool streams is the tool's, and a replay does not run it
            with self._scope.inner():
                await session.director.a_wait(self._member.name)
                with session.journal as journal, journal.lock:
                    self._publish(message, is_answer and message is item.chat_message, own)

    def _is_new(self, message: Any) -> bool:
        """An agent may give one and the same object in each of its turns."""
        earlier = stamps.send_of(self._session, message)
        if earlier and earlier["agent"] == self._member.name:
            return bool(earlier.get("within") != self._turn.record)
        return not stamps.is_known(self._session, message)

    def _publish(self, message: Any, is_answer: bool, about_tools: bool) -> None:
        journal, member, turn = self._session.journal, self._member, self._turn
        fields: Record = {}
        # An agent may pass on the answer of one that it has just asked.
        if (is_answer or about_tools) and message.source not in (member.runner.name, *turn.echoes):
            fields["claims"] = safe_name(message.source)
        origin = "tool" if isinstance(message, ToolCallExecutionEvent) else turn.origin or "rule"
        reply = journal.draft_in(self._scope.chat_id, "reply", agent=member.name, origin=origin)
        fields["reply"] = journal.append(reply)["seq"]
        voice: Voice = "person" if origin == "human" else "agent"
        if not is_answer or origin in ("tool", "code"):
            voice = "other"
        stamps.publish(self._session, member.name, message, voice, self._scope.chat_id, **fields)
