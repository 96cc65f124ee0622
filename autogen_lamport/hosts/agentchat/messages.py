"""Stamps for AgentChat's messages. Each is sent once, and received by whoever is given it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from operator import methodcaller
from typing import Any

from autogen_agentchat.messages import BaseChatMessage, BaseMessage, StopMessage, TextMessage

from ...protocol.messages import Message, as_text
from ...protocol.records.base import Record
from ...protocol.shapes.agentchat import NOT_MESSAGES, as_chat_message, key_of
from ...protocol.values import safe_name
from ..port import Halted, Scope, Seat, Voice
from .dumps import dumped


def is_message(item: Any) -> bool:
    """Of a conversation, which a streaming chunk or a request for input is not."""
    return isinstance(item, BaseMessage) and getattr(item, "type", None) not in NOT_MESSAGES


def to_message(message: Any) -> Message | None:
    dump = dumped(methodcaller("dump"), message) if is_message(message) else None
    return None if dump is None else as_chat_message({"content": None} | dict(dump))


def _key(message: Any) -> str:
    """The host's ID alone will not do: a copy with other words or another source keeps it."""
    content = getattr(message, "content", None)
    if type(content) is not str:  # dumping is slow, and a text needs none
        content = (to_message(message) or {}).get("content")
    return key_of(getattr(message, "id", ""), getattr(message, "source", None), content)


def send_of(host: Any, message: Any) -> Record | None:
    send: Record | None = host.sends.get(_key(message))
    return send


def is_known(host: Any, message: Any) -> bool:
    identity = getattr(message, "id", None)
    return identity in host.placeholders or identity in host.logged_elsewhere or _key(message) in host.sends


def publish(scope: Scope, sender: str, message: Any, voice: Voice, **fields: Any) -> Any:
    """Gives the message to go on with, which is a copy if it has been replaced."""
    if (text := scope.replacement_for(sender)) is not None and isinstance(message, BaseChatMessage):
        content = [text] if isinstance(getattr(message, "content", None), list) else text
        message, fields["edited"] = message.model_copy(update={"content": content}), True
    if (entry := to_message(message)) is None:
        return message
    if target := getattr(message, "target", None):
        fields["handoff"] = safe_name(target)
    if message.source != sender.rpartition("/")[2]:
        fields["author"] = safe_name(message.source)
    fields["ref"] = safe_name(message.id)
    scope.publish(sender, _key(message), entry, None if "restored" in fields else voice, fields)
    return message


def unpublished(host: Any, task: Sequence[Any], voice: Voice) -> Iterator[Any]:
    """A person who gives the same message again has said it again."""
    for message in task:
        earlier = send_of(host, message) if message is task[-1] and voice == "person" else None
        if (earlier is not None and "reply" not in earlier) or not is_known(host, message):
            yield message


def publish_task(scope: Scope, messages: list[Any], voice: Voice, **fields: Any) -> bool:
    """These come from outside the team, so their `source` is all that is known of their sender.

    Says whether it has replaced one in the list.
    """
    has_replaced = False
    given = [message for message in messages if isinstance(message, BaseMessage)]
    for message in unpublished(scope.host, given, voice):
        is_last = message is given[-1]
        source = str(getattr(message, "source", "")).strip() or "user"
        # What comes before the last is history, and a person's words have the source "user".
        own_voice = "other" if not is_last else "agent" if voice == "person" and source != "user" else voice
        if (sent := publish(scope, scope.host.mention(source), message, own_voice, **fields)) is not message:
            messages[:], has_replaced = [sent if each is message else each for each in messages], True
    return has_replaced


def receive(scope: Scope, seat: Seat, messages: Iterable[Any]) -> None:
    scope.take(seat, list(map(_key, messages)))


def leave_unread(scope: Scope, member: Any, team: Any, messages: list[Any]) -> None:
    """A stop has come first. Its team or its stand-in gives them again."""
    is_in_a_team = getattr(team, "scope", None) and not scope.turn
    member.unread = messages if (is_in_a_team or member.is_served) and member.host.is_past_format_1 else []


def of_waiting_turn(scope: Scope, seat: Seat) -> list[Any]:
    """A lone agent's state is saved only once it has answered, and so lacks them."""
    messages, is_lone = [], seat.holder is None and scope.host.is_past_format_1
    for send, said in scope.messages_of_waiting_turn(seat, or_cut_off=is_lone):
        source = send.get("author", send["agent"].rpartition("/")[2])
        if isinstance(content := said.get("content"), list):
            content = "\n".join(part for part in content if isinstance(part, str))
        messages.append(TextMessage(id=send["ref"], source=source, content=as_text(content)))
        scope.host.sends[_key(messages[-1])] = send  # it is no news, even if only its text is left
    return messages


def dead_end(scope: Scope, handoff: Any) -> None:
    scope.dead_end(_key(handoff))


def placeholder(host: Any, source: str) -> Any:
    """A team insists on an answer from an agent that was stopped. This one is taken out again afterwards."""
    message = StopMessage(content=str(Halted()), source=source)
    host.placeholders.add(message.id)
    return message
