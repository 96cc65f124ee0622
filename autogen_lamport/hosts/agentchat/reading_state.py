"""What `save_state()` would give. The host's own dumps every message each time, which is quadratic."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from functools import lru_cache
from operator import methodcaller
from typing import Any

from autogen_agentchat.agents import (
    AssistantAgent,
    BaseChatAgent,
    CodeExecutorAgent,
    MessageFilterAgent,
    SocietyOfMindAgent,
)
from autogen_agentchat.state import (
    AssistantAgentState,
    BaseState,
    ChatAgentContainerState,
    SocietyOfMindAgentState,
    TeamState,
)
from autogen_agentchat.teams import BaseGroupChat, GraphFlow
from autogen_core import AgentId, SingleThreadedAgentRuntime

from ..port import Growing, PublishingHost, own_name
from ..shared.dumps import StateDumps
from ..shared.patching import copy_with
from .dumps import follower

CONTEXT, WRAPPED, GRAPH = "own_context", "wrapped_agent", "graph"
COUNTED_FROM, PASSED_OVER = "counted_from", "passed_over"
_STATELESS, _ASSISTANT, _CONTAINER, _TEAM = (
    kind().model_dump() for kind in (BaseState, AssistantAgentState, ChatAgentContainerState, TeamState)
)


def _saves_as_the_host_does(owner: Any) -> bool:
    return _is_the_hosts(getattr(owner.save_state, "__func__", owner.save_state))


@lru_cache(maxsize=64)
def _is_the_hosts(function: Any) -> bool:
    module = getattr(inspect.unwrap(function), "__module__", None) or ""
    return module.startswith(("autogen_agentchat.", "autogen_core."))


async def agent_in(team: Any, topic: str) -> Any:
    return await team._runtime._get_agent(AgentId(topic, team._team_id))


def key_in_state(host: PublishingHost, participant: Any) -> str:
    """A renamed member goes by its name in the log."""
    name: str = own_name(host.log_name(participant) or participant.name)
    return name.rpartition("/")[2]


def graph_of(host: PublishingHost, team: Any) -> dict[str, list[str]]:
    """A graph's saved place is worth nothing in another graph, and does not say which it is of."""
    if not isinstance(team, GraphFlow):
        return {}
    keys = {one.name: key_in_state(host, one) for one in team._participants}
    nodes = team._graph.nodes.items()
    return {
        GRAPH: [" ".join([keys[name], *(keys[edge.target] for edge in node.edges)]) for name, node in nodes]
    }


class StateReader:
    def __init__(self, host: PublishingHost) -> None:
        self._host = host
        self._lists: dict[tuple[str, ...], StateDumps] = {}

    async def read(self, runner: Any, in_mid_chat: bool) -> Mapping[str, Any]:
        self._in_mid_chat = in_mid_chat
        self._fresh: dict[int, Any] = {}  # a new message is in the thread and in each buffer
        return await self._known(runner, ()) or await runner.save_state()

    async def _known(self, runner: Any, path: tuple[str, ...]) -> dict[str, Any] | None:
        """None if only the runner itself can tell."""
        adds = self._host.is_past_format_1  # what the host's own leaves out
        if getattr(runner.save_state, "__func__", None) is BaseChatAgent.save_state:
            if adds and isinstance(runner, CodeExecutorAgent) and runner._model_client is not None:
                return dict(_STATELESS, **await self._own_context(runner, path))
            if not (adds and isinstance(runner, MessageFilterAgent)):
                return dict(_STATELESS)
        elif not _saves_as_the_host_does(runner):
            return None
        if isinstance(runner, AssistantAgent) and (context := self._context(runner, path)):
            return dict(_ASSISTANT, llm_context=context)
        if isinstance(runner, SocietyOfMindAgent):
            team = await self._known(runner._team, path) or await runner._team.save_state()
            own = await self._own_context(runner, path) if adds else {}
            return dict(SocietyOfMindAgentState().model_dump(), inner_team_state=team, **own)
        if isinstance(runner, MessageFilterAgent) and adds:
            inner = runner._wrapped_agent
            return dict(await runner.save_state()) | {
                WRAPPED: await self._known(inner, path) or await inner.save_state()
            }
        is_team = isinstance(runner, BaseGroupChat) and isinstance(
            runner._runtime, SingleThreadedAgentRuntime
        )
        return await self._of_a_team(runner, path) if is_team and runner._initialized else None

    async def _own_context(self, agent: Any, path: tuple[str, ...]) -> dict[str, Any]:
        return {CONTEXT: self._context(agent, (*path, "")) or await agent._model_context.save_state()}

    def _context(self, agent: Any, path: tuple[str, ...]) -> dict[str, Any] | None:
        if not _saves_as_the_host_does(context := agent._model_context):
            return None
        return {"messages": self._dumps((*path, "context"), context._messages, "model_dump")}

    async def _of_a_team(self, team: Any, path: tuple[str, ...]) -> dict[str, Any] | None:
        manager = await agent_in(team, team._group_chat_manager_topic_type)
        if not _saves_as_the_host_does(manager):
            return None
        states = {}
        for name, topic in zip(team._participant_names, team._participant_topic_types, strict=True):
            container = await agent_in(team, topic)
            known = await self._known(container._agent, (*path, name))
            if known is None:
                own = ChatAgentContainerState(agent_state=await container._agent.save_state())
                known = own.model_dump()["agent_state"]
            buffer = self._dumps((*path, name, "buffer"), container._message_buffer)
            key = key_in_state(self._host, container._agent)
            states[key] = _CONTAINER | {"agent_state": known, "message_buffer": buffer}
        states |= getattr(self._host.seat(team), "unmatched", {})
        thread = self._dumps((*path, "", "thread"), manager._message_thread)
        rest = dict(await copy_with(manager, _message_thread=[]).save_state())
        member: Any = self._host.seat(team)
        if member and member.counted_from is not None:
            rest |= {COUNTED_FROM: member.counted_from, PASSED_OVER: member.passed_over.copy()}
        states[team._group_chat_manager_name] = dict(rest, message_thread=thread) | graph_of(self._host, team)
        return dict(_TEAM, agent_states=states)

    def _dumps(self, path: tuple[str, ...], messages: list[Any], method: str = "dump") -> Growing:
        """Only a context that has just been sent to a model is gone through before the chat's end."""
        if path not in self._lists:
            self._lists[path] = follower(methodcaller(method))
        was_sent = path[-1] == "context" and len(messages) != len(self._lists[path])
        return self._lists[path].of_kept(
            messages, self._fresh, is_unedited=self._in_mid_chat and not was_sent
        )
