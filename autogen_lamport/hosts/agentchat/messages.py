"""Stamps for AgentChat's messages. Each is sent once, and received by whoever is given it.

Callers hold the journal's lock.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from operator import methodcaller
from typing import Any, cast

from autogen_agentchat.messages import BaseMessage, StopMessage

from ...protocol.agentchat_shapes import as_chat_message, key_of
from ...protocol.messages import Message
from ...protocol.records.base import Record, outline, stored_message
from ...protocol.values import safe_name
from ...run.stopping import Halted, Voice
from ..shared.session import Actor
from .dumps import dumped
from .session import Session


def kept(message: Any) -> Message | None:
    """None for what is no message of a conversation, such as a streaming chunk."""
    if not isinstance(message, BaseMessage) or type(message).__name__ == "ModelClientStreamingChunkEvent":
        return None
    return as_chat_message({"content": None} | dict(dumped(methodcaller("dump"), message)))


def _key(message: Any) -> str:
    """The host's ID alone will not do: a copy with other words or another source keeps it."""
    content = getattr(message, "content", None)
    if type(content) is not str:  # dumping is slow, and a text needs none
        content = (kept(message) or {}).get("content")
    return key_of(getattr(message, "id", ""), getattr(message, "source", None), content)


def send_of(session: Session, message: Any) -> Record | None:
    return session.sends.get(_key(message))


def is_known(session: Session, message: Any) -> bool:
    identity = getattr(message, "id", None)
    return (
        identity in session.placeholders or identity in session.from_the_bus or _key(message) in session.sends
    )


def publish(
    session: Session, sender: str, message: Any, voice: Voice, chat_id: str | None, **fields: Any
) -> None:
    entry = kept(message)
    if entry is None:
        return
    if target := getattr(message, "target", None):
        fields["handoff"] = safe_name(target)
    fields |= {"via": "publish", "ref": safe_name(message.id)}
    if message.source != sender.rpartition("/")[2]:
        fields["author"] = safe_name(message.source)
    session.sends[_key(message)] = outline(session.guard.send(sender, None, entry, chat_id, **fields))
    if not fields.get("restored"):
        session.latch.heard(sender, entry, voice, chat_id)


def unpublished(session: Session, task: Sequence[Any], voice: Voice) -> Iterator[Any]:
    """A person who gives the same message again has said it again."""
    for message in task:
        earlier = send_of(session, message) if message is task[-1] and voice == "person" else None
        if (earlier is not None and "reply" not in earlier) or not is_known(session, message):
            yield message


def publish_task(
    session: Session, messages: Iterable[Any], voice: Voice, chat_id: str | None, **fields: Any
) -> None:
    """These come from outside the team, so their `source` is all that is known of their sender."""
    given = [message for message in messages if isinstance(message, BaseMessage)]
    for message in unpublished(session, given, voice):
        is_last = message is given[-1]
        source = str(getattr(message, "source", "")).strip() or "user"
        # What comes before the last is history, and a person's words have the source "user".
        own_voice = "other" if not is_last else "agent" if voice == "person" and source != "user" else voice
        publish(session, session.recorder.roster.enrol_name(source), message, own_voice, chat_id, **fields)


def receive(member: Actor, messages: Iterable[Any], chat_id: str | None) -> None:
    session = cast(Session, member.session)
    for message in messages:
        send = send_of(session, message)
        # A team gives an agent its whole buffer again after a turn that failed.
        if (
            send
            and send["agent"] != member.name
            and not session.journal.rules.deliveries.has_taken(send["message_id"], member.name)
        ):
            stored = stored_message(send)
            stamp = {"message_id": send["message_id"], "stamp": send["clock"], "via": "publish"}
            session.guard.receive(member.name, send["agent"], stored, chat_id, **stamp)


def placeholder(session: Session, source: str) -> Any:
    """A team insists on an answer from an agent that was stopped. This one is taken out again afterwards."""
    message = StopMessage(content=str(Halted()), source=source)
    session.placeholders.add(message.id)
    return message
