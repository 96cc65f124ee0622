"""The states that teams and agents had before a step of another ran them, where that step was cut off.

Such a one saves its own state as it goes. The step begins anew, and would give it its task a second time.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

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


class EarlierStates:
    def __init__(self) -> None:
        self._chats: dict[str | None, Record] = {}  # for each, the start of the top-level one
        self._turns: dict[int | None, Record] = {}  # the same
        self._of: dict[str, _Earlier] = {}

    def add(self, record: Record, states: Mapping[str, Lists]) -> None:
        """`states` are as they were before this record."""
        kind, chat_id = record["kind"], record.get("chat_id")
        if kind == "chat_start":
            self._chats[chat_id] = self._chats.get(record.get("parent"), record)
        elif kind == "turn" and chat_id in self._chats:
            self._turns[record["seq"]] = self._chats[chat_id]
        elif kind == "resume":
            for earlier in self._of.values():
                earlier.chat_id = None
        elif kind == "chat_end" and "error" not in record:  # a state that is unchanged is not saved again
            self._of = {name: one for name, one in self._of.items() if one.chat_id != chat_id}
        elif kind == "saved_state":
            self._saved(record["owner"], self._turns.get(record.get("within")), states)
        elif kind == "send" and "within" not in record and chat_id in self._chats:  # a new task
            self.forget(self._chats[chat_id]["recipient"])

    def _saved(self, owner: str, chat: Record | None, states: Mapping[str, Lists]) -> None:
        earlier = self._of.pop(owner, None)
        if chat is None:  # A chat that goes on saves its state before the step is made anew, too.
            self._of = {name: one for name, one in self._of.items() if one.runner != owner or not one.chat_id}
            return
        is_the_same = (
            earlier and earlier.runner == chat["recipient"] and earlier.chat_id in (None, chat["chat_id"])
        )
        lists = earlier.lists if earlier and is_the_same else dict(states.get(owner, {}))
        self._of[owner] = _Earlier(lists, chat["recipient"], chat["chat_id"])

    def forget(self, runner: str) -> None:
        self._of = {name: one for name, one in self._of.items() if one.runner != runner}

    def take(self, owner: str, runner: str | None) -> Lists | None:
        """At its first use. None unless that is in the step which is made anew."""
        if (earlier := self._of.pop(owner, None)) is None or earlier.runner != runner:
            return None
        lists = lists_in_use(earlier.lists)
        return None if holds_erased(lists) else lists
