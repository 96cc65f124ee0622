"""Lists of messages, in a host's or a provider's shape."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from ...protocol.messages import ROLES, Message
from ...protocol.rules.saved_histories import UNJUDGED
from ...protocol.shapes.agent_framework import AgentFramework
from ...protocol.shapes.agentchat import AgentChat
from ...protocol.shapes.base import Shape
from ...protocol.shapes.detect import OF_PROVIDERS
from ...protocol.shapes.objects import plain
from . import ag2_events, sessions
from .found import Found, NoChat, Said, Unreadable, seconds_of
from .values import Value
from .wrappers import History, fields_of, histories_in, is_message, may_hold_messages

_NOTHING_KNOWN = (
    "it is not an autogen-lamport log, nor a chat history, console transcript, runtime log or event table"
)
_AGENTCHAT = AgentChat([], {})
# As in Magentic-One's "Orchestrator (thought)" and "Orchestrator (-> WebSurfer)".
_SPEAKER = re.compile(r"(.+?)(?: \((?:-> *(.+)|.*)\))?")


def found_in(values: Sequence[Value]) -> Found:
    if events := ag2_events.from_records(values):
        return events
    found, histories = Found("messages"), histories_in([each.value for each in values])
    for number, history in enumerate(histories):
        shape = history.shape()
        if history.is_copy and history.first_unread(shape) is None and not history.faults():
            continue
        if history.is_studios or isinstance(shape, OF_PROVIDERS):
            found.format = "AutoGen Studio rows" if history.is_studios else f"{shape.name} messages"
        is_json_lines = history.path == () and not history.is_studios
        _add(found, history, shape, number, [each.line for each in values] if is_json_lines else ())
    if all(history.path for history in histories):
        unused = len(values) - len({history.path[0] for history in histories})
        found.skipped, found.unread_entries = found.skipped + unused, found.unread_entries + unused
    if checkpoints := list(sessions.checkpoints_in([each.value for each in values])):
        _count_pickles(found, sessions.pickles_in(checkpoints))
    if not found.said:
        if values and all(sessions.is_kept_by_a_server(fields_of(each.value)) for each in values):
            return Found("Agent Framework session whose server keeps the messages")
        if any(sessions.is_an_empty_session(fields_of(each.value)) for each in values):
            raise NoChat("this session holds no messages: if a history provider stores them, give its file")
        is_empty = any(not each.value for each in values)
        raise NoChat("it holds no messages, in JSON or as a printed value" if is_empty else _NOTHING_KNOWN)
    return found


def found_in_memory(chat: Any) -> Found:
    """A `ChatResult`, `GroupChat`, manager, `TaskResult` or state, or a list or dict of messages."""
    value = getattr(chat, "groupchat", chat)
    if not may_hold_messages(value):
        raise Unreadable("it is not a path, a Log, a finished chat or a list of messages")
    return found_in([Value(value, 0)])


def _count_pickles(found: Found, pickles: sessions.Pickles) -> None:
    if not found.said:
        raise Unreadable(
            "it is a checkpoint of Agent Framework in which no agent's session holds a message, and its "
            "pickles are never loaded. If nobody had spoken yet, give a later checkpoint. If a server keeps "
            "the messages, or the agents are within executors or nested workflows, record with attach()"
        )
    found.skipped += pickles.copies + pickles.others
    if any(pickles):
        found.format = "Agent Framework checkpoint without its pickled messages"
    if count := pickles.others:
        found.pickled = (
            f"pending messages or other state are in {count} pickle{'s' * (count > 1)}, "
            "and a pickle is never loaded"
        )


def _add(found: Found, history: History, shape: Shape, number: int, lines: Sequence[int]) -> None:
    unread = history.first_unread(shape)
    if unread is not None and not found.unread:
        found.unread = (
            f"entry {unread + 1}{history.of_chat} holds a tool call or a result in a form that is not read, "
            "such as a whole response or an object that was saved with str()"
        )
    is_judged = unread is None and not history.is_a_response()
    for index, message in enumerate(map(plain, history.entries)):
        if not is_message(message):
            found.unread_entries += 1
            sayings = []
        elif AgentChat.claims(message) or (isinstance(shape, AgentChat) and "role" not in message):
            sayings = list(filter(None, [said_in_agentchat(message)]))
        else:
            sayings = list(
                map(_said, shape.to_chat(message) if isinstance(shape, OF_PROVIDERS) else [message])
            )
        found.skipped += not sayings
        for said in sayings:
            if isinstance(shape, AgentFramework) and isinstance(author := message.get("author_name"), str):
                said.sender = author or None  # of a result too
            said.chat, said.thread = history.name, repr((number, said.thread)) if is_judged else UNJUDGED
            said.number, said.line = index + 1, lines[index] if lines else None
            said.relay, said.rules = history.is_copy, shape.rules
            found.said.append(said)


def said_in_agentchat(dumped: Message) -> Said | None:
    source = dumped.get("source")
    sender, time = (
        source if source and isinstance(source, str) else None,
        seconds_of(dumped.get("created_at")),
    )
    sayings = (
        Said(each, sender, thread=_AGENTCHAT.thread_of(dumped), time=time)
        for each in _AGENTCHAT.to_chat(dumped)
    )
    return next(sayings, None)


def _said(message: Message) -> Said:
    role, name = message.get("role"), message.get("name")
    # The name in a result is the tool's, except where a group has written its speaker there.
    names_a_tool = role == "function" or (role == "tool" and "tool_responses" not in message)
    if name and isinstance(name, str):
        return Said(message, None if names_a_tool else name)
    if isinstance(role, str) and role not in ROLES and (speaker := _SPEAKER.fullmatch(role.strip())):
        return Said(message, speaker[1], speaker[2])
    return Said(message)
