"""What reading and repairing need to know of a shape."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from typing import Any, ClassVar

from ..messages import Message
from ..values import encode

Block = dict[str, Any]  # one call or one result, as its shape has it


class Unsupported(Exception):
    """Why a list of messages cannot be read, or repaired."""


class Shape(ABC):
    """No method changes what it is given."""

    name: ClassVar[str]

    def __init__(self, messages: list[Message], request: Message) -> None:
        """`request` is whatever holds the list."""
        self.rules = ""  # a name in `providers.py`

    @staticmethod
    @abstractmethod
    def claims(message: Message) -> bool:
        """Whether only this shape can read it."""

    @abstractmethod
    def to_chat(self, message: Message) -> list[Message]:
        """Several, where the order within it counts."""

    def thread_of(self, message: Message) -> str:
        """Calls are paired within their thread."""
        return ""

    @abstractmethod
    def calls_in(self, message: Message) -> list[Block]:
        """In the order of `to_chat`, as are the results."""

    @abstractmethod
    def results_in(self, message: Message) -> list[Block]: ...

    @abstractmethod
    def with_id(self, block: Block, call_id: str) -> Block: ...

    @abstractmethod
    def result_for(self, call: Block, text: str) -> Block: ...

    @abstractmethod
    def with_results(self, message: Message | None, results: list[Block], calling: Message) -> list[Message]:
        """The message with these in the place of its own, or a new one. `calling` holds their calls."""

    @abstractmethod
    def as_text(self, result: Block, heading: str, holder: Message) -> Message:
        """A user's message that says what the result said."""

    def from_a_user(self, text: str) -> Message:
        return {"role": "user", "content": text}

    def joined(self, first: Message, second: Message) -> Message | None:
        """One message for two that a repair has made neighbours, where roles must alternate."""
        return None


def blocks_in(message: Message, key: str = "content") -> list[Block]:
    blocks = message.get(key)
    if key == "parts" and isinstance(blocks, dict):  # Gemini takes one part for a list of one
        return [blocks]
    return [block for block in blocks if isinstance(block, dict)] if isinstance(blocks, list) else []


def spelt_out(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(encode(value), ensure_ascii=False)


def chat_call(call_id: Any, name: Any, arguments: Any) -> Block:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": spelt_out(arguments)}}


def under_heading(heading: str, content: Any, text_type: str) -> Any:
    """A content of parts keeps them, since some may be images."""
    if isinstance(content, list) and content and all(isinstance(p, dict) and "type" in p for p in content):
        return [{"type": text_type, "text": heading}, *content]
    return f"{heading}\n{spelt_out(content)}"
