"""Tells a message that comes again, when a conversation is loaded or a step is made anew, from a new one."""

from __future__ import annotations

from collections import Counter, defaultdict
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


@dataclass(slots=True)
class _Round:
    """An agent's results, and its sends up to its next. Those of an earlier try are `expected`."""

    results: list[Event] = field(default_factory=list)
    sends: list[Event] = field(default_factory=list)
    expected: list[Event] = field(default_factory=list)


class Repeats:
    def __init__(self) -> None:
        self._rounds: defaultdict[str | None, list[_Round]] = defaultdict(list)
        self._calls: dict[int, Event] = {}  # those under way
        self._goes_over_a_step: dict[str | None, bool] = {}  # whether it is given its earlier answers
        self._last_resume = 0
        self._said: list[Event] = []
        self._by_gist: defaultdict[str, list[Event]] = defaultdict(list)  # filled only once that is needed
        self._indexed = 0
        self._loaded: Counter[str] = Counter()  # since the last chat

    def add(self, event: Event) -> Event | None:
        """Give it each in order. For a send that repeats another, it gives the first."""
        if event.kind in CALLS:
            self._calls[event.seq] = event
        elif event.kind == "result" and (call := self._calls.pop(event.details["of"], None)):
            self._add_result(call, event)
        elif event.kind in ("resume", "chat_start"):
            self._loaded.clear()
            self._last_resume = event.seq if event.kind == "resume" else self._last_resume
        elif event.kind == "send" and event.message is not None and not event.details.get("relay"):
            is_loaded = event.details.get("restored") and "via" not in event.details
            if first := self._loaded_again(event) if is_loaded else self._made_again(event):
                return first
            self._said.append(event)
        return None

    def _add_result(self, call: Event, result: Event) -> None:
        rounds = self._rounds[result.agent]
        is_given = "remembered" in result.details or "not_run" in call.details
        if call.kind == "model" or not is_given:  # what has really run again must show again
            self._goes_over_a_step[result.agent] = is_given
        if not rounds or rounds[-1].sends or rounds[-1].results[-1].seq < self._last_resume:
            rounds.append(_Round())
        rounds[-1].expected = []
        if self._goes_over_a_step.get(result.agent):
            earlier = (one for one in reversed(rounds[:-1]) if one.results[0].seq < self._last_resume)
            alike = (one for one in earlier if any(each.data == result.data for each in one.results))
            rounds[-1].expected = (same := next(alike, _Round())).sends or same.expected
        rounds[-1].results.append(result)

    def _made_again(self, send: Event) -> Event | None:
        rounds = self._rounds.get(send.agent)
        if not (rounds and "reply" in send.details and send.details.get("via") == "publish"):
            return None
        latest = rounds[-1]
        due = latest.expected[len(latest.sends) :][:1] if latest.results[0].seq > self._last_resume else []
        first = next((one for one in due if one.message == send.message), None)
        latest.sends.append(first or send)
        return first

    def _loaded_again(self, send: Event) -> Event | None:
        """The last of those that a group is given opens a chat, and is new unless it was the last before."""
        gist = repr(gist_of(send.message))
        if send.chat_id:
            return next((one for one in self._said[-1:] if repr(gist_of(one.message)) == gist), None)
        for event in self._said[self._indexed :]:
            self._by_gist[repr(gist_of(event.message))].append(event)
        self._indexed, times = len(self._said), self._loaded[gist]
        self._loaded[gist] += 1
        return next(iter(self._by_gist[gist][times:]), None)
