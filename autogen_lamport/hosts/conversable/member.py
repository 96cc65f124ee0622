"""What a run knows of a `ConversableAgent`, and of its turn."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import Any

from ...protocol.messages import Message
from ..port import REMEMBERED_DELIVERIES, DirectSeat, Host, Scope, Turn, Voice, scope_in, seat_of
from ..shared.patching import ClassPatches
from .internals import Agent, GroupChatManager

PATCHES = ClassPatches()


@dataclass(eq=False, slots=True)
class Reply:
    """One that has been logged and not yet sent."""

    value: Any
    kept: Message
    seq: int
    voice: Voice
    after_the_stop: bool


@dataclass(eq=False, slots=True)
class ReplyTurn(Turn):
    """With the reply function that the host has last `visited`, `considered` and `asked`."""

    after_hooks: Any = None
    visited: Any = None
    considered: Any = None
    asked: Any = None
    terminated: bool = False
    no_speaker: bool = False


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
        self.executor: Agent = None  # of the tools that it only offers, when a pattern asks it

    def forget_unfinished(self) -> None:
        super().forget_unfinished()
        self.unsent.clear()
        self.owes_no_reply_to = self.own_broadcast = None


def member_of(agent: object) -> Member | None:
    """None also for a helper, while it serves another conversation."""
    member: Member | None = seat_of(agent)
    return None if member and member.is_a_helper and member.is_serving_others() else member


class ConversableHost(Host):
    """By which the taps find the open runs. `Adapter` is the rest."""

    name = "conversable"
    seat_class = Member
    restored_opener: object = None
