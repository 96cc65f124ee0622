"""The steps of a question that a pattern puts to one agent, in a fresh context."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager

from ..protocol.errors import LamportError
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

    @asynccontextmanager
    async def one_at_a_time(self, seat: Seat) -> AsyncIterator[None]:
        """For an agent whose state must be set aside for a question. Its askers may be in several loops."""
        if any(turn.agent is seat.agent for turn in self.turns()):
            raise LamportError(f"{seat.name} cannot be asked afresh in the middle of its own turn")
        mine: Future[None] = Future()
        mine.set_running_or_notify_cancel()
        with self.journal.lock:
            earlier, seat.last_question = seat.last_question, mine
        try:
            if earlier and not earlier.done():
                await asyncio.wrap_future(earlier)
            yield
        finally:
            if earlier:
                earlier.add_done_callback(lambda _: mine.set_result(None))
            else:
                mine.set_result(None)

    def answer(self, seat: Seat, entry: Message, voice: Voice, fields: Record) -> None:
        """For an answer that the host has not sent itself."""
        assert self.ask
        with self.journal as journal, journal.lock:
            fields = fields | {"via": "gate", "unobserved": True}
            self.recorder.guard.send(seat.name, self.ask.asker, entry, self.chat_id, fields)
            self.recorder.stop_signal.observe_message(seat.name, entry, voice, self.chat_id)
