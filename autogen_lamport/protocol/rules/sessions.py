"""An agent may hold many conversations in one log. What a crash has left of one must not reach another."""

from __future__ import annotations

from typing import NamedTuple

from ..records.base import Record


class Session(NamedTuple):
    agent: str
    id: int | str  # for the rules, the number of the body that holds it


def fits(logged: Session | None, at_hand: Session | None) -> bool:
    """What was logged without one may be of any."""
    return logged in (None, at_hand)


class Sessions:
    """Which one each open chat is in. A chat within another is in that one's."""

    def __init__(self) -> None:
        self._of_chats: dict[str | None, Session] = {}

    def add(self, record: Record) -> None:
        kind, chat_id = record["kind"], record.get("chat_id")
        if kind == "turn" and "session" in record:
            self._of_chats[chat_id] = Session(record["agent"], record["session"])
        elif kind == "chat_start" and (around := self.of(record.get("parent"))):
            self._of_chats[chat_id] = around
        elif kind == "chat_end":
            self._of_chats.pop(chat_id, None)

    def of(self, chat_id: str | None) -> Session | None:
        return self._of_chats.get(chat_id)
