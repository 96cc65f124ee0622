"""Signs of a tool call or a result in what was not understood, which must not pass as sound."""

from __future__ import annotations

import re
from typing import Any

from ...protocol.messages import ROLES, Message, tool_parts
from ...protocol.shapes.agent_framework import CALL, RESULT, AgentFramework
from ...protocol.shapes.agentchat import AgentChat
from ...protocol.shapes.base import Shape

_KIND = r"(?:tool|function)[_.-]?(?:call|use|result|response|execution_?result)"
_TYPE = re.compile(rf"{_KIND}(?:_output)?", re.IGNORECASE)
_PRINTED = re.compile(rf"\w{{0,40}}{_KIND}\w{{0,20}}\(", re.IGNORECASE)  # as `default=str` saves an object
_FIELD = re.compile(
    rf"""(?:{_KIND}s?|(?:call|use)_?id)\\?["']?[:=] ?(?:\\?["']\w|\{{|\[[^\]]|\[$|\w+\()"""
    rf"""|type\\?["']?[:=] ?\\?["']{_KIND}(?:_output)?\\?["']""",
    re.IGNORECASE,
)


def spells_a_call(text: str) -> bool:
    """Or a result, in JSON or as a printed value."""
    return bool(_FIELD.search(text))


def hides_a_call(message: Message, shape: Shape) -> bool:
    """Or a result. A content that is a string is text, whatever it spells."""
    if AgentFramework.claims(message):
        return bool(tool_parts(message).calls) or any(map(_is_an_unread_content, message["contents"]))
    if isinstance(contents := message.get("contents"), (str, dict)) and spells_a_call(str(contents)):
        return True
    calls = message.get("tool_calls")
    if isinstance(calls, str) and len(calls) > len("None"):
        return True
    if isinstance(calls, list) and any(isinstance(call, str) and _PRINTED.match(call) for call in calls):
        return True
    if any(tool_parts(message)) and "parts" not in message:  # its blocks can only repeat these
        return False
    if message.get("tool_call_id") and message.get("role") not in ROLES:
        return True
    read = {id(block) for block in (*shape.calls_in(message), *shape.results_in(message))}
    blocks = message.get("content", message.get("parts"))
    if isinstance(blocks, dict) and "content" in message:
        return not AgentChat.claims(message) and spells_a_call(str(blocks))  # there it is a structured answer
    return isinstance(blocks, list) and any(id(each) not in read and _is_a_call(each) for each in blocks)


def _is_an_unread_content(content: Any) -> bool:
    if isinstance(content, str):  # as `default=str` saves one
        return content.startswith(("Content(type=function_", "<agent_framework."))
    if isinstance(content, dict) and "type" in content:
        is_hosted = str(content["type"]).endswith(("_tool_call", "_tool_result"))
        has_a_pair = bool(content.get("call_id")) and not is_hosted
        return content["type"] not in (CALL, RESULT) and (has_a_pair or _is_a_call(content))
    return spells_a_call(str(content))


def _is_a_call(block: Any) -> bool:
    if isinstance(block, dict):
        # AG2 gives a tool that OpenAI has run itself a block with a role.
        return "role" not in block and bool(_TYPE.fullmatch(str(block.get("type"))))
    is_printed = isinstance(block, str) and bool(_PRINTED.match(block))
    return is_printed or (isinstance(block, list) and spells_a_call(str(block)))
