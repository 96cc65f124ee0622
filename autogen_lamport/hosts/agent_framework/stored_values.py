"""The host's objects within a state, as data for the log and back."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from typing import Any

from agent_framework import (
    AgentExecutorRequest,
    AgentExecutorResponse,
    AgentResponse,
    Content,
    Message,
    Workflow,
    WorkflowEvent,
)

from ..port import Growing
from ..shared.patching import copy_with
from .internals import everyone_in
from .member import Member
from .payloads import KEEP, is_a_conversation, translated

_KIND = "$agent_framework"
_HOST = "agent_framework"
_CLASSES = {kind.__name__: kind for kind in (Message, Content, AgentResponse)}
_ENVELOPES = {kind.__name__: kind for kind in (AgentExecutorRequest, AgentExecutorResponse)}
_SHORT = 16  # a list of messages that may be replaced whole between two supersteps


class Reader:
    def __init__(self, member: Member, in_mid_chat: bool) -> None:
        self._member, self._only_grows = member, in_mid_chat
        self._fresh: dict[int, Any] = {}

    def _conversation(self, value: Any, key: Hashable) -> Growing | None:
        """None if it is something else."""
        if not isinstance(value, list):
            return None
        lists, only_grows = self._member.lists, self._only_grows and len(value) > _SHORT
        seen = min(len(lists.get(key, ())), len(value) - 1) if only_grows else 0
        return lists[key].of(value, self._fresh, only_grows) if is_a_conversation(value[seen:]) else None

    def stored(self, value: Any, owner: str) -> dict[str, Any]:
        """Its conversations are set apart, so that the log keeps each by its changes."""
        conversations: dict[str, Growing] = {}
        keys: dict[int, str] = {}  # a broadcast has one list in all its messages

        def convert(part: Any, path: tuple[Any, ...]) -> Any:
            if (kind := type(part)) is dict:
                return KEEP
            if kind is Growing:
                return part
            if isinstance(part, list):
                if part and id(part) not in keys and (found := self._conversation(part, (owner, path))):
                    conversations[keys.setdefault(id(part), repr(path))] = found
                return {_KIND: "conversation", "value": keys[id(part)]} if id(part) in keys else KEEP
            if kind in _ENVELOPES.values():
                return {_KIND: kind.__name__, "value": translated(vars(part), convert, path)}
            if kind is WorkflowEvent and part.type == "request_info":
                data = translated(part.data, convert, path)
                fields = [part.request_id, part.source_executor_id, data, repr(part.response_type)]
                return {_KIND: "request", "value": fields}
            if kind.__module__.startswith(_HOST) and getattr(part, "__dict__", None) == {}:
                return {_KIND: "signal", "value": [kind.__module__, kind.__name__]}
            return {_KIND: kind.__name__, "value": part.to_dict()} if kind in _CLASSES.values() else KEEP

        return {"value": translated(value, convert), "conversations": conversations}

    def session(self, session: Any, owner: str) -> Any:
        """As its `to_dict`, which would dump the whole history each time."""
        histories = {
            key: found
            for key, part in session.state.items()
            if isinstance(part, dict) and (found := self._conversation(part.get("messages"), (owner, key)))
        }
        emptied = {key: session.state[key] | {"messages": []} for key in histories}
        dumped = copy_with(session, state=session.state | emptied).to_dict()
        for key, messages in histories.items():
            dumped["state"][key]["messages"] = messages
        return dumped


def restored(member: Member, stored: dict[str, Any], ids: dict[str, str]) -> Any:
    """`ids` has the executors' IDs of now, by those of then."""

    def convert(part: Any, path: object) -> Any:
        if not (isinstance(part, dict) and _KIND in part):
            return KEEP
        if part[_KIND] == "request":
            key, source, data, kind = part["value"]
            data, source = translated(data, convert), ids.get(source, source)
            return WorkflowEvent.request_info(key, source, data, _response_type(member, kind))
        if part[_KIND] == "signal":
            module, name = part["value"]
            return object.__new__(vars(_loaded_modules_of_the_host()[module])[name])
        if part[_KIND] in _ENVELOPES:
            vars(envelope := object.__new__(_ENVELOPES[part[_KIND]])).update(
                translated(part["value"], convert)
            )
            return envelope
        if part[_KIND] != "conversation":
            return _CLASSES[part[_KIND]].from_dict(part["value"])
        return list(map(Message.from_dict, stored["conversations"][part["value"]]))

    return translated(stored["value"], convert)


def _loaded_modules_of_the_host() -> dict[str, Any]:
    return {name: module for name, module in list(sys.modules.items()) if name.startswith(_HOST)}


def _response_type(member: Member, spelt: str) -> Any:
    """Among those that the program's executors take, so that nothing is imported by a log's word."""
    workflows = (each for each, _ in everyone_in(member.agent) if isinstance(each, Workflow))
    handlers = (one._response_handlers for workflow in workflows for one in workflow.get_executors_list())
    return next((kind for each in handlers for _, kind in each if repr(kind) == spelt), None)
