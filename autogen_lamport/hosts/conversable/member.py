"""One attached agent."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...protocol.messages import Message
from ...protocol.records import Record
from .histories import Histories
from .host import Agent
from .patching import Taps

if TYPE_CHECKING:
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
    forwarded: bool = False
    withdrawn: Message | None = None


class Member:
    taps: Taps

    def __init__(self, session: Session, agent: Agent, name: str) -> None:
        self.session = session
        self.agent = agent
        self.name = name
        self.named = False  # by the user, rather than found by contact
        self.histories = Histories(session.journal, name)
        self.in_flight: list[Sent] = []
        self.delivered: deque[Sent] = deque(maxlen=_REMEMBERED_DELIVERIES)
        self.owes_no_reply_to: Agent | None = None


def member_of(agent: object) -> Member | None:
    member: Member | None = getattr(agent, "__dict__", {}).get(MEMBER)
    # A copy made straight from `__dict__` carries the original's.
    return member if member and member.agent is agent and member.session.is_open else None
