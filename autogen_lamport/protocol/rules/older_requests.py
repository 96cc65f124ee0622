"""What a log from before `repair=` does not say of its requests, worked out from its other records.

A later writer looks at the real history and the real client, and puts both answers in the request's record.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any

from ..lists import patched
from ..messages import NO_TOOLS, CallKey, tool_parts
from ..records.base import Record
from ..shapes.agentchat import MODEL_ROLES, as_chat_message
from .pairing import Outline, outline, paired

_MOST_MESSAGES = 1_000_000
_PUBLISHED = (None, False)  # all that an agent has said to its team, which its context holds too


class OlderRequests:
    def __init__(self, outline_of: Callable[[Record], Outline]) -> None:
        self._outline_of = outline_of
        self._lists: defaultdict[str, dict[Hashable, list[Outline]]] = defaultdict(dict)  # by their owner
        self._in_a_context: dict[int, Outline] = {}  # the bodies that are AgentChat's calls and results
        self._of_responses: set[int] = set()  # those that only the Responses API gives
        self._on_responses: set[str] = set()

    def learn(self, number: int, body: Record) -> None:
        state = body.get("client")
        if {"id", "tool_calls"} <= body.keys() or (
            isinstance(state, dict) and any(key.endswith("response_id") for key in state)
        ):
            self._of_responses.add(number)
        elif str(body.get("type")) in MODEL_ROLES:
            message = as_chat_message(body) or {}
            if (parts := tool_parts(message)) is not NO_TOOLS:
                self._in_a_context[number] = outline(message["role"], parts)

    def add(self, record: Record, send: Record | None) -> None:
        """`send` is that of a receive."""
        kind = record["kind"]
        if kind == "history":
            name = record["peer"], "group" in record
            self._patch(record["owner"], name, record["pieces"], self._outline_of)
        elif kind == "saved_state":
            for key, pieces in record["lists"].items():
                self._patch(record["owner"], key, pieces, self._outline_in_a_state)
        elif kind == "result" and not self._of_responses.isdisjoint((record["body"], record.get("effects"))):
            self._on_responses.add(record["agent"])
        elif kind == "send" or (kind == "receive" and "via" not in record):
            holder = record if "body" in record else send or {}
            if "body" in holder and record.get("via", "publish") == "publish":
                history = self._lists[record["agent"]].setdefault((record["peer"], False), [])
                history.append(self._outline_of(holder))

    def _outline_in_a_state(self, piece: Record) -> Outline:
        return self._in_a_context.get(piece["body"], Outline("user"))

    def _patch(
        self, owner: str, name: Hashable, pieces: list[Any], read: Callable[[Record], Outline]
    ) -> None:
        items = [read(piece) if type(piece) is dict else slice(*piece) for piece in pieces]
        old = self._lists[owner].get(name, [])
        if items[:1] == [slice(0, len(old))] and not any(isinstance(item, slice) for item in items[1:]):
            items = items[1:]
            self._lists[owner].setdefault(name, old).extend(patched(old, items))
        else:
            self._lists[owner][name] = patched(old, items)[:_MOST_MESSAGES]

    def rules_for(self, request: Record) -> str:
        return "responses-client-continued" if request["agent"] in self._on_responses else ""

    def is_faulty_in_history(self, request: Record, key: CallKey) -> bool | None:
        """None if no history of the agent, or state of its team, holds the call or its result."""
        verdict = None
        for owner in {request["agent"], request["agent"].partition("/")[0]}:
            for name, history in self._lists[owner].items():
                pairing = paired(history)
                faults = (fault for fault in pairing.faults if fault.part.key == key)
                if any(name == _PUBLISHED or not fault.is_pending_in(history) for fault in faults):
                    return True
                verdict = False if any(call.key == key for call in pairing.calls) else verdict
        return verdict
