"""OpenAI's chat shape, which Mistral has too, and in which a `ConversableAgent` may bundle its results."""

from __future__ import annotations

from functools import cached_property

from ..messages import NO_TOOLS, PSEUDO_TOOL, Message, as_text, tool_parts
from ..providers import rules_of_model
from .agent_framework import AgentFramework
from .agentchat import AgentChat
from .base import Block, Shape, Unsupported, under_heading
from .blocks import Gemini


class Chat(Shape):
    name = "OpenAI chat"

    def __init__(self, messages: list[Message], request: Message) -> None:
        self.rules = rules_of_model(request.get("model"))
        self._messages, self._is_a_request = messages, "model" in request

    @staticmethod
    def claims(message: Message) -> bool:
        """AgentChat's summary of a turn has `tool_calls` too, and others' results may have a tool's role."""
        return tool_parts(message) is not NO_TOOLS and not (
            AgentChat.claims(message) or Gemini.claims(message) or AgentFramework.claims(message)
        )

    @cached_property
    def _bundles_results(self) -> bool:
        """AG2 resumes from no other kind. Only in an agent's own history has each speaker a name."""
        messages = [each for each in self._messages if isinstance(each, dict)]
        if any(each.get("tool_responses") for each in messages):
            return True
        said = [each for each in messages if not tool_parts(each).calls]
        is_an_agents = bool(said) and all("name" in each and tool_parts(each) is NO_TOOLS for each in said)
        return is_an_agents and not self._is_a_request

    def to_chat(self, message: Message) -> list[Message]:
        return [message]

    def calls_in(self, message: Message) -> list[Block]:
        calls = [
            call for call in _entries(message, "tool_calls") if _function(call).get("name") != PSEUDO_TOOL
        ]
        return [*calls, {"legacy": legacy}] if (legacy := message.get("function_call")) else calls

    def results_in(self, message: Message) -> list[Block]:
        return (_entries(message, "tool_responses") or [message]) if tool_parts(message).results else []

    def with_id(self, block: Block, call_id: str) -> Block:
        is_result = "content" in block or "role" in block or "tool_call_id" in block
        return block | {"tool_call_id" if is_result else "id": call_id}

    def result_for(self, call: Block, text: str) -> Block:
        if "legacy" in call:
            return {"role": "function", "name": _function(call, "legacy").get("name"), "content": text}
        return {"role": "tool", "tool_call_id": call.get("id"), "content": text}

    def with_results(self, message: Message | None, results: list[Block], calling: Message) -> list[Message]:
        if message is None and self._bundles_results:
            message = {"role": "tool"}
        elif message is None or not message.get("tool_responses"):
            return [result if "role" in result else result | {"role": "tool"} for result in results]
        if all(result.get("role") == "function" for result in results):
            rest = {key: value for key, value in message.items() if key != "tool_responses"}
            return results if message.get("role") in ("tool", "function") else [*results, rest]
        if message.get("role") != "tool" or message.get("tool_responses") == results:
            return [message | {"tool_responses": results}]
        content = "\n\n".join(as_text(result.get("content")) for result in results)
        return [message | {"tool_responses": results, "content": content}]

    def as_text(self, result: Block, heading: str, holder: Message) -> Message:
        # The name in a bundle is its speaker's. In a single result it is the tool's.
        speaker = {"name": holder["name"]} if "name" in holder and holder.get("tool_responses") else {}
        return {"role": "user", "content": under_heading(heading, result.get("content"), "text"), **speaker}


def _function(call: Block, key: str = "function") -> Block:
    return call[key] if isinstance(call.get(key), dict) else {}


def _entries(message: Message, key: str) -> list[Block]:
    entries = list(message[key]) if isinstance(message.get(key), (list, tuple)) else []
    if not all(isinstance(entry, dict) for entry in entries):
        raise Unsupported(f"a message has `{key}` that are not objects")
    return entries
