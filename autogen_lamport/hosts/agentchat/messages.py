"""Stamps for AgentChat's messages. Each is sent once, and received by whoever is given it.

Callers hold the journal's lock.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from autogen_agentchat.messages import BaseMessage, StopMessage

from ...protocol.agentchat_shapes import as_chat_message
from ...protocol.messages import Message
from ...protocol.records import Record
from ...protocol.values import safe_name
from ...run.stopping import Halted, Voice
from .session import Member, Session


def kept(message: Any) -> Message | None:
    """None for what is no message of a conversation, such as a streaming chunk."""
    if not isinstance(message, BaseMessage) or type(message).__name__ == "ModelClientStreamingChunkEvent":
        return None
    return as_chat_message({"content": None} | dict(message.dump()))


def is_known(session: Session, message: Any) -> bool:
    identity = getattr(message, "id", None)
    return identity in session.sends or identity in session.stand_ins


def publish(
    session: Session, sender: str, message: Any, voice: Voice, chat_id: str | None, **fields: Any
) -> None:
    entry = kept(message)
    if entry is None:
        return
    if target := getattr(message, "target", None):
        fields["handoff"] = safe_name(target)
    fields |= {"via": "publish", "ref": safe_name(message.id)}
    session.sends[message.id] = session.guard.send(sender, None, entry, chat_id, **fields)
    if not fields.get("restored"):
        session.latch.heard(sender, entry, voice, chat_id)


def publish_task(
    session: Session, messages: Iterable[Any], voice: Voice, chat_id: str | None, **fields: Any
) -> None:
    """These come from outside the team, so their `source` is all that is known of their sender."""
    for message in messages:
        if isinstance(message, BaseMessage) and not is_known(session, message):
            sender = session.recorder.roster.enrol_name(str(getattr(message, "source", "")).strip() or "user")
            publish(session, sender, message, voice, chat_id, **fields)


def receive(member: Member, messages: Iterable[Any], chat_id: str | None) -> None:
    session = member.session
    for message in messages:
        send = session.sends.get(getattr(message, "id", ""))
        # A team gives an agent its whole buffer again after a turn that failed.
        if (
            send
            and send["agent"] != member.name
            and not session.journal.rules.deliveries.has_taken(send, member.name)
        ):
            stored: Record = {key: send[key] for key in ("body", "role", "name") if key in send}
            stamp = {"message_id": send["message_id"], "stamp": send["clock"], "via": "publish"}
            session.guard.receive(member.name, send["agent"], stored, chat_id, **stamp)


def stand_in(session: Session, source: str) -> Any:
    """A team insists on an answer from an agent that was stopped. This one is taken out again afterwards."""
    message = StopMessage(content=str(Halted()), source=source)
    session.stand_ins.add(message.id)
    return message
