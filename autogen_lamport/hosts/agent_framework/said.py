"""What has been said in a run, to tell a message that is passed on from a new one."""

from __future__ import annotations

from typing import Any, NamedTuple

from ...protocol.messages import as_text
from ..port import Scope
from .payloads import content_of, is_about_tools, to_chat

_MOST_SENDS_OF_A_TEXT = 32


class _Send(NamedTuple):
    ref: str
    sender: str
    source: str  # the reference of the send that it passes on, or its own


class Said:
    """Orchestrations pass on copies, so only its words tell that a message is an old one."""

    def __init__(self) -> None:
        self._sends: dict[int, list[_Send]] = {}

    def add(self, content: Any, ref: str, sender: str, source: str | None = None) -> None:
        sends = self._sends.setdefault(key_of(content), [])
        sends.append(_Send(ref, sender, source or ref))
        del sends[:-_MOST_SENDS_OF_A_TEXT]

    def recall(self, content: Any, ref: str, sender: str, is_a_relay: bool) -> None:
        earlier = self._sends.get(key_of(content))
        if earlier or not is_a_relay:
            self.add(content, ref, sender, earlier[-1].source if earlier and is_a_relay else None)

    def has_words_of(self, message: Any) -> bool:
        return bool(self._sends_of(message))

    def is_its_own_again(self, scope: Scope, seat: Any, message: Any) -> bool:
        """Whether nobody else has said these words, and it only in other chats."""
        logged = scope.host.sends
        return all(
            seat and send.sender == seat.name and logged.get(send.ref, {}).get("chat_id") != scope.chat_id
            for send in self._sends_of(message)
        )

    def was_told(self, scope: Scope, seat: Any, message: Any) -> bool:
        others = (send for send in reversed(self._sends_of(message)) if send.sender != seat.name)
        return any(not scope.is_news(seat, send.ref) for send in others)

    def source_of(self, scope: Scope, seat: Any, message: Any) -> str:
        """The send that the seat has it from. Others may have said the same words since."""
        sends = self._sends_of(message)
        known = (send for send in reversed(sends) if seat and not scope.is_news(seat, send.ref))
        return next(known, sends[-1]).source

    def _sends_of(self, message: Any) -> list[_Send]:
        """A model's words beside its calls were sent with those calls."""
        key = key_of(content_of(message))
        if key not in self._sends and message.role == "assistant" and is_about_tools(message):
            key = next((key_of(said["content"]) for said in to_chat(message) if said["content"]), key)
        return self._sends.get(key, [])


def key_of(content: Any) -> int:
    return hash(as_text(content))
