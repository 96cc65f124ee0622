"""What a host lets differ from one process to the next, and a comparison therefore leaves out."""

from __future__ import annotations

from typing import Any

from ..protocol.messages import Message
from ..protocol.shapes.agent_framework import HANDOFF_PREFIX

# AgentChat tells a team's error with its frames, and that may become a tool's result.
_TRACEBACK = "\nTraceback:\nTraceback (most recent call last):\n"


def without_traceback(text: str) -> str:
    return text.partition(_TRACEBACK)[0]


def with_handoffs_sorted(body: Message) -> Message:
    """For a request's parameters. Agent Framework keeps the targets of an agent's handoffs in a set."""
    match body:
        case {"content": [{"tools": list(tools)} as parameters]}:
            return body | {"content": [parameters | {"tools": sorted(tools, key=_handoff_name)}]}
    return body


def _handoff_name(tool: Any) -> str:
    match tool:
        case {"function": {"name": str(name)}} if name.startswith(HANDOFF_PREFIX):
            return name
    return ""
