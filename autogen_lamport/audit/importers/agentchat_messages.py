"""AgentChat's dumped messages, as an importer finds them."""

from __future__ import annotations

from ...protocol.agentchat_shapes import MODEL_ROLES, as_chat_message
from ...protocol.messages import Message
from .found import Said, seconds_of


def is_agentchat(message: Message) -> bool:
    return "role" not in message and ("source" in message or str(message.get("type")) in MODEL_ROLES)


def said_in_agentchat(dumped: Message) -> Said | None:
    message, source = as_chat_message(dumped), dumped.get("source")
    sender = source if source and isinstance(source, str) else None
    # In a team's thread each agent runs its own tools, and another may speak meanwhile.
    thread = "" if str(dumped.get("type")) in MODEL_ROLES else sender or ""
    return (
        Said(message, sender, thread=thread, time=seconds_of(dumped.get("created_at"))) if message else None
    )
