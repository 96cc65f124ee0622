"""The states that teams and agents had before a step of another ran them, where that step was cut off.

Such a one saves its own state as it goes. The step begins anew, and would give it its task a second time.
One that is a tool keeps what it did in the calls whose recorded results stand in.
"""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import dataclass, field

from ..log.rebuilding import lists_in_use
from ..protocol.messages import Message
from ..protocol.records.base import Record
from ..protocol.values import holds_erased

Lists = dict[str, list[Message]]


@dataclass(slots=True)
class _Earlier:
    lists: Lists
    runner: str  # the recipient of the top-level chat whose step it is
    chat_id: str | None  # of that chat, and None if its process has ended
    calls: set[int] = field(default_factory=set)  # those that have run it as a tool, or within one
    after: dict[int, Lists] = field(default_factory=dict)  # each of those that has finished


class EarlierStates:
    def __init__(self) -> None:
        self._chats: dict[str | None, Record] = {}  # for each, the start of the top-level one
        self._turns: dict[int | None, Record] = {}  # the same, and for each call of an agent that is a tool
        self._calls_around: dict[int | None, tuple[int, ...]] = {}  # of the latter, with itself
        self._at_work: set[str] = set()  # top-level chats. One that goes on saves its state before that, too.
        self._of: dict[str, _Earlier] = {}

    def add(self, record: Record, states: Mapping[str, Lists]) -> None:
        """`states` are as they were before this record."""
        kind, chat_id, within = record["kind"], record.get("chat_id"), record.get("within")
        top = self._chats.get(chat_id)
        if top and kind in ("model", "tool", "reply"):
            self._at_work.add(top["chat_id"])
        if kind == "chat_start":
            self._chats[chat_id] = self._chats.get(record.get("parent"), record)
            if earlier := self._of.get(record["recipient"]):  # a state that is unchanged is not saved again
                earlier.calls.update(self._calls_around.get(within, ()))
        elif top and (kind in ("turn", "approval_request") or "transparent" in record):
            own = (record["seq"],) if kind == "tool" else ()
            self._turns[record["seq"]] = top
            self._calls_around[record["seq"]] = (*self._calls_around.get(within, ()), *own)
        elif kind == "result":
            for owner, earlier in self._of.items():
                if record["of"] in earlier.calls:
                    earlier.after[record["of"]] = dict(states.get(owner, {}))
        elif kind == "resume":
            self._at_work.clear()
            for earlier in self._of.values():
                earlier.chat_id = None
        elif kind == "chat_end" and "error" not in record:
            self._of = {name: one for name, one in self._of.items() if one.chat_id != chat_id}
            if top and chat_id in self._at_work:
                self.forget(top["recipient"])
            self._at_work.discard(record["chat_id"])
        elif kind == "saved_state":
            self._saved(record["owner"], within, states)
        elif kind == "send" and within is None and top:  # a new task
            self.forget(top["recipient"])

    def _saved(self, owner: str, within: int | None, states: Mapping[str, Lists]) -> None:
        earlier, chat = self._of.pop(owner, None), self._turns.get(within)
        if chat is None:
            if self._of and any(self._chats[one]["recipient"] == owner for one in self._at_work):
                self.forget(owner)
            return
        runner = chat["recipient"]
        if not (earlier and earlier.runner == runner and earlier.chat_id in (None, chat["chat_id"])):
            earlier = _Earlier(dict(states.get(owner, {})), runner, None)
        earlier.chat_id = chat["chat_id"]
        earlier.calls.update(self._calls_around[within])
        self._of[owner] = earlier

    def keep_work_of(self, calls: Container[int]) -> None:
        """Their recorded results will stand in, and so those whom they ran must remember them."""
        for earlier in self._of.values():
            kept = [lists for call, lists in earlier.after.items() if call in calls]
            earlier.lists = kept[-1] if kept else earlier.lists

    def forget(self, runner: str) -> None:
        self._of = {name: one for name, one in self._of.items() if one.runner != runner}

    def take(self, owner: str, runner: str | None) -> Lists | None:
        """At its first use. None unless that is in the step which is made anew."""
        if (earlier := self._of.pop(owner, None)) is None or earlier.runner != runner:
            return None
        lists = lists_in_use(earlier.lists)
        return None if holds_erased(lists) else lists
