"""Serving a `ConversableAgent` on a bus, and standing in for one.

A request holds only what is new in its conversation. A server that lacks the rest, having been
restarted, says so and is sent the whole.
"""

from __future__ import annotations

import copy
import secrets
import weakref
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any

from ...bus import Bus, BusError, Endpoint, Message
from ...protocol.errors import LamportError
from ...protocol.lists import same, snapshot
from ...protocol.messages import tool_parts
from ...protocol.values import Clean, encode
from ..port import Halted, is_stand_in, scope_in
from ..shared.remote import TOOL, TOPICS, RemoteAgent, RemoteTurn
from ..shared.served import Server
from .asking import after_hooks, forget, reply_of
from .clockless import Asker, Clockless
from .closing import results_in_doubt
from .internals import Agent, ConversableAgent, histories_of, history_of

_MOST_CONVERSATIONS = 100


@dataclass
class _Conversation:
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    messages: list[Any] = field(default_factory=list)
    sender: Agent = None


class StandIn(Clockless):
    def __init__(self, host: Any, remote: RemoteAgent) -> None:
        super().__init__(host, remote.name, description=remote.description)
        self._host, self._remote = host, remote
        self._conversations: weakref.WeakKeyDictionary[Agent, _Conversation] = weakref.WeakKeyDictionary()
        # So that a group routes calls here.
        self._function_map.update(dict.fromkeys(remote.tools, _runs_elsewhere))
        self._reply_func_list.clear()  # whether to go on, too, is for the served agent to say
        self.register_reply([object, None], StandIn.ask_remote_agent)
        self.register_reply([object, None], StandIn.a_ask_remote_agent, ignore_async_in_sync_chat=True)

    def ask_remote_agent(
        self, messages: Any = None, sender: Agent = None, config: Any = None
    ) -> tuple[bool, Any]:
        call = self._call(sender)
        try:
            return True, call.perform(lambda: self._remote.wait_for(self._ask(call, messages, sender)))
        except Halted:
            return self._stopped(call, messages, sender)

    async def a_ask_remote_agent(
        self, messages: Any = None, sender: Agent = None, config: Any = None
    ) -> tuple[bool, Any]:
        call = self._call(sender)
        try:
            return True, await call.a_perform(lambda: self._ask(call, messages, sender))
        except Halted:
            return self._stopped(call, messages, sender)

    def _call(self, sender: Agent) -> RemoteTurn:
        if not self._host.is_open:
            raise LamportError("this run is closed: attach again to record more")
        if type(sender) is Asker and (ask := scope_in(self._host).ask):
            return RemoteTurn(ask.seat, self._remote)
        asker = self._host.meet(sender)[1] if sender is not None else None
        return RemoteTurn(asker or self._host.program, self._remote)

    def _stopped(self, call: RemoteTurn, messages: Any, sender: Agent) -> tuple[bool, Any]:
        call.scope.cancel_if_stopped("delivery", call.seat)
        return True, results_in_doubt(self._given(messages, sender), self._function_map) if call.key else None

    def _given(self, messages: Any, sender: Agent) -> Any:
        return history_of(self, sender) if messages is None else messages

    async def _ask(self, call: RemoteTurn, messages: Any, sender: Agent) -> Any:
        asker = call.seat.name
        given = snapshot(list(self._given(messages, sender)))
        known = self._conversations.pop(sender or self, None)
        if (
            known is None
            or len(given) <= len(known.messages)
            or not same(given[: len(known.messages)], known.messages)
        ):
            known = _Conversation()
        for start in (len(known.messages), 0):
            question = {"conversation": known.id, "from": getattr(sender, "name", asker), "start": start}
            answer = await self._remote.ask(asker, question | call.key | {"messages": given[start:]})
            if "reply" in answer:
                self._conversations[sender or self] = _Conversation(known.id, given)
                return answer["reply"]
        raise BusError(f"{self.name} gave no reply to a whole conversation")


def _runs_elsewhere(*_: Any, **__: Any) -> None:
    raise LamportError("this tool runs in the process that serves its agent")


def stand_in(remote: RemoteAgent, message_types: list[type]) -> Agent:
    host = remote.host("conversable")
    host.add_stand_in(made := StandIn(host, remote))
    return made


class _Server(Server):
    def __init__(self, bus: Bus, name: str, host: Any, agent: Agent) -> None:
        super().__init__(bus, name, TOPICS["conversable"])
        self._host, self._agent = host, agent
        self._conversations: OrderedDict[str, _Conversation] = OrderedDict()

    def messages_in(self, question: dict[str, Any], conversations: dict[str, list[Any]]) -> list[Any]:
        before = conversations.get(question["conversation"], [])[: question["start"]]
        conversations[question["conversation"]] = before + question["messages"]
        return conversations[question["conversation"]]

    def are_same(self, earlier: list[Any], given: list[Any], clean: Clean | None) -> bool:
        """What is equal only once redacted may be another's, unless the ID of a call shows otherwise."""
        if clean and tool_parts(given[-1] if given else {}).calls:
            return bool(encode(earlier, clean) == encode(given, clean))
        return earlier == given

    def is_whole(self, reply: Any) -> bool:
        return reply.get("reply") is not None

    async def answer(self, request: Message) -> dict[str, Any]:
        question = request.payload
        known = self._conversations.pop(question["conversation"], None) or _Conversation(
            question["conversation"]
        )
        if question["start"] > len(known.messages):
            return {}
        known.messages[question["start"] :] = question["messages"]
        known.sender = known.sender or Clockless(self._host, question["from"])
        self._conversations[known.id] = known
        if len(self._conversations) > _MOST_CONVERSATIONS:
            forget(self._agent, self._conversations.popitem(last=False)[1].sender)
        answer: dict[str, Any] = await self.once(
            question, known.messages.copy(), lambda _: self._take_turn(known)
        )
        return answer

    async def _take_turn(self, known: _Conversation) -> dict[str, Any]:
        history = histories_of(self._agent)[known.sender] = copy.deepcopy(known.messages)
        reply = await reply_of(self._agent, history, known.sender)
        return {"reply": await after_hooks(self._agent, reply, known.sender)}


async def serve(bus: Bus, host: Any, agent: Agent, can: list[str], message_types: list[type]) -> Endpoint:
    if not isinstance(agent, ConversableAgent) or is_stand_in(agent):
        raise LamportError(f"only an AutoGen agent can be served, not {type(agent).__name__}")
    tools = [TOOL + name for name in agent._function_map]
    endpoint = bus.endpoint(agent, can=[*can, *tools], description=str(agent.description or ""))
    server = _Server(bus, endpoint.name, host, agent)
    await endpoint.handle(server.topic, server.answer)
    return endpoint
