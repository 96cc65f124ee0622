"""What a run knows of a `ConversableAgent`, and of its turn."""

from __future__ import annotations

import weakref
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...protocol.messages import Message
from ..port import (
    REMEMBERED_DELIVERIES,
    SEATS,
    DirectSeat,
    Host,
    Interrupter,
    Scope,
    Turn,
    Voice,
    current_scope,
    open_seats,
    run_for,
    scope_in,
)
from ..shared.patching import ClassPatches
from .internals import Agent, ConversableAgent, GroupChatManager, group_of

PATCHES = ClassPatches()
MANAGERS: weakref.WeakValueDictionary[int, Agent] = weakref.WeakValueDictionary()  # by their groups' messages
_NONE: dict[Any, Any] = {}


@dataclass(eq=False, slots=True)
class Reply:
    """One that has been logged and not yet sent."""

    value: Any
    kept: Message
    seq: int
    voice: Voice
    after_the_stop: bool


@dataclass(eq=False, slots=True)
class Tally:
    asked: int = 0
    answered: int = 0
    beaten_by: dict[str, None] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class ReplyTurn(Turn):
    """With the reply function that the host has last `visited`, `considered` and `asked`."""

    tallies: Any = None
    after_hooks: Any = None
    visited: Any = None
    considered: Any = None
    asked: Any = None
    terminated: bool = False
    no_speaker: bool = False
    interrupter: Interrupter | None = None  # an async one's
    in_place_of: dict[Any, Any] | None = None  # reply functions that the host is given instead of its own


class Member(DirectSeat):
    host: Any

    def __init__(self, host: Host, agent: Agent, name: str, holder: Any = None) -> None:
        super().__init__(host, agent, name, holder)
        self.is_manager = isinstance(agent, GroupChatManager)  # slow to ask, for the hosts' classes
        self.is_a_helper = scope_in(host).is_in_call
        self.owes_no_reply_to: Agent | None = None
        self.unsent: deque[Reply] = deque(maxlen=REMEMBERED_DELIVERIES)
        self.own_broadcast: Message | None = None
        self.last_sent: object = None
        self.last_heard_from: Agent = None
        self.calls_seen: deque[Message] = deque(maxlen=REMEMBERED_DELIVERIES)  # outside any history
        self.async_turns: list[Scope] = []
        self.async_prompts = 0
        self.tallies: defaultdict[object, Tally] = defaultdict(Tally)  # of its reply functions
        if group := group_of(agent):
            MANAGERS[id(group.messages)] = agent
        self.executor: Agent = None  # of the tools that it only offers, when a pattern asks it

    def forget_unfinished(self) -> None:
        super().forget_unfinished()
        self.unsent.clear()
        self.owes_no_reply_to = self.own_broadcast = None


def member_of(agent: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] = _NONE) -> Member | None:
    """In the caller's run, which it joins if need be. The agents among the arguments help to tell which."""
    seats, scope = getattr(agent, "__dict__", _NONE).get(SEATS), current_scope()
    if not seats:
        return None
    member: Member | None = seats.get(scope.host) if scope else None
    if member:  # even of a run that is just closing, which may still have to refuse a call
        return member if member.agent is agent else None
    peers = (each for each in (*args, *kwargs.values()) if isinstance(each, ConversableAgent))
    host = run_for(ConversableHost, agent, *peers) if open_seats(agent) else None
    member = host and (host.seat(agent) or host.attach(agent))
    return None if member and member.is_a_helper and member.is_serving_others() else member


class ConversableHost(Host):
    """By which the taps find the open runs. `Adapter` is the rest."""

    name = "conversable"
    seat_class = Member
    restored_opener: object = None

    @staticmethod
    def why_not_shared(agent: Agent) -> str | None:
        if isinstance(agent, GroupChatManager):
            return "a group's manager has one list of messages for all its conversations"
        handoffs = vars(agent).get("handoffs")
        kinds = ("llm_conditions", "context_conditions", "after_works")
        if vars(agent).get("_group_manager") or any(getattr(handoffs, kind, None) for kind in kinds):
            return "a handoff pattern wires its agents to one conversation"
        return None

    @staticmethod
    def sharing_state_with(agent: Agent) -> list[Agent]:
        other = MANAGERS.get(id(group.messages)) if (group := group_of(agent)) else None
        return [other] if other and group_of(other).messages is group.messages else []
