"""Tells the shape of a list of messages, and names those that are not read."""

from __future__ import annotations

from typing import Any

from ..messages import Message
from .agent_framework import AgentFramework
from .agentchat import AgentChat
from .base import Shape, Unsupported, blocks_in
from .blocks import Anthropic, Bedrock, Gemini
from .chat import Chat
from .responses import Responses

OF_PROVIDERS = (Anthropic, Bedrock, Gemini, Responses, AgentFramework)
_LANGCHAIN_CLASSES = ("HumanMessage", "AIMessage", "AIMessageChunk", "ToolMessage", "FunctionMessage")


def shape_of(messages: list[Message], request: Message) -> Shape:
    """Raises `Unsupported` for a mixture that no provider would take."""
    found = [shape for shape in (*OF_PROVIDERS, Chat, AgentChat) if any(map(shape.claims, messages))]
    if len(found) > 1 and found[0] in OF_PROVIDERS:
        raise Unsupported(f"one list holds messages in {found[0].name}'s shape and in {found[1].name}'s")
    if not found and messages and all(map(_has_bare_blocks, messages)):
        found = [Bedrock]
    return (found[0] if found else Chat)(messages, request)


def _has_bare_blocks(message: Message) -> bool:
    blocks = blocks_in(message)
    return bool(blocks) and not any("type" in block for block in blocks)


def foreign_shape(entry: Any) -> str | None:
    """The library whose message this is, if its tool calls would go unseen."""
    if not isinstance(entry, dict):
        return None
    kind, blocks = str(entry.get("type")), [*blocks_in(entry), *blocks_in(entry, "parts")]
    types, has_role = [str(block.get("type")) for block in blocks], "role" in entry
    signs = {
        "LangChain": not (has_role or "source" in entry)
        and (
            kind in _LANGCHAIN_CLASSES
            or (kind in ("human", "ai", "tool") and ("content" in entry or "data" in entry))
            or ("lc" in entry and "kwargs" in entry and "messages" in str(entry.get("id")))
        ),
        "Pydantic AI": kind in ("ModelRequest", "ModelResponse")
        or any("part_kind" in each for each in blocks),
        "Vercel AI SDK": "toolInvocations" in entry
        or any(each.startswith("tool-") or each == "dynamic-tool" for each in types),
        "Agent Framework for .NET": any(
            "$type" in block for key in ("contents", "Contents") for block in blocks_in(entry, key)
        ),
        "ag2 1.x, saved without their classes": any(
            str(block.get("__event__")).startswith("ag2.") for block in blocks
        ),
        "Semantic Kernel": has_role and isinstance(entry.get("items"), list),
        "LlamaIndex": has_role and ("blocks" in entry or "additional_kwargs" in entry),
        "Cohere v1": entry.get("role") == "CHATBOT" or (has_role and "tool_results" in entry),
        "OpenTelemetry GenAI": "parts" in entry and not {"tool_call", "tool_call_response"}.isdisjoint(types),
        "A2A": has_role and any("kind" in block for block in blocks_in(entry, "parts")),
        "ShareGPT": entry.get("from") in ("human", "gpt") and "value" in entry,
        "a JavaScript SDK (toolCalls, toolCallId)": has_role
        and not entry.keys().isdisjoint(("toolCalls", "toolCallId", "callId")),
    }
    return next((name for name, is_shown in signs.items() if is_shown), None)
