"""One attached agent."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple

from ...protocol.messages import Message
from ...protocol.records.base import Record
from ...run.stopping import Voice
from ..shared.histories import Histories
from ..shared.patching import Taps
from ..shared.session import Actor
from .host import Agent, GroupChatManager

if TYPE_CHECKING:
    from ..shared.scope import Scope
    from .session import Session

MEMBER = "_lamport_member"
_REMEMBERED_DELIVERIES = 256  # one side of the longest two-agent chat that fits on the stack


@dataclass(eq=False, slots=True)
class Sent:
    """A stamp, kept beside its message: the host drops unknown keys, and shows known ones to the model."""

    record: Record
    message: Any
    kept: Message
    addressee: Agent
    position: int
    intercepted: bool = False  # the addressee's `receive` was overridden
    frame: FrameType | None = None
    forwarded: bool = False
    withdrawn: Message | None = None


class Reply(NamedTuple):
    """A reply that has been logged and not yet sent."""

    value: Any
    kept: Message
    seq: int
    voice: Voice
    after_the_stop: bool


class Member(Actor):
    session: Session

    def __init__(self, session: Session, agent: Agent, name: str) -> None:
        super().__init__(session, name)
        self.agent = agent
        self.taps: dict[int, Taps] = {}  # by the identity of the agent, and of a manager's groups
        self.is_manager = isinstance(agent, GroupChatManager)  # slow to ask, for the hosts' classes
        self.named = False  # by the user, rather than found by contact
        self.histories = Histories(session.journal, name)
        self.in_flight: list[Sent] = []
        self.delivered: deque[Sent] = deque(maxlen=_REMEMBERED_DELIVERIES)
        self.owes_no_reply_to: Agent | None = None
        self.unsent: deque[Reply] = deque(maxlen=_REMEMBERED_DELIVERIES)
        self.own_broadcast: Message | None = None
        self.last_sent: object = None
        self.last_heard_from: Agent = None
        self.calls_seen: deque[Message] = deque(maxlen=_REMEMBERED_DELIVERIES)  # outside any history
        self.async_turns: list[Scope] = []
        self.async_prompts = 0

    @property
    def group(self) -> Any:
        return getattr(self.agent, "_groupchat", None) if self.is_manager else None

    def forget_unfinished(self) -> None:
        self.in_flight.clear()
        self.unsent.clear()
        self.owes_no_reply_to = self.own_broadcast = None
        if self.group:
            self.group.messages.clear()
            self.histories.assume(None, [])

    def renew_receiving_tap(self) -> None:
        self.taps[id(self.agent)].renew("_process_received_message")


def member_of(agent: object) -> Member | None:
    """None also for a helper, while it serves another conversation."""
    member = holder_of(agent)
    return None if member and member.is_a_helper and member.is_serving_others() else member


def holder_of(agent: object) -> Member | None:
    member: Member | None = getattr(agent, "__dict__", {}).get(MEMBER)
    # A copy made straight from `__dict__` carries the original's.
    return member if member and member.agent is agent and not member.session.journal.closed else None
