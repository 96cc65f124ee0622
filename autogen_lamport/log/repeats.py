"""Tells a message that comes again, when a group is loaded or a step is made anew, from a new one.

Equal words prove nothing, so each must also have the same place. In doubt a message is new.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from ..protocol.messages import Message, as_text
from ..protocol.records.base import Event
from ..protocol.records.kinds import CALLS


def gist_of(message: Message | None) -> Any:
    """What stays the same when a group passes a message on."""
    return message and (
        message.get("tool_calls") or message.get("function_call") or as_text(message.get("content"))
    )


def is_an_earlier_answer(call: Event, result: Event) -> bool:
    """A person's is `remembered` by the agent instead."""
    return "remembered" in result.details and call.kind != "human"


class Repeats:
    def __init__(self) -> None:
        self._groups, self._steps = _Groups(), _Steps()

    def add(self, event: Event) -> Event | None:
        """Give it each in order. For a send that repeats another, it gives the first."""
        if event.kind == "send" and (event.message is None or event.details.get("relay")):
            return None
        return self._groups.add(event) or self._steps.add(event)


class _Groups:
    """What a manager is given repeats its group's messages for as long as it begins as they do."""

    def __init__(self) -> None:
        self._messages: defaultdict[str | None, list[Event]] = defaultdict(list)  # by the chat's recipient
        self._recipients: dict[str | None, str] = {}
        self._loaded: list[Event] = []
        self._earlier: list[Event] = []  # empty once the two have parted

    def add(self, event: Event) -> Event | None:
        if event.kind == "resume":
            self._loaded = []
        elif event.kind == "chat_start":
            recipient = self._recipients[event.chat_id] = event.details["recipient"]
            self._earlier = self._earlier[len(self._loaded) :] if self._loaded else []
            if self._loaded:
                self._messages[recipient], self._loaded = self._loaded, []
        elif event.kind == "send" and "via" not in event.details:
            return self._in_a_chat(event) if event.chat_id else self._load(event)
        return None

    def _load(self, send: Event) -> Event | None:
        if not send.details.get("restored"):
            return None
        if not (at := len(self._loaded)):
            known = (self._messages.get(name) for name in (send.peer, send.agent))
            self._earlier = next((one for one in known if one and _are_alike(one[0], send)), [])
        first = next((one for one in self._earlier[at : at + 1] if _are_alike(one, send)), None)
        self._earlier = self._earlier if first else []
        self._loaded.append(first or send)
        return first

    def _in_a_chat(self, send: Event) -> Event | None:
        """The last of those that a group is given opens its chat."""
        rest, self._earlier = self._earlier, []
        first = (
            rest[0] if send.details.get("restored") and len(rest) == 1 and _are_alike(rest[0], send) else None
        )
        if send.peer == self._recipients.get(send.chat_id):
            self._messages[send.peer].append(first or send)
        return first


def _are_alike(first: Event, second: Event) -> bool:
    def said(send: Event) -> tuple[Any, ...]:
        message = send.message or {}
        pictures = content if isinstance(content := message.get("content"), list) else None
        return message.get("name", send.agent), gist_of(message), pictures

    return said(first) == said(second)


@dataclass(slots=True)
class _Answer:
    """A model's, with the sends that have followed it, and those that have followed its tools."""

    data: Any
    last_turn: int | None  # in which it was given
    said: list[Event] = field(default_factory=list)
    results: list[Event] = field(default_factory=list)


@dataclass(slots=True)
class _Place:
    answer: _Answer
    sends: list[Event]  # one of its two lists
    is_given_again: bool  # and nothing has really run since
    count: int = 0


class _Steps:
    def __init__(self) -> None:
        self._calls: dict[int, Event] = {}  # those under way
        self._answers: defaultdict[str | None, dict[int | None, list[_Answer]]] = defaultdict(dict)  # by turn
        self._places: dict[str | None, _Place] = {}  # of each agent

    def add(self, event: Event) -> Event | None:
        if event.kind in CALLS:
            self._calls[event.seq] = event
        elif event.kind == "result" and (call := self._calls.pop(event.details["of"], None)):
            self._add_result(call, event)
        elif event.kind == "turn":
            self._places.pop(event.agent, None)
        elif event.kind == "send" and event.details.get("via") == "publish" and "reply" in event.details:
            return self._add_send(event)
        return None

    def _add_result(self, call: Event, result: Event) -> None:
        is_given, turn = is_an_earlier_answer(call, result), call.details.get("within")
        if call.kind == "model":
            answers = self._answers[result.agent]
            earlier = (one for each in reversed(answers.values()) for one in each if one.last_turn != turn)
            alike = (one for one in earlier if one.data == result.data)
            if (answer := next(alike, None) if is_given else None) is None:
                answers.setdefault(turn, []).append(answer := _Answer(result.data, turn))
            answer.last_turn = turn
            self._places[result.agent] = _Place(answer, answer.said, is_given)
        elif place := self._places.get(result.agent):
            place.is_given_again &= is_given or "not_run" in call.details
            if place.sends is not place.answer.results:
                place.sends, place.count = place.answer.results, 0

    def _add_send(self, send: Event) -> Event | None:
        if (place := self._places.get(send.agent)) is None:
            return None
        place.count += 1
        if place.count > len(place.sends):
            place.sends.append(send)
            return None
        first = place.sends[place.count - 1]
        return first if place.is_given_again and first.message == send.message else None
