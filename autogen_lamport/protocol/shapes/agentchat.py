"""AgentChat's dumped messages: those of a team's thread, and those of a model context."""

from __future__ import annotations

from typing import Any
from zlib import crc32

from ..messages import Message, tool_message
from ..values import safe_name
from .base import Block, Shape, blocks_in, spelt_out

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


class AgentChat(Shape):
    name = "AgentChat"

    @staticmethod
    def claims(message: Message) -> bool:
        return "role" not in message and ("source" in message or _is_for_a_model(message))

    def to_chat(self, message: Message) -> list[Message]:
        return [said] if (said := as_chat_message(message)) else []

    def thread_of(self, message: Message) -> str:
        """In a team's thread each agent runs its own tools, and another may speak meanwhile."""
        source = message.get("source")
        return source if isinstance(source, str) and not _is_for_a_model(message) else ""

    def calls_in(self, message: Message) -> list[Block]:
        return blocks_in(message) if _all_have(message.get("content"), "arguments") else []

    def results_in(self, message: Message) -> list[Block]:
        is_results = _all_have(message.get("content"), "call_id") and not self.calls_in(message)
        return blocks_in(message) if is_results else []

    def with_id(self, block: Block, call_id: str) -> Block:
        return block | {"id" if "arguments" in block else "call_id": call_id}

    def result_for(self, call: Block, text: str) -> Block:
        return {"content": text, "name": call.get("name"), "call_id": call.get("id"), "is_error": None}

    def with_results(self, message: Message | None, results: list[Block], calling: Message) -> list[Message]:
        if message is None and _is_for_a_model(calling):
            message = {"type": "FunctionExecutionResultMessage"}
        elif message is None:
            message = {"source": calling.get("source"), "type": "ToolCallExecutionEvent"}
        return [message | {"content": results}] if results else []

    def as_text(self, result: Block, heading: str, holder: Message) -> Message:
        text = f"{heading}\n{spelt_out(result.get('content'))}"
        if _is_for_a_model(holder):
            return self.from_a_user(text)
        return {"source": holder.get("source"), "content": text, "type": "TextMessage"}

    def from_a_user(self, text: str) -> Message:
        return {"content": text, "source": "user", "type": "UserMessage"}


def _is_for_a_model(message: Message) -> bool:
    return str(message.get("type")) in MODEL_ROLES


def key_of(identity: Any, source: Any, content: Any) -> str:
    """What tells a message from any other, even after `save_state`. Format 1 stored this as `ref`."""
    return safe_name(f"{identity}:{crc32(repr((source, content)).encode(errors='replace')):08x}")
