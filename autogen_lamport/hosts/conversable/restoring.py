"""Puts histories from a log into real agents, as soon as both sides of each are attached."""

from __future__ import annotations

import copy
import warnings
from typing import TYPE_CHECKING, Any

from ...log.rebuilding import HistoryKey
from ...protocol.messages import NO_TOOLS, Message, tool_parts
from ...protocol.rules.corrections import open_calls
from ...run.resuming import Broadcast
from .host import group_of, histories_of, is_stand_in
from .member import Member, member_of

if TYPE_CHECKING:
    from .session import Session


class Restorer:
    def __init__(self, session: Session) -> None:
        self._session = session
        # By a name that is not yet attached.
        self._waiting: dict[str, dict[HistoryKey, tuple[list[Message], bool]]] = {}
        self._resumed: set[HistoryKey] = set()
        self._broadcasts: dict[str, Broadcast] = {}

    def offer_resumed(self, replace: bool) -> None:
        if resumption := self._session.recorder.resumption:
            self._broadcasts = {receiver: each for (_, receiver), each in resumption.broadcasts.items()}
            for key, history in resumption.take_histories().items():
                self._offer(key, history, replace)
                if replace:
                    self._resumed.add(key)

    def apply(self, histories: dict[HistoryKey, list[Message]]) -> None:
        """For those of a chat within a tool, which a replay does not run."""
        for key, history in histories.items():
            self._offer(key, history, True)

    def attached(self, name: str) -> None:
        for key, (history, replace) in self._waiting.pop(name, {}).items():
            self._offer(key, history, replace)

    def _offer(self, key: HistoryKey, history: list[Message], replace: bool) -> None:
        names = [name for name in key if name is not None]
        agents = [self._session.agent_named(names[0]), *map(self._session.peer_named, names[1:])]
        vacant = () if replace else self._session.recorder.roster.vacant
        missing = [name for name, agent in zip(names, agents, strict=True) if agent is None or name in vacant]
        # A manager that is still being built has no group yet, and is offered this again at its first chat.
        if missing or (key[1] is None and not group_of(agents[0])):
            self._waiting.setdefault((missing or names)[0], {})[key] = history, replace
            return
        if member := member_of(agents[0]):
            member.histories.assume(key[1], copy.deepcopy(history))
        if not (history or replace):
            return
        real = group_of(agents[0]).messages if key[1] is None else histories_of(agents[0])[agents[1]]
        if replace or not real:  # what the program has loaded itself is not ours to throw away
            real[:] = copy.deepcopy(history)
            if is_stand_in(agents[-1]):  # the log has only the other side of its history
                histories_of(agents[1])[agents[0]][:] = map(_from_the_other_side, copy.deepcopy(history))
            if not replace:
                self._resumed.add(key)

    def finish_broadcast(self, manager: Member) -> None:
        """A crash in mid-broadcast leaves some members without the group's last message."""
        group = group_of(manager.agent)
        broadcast = self._broadcasts.pop(manager.name, None) if group else None
        author = broadcast and self._session.peer_named(broadcast.author)
        if not broadcast or author is None or (manager.name, broadcast.author) not in self._resumed:
            return
        if not broadcast.in_group:
            group.append(copy.deepcopy(broadcast.entry), author)
        for agent in group.agents:
            if group.messages and self._session.recorder.roster.find(agent) not in broadcast.reached:
                manager.agent.send(group.messages[-1], agent, request_reply=False, silent=True)

    def warn_if_spoilt(
        self, sender: str, recipient: str, clear_history: object, history: list[Any], opener: Any
    ) -> None:
        """For the first chat that goes on from a restored history."""
        keys: set[HistoryKey] = {(sender, recipient), (recipient, sender), (recipient, None)}
        if not keys & self._resumed:
            return
        whose = f"the history of {sender} and {recipient} that resume=True restored"
        is_about_tools = isinstance(opener, dict) and tool_parts(opener) is not NO_TOOLS
        if clear_history:
            text = f"initiate_chat clears {whose}: pass clear_history=False to go on from it"
            warnings.warn(text, RuntimeWarning, stacklevel=6)
        elif open_calls(history[-1:]) and not is_about_tools:
            text = f"{whose} ends in a tool call, and providers answer anything but its result with a 400: "
            text += "open the chat with the executor's generate_reply()"
            warnings.warn(text, RuntimeWarning, stacklevel=6)
        self._resumed -= keys


def _from_the_other_side(entry: Message) -> Message:
    if entry.get("tool_calls") or entry.get("function_call"):
        return entry
    return entry | {"role": {"user": "assistant", "assistant": "user"}.get(entry["role"], entry["role"])}
