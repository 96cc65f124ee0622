"""A finished chat or pattern, told in a few lines, from the run's own log."""

from __future__ import annotations

import textwrap

from ..log.reader import Log
from ..protocol.errors import LamportError
from ..protocol.events import description
from ..protocol.messages import as_text
from ..protocol.records.base import Event, listed
from .quoting import quoted

_WIDTH = 400
_LEFT_OUT = "[a private item]"


def _brief(text: str) -> str:
    plain = " ".join(text.split())
    return plain if len(plain) <= _WIDTH else textwrap.wrap(plain[: 2 * _WIDTH], _WIDTH)[0] + "…"


def told(log: Log, chat: str | None, around: str | None, outcome: str | None, lessons: list[str]) -> str:
    """Without a `chat`, it is the last that ended directly within `around`."""
    parents = {
        event.chat_id: event.details.get("parent") for event in log.events if event.kind == "chat_start"
    }
    ends = [event for event in log.events if event.kind == "chat_end"]
    ends = [end for end in ends if (end.chat_id == chat if chat else parents.get(end.chat_id) == around)]
    if not ends:
        raise LamportError(f"this run has no finished chat{f' {chat!r}' if chat else ''} to remember")
    end = ends[-1]
    own = [event for event in log.events if event.chat_id == end.chat_id]
    is_pattern = any(event.kind == "pattern" for event in own)
    task, names, last_words = _of_a_pattern(log, own) if is_pattern else _of_a_chat(log, end)
    verdict = next((event for event in own if event.kind == "outcome"), end)
    for text in _restricted(log):
        task, last_words = (
            said.replace(quoted(text), _LEFT_OUT).replace(text, _LEFT_OUT) for said in (task, last_words)
        )
    lines = [
        f"Task: {_brief(task)}",
        f"Participants: {listed(dict.fromkeys(name for name in names if not name.startswith('(')))}",
        f"Outcome: {outcome or _brief(last_words)} ({_brief(description(verdict).partition(': ')[2])})",
        *(f"Lesson: {lesson}" for lesson in lessons),
    ]
    return "\n".join(lines)


def _restricted(log: Log) -> list[str]:
    """The texts of items that not everybody may read, and that a chat may have repeated."""
    uses = (event.details for event in log.events if event.kind in ("recall", "memory_write"))
    pairs = (pair for use in uses for pair in zip(use["items"], use.get("texts", ()), strict=False))
    return sorted(
        {texts[0] for item, texts in pairs if item["readers"] and texts[0]},
        key=lambda text: (-len(text), text),
    )


def _of_a_chat(log: Log, end: Event) -> tuple[str, list[str], str]:
    messages = log.messages(end.chat_id)
    said = [
        text
        for message in messages
        if (text := as_text(message.get("content")).removesuffix("TERMINATE").strip())
    ]
    names = [message["name"] for message in messages if "name" in message and message["role"] != "function"]
    return said[0] if said else "", names, said[-1] if said[1:] else ""


def _of_a_pattern(log: Log, own: list[Event]) -> tuple[str, list[str], str]:
    began = next(event for event in own if event.kind == "pattern")
    ended = next((event.details for event in own if event.kind == "outcome"), {})
    usable = [
        event
        for event in log.events
        if event.kind == "answer"
        and event.details["piece"] == began.details["piece"]
        and "error" not in event.details
    ]
    best = [("draft", ended.get("best")), ("proposal", ended.get("best")), ("answer", 1)]
    words = [as_text(each.data) for each in usable if (each.details["what"], each.details["number"]) in best]
    words += [description(each).partition("\n")[2] for each in usable if each.details["what"] == "review"]
    names = [log.agents.get(name, name) for role in began.details["roles"].values() for name in role]
    return as_text(began.data["task"]), names, " ".join(words)
