"""The shapes in which calls and results are blocks within a message: Anthropic's, Bedrock's and Gemini's.

A tool that the provider runs itself has its call and its result in the model's own message. Those are read as
that message's content, and never paired.
"""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, ClassVar

from ..messages import Message, as_text, tool_message
from .base import Block, Shape, blocks_in, chat_call, spelt_out, under_heading


class _Blocks(Shape):
    key: ClassVar[str] = "content"
    roles: ClassVar[dict[str, str]] = {"model": "assistant"}  # those that the chat shape names otherwise

    @abstractmethod
    def _read_call(self, block: Block) -> Block: ...

    @abstractmethod
    def _read_result(self, block: Block) -> tuple[Any, Any]:
        """The ID, and the content."""

    def _read_other(self, block: Any) -> Any:
        return block

    def _others(self, message: Message) -> list[Any]:
        blocks = message[self.key] if isinstance(message[self.key], list) else blocks_in(message, self.key)
        taken = {id(block) for block in (*self.calls_in(message), *self.results_in(message))}
        return [block for block in blocks if id(block) not in taken]

    def to_chat(self, message: Message) -> list[Message]:
        if not (isinstance(message.get(self.key), list) or blocks_in(message, self.key)):
            return [message]
        said: Message = {key: value for key, value in message.items() if key != self.key}
        said |= {"role": message.get("role") or "user"}
        said["content"] = list(map(self._read_other, self._others(message))) or None
        said["role"] = self.roles.get(str(said["role"]), said["role"])
        if calls := self.calls_in(message):
            said["tool_calls"] = list(map(self._read_call, calls))
        if results := [self._read_result(block) for block in self.results_in(message)]:
            answers = tool_message(results) | {"content": "\n\n".join(as_text(text) for _, text in results)}
            has_more = said["content"] or calls
            said |= {"role": "user", "tool_responses": answers["tool_responses"]} if has_more else answers
        return [said]

    def with_results(self, message: Message | None, results: list[Block], calling: Message) -> list[Message]:
        others = self._others(message) if message else []
        return [(message or {"role": "user"}) | {self.key: [*results, *others]}] if results or others else []


class Anthropic(_Blocks):
    name = "Anthropic"

    def __init__(self, messages: list[Message], request: Message) -> None:
        self.rules = "anthropic-messages"

    @staticmethod
    def claims(message: Message) -> bool:
        return any(block.get("type") in ("tool_use", "tool_result") for block in blocks_in(message))

    def to_chat(self, message: Message) -> list[Message]:
        """Results must come first in their message, so one that does not begins another here."""
        if not self.claims(message):
            return [message]
        runs: list[list[Any]] = [[]]
        for block in message["content"]:
            if _is_of(block, "tool_result") and runs[-1] and not _is_of(runs[-1][-1], "tool_result"):
                runs.append([])
            runs[-1].append(block)
        return [said for run in runs for said in _Blocks.to_chat(self, message | {"content": run})]

    def calls_in(self, message: Message) -> list[Block]:
        return [block for block in blocks_in(message) if _is_of(block, "tool_use")]

    def results_in(self, message: Message) -> list[Block]:
        return [block for block in blocks_in(message) if _is_of(block, "tool_result")]

    def _read_call(self, block: Block) -> Block:
        return chat_call(block.get("id"), block.get("name"), block.get("input"))

    def _read_result(self, block: Block) -> tuple[Any, Any]:
        return block.get("tool_use_id"), block.get("content")

    def with_id(self, block: Block, call_id: str) -> Block:
        return block | {"id" if _is_of(block, "tool_use") else "tool_use_id": call_id}

    def result_for(self, call: Block, text: str) -> Block:
        return {"type": "tool_result", "tool_use_id": call.get("id"), "content": text}

    def as_text(self, result: Block, heading: str, holder: Message) -> Message:
        return {"role": "user", "content": under_heading(heading, result.get("content"), "text")}


def _is_of(block: Any, kind: str) -> bool:
    return isinstance(block, dict) and block.get("type") == kind


def _inner(block: Any, *keys: str) -> Block | None:
    """An SDK's dump has every key, and None in those that are not used."""
    found = (block.get(key) for key in keys) if isinstance(block, dict) else ()
    return next((value for value in found if isinstance(value, dict)), None)


def _typed(block: Any) -> Any:
    """Bedrock and Gemini tell a block's type by its key."""
    if not isinstance(block, dict):
        return {"type": "text", "text": spelt_out(block)}
    used = {key: value for key, value in block.items() if value is not None}
    reasoning = _inner(_inner(block, "reasoningContent"), "reasoningText") or {}
    if thought := reasoning.get("text") or (used.get("thought") and used.get("text")):
        return {"type": "thinking", "thinking": thought}
    if "text" in used or "json" in used:
        return {"type": "text", "text": spelt_out(used.get("text", used.get("json")))}
    return used | {"type": next((key for key in used if not key.startswith("thought")), "empty")}


class Bedrock(_Blocks):
    name = "Bedrock"

    def __init__(self, messages: list[Message], request: Message) -> None:
        self.rules = "bedrock-converse"

    @staticmethod
    def claims(message: Message) -> bool:
        return any(
            "type" not in block and not block.keys().isdisjoint(("toolUse", "toolResult", "reasoningContent"))
            for block in blocks_in(message)
        )

    def calls_in(self, message: Message) -> list[Block]:
        served = {str(block["toolResult"].get("toolUseId")) for block in self._all(message, "toolResult")}
        return [
            block
            for block in self._all(message, "toolUse")
            if block["toolUse"].get("type") != "server_tool_use"
            and str(block["toolUse"].get("toolUseId")) not in served
        ]

    def results_in(self, message: Message) -> list[Block]:
        return [] if message.get("role") == "assistant" else self._all(message, "toolResult")

    def _all(self, message: Message, key: str) -> list[Block]:
        return [block for block in blocks_in(message) if _inner(block, key) is not None]

    def _read_call(self, block: Block) -> Block:
        use = block["toolUse"]
        return chat_call(use.get("toolUseId"), use.get("name"), use.get("input"))

    def _read_result(self, block: Block) -> tuple[Any, Any]:
        return block["toolResult"].get("toolUseId"), list(map(_typed, self._content_of(block))) or ""

    def _content_of(self, result: Block) -> list[Any]:
        content = result["toolResult"].get("content")
        return content if isinstance(content, list) else [{"text": spelt_out(content)}]

    def _read_other(self, block: Any) -> Any:
        return _typed(block)

    def with_id(self, block: Block, call_id: str) -> Block:
        key = "toolUse" if _inner(block, "toolUse") is not None else "toolResult"
        return block | {key: block[key] | {"toolUseId": call_id}}

    def result_for(self, call: Block, text: str) -> Block:
        return {"toolResult": {"toolUseId": call["toolUse"].get("toolUseId"), "content": [{"text": text}]}}

    def as_text(self, result: Block, heading: str, holder: Message) -> Message:
        parts = [
            {"text": spelt_out(part["json"])} if isinstance(part, dict) and "json" in part else part
            for part in self._content_of(result)
        ]
        return {"role": "user", "content": [{"text": heading}, *parts]}

    def joined(self, first: Message, second: Message) -> Message | None:
        contents = first.get("content"), second.get("content")
        if first.get("role") != second.get("role") or not all(isinstance(each, list) for each in contents):
            return None
        return first | {"content": [*first["content"], *second["content"]]}


_CALL, _RESPONSE = ("functionCall", "function_call"), ("functionResponse", "function_response")


class Gemini(_Blocks):
    name = "Gemini"
    key = "parts"
    roles = _Blocks.roles | {"tool": "user", "function": "user"}  # its SDKs write these too

    def __init__(self, messages: list[Message], request: Message) -> None:
        self.rules = "gemini-contents"
        functions = (
            _inner(part, *_CALL, *_RESPONSE) for each in messages for part in blocks_in(each, "parts")
        )
        # IDs are optional. Without them all, a result goes with the next open call of its name.
        self._paired_by = "id" if all(each.get("id") for each in functions if each is not None) else "name"

    @staticmethod
    def claims(message: Message) -> bool:
        return isinstance(message.get("parts"), (list, dict)) and "content" not in message

    def calls_in(self, message: Message) -> list[Block]:
        return [part for part in blocks_in(message, "parts") if _inner(part, *_CALL) is not None]

    def results_in(self, message: Message) -> list[Block]:
        return [part for part in blocks_in(message, "parts") if _inner(part, *_RESPONSE) is not None]

    def _read_call(self, block: Block) -> Block:
        call = _inner(block, *_CALL) or {}
        return chat_call(call.get(self._paired_by), call.get("name"), call.get("args"))

    def _read_result(self, block: Block) -> tuple[Any, Any]:
        response = _inner(block, *_RESPONSE) or {}
        return response.get(self._paired_by), spelt_out(response.get("response"))

    def _read_other(self, block: Any) -> Any:
        return _typed(block)

    def with_id(self, block: Block, call_id: str) -> Block:
        key = next(key for key in (*_CALL, *_RESPONSE) if _inner(block, key) is not None)
        return block | {key: block[key] | {"id": call_id}}

    def result_for(self, call: Block, text: str) -> Block:
        named = {key: value for key, value in (_inner(call, *_CALL) or {}).items() if key in ("id", "name")}
        return {_RESPONSE[_inner(call, _CALL[0]) is None]: named | {"response": {"output": text}}}

    def as_text(self, result: Block, heading: str, holder: Message) -> Message:
        media = blocks_in(_inner(result, *_RESPONSE) or {}, "parts")
        return {"role": "user", "parts": [{"text": f"{heading}\n{self._read_result(result)[1]}"}, *media]}

    def from_a_user(self, text: str) -> Message:
        return {"role": "user", "parts": [{"text": text}]}
