"""The host's objects within a state, as data for the log and back."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from typing import Any

from agent_framework import AgentResponse, Content, Message, Workflow, WorkflowEvent

from ..port import Growing
from ..shared.patching import copy_with
from .internals import everyone_in
from .member import Member
from .payloads import KEEP, is_a_conversation, translated

_KIND = "$agent_framework"
_HOST = "agent_framework"
_CLASSES = {kind.__name__: kind for kind in (Message, Content, AgentResponse)}
_SHORT = 16  # a list of messages that may be replaced whole between two supersteps


class Reader:
    def __init__(self, member: Member, in_mid_chat: bool) -> None:
        self._member, self._only_grows = member, in_mid_chat
        self._fresh: dict[int, Any] = {}

    def _messages(self, messages: list[Any], key: Hashable) -> Growing:
        return self._member.lists[key].of(messages, self._fresh, self._only_grows and len(messages) > _SHORT)

    def stored(self, value: Any, owner: str) -> dict[str, Any]:
        """Its conversations are set apart, so that the log keeps each by its changes."""
        conversations: dict[str, Growing] = {}

        def convert(part: Any, path: tuple[Any, ...]) -> Any:
            if type(part) is Growing:
                return part
            if is_a_conversation(part):
                key = repr(path)
                conversations[key] = self._messages(part, (owner, key))
                return {_KIND: "conversation", "value": key}
            if type(part) is WorkflowEvent and part.type == "request_info":
                data = translated(part.data, convert, path)
                fields = [part.request_id, part.source_executor_id, data, repr(part.response_type)]
                return {_KIND: "request", "value": fields}
            if type(part).__module__.startswith(_HOST) and getattr(part, "__dict__", None) == {}:
                return {_KIND: "signal", "value": [type(part).__module__, type(part).__name__]}
            is_the_hosts = type(part) in _CLASSES.values()
            return {_KIND: type(part).__name__, "value": part.to_dict()} if is_the_hosts else KEEP

        return {"value": translated(value, convert), "conversations": conversations}

    def session(self, session: Any, owner: str) -> Any:
        """As its `to_dict`, which would dump the whole history each time."""
        parts = {key: part for key, part in session.state.items() if isinstance(part, dict)}
        histories = {key: part for key, part in parts.items() if is_a_conversation(part.get("messages"))}
        emptied: dict[str, Any] = {key: part | {"messages": []} for key, part in histories.items()}
        dumped = copy_with(session, state=session.state | emptied).to_dict()
        for key, part in histories.items():
            dumped["state"][key]["messages"] = self._messages(part["messages"], (owner, key))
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
