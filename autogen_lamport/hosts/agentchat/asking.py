"""Having an agent answer in a fresh context, and leaving its own as it was."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent
from autogen_agentchat.base import ChatAgent
from autogen_agentchat.messages import HandoffMessage, TextMessage, ToolCallSummaryMessage
from autogen_core import CancellationToken
from autogen_core.model_context import ChatCompletionContext, UnboundedChatCompletionContext

from ...protocol.errors import LamportError
from ...protocol.lists import same
from ..port import MOST_TOOL_ROUNDS, Profile, Seat, StillCallingTools, scope_in, set_to
from .internals import client_of, clients_of, everyone_in, kept_by, tools_of
from .member import Member, member_of
from .reading_state import StateReader
from .state import LOADING_FROM_THE_LOG

_KEEPING_ONLY_A_CONTEXT = (AssistantAgent, CodeExecutorAgent)
_OF_A_TURN = ("on_messages", "on_messages_stream")  # replaced on the agent, they would be bound to it
_ONE_LOOP = "a model client works in one event loop only, so await the pattern's a_ form in that one"
_CONTAINERS = (list, dict, set, deque)


def host_of_stand_in(agent: Any) -> Any:
    if not isinstance(agent, ChatAgent):
        raise LamportError(
            f"expected an agent, not {type(agent).__name__}: wrap a team in SocietyOfMindAgent"
        )
    return member.host if (member := member_of(agent)) and member.stands_in else None


async def ask(seat: Seat, prompt: str) -> str | None:
    if not isinstance(seat, Member):
        answer: str | None = await seat.agent.ask_afresh(seat, prompt)
        return answer
    given = [question := TextMessage(content=prompt, source="user")]
    try:
        seat.host.logged_elsewhere.add(question.id)
        async with _afresh(seat) as agent:
            for _ in range(MOST_TOOL_ROUNDS + 1):
                *_, response = [item async for item in agent.on_messages_stream(given, CancellationToken())]
                said, given = response.chat_message, []
                if said.id in seat.host.placeholders:
                    return None
                if isinstance(said, HandoffMessage):
                    raise LamportError(f"it handed off to {said.target} instead of answering")
                if not (isinstance(said, ToolCallSummaryMessage) and _goes_on_from_tools(agent)):
                    return str(said.to_model_text())
        raise StillCallingTools
    except RuntimeError as error:
        if "event loop" in str(error).lower():
            raise LamportError(f"{error}: {_ONE_LOOP}") from error
        raise
    finally:
        seat.host.logged_elsewhere.discard(question.id)


def _goes_on_from_tools(agent: Any) -> bool:
    """Without `reflect_on_tool_use`, a model has not yet seen what its tools gave."""
    return any(client_of(each) for held in (agent, *kept_by(agent)) for each, _ in everyone_in(held))


@asynccontextmanager
async def _afresh(member: Member) -> AsyncIterator[Any]:
    agent = member.agent
    resets_its_context = any(type(agent).on_reset is kind.on_reset for kind in _KEEPING_ONLY_A_CONTEXT)
    keeps_nothing_else = resets_its_context and not any(tools_of(agent))
    if keeps_nothing_else and (twin := copy.copy(agent)) and vars(twin).keys().isdisjoint(_OF_A_TURN):
        twin._model_context = _emptied(agent._model_context)
        member.host.seat_twin(member, twin)
        yield twin
        return
    async with scope_in(member.host).one_at_a_time(member), _set_aside(member):
        yield agent


def _emptied(context: Any) -> Any:
    """One of the user's own may keep its messages anywhere."""
    if type(context).add_message is not ChatCompletionContext.add_message:
        return UnboundedChatCompletionContext()
    fresh = copy.copy(context)
    fresh._messages = []
    return fresh


@asynccontextmanager
async def _set_aside(member: Member) -> AsyncIterator[None]:
    """Many custom agents forget in `on_reset` what they have no `save_state` for. That is put back too."""
    host, agents = member.host, [member.agent]
    for agent in agents:
        kept = (*kept_by(agent), *tools_of(agent))
        agents += [held for held in kept if isinstance(held, ChatAgent) and held not in agents]
    members = [host.attach(agent, None if agent is member.agent else member) for agent in agents]
    for each in members:
        await scope_in(host).before_use(each)
    states = [await StateReader(host).read(agent, False) for agent in agents]
    contexts = [
        part for agent in agents for part in vars(agent).values() if isinstance(part, ChatCompletionContext)
    ]
    before = [
        (vars(owner), name, value, _contents(value))
        for owner in (*agents, *contexts)
        for name, value in vars(owner).items()
    ]
    saving, forgotten = [each for each in members if each.keeps_own_state], before
    try:
        for each in saving:  # a crash must not leave the log with the emptied state
            each.keeps_own_state = False
        for agent in agents:
            await agent.on_reset(CancellationToken())
        forgotten = [one for one in before if not same(one[0].get(one[1]), one[3])]
        yield
    finally:
        try:
            for agent, state in zip(agents, states, strict=True):
                await agent.on_reset(CancellationToken())
                with set_to(LOADING_FROM_THE_LOG, True):
                    await agent.load_state(state)
        finally:
            for attributes, name, value, contents in forgotten:
                attributes[name] = _refilled(value, contents)
            for each in saving:
                each.keeps_own_state = True


def _contents(value: Any) -> Any:
    return copy.copy(value) if isinstance(value, _CONTAINERS) else value


def _refilled(value: Any, contents: Any) -> Any:
    """In place, since the program may hold it too."""
    if value is not contents:
        value.clear()
        (value.extend if isinstance(value, (list, deque)) else value.update)(contents)
    return value


def profile_of(agent: Any) -> Profile | None:
    if not isinstance(agent, AssistantAgent):
        return None
    benches, client = agent._workbench, clients_of(client_of(agent))[-1]
    tools = [tool for bench in benches for tool in getattr(bench, "_tools", [bench])]
    return Profile(
        instructions=[
            [message.content for message in agent._system_messages],
            type(agent),
            agent._memory or [],
        ],
        description=agent.description,
        tools={
            (getattr(tool, "name", id(tool)), getattr(tool, "description", ""))
            for tool in (*tools, *agent._handoff_tools)
        },
        model=getattr(client, "_create_args", {}).get("model", client),
    )
