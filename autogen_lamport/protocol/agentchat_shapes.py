"""AgentChat's dumped messages and model contexts, put into the shape of a `ConversableAgent`'s."""

from __future__ import annotations

from typing import Any
from zlib import crc32

from .messages import Message, tool_message
from .values import safe_name

MODEL_ROLES = {
    "SystemMessage": "system",
    "UserMessage": "user",
    "AssistantMessage": "assistant",
    "FunctionExecutionResultMessage": "tool",
}
NOT_MESSAGES = ("ModelClientStreamingChunkEvent", "UserInputRequestedEvent", "SelectSpeakerEvent")


def as_chat_message(dumped: Message) -> Message | None:
    """None for an event that says nothing in the conversation."""
    kind = str(dumped.get("type"))
    content: Any = dumped.get("content")
    if kind in NOT_MESSAGES:
        return None
    message: Message = {"role": MODEL_ROLES.get(kind, "user"), "content": content}
    if _all_have(content, "arguments"):
        calls = [
            {
                "id": call.get("id"),
                "type": "function",
                "function": {"name": call.get("name"), "arguments": call["arguments"]},
            }
            for call in content
        ]
        message = {"role": "assistant", "content": dumped.get("thought"), "tool_calls": calls}
    elif _all_have(content, "call_id"):
        message = tool_message([(result["call_id"], result.get("content")) for result in content])
    return message


def _all_have(content: Any, key: str) -> bool:
    return (
        bool(content)
        and isinstance(content, list)
        and all(isinstance(part, dict) and key in part for part in content)
    )


def key_of(identity: Any, source: Any, content: Any) -> str:
    """What tells a message from any other, even after `save_state`. Format 1 stored this as `ref`."""
    return safe_name(f"{identity}:{crc32(repr((source, content)).encode(errors='replace')):08x}")
