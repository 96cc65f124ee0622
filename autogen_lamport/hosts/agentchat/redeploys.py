"""Fits a team's saved state to the members that it has now. The host's own loading insists on the same."""

from __future__ import annotations

import warnings
from typing import Any

from autogen_agentchat.agents import MessageFilterAgent, SocietyOfMindAgent
from autogen_agentchat.messages import BaseChatMessage
from autogen_agentchat.teams import BaseGroupChat

from ...protocol.records.base import Record
from .reading_state import GRAPH, WRAPPED, agent_in, graph_of, key_in_state

_INNER_TEAM = "inner_team_state"


async def fitted(host: Any, runner: Any, state: Any) -> Any:
    if not isinstance(state, dict):
        return state
    if isinstance(runner, SocietyOfMindAgent) and _INNER_TEAM in state:
        return state | {_INNER_TEAM: await fitted(host, runner._team, state[_INNER_TEAM])}
    if isinstance(runner, MessageFilterAgent) and WRAPPED in state:
        return state | {WRAPPED: await fitted(host, runner._wrapped_agent, state[WRAPPED])}
    if isinstance(runner, BaseGroupChat) and state.get("agent_states"):
        return state | {"agent_states": await _of_a_team(host, runner, dict(state["agent_states"]))}
    return state


async def _of_a_team(host: Any, team: Any, saved: dict[str, Any]) -> dict[str, Any]:
    if not team._initialized:
        await team._init(team._runtime)
    manager_name = team._group_chat_manager_name
    managing = saved.pop(manager_name if manager_name in saved else next(reversed(saved)))
    keys = {
        one.name: key if (key := key_in_state(host, one)) in saved else one.name for one in team._participants
    }
    own_names = {key: name for name, key in keys.items()}
    # By each earlier name, the member that stands in its place, if any.
    now = {key: own_names.get(key, key if key in keys else None) for key in saved}
    states = {}
    for one, topic in zip(team._participants, team._participant_topic_types, strict=True):
        own, new = saved.pop(keys[one.name], None), await (await agent_in(team, topic)).save_state()
        if own and _kind(own.get("agent_state")) != _kind(new["agent_state"]):
            text = f"{host.log_name(one)} is another kind of agent now, and gets only the team's messages"
            warnings.warn(text, RuntimeWarning, stacklevel=2)
            own = None
        if own is None:
            own = dict(new, message_buffer=_said_in(team, managing))
        else:
            own = own | {"agent_state": await fitted(host, one, own.get("agent_state"))}
        states[one.name] = own | {"message_buffer": _retargeted(own.get("message_buffer", []), now, None)}
    if member := host.seat(team):
        member.unmatched = {key: own for key, own in saved.items() if key not in keys}
        host.report_unmatched_members(member, member.unmatched)
    fresh = await (await agent_in(team, team._group_chat_manager_topic_type)).save_state()
    return states | {
        manager_name: _of_a_manager(managing, dict(fresh) | graph_of(host, team), now, list(keys))
    }


def _kind(state: Any) -> object:
    """Of the host's own states, each of which would load another kind's as if that were empty."""
    kind = state.get("type") if isinstance(state, dict) else None
    return (
        kind if kind in ("BaseState", "AssistantAgentState", "SocietyOfMindAgentState", "TeamState") else None
    )


def _said_in(team: Any, managing: Record) -> list[Record]:
    """A new member is given the conversation so far, as if it had only listened."""
    thread = managing.get("message_thread", [])
    return [one for one in thread if isinstance(team._message_factory.create(one), BaseChatMessage)]


def _retargeted(messages: list[Record], now: dict[str, str | None], first: str | None) -> list[Record]:
    return [
        one | {"target": now[one["target"]] or first or one["target"]} if one.get("target") in now else one
        for one in messages
    ]


def _of_a_manager(saved: Record, fresh: Record, now: dict[str, str | None], names: list[str]) -> Record:
    """The turn of a member that is gone passes to the next or, where there is no order, to the first."""
    thread = {"message_thread": _retargeted(saved.get("message_thread", []), now, names[0])}
    if saved.get("type") != fresh.get("type"):  # another kind of team
        return fresh | thread
    state: Record = saved | thread
    if "next_speaker_index" in state:
        in_turn = [*list(now.values())[state["next_speaker_index"] :], *now.values(), names[0]]
        state["next_speaker_index"] = names.index(next(filter(None, in_turn)))
    for key in state.keys() & {"previous_speaker", "current_speaker"}:
        name = now.get(state[key], state[key])
        state[key] = name if name in names or state[key] is None else fresh[key]
    if GRAPH not in fresh:
        return state
    # Earlier releases saved no graph.
    is_the_same = (
        sorted(saved[GRAPH]) == sorted(fresh[GRAPH]) if GRAPH in saved else set(now.values()) == set(names)
    )
    place = {key: _renamed(state[key], now) for key in ("remaining", "enqueued_any", "ready")}
    return state | place if is_the_same else fresh | thread


def _renamed(part: Any, now: dict[str, str | None]) -> Any:
    if isinstance(part, dict):
        return {now.get(key) or key: _renamed(inner, now) for key, inner in part.items()}
    return [now.get(name) or name for name in part] if isinstance(part, list) else part
