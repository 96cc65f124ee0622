"""Finds the lists of messages in a value, in whatever they are wrapped."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any, NamedTuple

from pydantic import BaseModel

from ...protocol.messages import ROLES, Message
from ...protocol.providers import provider_for
from ...protocol.repair import faults_in
from ...protocol.rules.pairing import Fault
from ...protocol.shapes.agent_framework import MORE_IS_PENDING, RESPONSE, AgentFramework
from ...protocol.shapes.base import Shape, Unsupported
from ...protocol.shapes.blocks import Gemini
from ...protocol.shapes.detect import foreign_shape, shape_of
from ...protocol.shapes.objects import is_agent_frameworks, outwardly
from ...protocol.shapes.responses import Responses
from .found import Unreadable
from .sessions import EXECUTORS, has_pending_messages, is_a_checkpoint, is_a_session
from .unread import hides_a_call, spells_a_call

LISTS = ("chat_history", "history", "message_thread", "messages", "contents", "input")
_WRAPPERS = (*LISTS, "llm_context", "agent_state", "task_result", "message_buffer")
_DECLARATIONS = ("tools", "toolConfig", "functions")
_MESSAGE_KEYS = ("content", "tool_calls", "function_call", "tool_responses")
_MAX_WRAPPING = 24


class History(NamedTuple):
    """`path` has the keys that lead to it. A team's state has its thread, and a copy for each agent."""

    name: str | None
    path: tuple[Any, ...]
    entries: Sequence[Any]
    holder: Message
    is_copy: bool = False
    is_studios: bool = False
    is_an_executors: bool = False

    @property
    def of_chat(self) -> str:
        return f' of "{self.name}"' if self.name else ""

    def messages(self) -> list[Any]:
        """With None in the place of each entry that is no message."""
        return [entry if is_message(outwardly(entry)) else None for entry in self.entries]

    def shape(self) -> Shape:
        try:
            return shape_of([outwardly(each) for each in self.messages() if each is not None], self.holder)
        except Unsupported as error:
            raise Unreadable(str(error)) from None

    def faults(self) -> list[Fault]:
        return faults_in(self.messages(), shape := self.shape(), provider_for(shape.rules))

    def first_unread(self, shape: Shape) -> int | None:
        """The index of an entry whose call or result goes unseen, so that its other half cannot be judged."""
        for index, entry in enumerate(map(outwardly, self.entries)):
            if hides_a_call(entry, shape) if is_message(entry) else spells_a_call(str(entry)):
                return index
        return None

    def is_a_response(self) -> bool:
        """The `output` of the Responses API, whose calls are answered in the next request."""
        if self.path[-1:] != ("output",):
            return False
        shape, messages = self.shape(), filter(None, map(outwardly, self.messages()))
        said = (each for message in messages for each in shape.to_chat(message))
        return all(each.get("role") == "assistant" for each in said)


def is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    if name := foreign_shape(value):
        raise Unreadable(f"it holds messages of {name}, which are not read: convert them to OpenAI's shape")
    if Responses.claims(value) or AgentFramework.claims(value):
        return True
    has_role = isinstance(value.get("role"), str) and value["role"] in ROLES
    return not _wraps(value) and (
        has_role or Gemini.claims(value) or any(key in value for key in _MESSAGE_KEYS)
    )


def _wraps(value: Any) -> bool:
    return isinstance(value, dict) and any(isinstance(value.get(key), list) for key in LISTS)


def _is_a_history(entries: Sequence[Any]) -> bool:
    """Not a log of requests and responses, although Anthropic's response is a message."""
    messages = [entry for entry in map(outwardly, entries) if is_message(entry)]
    return bool(messages) and not (
        all("stop_reason" in each for each in messages) and any(map(_wraps, entries))
    )


def histories_in(values: Sequence[Any]) -> list[History]:
    """Each has the name of its chat, or None if it is the only one and no executor's. Copies come last."""
    found = list(_walk(values, History(None, (), (), {}), _MAX_WRAPPING))
    own = [history for history in found if not history.is_copy]
    uses = Counter(history.name for history in own)
    for number, history in enumerate(own, 1):
        unique = history.name and uses[history.name] == 1
        is_alone = len(own) == 1 and not history.is_an_executors
        own[number - 1] = history._replace(
            name=None if is_alone else history.name if unique else f"chat-{number}"
        )
    return [*own, *(history for history in found if history.is_copy)]


def fields_of(value: Any) -> dict[Any, Any]:
    """Those of a dict, or of a host's result, state or group."""
    if isinstance(value, (dict, BaseModel)):
        return dict(value)
    if is_agent_frameworks(value, "AgentSession"):
        return dict(value.to_dict())
    if is_agent_frameworks(value, "AgentResponse"):
        return {"type": RESPONSE, "messages": value.messages}
    return {key: getattr(value, key) for key in ("chat_history", "messages") if hasattr(value, key)}


def may_hold_messages(value: Any) -> bool:
    return isinstance(value, (list, tuple, dict)) or bool(fields_of(value))


def _walk(value: Any, place: History, depth: int) -> Iterator[History]:
    if not depth or isinstance(value, str):
        return
    if not isinstance(value, (list, tuple)):
        yield from _walk_fields(fields_of(value), place, depth)
    elif _is_a_history(value):
        yield place._replace(entries=value)
        for index, fields in enumerate(map(fields_of, value)):
            if "target" in fields and isinstance(fields.get("context"), list):  # a handoff brings it along
                name = "/".join(filter(None, (place.name if place.is_copy else None, f"handoff-{index + 1}")))
                inner = place._replace(name=name, path=(*place.path, index, "context"), is_copy=True)
                yield from _walk(fields["context"], inner, depth - 1)
    elif any(map(_studios_message, value)):
        runs = defaultdict(list)
        is_numbered = all(isinstance(row, dict) and isinstance(row.get("id"), int) for row in value)
        for row in sorted(value, key=itemgetter("id")) if is_numbered else value:
            message = _studios_message(row)
            runs[str(row.get("run_id")) if message else ""].append(message or row)
        for run, entries in runs.items():
            yield place._replace(name=f"run-{run}", entries=entries, is_studios=True)
    else:
        for index, item in enumerate(value):
            if not is_message(outwardly(item)):
                yield from _walk(item, place._replace(path=(*place.path, index)), depth - 1)


def _is_a_history_as_json(text: Any) -> bool:
    """One with a call or a result."""
    if not (isinstance(text, str) and text.lstrip().startswith(("[", "{")) and spells_a_call(text)):
        return False
    try:
        value = json.loads(text)
        return any(map(_has_roles, histories_in([value]))) and not is_message(value)
    except Unreadable:
        return True
    except (ValueError, RecursionError):  # only a text
        return False


def _walk_fields(fields: dict[Any, Any], place: History, depth: int) -> Iterator[History]:
    if is_a_session(fields) or is_a_checkpoint(fields):
        walk = _walk_session if is_a_session(fields) else _walk_checkpoint
        yield from walk(fields, place._replace(path=(*place.path, "state")), depth - 1)
        return
    if isinstance(rows := fields.get("messages"), list) and any(map(_studios_message, rows)):
        fields.pop("team_result", None)  # which repeats them
    states = fields.get("agent_states")
    if isinstance(states, dict) and any(map(_has_a_thread, states.values())):
        for key, state in states.items():
            inner = place._replace(path=(*place.path, "agent_states", key))
            copy = inner._replace(name=str(key).partition("/")[0], is_copy=True)
            yield from _walk(state, inner if _has_a_thread(state) else copy, depth - 1)
        return
    is_request = any(key in fields for key in LISTS)
    for key, part in fields.items():
        if not (is_request and key in _DECLARATIONS):
            name = place.name if key in _WRAPPERS and place.name else str(getattr(key, "name", key))
            inner = place._replace(name=name, path=(*place.path, key), holder=fields)
            # It is not read, and so must be told of. Beside a list it is a prompt or a summary.
            if (key in LISTS or not is_request) and _is_a_history_as_json(part):
                yield inner._replace(entries=[part], is_copy=True)
            yield from _walk(part, inner, depth - 1)


def _walk_session(session: Message, place: History, depth: int) -> Iterator[History]:
    """Each of its providers keeps a state, and the calls that wait for approval only look like messages."""
    found = list(filter(_is_a_conversation, _walk(session.get("state"), place._replace(name=None), depth)))
    for each in found:
        name = "/".join(filter(None, (place.name, each.name))) if len(found) > 1 else place.name
        yield each._replace(name=name, holder=session)


def _walk_checkpoint(checkpoint: Message, place: History, depth: int) -> Iterator[History]:
    state = checkpoint.get("state")
    for each in filter(_is_a_conversation, _walk(state, place, depth)):
        keys = each.path[len(place.path) :]
        if not isinstance(state, dict) or len(keys) < 3 or keys[0] != EXECUTORS:
            yield each
            continue
        # Its session is named after its key, and has the name of each provider if there are several.
        name = "/".join((str(keys[1]), *str(each.name).split("/")[1:]))
        holder = each.holder | {MORE_IS_PENDING: has_pending_messages(state[EXECUTORS][keys[1]])}
        yield each._replace(name=name, holder=holder, is_an_executors=True)


def _is_a_conversation(history: History) -> bool:
    return history.path[-1] in LISTS or _has_roles(history)


def _has_roles(history: History) -> bool:
    return any("role" in outwardly(each) for each in history.messages() if each)


def _has_a_thread(state: Any) -> bool:
    return isinstance(state, dict) and bool(state.get("message_thread"))


def _studios_message(row: Any) -> Message | None:
    """From a row of AutoGen Studio's `message` table, where it is stored as JSON text."""
    config = row.get("config") if isinstance(row, dict) else None
    if isinstance(config, str):
        with suppress(ValueError, RecursionError):  # some other program's row
            config = json.loads(config)
    return config if isinstance(config, dict) and {"source", "content"} <= config.keys() else None
