"""A served agent's latest turns. A stand-in that has lost a reply asks again, which sets off no other."""

from __future__ import annotations

import asyncio
import weakref
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from ...bus import Bus
from ...protocol.records.base import Record
from ...protocol.stamps import digest
from ...protocol.values import encode
from ...run.resuming import Resumption

KEY = "idempotency_key"
_MOST_TURNS = 100


@dataclass(slots=True)
class ServedTurn:
    given: list[str]  # the digest of each message
    taken: int = 0  # how many of them the agent has, from this try or an earlier one
    reply: Any = None  # unless it failed or was stopped


class Server(ABC):
    @abstractmethod
    def messages_in(self, question: Record) -> list[Any]:
        """Without what differs when the same is said again."""

    @abstractmethod
    def is_whole(self, reply: Any) -> bool:
        """As against one that a stop has cut short."""

    def replaces_state(self, question: Record) -> bool:
        return False

    def __init__(self, bus: Bus, name: str, topic: str) -> None:
        self._recorder, self._name, self.topic = bus._station.recorder, name, topic
        self._turns: OrderedDict[str, ServedTurn] = OrderedDict()
        self._read_from: Resumption | None = None
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    async def once(self, question: Record, take_turn: Callable[[ServedTurn], Awaitable[Any]]) -> Any:
        """The earlier reply to the same key and messages, or else a new one."""
        if KEY not in question:  # an earlier release sends none
            return await take_turn(ServedTurn([]))
        async with self._locks.setdefault(question[KEY], asyncio.Lock()):
            self._read_the_log()
            earlier, turn = self._turns.get(question[KEY]), self._turn_of(question)
            if earlier and earlier.given == turn.given and earlier.reply is not None:
                return earlier.reply
            if earlier and earlier.given[: earlier.taken] == turn.given[: earlier.taken]:
                turn.taken = earlier.taken
            self._keep(question[KEY], turn)
            self._note(turn, reply := await take_turn(turn))
            return reply

    def forget_turns(self) -> None:
        self._read_the_log()
        self._turns.clear()

    def _turn_of(self, question: Record) -> ServedTurn:
        """Its messages count as the log has them."""
        clean = self._recorder.journal.masks.clean
        return ServedTurn([digest(encode(message, clean)) for message in self.messages_in(question)])

    def _keep(self, key: str, turn: ServedTurn) -> None:
        self._turns[key] = turn
        self._turns.move_to_end(key)
        if len(self._turns) > _MOST_TURNS:
            self._turns.popitem(last=False)

    def _note(self, turn: ServedTurn, reply: Any) -> None:
        if self.is_whole(reply):
            turn.taken, turn.reply = len(turn.given), reply
        elif isinstance(reply, dict):
            turn.taken = reply.get("taken", turn.taken)

    def _read_the_log(self) -> None:
        """At the first question, and in a replay after each resume."""
        if (resumption := self._recorder.resumption) is None or resumption is self._read_from:
            return
        self._read_from = resumption
        self._turns.clear()
        replies = (one for one in resumption.bus_replies if "error" not in one)
        own = [one for one in replies if (one["agent"], one["topic"]) == (self._name, self.topic)]
        for send in own[-_MOST_TURNS:]:
            bodies = resumption.stand_ins_questions.get(send["answers"], 0), send["body"]
            if not bodies[0] or not resumption.lacking.keys().isdisjoint(bodies):
                continue
            question, reply = (self._recorder.logged_body(body)["content"] for body in bodies)
            if self.replaces_state(question):
                self._turns.clear()
            elif KEY in question:
                self._keep(question[KEY], turn := self._turn_of(question))
                self._note(turn, reply)
