"""The host's objects within a state, as data for the log and back."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from agent_framework import (
    AgentExecutorRequest,
    AgentExecutorResponse,
    AgentResponse,
    AgentSession,
    ChatResponse,
    Content,
    Message,
    Workflow,
    WorkflowEvent,
)

from ...protocol.lists import same
from ..port import Growing, Part, Unchanged, subclasses
from ..shared.patching import copy_with
from .changes import as_it_is_now
from .internals import everyone_in
from .member import Member, Owner
from .payloads import KEEP, is_a_conversation, translated

_KIND = "$agent_framework"
_SAID = "$said"
_HOST = "agent_framework"
_CLASSES = {kind.__name__: kind for kind in (Message, Content, AgentResponse, ChatResponse, AgentSession)}
_ENVELOPES = {kind.__name__: kind for kind in (AgentExecutorRequest, AgentExecutorResponse)}


class Reader:
    """In mid-run it dumps only what has changed. An owner is an executor's name, or None, and a part."""

    def __init__(self, member: Member, acted: Collection[str] | None) -> None:
        """Those that have `acted` since the last reading may have edited messages that others hold too."""
        self._member, self._acted = member, acted or ()
        self._fresh: dict[int, Any] = {}
        self._is_unedited = acted is not None and not any(
            follower.was_edited()
            for (name, _), followers in member.lists.items()
            if name is None or name in acted
            for follower in followers.values()
        )

    def unless_unchanged(self, owner: Owner, value: Any, read: Callable[[], dict[str, Any]]) -> Part:
        seen = self._member.seen.pop(owner, None)
        # `==` misses a new order of keys, and True in the place of 1.
        if self._is_unedited and owner[0] not in self._acted and seen and same(seen[0], value):
            self._member.seen[owner] = seen
            return Unchanged(seen[1])
        _, part = self._member.seen[owner] = as_it_is_now(value), Part(read())
        return part

    def _following(self, owner: Owner) -> Callable[[str, list[Any]], Growing]:
        """Gives the dumps of each of its lists, and forgets the lists that it no longer has."""
        last = self._member.lists.get(owner, {})
        followers = self._member.lists[owner] = {}

        def dumps_of(key: str, messages: list[Any]) -> Growing:
            followers[key] = follower = last[key] if key in last else self._member.host.followers.of_state()
            return follower.of_kept(messages, self._fresh, self._is_unedited)

        return dumps_of

    def stored(self, value: Any, owner: Owner) -> dict[str, Any]:
        """Its conversations are set apart, so that the log keeps each by its changes."""
        as_data = _AsData(self._following(owner))
        return {"value": translated(value, as_data.convert), "conversations": as_data.conversations}

    def session(self, session: Any, owner: Owner) -> Any:
        """As its `to_dict`, which would dump the whole history each time."""
        dumps_of = self._following(owner)
        histories = {
            key: dumps_of(key, part["messages"])
            for key, part in session.state.items()
            if isinstance(part, dict) and is_a_conversation(part.get("messages"))
        }
        emptied = {key: session.state[key] | {"messages": []} for key in histories}
        dumped = copy_with(session, state=session.state | emptied).to_dict()
        for key, messages in histories.items():
            dumped["state"][key]["messages"] = messages
        return dumped


class _AsData:
    def __init__(self, dumps_of: Callable[[str, list[Any]], Growing]) -> None:
        self.conversations: dict[str, Growing] = {}
        self._keys: dict[int, str] = {}  # a broadcast has one list in all its messages
        self._dumps_of = dumps_of

    def convert(self, part: Any, path: tuple[Any, ...]) -> Any:
        if (kind := type(part)) is dict:
            if _KIND not in part:
                return KEEP
            return _tagged("dict", translated(list(part.items()), self.convert, path))
        if isinstance(part, (Growing, Part)):
            return part
        if isinstance(part, list):
            if id(part) not in self._keys and is_a_conversation(part):
                key = self._keys[id(part)] = ".".join(map(str, path))
                self.conversations[key] = self._dumps_of(key, part)
            return _tagged("conversation", self._keys[id(part)]) if id(part) in self._keys else KEEP
        if kind in _ENVELOPES.values():
            return _tagged(kind.__name__, translated(_opened(part), self.convert, path))
        if kind is WorkflowEvent and part.type == "request_info":
            data = translated(part.data, self.convert, path)
            return _tagged(
                "request", [part.request_id, part.source_executor_id, data, repr(part.response_type)]
            )
        if kind.__module__.startswith(_HOST) and getattr(part, "__dict__", None) == {}:
            return _tagged("signal", [kind.__module__, kind.__name__])
        if kind not in _CLASSES.values():
            return KEEP
        answer = _structured_answer_in(part) if kind in (AgentResponse, ChatResponse) else None
        return _tagged(kind.__name__, part.to_dict()) | ({} if answer is None else {"answer": answer})


def _opened(envelope: Any) -> dict[str, Any]:
    """An answer's messages become a conversation, since the log has them in the others already."""
    fields = dict(vars(envelope))
    response: Any = fields.get("agent_response")
    if type(response) is AgentResponse and is_a_conversation(response.messages):
        parsed = {"_value": _structured_answer_in(response), "_value_parsed": True}
        fields |= {"agent_response": copy_with(response, messages=[], **parsed), _SAID: response.messages}
    return fields


def _envelope(kind: Any, fields: dict[str, Any]) -> Any:
    if _SAID in fields:
        fields["agent_response"].messages = fields.pop(_SAID)
    vars(envelope := object.__new__(kind)).update(fields)
    return envelope


def _structured_answer_in(response: Any) -> Any:
    try:
        return copy_with(response).value  # which is worked out at the first look, and kept
    except ValueError:  # the text does not fit its format, which is for the program to find
        return None


def _tagged(kind: str, value: Any) -> dict[str, Any]:
    return {_KIND: kind, "value": value}


def restored(member: Member, stored: dict[str, Any], ids: dict[str, str]) -> Any:
    """`ids` has the executors' IDs of now, by those of then."""
    return translated(stored["value"], partial(_restored_part, member, stored["conversations"], ids))


def _restored_part(member: Member, conversations: Any, ids: dict[str, str], part: Any, path: object) -> Any:
    if not (type(part) is dict and _KIND in part):
        return KEEP
    convert = partial(_restored_part, member, conversations, ids)
    if part[_KIND] == "dict":
        return dict(translated(part["value"], convert))
    if part[_KIND] == "request":
        key, source, data, kind = part["value"]
        data, source = translated(data, convert), ids.get(source, source)
        return WorkflowEvent.request_info(key, source, data, _response_type(member, kind))
    if part[_KIND] in _ENVELOPES:
        return _envelope(_ENVELOPES[part[_KIND]], translated(part["value"], convert))
    if part[_KIND] == "signal":
        module, name = part["value"]
        return object.__new__(vars(_loaded_modules_of_the_host()[module])[name])
    if part[_KIND] != "conversation":
        answer = {"_value": part["answer"], "_value_parsed": True} if "answer" in part else {}
        vars(loaded := _CLASSES[part[_KIND]].from_dict(part["value"])).update(answer)
        return loaded
    return list(map(Message.from_dict, conversations[part["value"]]))


def _loaded_modules_of_the_host() -> dict[str, Any]:
    return {name: module for name, module in list(sys.modules.items()) if name.startswith(_HOST)}


def _response_type(member: Member, spelt: str) -> Any:
    """Among those that the program has, so that nothing is imported by a log's word."""
    workflows = (each for each, _ in everyone_in(member.agent) if isinstance(each, Workflow))
    handlers = (one._response_handlers for workflow in workflows for one in workflow.get_executors_list())
    if annotations := [kind for each in handlers for _, kind in each if repr(kind) == spelt]:
        return annotations[0]
    # A handler may take more than was asked for. With `Any`, only its own annotation checks the answer.
    return next((kind for kind in reversed(subclasses(object)) if type.__repr__(kind) == spelt), Any)
