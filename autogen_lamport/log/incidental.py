"""What a host lets differ from one process to the next, and a comparison therefore leaves out."""

from __future__ import annotations

import re
from typing import Any

from ..protocol.messages import Message
from ..protocol.shapes.agent_framework import HANDOFF_PREFIX

# AgentChat tells a team's error with its frames, and that may become a tool's result.
_TRACEBACK = "\nTraceback:\nTraceback (most recent call last):\n"
_OF_A_LOST_REPLY = {"idempotency_key", "lost", "autogen_lamport_lost"}
_TOKEN = re.compile(r"[0-9a-f]{16}")


def without_traceback(text: str) -> str:
    return text.partition(_TRACEBACK)[0]


def with_handoffs_sorted(body: Message) -> Message:
    """For a request's parameters. Agent Framework keeps the targets of an agent's handoffs in a set."""
    match body:
        case {"content": [{"tools": list(tools)} as parameters]}:
            return body | {"content": [parameters | {"tools": sorted(tools, key=_handoff_name)}]}
    return body


def without_made_up_ids(body: Message) -> Message:
    """For what a stand-in and its agent tell each other."""
    match _without_lost_turns(content := body.get("content")):
        case {"conversation": str(), "from": _, "start": int(), "messages": list()} as asked:
            return body | {"content": asked | {"conversation": ""}}
        case {"turn": str(turn), **rest} if _TOKEN.fullmatch(turn) and len(rest) == 1:
            said = rest.get("messages")
            return body | {"content": {"messages": list(map(_as_said, said))} if type(said) is list else rest}
        case {"message": dict(last), "inner": list(inner), "stopped": bool()} as answer:
            return body | {
                "content": answer | {"message": _as_said(last), "inner": list(map(_as_said, inner))}
            }
        case {**state} if "autogen_lamport_lost" in (content or ()):
            return body | {"content": state}
    return body


def _without_lost_turns(content: Any) -> Any:
    if not isinstance(content, dict):
        return content
    kept = {key: value for key, value in content.items() if key not in _OF_A_LOST_REPLY}
    return kept | {"load": _without_lost_turns(kept["load"])} if "load" in kept else kept


def _as_said(message: Any) -> Any:
    return message | {"id": "", "created_at": ""} if isinstance(message, dict) else message


def _handoff_name(tool: Any) -> str:
    match tool:
        case {"function": {"name": str(name)}} if name.startswith(HANDOFF_PREFIX):
            return name
    return ""
