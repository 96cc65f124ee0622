"""The steps of a question that a pattern puts to one agent, in a fresh context."""

from __future__ import annotations

from ..protocol.messages import Message
from ..protocol.records.base import Record
from .host import Seat
from .place import Place
from .stops import Voice

MOST_TOOL_ROUNDS = 25


class StillCallingTools(Exception):
    def __str__(self) -> str:
        return f"it had no answer after {MOST_TOOL_ROUNDS} rounds of tool calls"


class Asking(Place):
    """Neither message goes into a history."""

    __slots__ = ()

    def put_question(self, seat: Seat, prompt: str) -> None:
        """Its record of kind `question` has brought the clock."""
        assert self.ask
        with self.journal as journal, journal.lock:
            stored, fields = journal.store({"content": prompt}), {"via": "gate", "stand_in": True}
            self.recorder.guard.receive(seat.name, self.ask.asker, stored, self.chat_id, fields)

    def answer(self, seat: Seat, entry: Message, voice: Voice, fields: Record) -> None:
        """For an answer that the host has not sent itself."""
        assert self.ask
        with self.journal as journal, journal.lock:
            fields = fields | {"via": "gate", "unobserved": True}
            self.recorder.guard.send(seat.name, self.ask.asker, entry, self.chat_id, fields)
            self.recorder.stop_signal.observe_message(seat.name, entry, voice, self.chat_id)
