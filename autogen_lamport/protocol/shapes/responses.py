"""The items of OpenAI's Responses API. Each call and each result is an item of its own."""

from __future__ import annotations

from typing import Any

from ..messages import Message, as_text
from .base import Block, Shape, Unsupported, blocks_in, chat_call, spelt_out, under_heading

# Those that the program answers. Any other `..._call` is run by the server.
_CALLS = (
    "function_call",
    "custom_tool_call",
    "computer_call",
    "local_shell_call",
    "shell_call",
    "apply_patch_call",
)
_RESULTS = tuple(f"{kind}_output" for kind in _CALLS)
_OTHER_ITEMS = ("_call", "_output", "reasoning", "item_reference", "compaction", "mcp_list_tools")
_ITEM_KEYS = ("id", "call_id", "summary", "approval_request_id")
_APPROVALS = ("mcp_approval_request", "mcp_approval_response")


class Responses(Shape):
    name = "OpenAI Responses"

    def __init__(self, messages: list[Message], request: Message) -> None:
        refers = any(message.get("type") == "item_reference" for message in messages)
        goes_on = refers or request.get("previous_response_id") or request.get("conversation")
        self.rules = "responses-continued" if goes_on else "responses"

    @staticmethod
    def claims(message: Message) -> bool:
        kind = message.get("type")
        is_item = isinstance(kind, str) and (kind.endswith(_OTHER_ITEMS) or kind in _APPROVALS)
        return is_item and "role" not in message and not message.keys().isdisjoint(_ITEM_KEYS)

    def to_chat(self, message: Message) -> list[Message]:
        kind = message.get("type")
        if kind in _CALLS:
            given = (message[key] for key in ("arguments", "input", "action", "operation") if key in message)
            call = chat_call(message.get("call_id"), message.get("name", kind), next(given, None))
            return [{"role": "assistant", "content": None, "tool_calls": [call]}]
        if kind in _RESULTS:
            return [
                {"role": "tool", "tool_call_id": message.get(_id_key(message)), "content": _output(message)}
            ]
        if not self.claims(message):
            return [message]
        thought = as_text(blocks_in(message, "summary") or None)
        part = {"type": "thinking", "thinking": thought} if thought else message
        return [{"role": "assistant", "content": [part]}]

    def calls_in(self, message: Message) -> list[Block]:
        return [message] if message.get("type") in _CALLS else []

    def results_in(self, message: Message) -> list[Block]:
        return [message] if message.get("type") in _RESULTS else []

    def with_id(self, block: Block, call_id: str) -> Block:
        return block | {_id_key(block): call_id}

    def result_for(self, call: Block, text: str) -> Block:
        kind = call["type"]
        if kind == "computer_call":
            raise Unsupported(
                f'only a screenshot can answer computer_call "{call.get("call_id")}": add one, or remove it'
            )
        result: Block = {"type": f"{kind}_output", "call_id": call.get("call_id"), "output": text}
        # These have no way to say "unknown" but in their text.
        if kind == "shell_call":
            result["output"] = [{"stdout": "", "stderr": text, "outcome": {"type": "timeout"}}]
        elif kind == "apply_patch_call":
            result["status"] = "failed"
        elif kind == "local_shell_call":
            result["id"] = result.pop("call_id")
        return result

    def with_results(self, message: Message | None, results: list[Block], calling: Message) -> list[Message]:
        return results

    def as_text(self, result: Block, heading: str, holder: Message) -> Message:
        return {"role": "user", "content": under_heading(heading, _output(result), "input_text")}


def _id_key(item: Block) -> str:
    return "id" if item["type"] == "local_shell_call_output" and not item.get("call_id") else "call_id"


def _output(result: Block) -> Any:
    output = result.get("output")
    if isinstance(output, dict) and output.get("type") == "computer_screenshot":
        return [output | {"type": "input_image"}]
    is_parts = isinstance(output, list) and all(isinstance(part, dict) and "type" in part for part in output)
    return output if is_parts else spelt_out(output)
