"""Watches an agent's reply functions without wrapping them.

Hosts and users compare those functions by identity (`exclude=`, `replace_reply_func`) and by name.
So it is the list's entries that are replaced, by dicts that notice what the host's loop reads:
the function, then its trigger, and its config only in order to call it.
"""

from __future__ import annotations

from typing import Any

from ...protocol.values import safe_name
from ..port import ReplyChain, ReplyFunction, current_scope
from .internals import Agent
from .member import Member


class Link(dict[str, Any]):
    def __init__(self, agent: Agent, entry: dict[str, Any]) -> None:
        super().__init__(entry)
        self.agent = agent
        self.entry = entry
        self._start_counting()

    def _start_counting(self) -> None:
        self.function = function = self.entry["reply_func"]
        named = getattr(function, "func", function)  # a partial
        self.name = safe_name(getattr(named, "__name__", type(named).__name__))
        package = (getattr(named, "__module__", None) or "").partition(".")[0]
        self.is_users = package not in ("autogen", "autogen_lamport") or "nested_chats" in self.name
        self.key = object()  # of its tally in each run

    def __getitem__(self, key: str) -> Any:
        if (scope := current_scope()) and (turn := scope.turn) and turn.agent is self.agent:
            if key == "reply_func":
                turn.visited = self
                if turn.in_place_of and not self.is_users:
                    return turn.in_place_of.get(self.function, self.function)
            elif key == "trigger":
                turn.considered = self
            elif key == "config" and turn.considered is self:
                turn.asked, turn.considered, turn.origin = self, None, None
                turn.tallies[self.key].asked += 1
        return dict.__getitem__(self, key)

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        self.entry[key] = value
        if key == "reply_func":
            self._start_counting()


def watch(agent: Agent) -> None:
    entries = agent._reply_func_list
    for index, entry in enumerate(entries):
        if type(entry) is not Link or entry.agent is not agent:
            entries[index] = Link(agent, entry)


def unwatched(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    for entry in entries:
        if isinstance(entry, Link):
            entry.entry.update(entry.items())  # `update` on the link goes past `__setitem__`
    return [entry.entry if isinstance(entry, Link) else entry for entry in entries]


def credit(member: Member, answerer: Link, sender: Agent | None) -> int | None:
    """Counts an answer, and gives the position that it came from."""
    member.tallies[answerer.key].answered += 1
    position = None
    for index, link in enumerate(member.agent._reply_func_list):
        if link is answerer:
            position = index
        elif (
            position and isinstance(link, Link) and link.is_users and _may_match(link.get("trigger"), sender)
        ):
            member.tallies[link.key].beaten_by[answerer.name] = None
    return position


def _may_match(trigger: Any, sender: Agent | None) -> bool:
    """Never calls a trigger, which would be a change to the chat."""
    if isinstance(trigger, list):
        return any(_may_match(each, sender) for each in trigger)
    if isinstance(trigger, type):
        return isinstance(sender, trigger)
    if isinstance(trigger, str):
        return trigger == getattr(sender, "name", None)
    return trigger is sender or callable(trigger)


def describe_chain(member: Member) -> ReplyChain:
    watch(agent := member.agent)
    return ReplyChain(
        ReplyFunction(
            position,
            link.name,
            _describe_trigger(link.get("trigger")),
            tally.asked,
            tally.answered,
            () if tally.asked else tuple(tally.beaten_by),
        )
        for position, link in enumerate(agent._reply_func_list)
        for tally in [member.tallies[link.key]]
    )


def _describe_trigger(trigger: Any) -> str:
    if isinstance(trigger, list):
        return f"[{', '.join(map(_describe_trigger, trigger))}]"
    if trigger is None or isinstance(trigger, str):
        return repr(trigger)
    return str(getattr(trigger, "__name__", None) or getattr(trigger, "name", type(trigger).__name__))
