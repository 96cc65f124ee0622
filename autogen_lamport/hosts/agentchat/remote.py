"""Serving an AgentChat agent on a bus, and standing in for one. Its state stays where it is served."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import AsyncGenerator, Mapping, Sequence
from functools import partial
from typing import Any

from autogen_agentchat.agents import AssistantAgent, BaseChatAgent
from autogen_agentchat.base import ChatAgent, Response
from autogen_agentchat.messages import (
    BaseChatMessage,
    HandoffMessage,
    MessageFactory,
    TextMessage,
    ToolCallSummaryMessage,
)
from autogen_core import CancellationToken
from pydantic_core import to_jsonable_python

from ...bus import Bus, Endpoint, Message, RunStopped
from ...bus.errors import logger
from ...protocol.errors import LamportError
from ..port import Halted, Scope, Seat, scope_in
from ..shared.remote import TOPICS, RemoteAgent, RemoteCall, RemoteTurn
from ..shared.served import KEY, ServedTurn, Server
from . import messages as stamps
from .member import member_of
from .state import SAVING_FOR_THE_LOG

_TIME_TO_CANCEL = 2.0
_LOST = "autogen_lamport_lost"  # in a state that the program saves, a turn whose reply the team lacks
_NEW_EACH_TIME = {"id", "created_at", "models_usage"}  # of a message, in a step that begins anew


class _Messages:
    def __init__(self, kinds: Sequence[type]) -> None:
        self._factory = MessageFactory()
        for kind in kinds:
            if not self._factory.is_registered(kind):
                self._factory.register(kind)

    def load(self, dumped: Any) -> Any:
        try:
            return self._factory.create(dumped)
        except ValueError as error:
            raise LamportError(f"{error}: give its class in `message_types`, at both ends") from None


class StandIn(BaseChatAgent):  # type: ignore[misc]
    """It has no clock. Its team asks the served agent, and passes the answer on."""

    def __init__(self, host: Any, remote: RemoteAgent, message_types: Sequence[type]) -> None:
        super().__init__(remote.name, remote.description)
        self._host, self._remote = host, remote
        self._messages = _Messages(message_types)
        self._types = (TextMessage, HandoffMessage, ToolCallSummaryMessage)
        self._types += tuple(kind for kind in message_types if issubclass(kind, BaseChatMessage))

    @property
    def produced_message_types(self) -> Sequence[type]:
        return self._types

    async def on_messages(self, messages: Sequence[Any], cancellation_token: Any) -> Any:
        host, scope = self._host, scope_in(self._host)
        asker = self._asker(scope)
        await scope.pace(asker)
        messages = list(messages)
        stamps.publish_task(scope, messages, "agent", **({"restored": True} if scope.chat else {}))
        stamps.receive(scope, asker, messages)
        try:
            answer = await self._ask(asker, {"messages": messages}, cancellation_token)
        except Halted:
            scope.cancel_if_stopped("delivery", asker)
            stamps.leave_unread(scope, member_of(self), asker, messages)
            return Response(chat_message=stamps.placeholder(host, self.name))
        inner, final = list(map(self._messages.load, answer["inner"])), self._messages.load(answer["message"])
        if answer["stopped"]:
            host.placeholders.add(final.id)
            stamps.leave_unread(scope, member_of(self), asker, messages[answer.get("taken", len(messages)) :])
        await scope.pace(asker)
        fields = {"stands_for": self._remote.name} | ({"relay": True} if self._remote.is_local else {})
        for message in inner if answer["stopped"] else (*inner, final):
            is_said = message is final and not isinstance(final, ToolCallSummaryMessage)
            stamps.publish(scope, asker.name, message, "agent" if is_said else "other", **fields)
        return Response(chat_message=final, inner_messages=inner)

    async def on_messages_stream(
        self, messages: Sequence[Any], cancellation_token: Any
    ) -> AsyncGenerator[Any, None]:
        response = await self.on_messages(messages, cancellation_token)
        for message in response.inner_messages or ():
            yield message
        yield response

    async def ask_afresh(self, seat: Seat, prompt: str) -> str | None:
        scope = scope_in(self._host)
        answer: str | None = await self._ask(seat, {"ask": prompt}, CancellationToken())
        if answer is not None:
            await scope.pace(seat)
            scope.answer(seat, {"content": answer}, "agent", {"relay": True} if self._remote.is_local else {})
        return answer

    async def on_reset(self, cancellation_token: Any) -> None:
        await self._ask(self._asker(scope_in(self._host)), {"reset": True}, cancellation_token)

    async def save_state(self) -> Mapping[str, Any]:
        if SAVING_FOR_THE_LOG.get():  # the served agent's own log has it
            return {}
        question = {"save": True} | ({"lost": keys} if (keys := self._remote.lost_keys) else {})
        state: Mapping[str, Any] = await self._ask(self._host.program, question, CancellationToken())
        return state

    async def load_state(self, state: Mapping[str, Any]) -> None:
        if state:
            await self._ask(self._host.program, {"load": to_jsonable_python(state)}, CancellationToken())

    async def _ask_or_call_off(self, call: RemoteCall, question: dict[str, Any]) -> Any:
        asker, turn = call.seat.name, secrets.token_hex(8)
        try:
            return await self._remote.ask(asker, question | call.key | {"turn": turn})
        except asyncio.CancelledError:
            try:
                await asyncio.wait_for(self._remote.ask(asker, {"cancel": turn}), _TIME_TO_CANCEL)
            except (LamportError, asyncio.TimeoutError) as error:
                logger.warning("%r was not told that its turn is cancelled: %r", self.name, error)
            raise

    def _asker(self, scope: Scope) -> Seat:
        return (scope.speaker is not self and member_of(scope.speaker)) or self._host.program

    async def _ask(self, asker: Seat, question: dict[str, Any], token: Any) -> Any:
        if "messages" in question:
            question = {"messages": [message.dump() for message in question["messages"]]}
        call = (RemoteTurn if question.keys() & {"messages", "ask"} else RemoteCall)(asker, self._remote)
        asking = asyncio.ensure_future(call.a_perform(lambda: self._ask_or_call_off(call, question)))
        token.link_future(asking)
        try:
            return await asking
        except Halted:
            if isinstance(call, RemoteTurn) or not scope_in(self._host).is_outermost:
                raise
            raise RunStopped(
                f"the run is stopped, so the state of {self.name} is out of reach: call clear_stop() first"
            ) from None
        except LamportError as error:
            scope_in(self._host).keep(error)
            raise


def stand_in(remote: RemoteAgent, message_types: list[type]) -> Any:
    host = remote.host("agentchat")
    host.add_stand_in(made := StandIn(host, remote, message_types))
    return made


class _Server(Server):
    def __init__(self, bus: Bus, name: str, host: Any, agent: Any, message_types: Sequence[type]) -> None:
        super().__init__(bus, name, TOPICS["agentchat"])
        self._host, self._agent = host, agent
        self._messages = _Messages([*message_types, *agent.produced_message_types])
        self._tokens: dict[str, Any] = {}
        self._one_at_a_time = asyncio.Lock()

    def messages_in(self, question: dict[str, Any], conversations: object = None) -> list[Any]:
        return [{"ask": question["ask"]}] if "ask" in question else list(question["messages"])

    def are_same(self, earlier: list[Any], given: list[Any], clean: object) -> bool:
        def words(message: dict[str, Any]) -> object:
            return {key: message[key] for key in message.keys() - _NEW_EACH_TIME}

        pairs = zip(earlier, given, strict=True)
        return all(
            ("id" in old and old["id"] == new.get("id")) or words(old) == words(new) for old, new in pairs
        )

    def is_whole(self, reply: Any) -> bool:
        return not reply["stopped"] if isinstance(reply, dict) else reply is not None

    def follow_state(self, question: dict[str, Any]) -> None:
        if "reset" in question or "load" in question:
            self.start_over(question.get("load", {}).get(_LOST))

    async def answer(self, request: Message) -> Any:
        question, agent = request.payload, self._agent
        if "cancel" in question:
            return (token := self._tokens.get(question["cancel"])) and token.cancel()
        token = self._tokens[question["turn"]] = CancellationToken()
        try:
            async with self._one_at_a_time:
                self.follow_state(question)
                if "reset" in question:
                    return await agent.on_reset(token)
                if "save" in question:
                    state = to_jsonable_python(await agent.save_state())
                    lost = self.lost_turn(question.get("lost", ()))
                    return {**(state or {}), _LOST: lost} if lost else state
                if "load" in question:
                    return await agent.load_state({k: v for k, v in question["load"].items() if k != _LOST})
                take_turn = partial(self._take_turn, question, token)
                return await self.once(question, self.messages_in(question), take_turn)
        finally:
            del self._tokens[question["turn"]]

    async def _take_turn(self, question: dict[str, Any], token: Any, turn: ServedTurn) -> Any:
        member = member_of(self._agent)
        if "ask" in question:
            return await token.link_future(asyncio.ensure_future(self._host.ask(member, question["ask"])))
        if token.is_cancelled():
            return None
        assert member
        dumped = turn.given
        given = list(map(self._messages.load, dumped[turn.taken :]))
        await scope_in(self._host).before_use(member, ahead_of=member)
        held = _size_of_context(self._agent)
        # Their senders have their clocks elsewhere, and the request has brought what they know.
        theirs = {message.id for message in given}
        self._host.logged_elsewhere |= theirs
        member.is_served, member.unread = True, []
        try:
            *streamed, response = [item async for item in self._agent.on_messages_stream(given, token)]
        finally:
            self._host.logged_elsewhere -= theirs
            member.is_served = False
            if _size_of_context(self._agent) >= held + len(given):  # it has kept them, even if it failed
                turn.taken = len(dumped)
        stopped = response.chat_message.id in self._host.placeholders
        return {
            "message": response.chat_message.dump(),
            "inner": [item.dump() for item in streamed if stamps.is_message(item)],
            "stopped": stopped,
            **({"taken": len(dumped) - len(member.unread)} if stopped and KEY in question else {}),
        }


def _size_of_context(agent: Any) -> int:
    """0 for an agent of which there is no telling what it keeps."""
    return len(getattr(agent.model_context, "_messages", ())) if isinstance(agent, AssistantAgent) else 0


async def serve(bus: Bus, host: Any, agent: Any, can: list[str], message_types: list[type]) -> Endpoint:
    if not isinstance(agent, ChatAgent) or isinstance(agent, StandIn):
        raise LamportError(
            f"only an agent can be served, not {type(agent).__name__}: wrap a team in SocietyOfMindAgent"
        )
    endpoint = bus.endpoint(agent, can=can, description=agent.description)
    server = _Server(bus, endpoint.name, host, agent, message_types)
    await endpoint.handle(server.topic, server.answer)
    return endpoint
