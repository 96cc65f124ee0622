"""A host whose agents keep a history for each peer. The log follows those, and can put them back."""

from __future__ import annotations

import copy
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from types import FrameType
from typing import Any

from ..log.compare import own_name
from ..log.rebuilding import HistoryKey
from ..protocol.messages import Message
from ..protocol.records.base import Record
from ..protocol.rules.corrections import Evidence
from ..protocol.rules.tool_calls import OpenCall
from ..protocol.values import safe_name
from .histories import Histories
from .host import Host, Seat
from .place import Chat
from .recorder import Recorder
from .shared_histories import Use, in_a_chat, is_another_conversations, is_with_a_namesake, may_restore

STANDS_IN = "_lamport_stands_in"  # on a stand-in for an agent of another process: its `Host`
REMEMBERED_DELIVERIES = 256  # one side of the longest two-agent chat that fits on the stack


def is_stand_in(agent: object) -> bool:
    return STANDS_IN in getattr(agent, "__dict__", ())


@dataclass(eq=False, slots=True)
class Sent:
    """A stamp, kept beside its message: a host may drop unknown keys, and shows known ones to the model."""

    record: Record
    message: Any
    kept: Message
    addressee: Any
    position: int
    forwarded: bool = False
    withdrawn: Message | None = None
    intercepted: bool = False  # by the addressee's own code
    frame: FrameType | None = None  # of such a send


class DirectSeat(Seat):
    def __init__(self, host: Host, agent: Any, name: str, holder: Any = None) -> None:
        super().__init__(host, agent, name, holder)
        self.histories = Histories(host.journal, name)
        self.uses: dict[str, Use] = {}  # of its history with each peer
        self.in_flight: list[Sent] = []
        self.delivered: deque[Sent] = deque(maxlen=REMEMBERED_DELIVERIES)

    def forget_unfinished(self) -> None:
        """Its chats were cut off."""
        self.in_flight.clear()


class DirectHost(Host, ABC):
    @abstractmethod
    def can_be_attached(self, agent: object) -> bool: ...

    @abstractmethod
    def histories_of(self, agent: Any) -> dict[Any, list[Any]]:
        """The real ones, by peer. Indexing adds one."""

    @abstractmethod
    def group_of(self, agent: Any) -> Any:
        """A manager's group, with its `agents`, its `messages` and `append(message, speaker)`, or None."""

    @abstractmethod
    def pass_on(self, manager: Any, message: Message, recipient: Any) -> None:
        """Sends it as the manager does in a broadcast."""

    @abstractmethod
    def auto_replies_of(self, agent: Any) -> dict[Any, bool]:
        """The real ones: by peer, whether it answers a `send` that does not say. A chat leaves that on."""

    @abstractmethod
    def evidence(self, sender: Any, recipient: Any) -> Evidence:
        """The real histories that may hold the tool calls which this sender answers."""

    @abstractmethod
    def find_send(self, seat: Any, origin: Any, message: Any, entry: Message, /) -> Sent:
        """Which of `origin`'s sends is arriving. Nothing else is logged meanwhile."""

    def __init__(self, recorder: Recorder) -> None:
        super().__init__(recorder)
        self._stand_ins: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        self._switched: dict[HistoryKey, bool] = {}  # the auto-replies that are yet to be logged
        self._offer_resumed(replace=False)

    def history(self, agent: Any, peer: Any) -> list[Any]:
        return self.histories_of(agent).get(peer) or []

    def chatting(self, sender: Any, recipient: Any, clears: bool) -> AbstractContextManager[None]:
        """Around a chat, and before the host clears their history. Raises if that is another run's."""
        return in_a_chat(self.seat(sender), self.seat(recipient), clears)

    def own_histories(self, agent: Any) -> list[list[Any]]:
        """Without those that a shared agent has with other runs' agents."""
        seat, histories = self.seat(agent), self.histories_of(agent)
        if not (seat and seat.is_shared):
            return list(histories.values())
        peers = [peer for peer in self._known_peers() if not is_another_conversations(seat, self.seat(peer))]
        return [histories[peer] for peer in peers if peer in histories]

    def _known_peers(self) -> list[Any]:
        return [*self.agents.values(), *self._stand_ins.values()]

    def meet(self, peer: Any) -> tuple[str, Any]:
        """The peer's log name, and its seat unless it cannot be attached."""
        if seat := self.seat(peer):
            return seat.name, seat
        with self.journal as journal, journal.lock:
            if journal.closed:
                return safe_name(peer.name), None
            if is_stand_in(peer):
                return self.recorder.roster.alias(peer, safe_name(peer.name)), None
            seat = self.attach(peer) if self.can_be_attached(peer) else None
            return seat.name if seat else self.recorder.roster.enrol(peer), seat

    def add_stand_in(self, stand_in: Any) -> None:
        with self.journal as journal, journal.lock:
            self._stand_ins[name := self.meet(stand_in)[0]] = stand_in
            self._offer_waiting(name)
            if name in self.agents and self.recorder.outcomes.version > 1:  # format 1 went on without them
                self._offer_to_stand_in(name)

    def _offer_to_stand_in(self, name: str) -> None:
        """The resumed histories that have gone to its agent, since that is served in this run."""
        for key in list(self._resumed):
            if key[1] == name and (owner := self.agents.get(key[0])):
                self._offer(key, self.history(owner, self.agents[name]), False)

    def _peer_named(self, name: str) -> Any:
        return self._stand_ins.get(name) or self.agents.get(name)

    # Following the real histories

    def settle(self) -> None:
        for seat in self.seats():
            if not seat.has_served_others:
                histories = self.histories_of(seat.agent)
                # A new stand-in goes by the name of the last, whose history it must not pass for.
                others = {self.log_name(peer) for peer in list(histories) if is_stand_in(peer)}
                known = filter(None, map(self._peer_named, set(seat.histories.peers()) - others))
                # A shared agent has one for each conversation that it was ever in.
                peers = filter(histories.__contains__, self._known_peers()) if seat.is_shared else histories
                self._compare(seat.agent, {*peers, *known})
        self._log_auto_replies()
        self._reconcile_open_calls(None)
        self.report_unmatched()

    def report_unmatched(self) -> None:
        """An agent may yet be met by contact, so it takes a sign: a newcomer, or a group without it."""
        if not (self._waiting and (resumption := self.recorder.resumption)):
            return
        has_newcomers = any(name not in resumption.agents for name in self.agents)
        pairs = [
            key
            for waiting in list(self._waiting.values())
            for key, (history, _) in waiting.items()
            if history
        ]
        awaited = {request.record["agent"] for request in self.journal.rules.approvals.open.values()}
        self.recorder.report_unmatched(
            name
            for name, peer in pairs
            if peer and self._peer_named(name) is None
            if (has_newcomers and (name in resumption.top_level or name in awaited))
            or (name not in resumption.top_level and self.group_of(self.agents.get(peer)))
        )

    def settle_chat(self, chat: Chat) -> None:
        for agent, peer in ((chat.sender, chat.recipient), (chat.recipient, chat.sender)):
            members = group.agents if (group := self.group_of(agent)) else []
            self._compare(agent, [peer, *members])
            for member in members:
                self._compare(member, [agent])
        self._log_auto_replies()
        self._reconcile_open_calls(chat.id)
        if chat.has_gone_by and self.recorder.resumption:
            self.recorder.resumption.tools.forget_left_over_of_nested_chats(chat.recipient_name)

    def _compare(self, agent: Any, peers: Iterable[Any]) -> None:
        seat = self.seat(agent)
        if seat is None or seat.is_serving_others():
            return
        if group := self.group_of(agent):
            seat.histories.compare(None, group.messages)
        named: dict[str, Any] = {}  # of those who go by one name, the latest stand-in counts
        for peer in peers:
            if (name := self.log_name(peer)) and (name not in named or peer is self._stand_ins.get(name)):
                named[name] = peer
        for name, peer in sorted(named.items()):
            theirs = self.seat(peer)
            if not (is_another_conversations(seat, theirs) or is_with_a_namesake(seat, theirs)):
                seat.histories.compare(name, self.history(agent, peer))
                key, is_on = (seat.name, name), bool(self.auto_replies_of(agent).get(peer))
                if is_on != (key in self._auto_replies):
                    self._switched[key] = is_on

    def _log_auto_replies(self) -> None:
        """The resumes of format 1 went on without them, and so must their replays."""
        switched, self._switched = self._switched, {}
        if switched and self.recorder.outcomes.version > 1:
            on, off = ([list(key) for key in switched if switched[key] is value] for value in (True, False))
            self.journal.append(self.journal.draft("auto_replies", on=on, off=off))
            self._auto_replies ^= switched.keys()

    def _reconcile_open_calls(self, chat_id: str | None) -> None:
        """A call that the user has answered or removed by hand must not be reported as unanswered."""
        for between in list(self.journal.rules.tool_calls.unanswered(chat_id)):
            names = sorted(name for name in between if name is not None)
            agents = list(map(self._peer_named, names))
            if None in between:
                self.recorder.guard.reconcile(None, names[0], Evidence(()), gate=True)
            elif all(agent is not None for agent in agents):
                self.recorder.guard.reconcile(names[0], names[-1], self.evidence(agents[0], agents[-1]))

    # Putting a log's histories into the agents, as soon as both sides of each are attached

    def restore(self, after_crash: bool) -> None:
        seats = self.seats() if after_crash else []
        for seat in seats:
            seat.forget_unfinished()
            histories = self.histories_of(seat.agent)
            for peer in [one for one in histories if is_stand_in(one) and one not in self._known_peers()]:
                del histories[peer]  # its server's copy of a conversation, which has died too
            if group := self.group_of(seat.agent):
                group.messages.clear()
                seat.histories.assume(None, [])
        self._offer_resumed(replace=after_crash)
        for seat in seats:
            self._finish_broadcast(seat)

    def apply_served(self, records: list[Record], histories: dict[HistoryKey, list[Message]]) -> None:
        for key, history in histories.items():
            self._offer(key, history, True)
        super().apply_served(records, histories)

    def goes_on_from_the_log(self, sender: str, recipient: str) -> bool:
        """True for the first chat of these two on a history that was put back."""
        keys = self._resumed & {(sender, recipient), (recipient, sender), (recipient, None)}
        self._resumed -= keys
        return bool(keys)

    def names_now(self) -> dict[str, str]:
        """By each name that the agents of a resumed log have had. That of one who has left is the same."""
        earlier = self.recorder.resumption.agents if self.recorder.resumption else {}
        now = {name: str(agent.name) for name, agent in self.agents.items()}
        names = {old: now.get(name, old) for name, last in earlier.items() for old in (own_name(name), last)}
        return names and names | {name: name for name in now.values()}

    def will_be_refused(self, calls: list[OpenCall], is_nested: bool) -> bool:
        """A history that ends in these. A nested chat may have asked for one that was never meant to run."""
        tools = self.recorder.resumption.tools if self.recorder.resumption else None
        was_begun = any(tools and tools.text_for(call.key.id) is not None for call in calls)
        return bool(calls) and not self.recorder.options.repair and (was_begun or not is_nested)

    def _attached(self, seats: list[Any]) -> None:
        for seat in seats:
            self._offer_waiting(seat.name)
        for seat in seats:
            self._finish_broadcast(seat)

    def _offer_resumed(self, replace: bool) -> None:
        resumption = self.recorder.resumption
        # By a name that is not yet attached.
        self._waiting: dict[str, dict[HistoryKey, tuple[list[Message], bool]]] = {}
        self._resumed: set[HistoryKey] = set()
        self._auto_replies = set(resumption.auto_replies if resumption else ())  # as the log has them
        self._broadcasts = {key[1]: each for key, each in resumption.broadcasts.items()} if resumption else {}
        for key, history in resumption.take_histories().items() if resumption else ():
            self._offer(key, history, replace)
            if replace:
                self._resumed.add(key)

    def _offer_waiting(self, name: str) -> None:
        for key, (history, replace) in self._waiting.pop(name, {}).items():
            self._offer(key, history, replace)

    def _offer(self, key: HistoryKey, history: list[Message], replace: bool) -> None:
        names = [name for name in key if name is not None]
        agents = [self.agents.get(names[0]), *map(self._peer_named, names[1:])]
        vacant = () if replace else self.recorder.roster.vacant
        missing = [name for name, agent in zip(names, agents, strict=True) if agent is None or name in vacant]
        # A manager that is still being built has no group yet, and is offered this again at its first chat.
        if missing or (key[1] is None and not self.group_of(agents[0])):
            self._waiting.setdefault((missing or names)[0], {})[key] = history, replace
            return
        if seat := self.seat(agents[0]):
            peer = None if key[1] is None else self.seat(agents[1])
            is_left_over = is_another_conversations(seat, peer)
            if not may_restore(seat, peer):
                return
            if is_left_over and not replace:
                self.histories_of(agents[0]).pop(agents[1], None)
                self.histories_of(agents[1]).pop(agents[0], None)
            seat.histories.assume(key[1], copy.deepcopy(history))
            if key in self._auto_replies and not self.history(*agents):
                self.auto_replies_of(agents[0]).setdefault(agents[1], True)
        if not (history or replace):
            return
        real = (
            self.group_of(agents[0]).messages if key[1] is None else self.histories_of(agents[0])[agents[1]]
        )
        if replace or not real:  # what the program has loaded itself is not ours to throw away
            real[:] = copy.deepcopy(history)
            if is_stand_in(agents[-1]):  # the log has only the other side of its history
                self.histories_of(agents[1])[agents[0]][:] = map(_from_the_other_side, copy.deepcopy(history))
            if not replace:
                self._resumed.add(key)

    def _finish_broadcast(self, manager: Seat) -> None:
        """A crash in mid-broadcast leaves some members without the group's last message."""
        group = self.group_of(manager.agent)
        broadcast = self._broadcasts.pop(manager.name, None) if group else None
        author = broadcast and self._peer_named(broadcast.author)
        if not broadcast or author is None or (manager.name, broadcast.author) not in self._resumed:
            return
        if not broadcast.in_group:
            group.append(copy.deepcopy(broadcast.entry), author)
        # The resumes of format 1 sent it to those once more, and so must their replays.
        reached = broadcast.reached | (broadcast.unobserved if self.recorder.outcomes.version > 1 else set())
        for agent in group.agents:
            if group.messages and self.log_name(agent) not in reached:
                self.pass_on(manager.agent, group.messages[-1], agent)


def _from_the_other_side(entry: Message) -> Message:
    if entry.get("tool_calls") or entry.get("function_call"):
        return entry
    return entry | {"role": {"user": "assistant", "assistant": "user"}.get(entry["role"], entry["role"])}
