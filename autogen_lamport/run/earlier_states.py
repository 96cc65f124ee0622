"""The states that teams and agents had before a step of another ran them, where that step was cut off.

Such a one saves its own state as it goes. The step begins anew, and would give it its task a second time.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..log.rebuilding import lists_in_use
from ..protocol.messages import Message
from ..protocol.records.base import Record
from ..protocol.values import holds_erased

Lists = dict[str, list[Message]]
Tool = tuple[str, str]  # an agent, and its tool that is an agent or a team


@dataclass(slots=True)
class _Earlier:
    lists: Lists
    runner: str  # the recipient of the top-level chat whose step it is
    chat_id: str | None  # of that chat, and None if its process has ended
    calls: tuple[int, ...]  # of such tools, around its last save
    after: list[tuple[Tool, Lists]] = field(default_factory=list)  # each of those that has finished


class EarlierStates:
    def __init__(self) -> None:
        self._chats: dict[str | None, Record] = {}  # for each, the start of the top-level one
        self._turns: dict[int | None, Record] = {}  # the same, and for each call of an agent that is a tool
        self._calls_around: dict[int | None, tuple[int, ...]] = {}  # of the latter, with itself
        self._tools: dict[int, Tool] = {}
        self._of: dict[str, _Earlier] = {}

    def add(self, record: Record, states: Mapping[str, Lists]) -> None:
        """`states` are as they were before this record."""
        kind, chat_id = record["kind"], record.get("chat_id")
        if kind == "chat_start":
            self._chats[chat_id] = self._chats.get(record.get("parent"), record)
        elif (kind in ("turn", "approval_request") or "transparent" in record) and chat_id in self._chats:
            seq, around = record["seq"], self._calls_around.get(record.get("within"), ())
            if kind == "tool":
                self._tools[seq], around = (record["agent"], record["tool"]), (*around, seq)
            self._turns[seq], self._calls_around[seq] = self._chats[chat_id], around
        elif kind == "result" and record["of"] in self._tools:
            self._finished(record, states)
        elif kind == "resume":
            for earlier in self._of.values():
                earlier.chat_id = None
        elif kind == "chat_end" and "error" not in record:  # a state that is unchanged is not saved again
            self._of = {name: one for name, one in self._of.items() if one.chat_id != chat_id}
        elif kind == "saved_state":
            self._saved(record["owner"], record.get("within"), states)
        elif kind == "send" and "within" not in record and chat_id in self._chats:  # a new task
            self.forget(self._chats[chat_id]["recipient"])

    def _finished(self, result: Record, states: Mapping[str, Lists]) -> None:
        tool = self._tools.pop(result["of"])
        if "remembered" in result:
            self.keep_work_of(tool)
        for owner, earlier in self._of.items():
            if result["of"] in earlier.calls and "error" not in result:
                earlier.after.append((tool, dict(states.get(owner, {}))))

    def keep_work_of(self, tool: Tool) -> None:
        """The step has got that call's recorded result, and so those whom it ran must remember it."""
        for earlier in self._of.values():
            if (at := next((at for at, one in enumerate(earlier.after) if one[0] == tool), None)) is not None:
                earlier.lists, earlier.after = earlier.after[at][1], earlier.after[at + 1 :]

    def _saved(self, owner: str, within: int | None, states: Mapping[str, Lists]) -> None:
        earlier, chat = self._of.pop(owner, None), self._turns.get(within)
        if chat is None:  # A chat that goes on saves its state before the step is made anew, too.
            self._of = {name: one for name, one in self._of.items() if one.runner != owner or not one.chat_id}
            return
        is_the_same = (
            earlier and earlier.runner == chat["recipient"] and earlier.chat_id in (None, chat["chat_id"])
        )
        lists = earlier.lists if earlier and is_the_same else dict(states.get(owner, {}))
        after = earlier.after if earlier and earlier.chat_id == chat["chat_id"] else []
        calls = self._calls_around[within]
        self._of[owner] = _Earlier(lists, chat["recipient"], chat["chat_id"], calls, after)

    def forget(self, runner: str) -> None:
        self._of = {name: one for name, one in self._of.items() if one.runner != runner}

    def take(self, owner: str, runner: str | None) -> Lists | None:
        """At its first use. None unless that is in the step which is made anew."""
        if (earlier := self._of.pop(owner, None)) is None or earlier.runner != runner:
            return None
        lists = lists_in_use(earlier.lists)
        return None if holds_erased(lists) else lists
