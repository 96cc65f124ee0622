"""Messages that are a host's or an SDK's objects, as plain data and back."""

from __future__ import annotations

import dataclasses
import sys
from typing import Any

from pydantic import BaseModel

from ..messages import Message

_HOLDING_BLOCKS = ("content", "tool_calls", "parts")


def is_agent_frameworks(value: Any, class_name: str) -> bool:
    """Told without importing it."""
    return not isinstance(value, (dict, list, str)) and any(
        kind.__name__ == class_name and kind.__module__.startswith("agent_framework.")
        for kind in type(value).__mro__
    )


def plain(message: Any) -> Any:
    """The same object, if it is plain already."""
    if isinstance(message, BaseModel):
        return message.model_dump()
    if not isinstance(message, dict):
        return message.to_dict() if is_agent_frameworks(message, "Message") else message
    for key in _HOLDING_BLOCKS:
        if isinstance(blocks := message.get(key), list) and any(isinstance(one, BaseModel) for one in blocks):
            message = message | {key: list(map(plain, blocks))}
    return message


def outwardly(message: Any) -> Any:
    """Enough to pair it by. Dumping an image is slow, and only calls and results need dumping."""
    if not isinstance(message, BaseModel):
        return plain(message)
    fields = vars(message)
    first = content[0] if isinstance(content := fields.get("content"), list) and content else None
    is_agentchats = "role" not in fields and ("source" in fields or isinstance(content, str))
    has_tools = isinstance(first, BaseModel) or dataclasses.is_dataclass(first)
    return dict(fields) if is_agentchats and not has_tools else plain(message)


def like(message: Message, neighbour: Any) -> Any:
    """As an object, if its `type` names a class beside its neighbour's, as AgentChat's do."""
    if is_agent_frameworks(neighbour, "Message"):
        return type(neighbour).from_dict(message)
    for kind in type(neighbour).__mro__:
        if issubclass(kind, BaseModel):
            sibling = getattr(sys.modules.get(kind.__module__), str(message.get("type")), None)
            if isinstance(sibling, type) and issubclass(sibling, BaseModel):
                return sibling.model_validate(message)
    return message
