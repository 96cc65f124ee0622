"""Reading and loading the state of a workflow, or the sessions of a lone agent, for the log."""

from __future__ import annotations

import re
from collections.abc import Hashable
from types import SimpleNamespace
from typing import Any

from agent_framework import (
    AgentResponse,
    AgentSession,
    Content,
    Message,
    Workflow,
    WorkflowCheckpoint,
    WorkflowEvent,
    WorkflowExecutor,
)

from ..port import Growing
from ..shared.patching import copy_with
from .internals import everyone_in, party_of
from .member import Member
from .messages import key_of
from .payloads import KEEP, is_a_conversation, translated

_KIND = "$agent_framework"
_CLASSES = {kind.__name__: kind for kind in (Message, Content, AgentResponse)}
_MADE_UP_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_MOST_SESSIONS = 16


class _Reader:
    def __init__(self, member: Member, in_mid_chat: bool) -> None:
        self._member, self._only_grows = member, in_mid_chat
        self._fresh: dict[int, Any] = {}

    def _messages(self, messages: list[Any], key: Hashable) -> Growing:
        return self._member.lists[key].of(messages, self._fresh, self._only_grows)

    def plain(self, value: Any, owner: str) -> Any:
        def convert(part: Any, path: tuple[Any, ...]) -> Any:
            if type(part) is Growing:
                return part
            if is_a_conversation(part):
                return {_KIND: "conversation", "value": self._messages(part, (owner, path))}
            is_the_hosts = type(part) in _CLASSES.values()
            return {_KIND: type(part).__name__, "value": part.to_dict()} if is_the_hosts else KEEP

        return translated(value, convert)

    def session(self, session: Any, owner: str) -> Any:
        """As its `to_dict`, which would dump the whole history each time."""
        parts = {key: part for key, part in session.state.items() if isinstance(part, dict)}
        histories = {key: part for key, part in parts.items() if is_a_conversation(part.get("messages"))}
        emptied: dict[str, Any] = {key: part | {"messages": []} for key, part in histories.items()}
        dumped = copy_with(session, state=session.state | emptied).to_dict()
        for key, part in histories.items():
            dumped["state"][key]["messages"] = self._messages(part["messages"], (owner, key))
        return dumped

    async def executor(self, executor: Any, owner: str) -> Any:
        if isinstance(session := getattr(executor, "_session", None), AgentSession):
            executor = copy_with(
                executor, _session=SimpleNamespace(to_dict=lambda: self.session(session, owner))
            )
        return self.plain(await executor.on_checkpoint_save(), owner)


def _executors(member: Member) -> dict[str, Any]:
    """By their names in the log, which outlast a rename."""
    named: dict[str, Any] = {}
    for executor in member.agent.get_executors_list():
        name = member.host.seat(party_of(executor)).name.rpartition("/")[2]
        named[executor.id if name in named else name] = executor
    return named


async def read_state(member: Member, in_mid_chat: bool) -> Any:
    reader = _Reader(member, in_mid_chat)
    if not isinstance(member.agent, Workflow):
        return {
            "sessions": member.unclaimed
            | {key: reader.session(one, key) for key, one in member.sessions.items()}
        }
    runner, executors = member.agent._runner, _executors(member)
    names = {executor.id: name for name, executor in executors.items()}
    requests = [
        [event.request_id, names[event.source_executor_id], event.data, repr(event.response_type)]
        for event in (await runner.context.get_pending_request_info_events()).values()
    ]
    states = {
        name: await reader.executor(executor, name)
        for name, executor in executors.items()
        if not isinstance(executor, WorkflowExecutor)  # its workflow is saved by itself
    }
    shared = {key: value for key, value in runner.state._committed.items() if not key.startswith("_")}
    return {
        "executors": member.unclaimed | states,
        **reader.plain({"shared": shared, "requests": requests}, ""),
    }


async def load_state(member: Member, state: Any) -> None:
    def convert(part: Any, path: object) -> Any:
        if not (isinstance(part, dict) and _KIND in part):
            return KEEP
        if part[_KIND] != "conversation":
            return _CLASSES[part[_KIND]].from_dict(part["value"])
        messages = list(map(Message.from_dict, part["value"]))
        member.host.said |= {key: None for key in map(key_of, messages) if key not in member.host.said}
        return messages

    if not isinstance(member.agent, Workflow):
        member.unclaimed = dict(state["sessions"])
        for key in member.sessions.keys() & member.unclaimed.keys():
            _restore(member.sessions[key], member.unclaimed.pop(key))
        return
    executors, runner = _executors(member), member.agent._runner
    member.unclaimed = {name: own for name, own in state["executors"].items() if name not in executors}
    member.host.report_unmatched_members(member, member.unclaimed)
    for name in state["executors"].keys() & executors.keys():
        await executors[name].on_checkpoint_restore(translated(state["executors"][name], convert))
    runner.state.import_state(translated(state["shared"], convert))
    for edges in runner._edge_runners:
        edges.restore_state(None)
    requests = {
        key: WorkflowEvent.request_info(key, executors[name].id, data, _response_type(member, kind))
        for key, name, data, kind in translated(state["requests"], convert)
        if name in executors
    }
    await runner.context.apply_checkpoint(WorkflowCheckpoint("", "", pending_request_info_events=requests))


def _response_type(member: Member, spelt: str) -> Any:
    """Among those that the program's executors take, so that nothing is imported by a log's word."""
    workflows = (each for each, _ in everyone_in(member.agent) if isinstance(each, Workflow))
    handlers = (one._response_handlers for workflow in workflows for one in workflow.get_executors_list())
    return next((kind for each in handlers for _, kind in each if repr(kind) == spelt), None)


def claim(member: Member, session: Any) -> None:
    """An empty session gets the logged one of its ID. Where the host has made both IDs up, the only one."""
    if session is None:
        return
    key = next((key for key, known in member.sessions.items() if known is session), session.session_id)
    if len(member.unclaimed) == 1 and not member.sessions:
        (only,) = member.unclaimed
        key = only if _MADE_UP_ID.fullmatch(only) and _MADE_UP_ID.fullmatch(key) else key
    if (stored := member.unclaimed.pop(key, None)) and not (session.state or session.service_session_id):
        _restore(session, stored)
    member.sessions.pop(key, None)
    member.sessions[key] = session
    for oldest in list(member.sessions)[:-_MOST_SESSIONS]:
        del member.sessions[oldest]
        for stale in [each for each in member.lists if each[0] == oldest]:  # type: ignore[index]
            del member.lists[stale]


def _restore(session: Any, stored: Any) -> None:
    loaded = AgentSession.from_dict(stored)
    session.state, session.service_session_id = loaded.state, loaded.service_session_id
