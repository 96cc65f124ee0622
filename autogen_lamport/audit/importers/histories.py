"""Lists of messages, in either generation's shape and in whatever they are wrapped."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import BaseModel

from ...protocol.messages import Message
from .agentchat_messages import is_agentchat, said_in_agentchat
from .found import Found, Said, Unreadable
from .values import Value

_WRAPPERS = (
    "chat_history",
    "history",
    "message_thread",
    "messages",
    "llm_context",
    "agent_state",
    "task_result",
)
_MESSAGE_KEYS = ("content", "tool_calls", "function_call", "tool_responses")
_ROLES = ("system", "developer", "user", "assistant", "tool", "function")
_MAX_WRAPPING = 8
NOTHING_KNOWN = (
    "it is not an autogen-lamport log, nor a chat history, console transcript, runtime log or event table"
)


def found_in(values: Sequence[Value]) -> Found:
    found = Found("messages")
    if any(_is_message(value) for value, _ in values):  # JSON Lines
        _add(found, [value for value, _ in values], None, [line for _, line in values])
    else:
        histories = [history for value, _ in values for history in _histories_in(value, None, _MAX_WRAPPING)]
        uses = Counter(name for name, _ in histories)
        for number, (name, messages) in enumerate(histories, 1):
            unique = name and uses[name] == 1
            _add(found, messages, None if len(histories) == 1 else name if unique else f"chat-{number}")
    if not found.said:
        raise Unreadable("it holds no messages" if any(not value for value, _ in values) else NOTHING_KNOWN)
    return found


def found_in_memory(chat: Any) -> Found:
    """A `ChatResult`, `GroupChat`, manager, `TaskResult`, or a list or dict of messages."""
    group = getattr(chat, "groupchat", chat)
    value = getattr(chat, "chat_history", getattr(group, "messages", chat))
    if not isinstance(value, (list, tuple, dict)):
        raise Unreadable("it is not a path, a Log, a finished chat or a list of messages")
    return found_in([Value(_plain(value), 0)])


def _plain(value: Any) -> Any:
    if isinstance(value, dict) and not _is_message(value):
        return {str(getattr(key, "name", key)): _plain(part) for key, part in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if isinstance(value, BaseModel):
        return value.model_dump()
    return getattr(value, "chat_history", value)


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    wraps = any(isinstance(value.get(key), list) for key in _WRAPPERS)
    return not wraps and (value.get("role") in _ROLES or any(key in value for key in _MESSAGE_KEYS))


def _histories_in(value: Any, name: str | None, depth: int) -> Iterator[tuple[str | None, list[Any]]]:
    if isinstance(value, list) and any(map(_is_message, value)):
        yield name, value
    elif isinstance(value, list) and depth:
        for item in value:
            yield from _histories_in(item, name, depth - 1)
    elif isinstance(value, dict) and depth:
        # A team's state repeats its thread in each agent's context.
        states = value.get("agent_states")
        threads = (
            [s for s in states.values() if isinstance(s, dict) and s.get("message_thread")]
            if isinstance(states, dict)
            else []
        )
        parts = [(name if key in _WRAPPERS and name else key, part) for key, part in value.items()]
        for inner_name, inner in [(name, thread) for thread in threads] or parts:
            yield from _histories_in(inner, inner_name, depth - 1)


def _add(found: Found, messages: list[Any], chat: str | None, lines: Sequence[int] = ()) -> None:
    for index, message in enumerate(messages):
        said = None
        if _is_message(message):
            said = said_in_agentchat(message) if is_agentchat(message) else _said(message)
        if said is None:
            found.skipped += 1
            continue
        said.chat, said.thread = chat, repr((chat, said.thread))
        said.number = index + 1
        said.line = lines[index] if lines else None
        found.said.append(said)


def _said(message: Message) -> Said:
    # The name in a result is the tool's, except where a group has written its speaker there.
    names_a_tool = message.get("role") == "function" or (
        message.get("role") == "tool" and "tool_responses" not in message
    )
    name = message.get("name")
    return Said(message, name if name and isinstance(name, str) and not names_a_tool else None)
