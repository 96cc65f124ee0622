"""Which events a fork can replace, and what it then replaces: a call's result, or else the message itself."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ..protocol.messages import Message, result_key, tool_parts, tool_responses
from ..protocol.records.base import Event

_RESULTS = {"model": "model reply", "tool": "result of", "code": "code output", "human": "typed answer"}
_SAID_BEFORE = frozenset({"relay", "restored", "bus", "after", "stands_for"})
_NEAREST = 2


class Target(NamedTuple):
    seq: int  # of a `result` or a `send`
    what: str


class Edits:
    """`targets` has each number that an edit may give. A message that only repeats a result stands for it."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.targets: dict[int, Target] = {}
        self.results_in: dict[int, list[int | None]] = {}  # for each of a message's tool results
        self._known_by_another: set[int] = set()
        self._calls: dict[int, Event] = {}
        self._last_results: dict[tuple[str | None, str | None], tuple[Event, Event]] = {}
        self._unsent: dict[tuple[str | None, str | None], list[int]] = {}  # by agent and call ID
        self._last_sends: dict[tuple[str | None, int | None], Event] = {}
        for event in events:
            self.add(event)

    def nearest(self, seq: int) -> list[int]:
        shown = sorted(self.targets.keys() - self._known_by_another)
        return [one for one in shown if one < seq][-_NEAREST:] + [one for one in shown if one > seq][
            :_NEAREST
        ]

    def add(self, event: Event) -> None:
        kind, details = event.kind, event.details
        if kind in _RESULTS:
            self._calls[event.seq] = event
        elif kind == "result" and (call := self._calls.pop(details["of"], None)):
            self._take_result(call, event)
        elif kind == "send" and event.message is not None:
            self._take_send(event, event.message)
        elif kind == "receive":
            self._last_sends.pop((event.agent, details.get("within")), None)
        elif kind == "local" and event.label == "reply":
            self._last_results.pop((event.chat_id, event.agent), None)
        elif kind == "answer":
            self._stand_for_last_result(event, {"content": event.data})

    def _take_result(self, call: Event, result: Event) -> None:
        if call.kind == "human" and (result.data is None or "verdict" in result.details):
            return  # a choice from a list
        what = " ".join(filter(None, [f"{call.agent}'s", _RESULTS[call.kind], call.details.get("tool")]))
        self.targets[call.seq] = self.targets[result.seq] = Target(result.seq, what)
        self._known_by_another.add(call.seq)
        self._last_results[result.chat_id, result.agent] = call, result
        if call.kind == "tool":
            self._unsent.setdefault((call.agent, call.details.get("call_id")), []).append(result.seq)

    def _take_send(self, send: Event, message: Message) -> None:
        details, place = send.details, (send.agent, send.details.get("within"))
        earlier = self._last_sends.pop(place, None)
        if earlier and _is_replaced_too_late(earlier, send):
            del self.targets[earlier.seq]
        if not _SAID_BEFORE.isdisjoint(details) or details.get("via") not in (None, "publish", "gate"):
            return
        if responses := tool_responses(message):
            results = self.results_in[send.seq] = self._results_for(send.agent, responses)
            if len(results) == 1 and results[0]:
                self._stand_for(results[0], send)
        elif not self._stand_for_last_result(send, message) and _is_text(message, details.get("via")):
            self.targets[send.seq] = Target(send.seq, f"{send.agent}'s message")
            self._last_sends[place] = send

    def _results_for(self, agent: str | None, responses: list[Any]) -> list[int | None]:
        """An ID may have been used before, and even twice in one message."""
        ids = [None if key.legacy else key.id for key in map(result_key, responses)]
        latest = {each: self._unsent.pop((agent, each), [])[-count:] for each, count in Counter(ids).items()}
        return [latest[each].pop(0) if latest[each] else None for each in ids]

    def _stand_for_last_result(self, event: Event, message: Message) -> bool:
        last = self._last_results.get((event.chat_id, event.agent))
        if not (last and _repeats(message, *last)):
            return False
        self._stand_for(last[1].seq, event)
        return True

    def _stand_for(self, result: int, event: Event) -> None:
        self.targets[event.seq] = self.targets[result]
        self._known_by_another.add(result)


def _is_replaced_too_late(earlier: Event, send: Event) -> bool:
    """A manager's own words go to each member, and an agent has kept what it publishes in mid-turn."""
    if "relay" in send.details:
        return (earlier.message or {}).get("content") == (send.message or {}).get("content")
    return "via" in earlier.details and "reply" in earlier.details


def _is_text(message: Message, via: str | None) -> bool:
    """And on its way, where one that is handed to an agent is the caller's own."""
    if tool_parts(message).calls:
        return via is None
    content = message.get("content")
    return via != "gate" and (isinstance(content, str) or (isinstance(content, list) and bool(content)))


def _repeats(message: Message, call: Event, result: Event) -> bool:
    if "error" in result.details:
        return False
    value = result.data
    if call.kind == "model" and isinstance(value, Mapping) and value.get("choices"):
        value = value["choices"][0]
    said = value if isinstance(value, Mapping) else {"content": value}
    if tool_parts(message).calls:
        return call.kind == "model" and bool(tool_parts(said).calls)
    is_parsed = call.kind == "model" and isinstance(message.get("content"), Mapping)  # structured output
    is_output = call.kind == "code" and message.get("content") is None  # an event that only holds the result
    return is_parsed or is_output or message.get("content") == said.get("content")
