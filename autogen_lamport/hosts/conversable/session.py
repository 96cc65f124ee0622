"""The agents of one run."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from typing import Any

from ...log.rebuilding import HistoryKey
from ...protocol.messages import Message
from ...protocol.records.base import Record
from ...protocol.rules.corrections import Evidence
from ...protocol.values import safe_name
from ...run.locks import new_lock
from ...run.recorder import Recorder
from ...run.reply_chain import ReplyChain
from ..shared import client_state
from ..shared.open_sessions import OpenSessions
from ..shared.scope import Scope, innermost, scope_in
from ..shared.session import BaseSession
from .chain import describe_chain
from .host import (
    Agent,
    agents_of,
    book_usage,
    can_be_attached,
    clients_of,
    group_of,
    histories_of,
    history_of,
    is_stand_in,
    members_of,
    require_attachable,
    secrets_of,
)
from .member import MEMBER, Member, holder_of, member_of
from .restoring import Restorer

_CLAIMING = new_lock()


class Session(BaseSession):
    def __init__(self, recorder: Recorder, equip: Callable[[Member], None]) -> None:
        super().__init__(recorder)
        self.resumed_opener: object = None
        self.final_chains: dict[str, ReplyChain] = {}
        self.closed_in_mid_turn: list[Member] = []
        self.refit = equip
        self._agents: weakref.WeakValueDictionary[str, Agent] = weakref.WeakValueDictionary()
        self.stand_ins: weakref.WeakValueDictionary[str, Agent] = weakref.WeakValueDictionary()
        self.newcomers: weakref.WeakValueDictionary[int, Agent] = weakref.WeakValueDictionary()
        self._replaced: weakref.WeakValueDictionary[int, Agent] = weakref.WeakValueDictionary()
        self.restorer = Restorer(self)
        self.restorer.offer_resumed(replace=False)

    def restore(self, after_crash: bool) -> None:
        self.restorer = Restorer(self)
        for member in self.members() if after_crash else ():
            member.forget_unfinished()
        self.restorer.offer_resumed(replace=after_crash)
        for member in self.members() if after_crash else ():
            self.restorer.finish_broadcast(member)

    def takes_chat_of(self, *agents: Agent) -> bool:
        """A marked test takes every chat, since its agents may be older than its run."""
        return self.recorder.options.all_chats or any(id(agent) in self.newcomers for agent in agents)

    def scope_for(self, member: Member) -> Scope:
        """A helper that this run merely came across must not bring another run's words into its log."""
        scope = innermost()
        if scope and scope.session.journal is not self.journal and not member.named:
            raise self.taken(member.agent.name)
        return scope_in(self)

    def holder_of(self, client: Any) -> Member | None:
        return next((one for one in self.members() if getattr(one.agent, "client", None) is client), None)

    def replaced_members(self) -> list[Member]:
        """Those whose names new agents have taken over, in a replay past a resume."""
        return _members_among(self._replaced.values())

    def apply_served(self, records: list[Record], histories: dict[HistoryKey, list[Message]]) -> None:
        self.restorer.apply(histories)
        for record, effects in self.model_results_in(records):
            holder = self.agent_named(effects.get("holder", record["agent"]) or "")
            if client := getattr(holder, "client", None):
                book_usage(client, record["usage"])
                client_state.apply(clients_of(client), effects.get("client", {}))

    def reply_chain(self, name: str) -> ReplyChain | None:
        agent = self._agents.get(name)
        return describe_chain(agent) if self.is_open and agent is not None else self.final_chains.get(name)

    def members(self) -> list[Member]:
        return _members_among(self._agents.values())

    def adopt(self, agent: Agent) -> Member:
        """Attaches the agent and, if it is a manager, its members."""
        agents = agents_of(agent)
        for each in agents:
            self._require_free(each)
        members = [self._adopt_one(each) for each in agents]
        for member in members:
            self.restorer.attached(member.name)
        for member in members:
            self.restorer.finish_broadcast(member)
        return members[0]

    def add_stand_in(self, stand_in: Agent) -> None:
        name = self.meet(stand_in)[0]
        self.stand_ins[name] = stand_in
        self.restorer.attached(name)

    def agent_named(self, name: str) -> Agent | None:
        return self._agents.get(name)

    def peer_named(self, name: str) -> Agent | None:
        return self.stand_ins.get(name) or self._agents.get(name)

    def _require_free(self, agent: Agent) -> None:
        member = holder_of(agent)
        if member and member.session is not self:
            raise member.session.taken(agent.name)

    def _adopt_one(self, agent: Agent) -> Member:
        self.journal.hide(secrets_of(agent))
        member = holder_of(agent)
        if member:
            self.recorder.roster.keep(member.name)
            self.refit(member)
            return member
        require_attachable(agent)
        member = Member(self, agent, self.recorder.roster.enrol(agent))
        member.is_a_helper = scope_in(self).is_in_work
        with _CLAIMING:
            self._require_free(agent)
            agent.__dict__[MEMBER] = member
        if (earlier := self._agents.get(member.name)) is not None:
            self._replaced[id(earlier)] = earlier
        self._agents[member.name] = agent
        self.refit(member)
        return member

    def meet(self, peer: Agent) -> tuple[str, Member | None]:
        """The peer's log name, and its member unless it only implements the `Agent` protocol."""
        member = member_of(peer)
        if member is None or member.session is not self:
            if is_stand_in(peer):
                return self.recorder.roster.alias(peer, safe_name(peer.name)), None
            if not can_be_attached(peer):
                return self.recorder.roster.enrol(peer), None
            member = self.adopt(peer)
        return member.name, member

    def join(self, agent: Agent) -> str:
        """As `meet`, but looks again for new members, replaced methods and changed keys."""
        return self.adopt(agent).name if can_be_attached(agent) else self.meet(agent)[0]

    def evidence(self, sender: Agent, recipient: Agent) -> Evidence:
        """A nested chat may pass on what the agents around it were given, so their histories count."""
        own = history_of(sender, recipient)
        turns = list(scope_in(self).turns())
        around = [sender, *(turn.agent for turn in turns if turn.agent is not recipient)]
        elsewhere = [history for agent in around for history in list(histories_of(agent).values())]
        elsewhere += [turn.messages for turn in turns if isinstance(turn.messages, list)]
        return Evidence(
            history_of(recipient, sender), own, [other for other in elsewhere if other is not own]
        )

    def settle(self) -> None:
        for member in self.members():
            if not member.has_served_others:
                self._compare(member, {*histories_of(member.agent), *self._known_peers(member)})
        self.reconcile_open_calls(None)

    def _known_peers(self, member: Member) -> list[Agent]:
        return [peer for name in member.histories.peers() if (peer := self.peer_named(name)) is not None]

    def settle_chat(self, sender: Agent, recipient: Agent) -> None:
        for agent, peer in ((sender, recipient), (recipient, sender)):
            if member := member_of(agent):
                self._compare(member, [peer, *members_of(agent)])
            for in_group in filter(None, map(member_of, members_of(agent))):
                self._compare(in_group, [agent])

    def _compare(self, member: Member, peers: Iterable[Agent]) -> None:
        if member.session is self and (group := group_of(member.agent)):
            member.histories.compare(None, group.messages)
        named = [(name, peer) for peer in peers if (name := self.recorder.roster.find(peer)) is not None]
        for name, peer in sorted(named, key=lambda pair: pair[0]):
            if member.session is self:
                member.histories.compare(name, history_of(member.agent, peer))

    def reconcile_open_calls(self, chat_id: str | None) -> None:
        """A call that the user has answered or removed by hand must not be reported as unanswered."""
        for between in list(self.journal.rules.tool_calls.unanswered(chat_id)):
            names = sorted(name for name in between if name is not None)
            agents = [self.peer_named(name) for name in names]
            if None in between:
                self.guard.reconcile(None, names[0], Evidence(()), gate=True)
            elif all(agent is not None for agent in agents):
                self.guard.reconcile(names[0], names[-1], self.evidence(agents[0], agents[-1]))


def _members_among(agents: Iterable[Agent]) -> list[Member]:
    return [vars(agent)[MEMBER] for agent in list(agents) if MEMBER in vars(agent)]


SESSIONS: OpenSessions[Session] = OpenSessions()
