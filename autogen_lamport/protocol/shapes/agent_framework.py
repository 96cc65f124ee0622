"""Microsoft Agent Framework's dumped messages, each a role and a list of typed `contents`."""

from __future__ import annotations

from typing import Any

from ..messages import Message
from .base import Block, Shape, blocks_in, chat_call, spelt_out

# These steer the framework, and no provider is sent them.
_UNSAID = ("usage", "function_approval_request", "function_approval_response")


class AgentFramework(Shape):
    name = "Agent Framework"

    @staticmethod
    def claims(message: Message) -> bool:
        return "role" in message and isinstance(message.get("contents"), list)

    def to_chat(self, message: Message) -> list[Message]:
        calls, results = self.calls_in(message), self.results_in(message)
        paired = {id(block) for block in (*calls, *results)}
        parts = [
            _as_part(block)
            for block in blocks_in(message, "contents")
            if id(block) not in paired and block.get("type") not in _UNSAID
        ]
        is_a_text = len(parts) == 1 and parts[0].get("type") == "text"
        said: Message = {
            "role": message.get("role"),
            "content": parts[0]["text"] if is_a_text else parts or None,
        }
        if author := message.get("author_name"):
            said["name"] = author
        if calls:
            said["tool_calls"] = [
                chat_call(one.get("call_id"), one.get("name"), one.get("arguments")) for one in calls
            ]
        answers = [
            {"role": "tool", "tool_call_id": one.get("call_id"), "content": spelt_out(one.get("result"))}
            for one in results
        ]
        return [*([said] if parts or calls else []), *answers]

    def calls_in(self, message: Message) -> list[Block]:
        """A hosted one is run by the provider."""
        blocks = blocks_in(message, "contents")
        return [one for one in blocks if one.get("type") == "function_call" and not one.get("hosted")]

    def results_in(self, message: Message) -> list[Block]:
        return [one for one in blocks_in(message, "contents") if one.get("type") == "function_result"]

    def with_id(self, block: Block, call_id: str) -> Block:
        return block | {"call_id": call_id}

    def result_for(self, call: Block, text: str) -> Block:
        result = {"type": "function_result", "call_id": call.get("call_id"), "result": text}
        return result | {"items": [_text(text)]} | ({"id": call["id"]} if "id" in call else {})

    def with_results(self, message: Message | None, results: list[Block], calling: Message) -> list[Message]:
        message = message or {"type": "message", "role": "tool"}
        others = [one for one in blocks_in(message, "contents") if one.get("type") != "function_result"]
        return [message | {"contents": [*results, *others]}] if results or others else []

    def as_text(self, result: Block, heading: str, holder: Message) -> Message:
        return self.from_a_user(f"{heading}\n{spelt_out(result.get('result'))}")

    def from_a_user(self, text: str) -> Message:
        return {"type": "message", "role": "user", "contents": [_text(text)]}


def _text(text: str) -> Block:
    return {"type": "text", "text": text}


def _as_part(block: Block) -> dict[str, Any]:
    """Without its IDs, which are random."""
    kind = block.get("type")
    if kind == "text":
        return _text(spelt_out(block.get("text")))
    if kind == "text_reasoning":
        return {"type": "thinking", "thinking": spelt_out(block.get("text"))}
    if kind in ("data", "uri") and str(block.get("media_type")).startswith("image/"):
        return {"type": "image_url", "image_url": {"url": block.get("uri")}}
    return {key: value for key, value in block.items() if key not in ("id", "additional_properties")}
