"""Messages that are a host's or an SDK's objects, as plain data and back."""

from __future__ import annotations

import dataclasses
import sys
from typing import Any

from pydantic import BaseModel

from ..messages import Message

_HOLDING_BLOCKS = ("content", "tool_calls", "parts")


def plain(message: Any) -> Any:
    """The same object, if it is plain already."""
    if isinstance(message, BaseModel):
        return message.model_dump()
    if not isinstance(message, dict):
        return message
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
    for kind in type(neighbour).__mro__:
        if issubclass(kind, BaseModel):
            sibling = getattr(sys.modules.get(kind.__module__), str(message.get("type")), None)
            if isinstance(sibling, type) and issubclass(sibling, BaseModel):
                return sibling.model_validate(message)
    return message
