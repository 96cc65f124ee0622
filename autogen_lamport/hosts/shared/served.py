"""A served agent's latest turns. A stand-in that has lost a reply asks again, which sets off no other."""

from __future__ import annotations

import asyncio
import weakref
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import asdict, dataclass
from typing import Any

from ...bus import Bus, PayloadError
from ...protocol.records.base import Record
from ...protocol.values import Clean
from ...run.resuming import Resumption

KEY = "idempotency_key"
_MOST_TURNS = 100
_LOADED = ""  # the key of a turn that came with a state, and which the next question may repeat


@dataclass(slots=True)
class ServedTurn:
    given: list[Any]
    taken: int = 0  # how many of those messages the agent has, from this try or an earlier one
    reply: Any = None  # unless it failed or was stopped
    is_from_the_log: bool = False


class Server(ABC):
    @abstractmethod
    def messages_in(self, question: Record, conversations: dict[str, list[Any]]) -> list[Any]:
        """For each in the log, in order. `conversations` is for it to keep what they have in common."""

    @abstractmethod
    def are_same(self, earlier: list[Any], given: list[Any], clean: Clean | None) -> bool:
        """They are equally many. `clean` is what the earlier ones have been through, if they were logged."""

    @abstractmethod
    def is_whole(self, reply: Any) -> bool:
        """As against one that a stop has cut short."""

    def follow_state(self, question: Record) -> None:  # noqa: B027
        """Calls `start_over` if the question replaces the agent's state."""

    def __init__(self, bus: Bus, name: str, topic: str) -> None:
        self._recorder, self._name, self.topic = bus._station.recorder, name, topic
        self._turns: OrderedDict[str, ServedTurn] = OrderedDict()
        self._read_from: Resumption | None = None
        self._locks: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    @property
    def turns(self) -> OrderedDict[str, ServedTurn]:
        """By their keys. The log's are read at the first use, and in a replay after each resume."""
        if (resumption := self._recorder.resumption) and resumption is not self._read_from:
            self._read_from = resumption
            self._read(resumption)
        return self._turns

    async def once(
        self, question: Record, given: list[Any], take_turn: Callable[[ServedTurn], Awaitable[Any]]
    ) -> Any:
        """The earlier reply to the same key and messages, or else a new one."""
        if KEY not in question:  # an earlier release sends none
            return await take_turn(ServedTurn(given))
        async with self._locks.setdefault(question[KEY], asyncio.Lock()):
            turn = self._begin(question[KEY], given)
            if turn.reply is not None:
                return turn.reply
            self._end(turn, reply := await take_turn(turn))
            return reply

    def lost_turn(self, keys: Iterable[str]) -> Record | None:
        """For a saved state, whose team has that turn's messages as yet to be given."""
        turn = next(filter(None, map(self.turns.get, (*keys, _LOADED))), None)
        return asdict(turn) if turn else None

    def start_over(self, lost_turn: Record | None) -> None:
        self.turns.clear()
        if lost_turn:
            self._turns[_LOADED] = ServedTurn(**lost_turn)

    def _begin(self, key: str, given: list[Any]) -> ServedTurn:
        turn = ServedTurn(given)
        if earlier := self.turns.pop(key, None) or self._turns.pop(_LOADED, None):
            clean = self._recorder.journal.masks.clean if earlier.is_from_the_log else None
            count = len(earlier.given)
            if not given:  # a lone agent goes on so
                turn = earlier
            elif len(given) >= count and self.are_same(earlier.given, given[:count], clean):
                turn = ServedTurn(given, earlier.taken, earlier.reply if len(given) == count else None)
        self._turns[key] = turn
        if len(self._turns) > _MOST_TURNS:
            self._turns.popitem(last=False)
        return turn

    def _end(self, turn: ServedTurn, reply: Any) -> None:
        if self.is_whole(reply):
            turn.taken, turn.reply = len(turn.given), reply
        elif isinstance(reply, dict):
            turn.taken = reply.get("taken", turn.taken)

    def _read(self, resumption: Resumption) -> None:
        self._turns.clear()
        conversations: dict[str, list[Any]] = {}
        for send in resumption.bus_replies:
            bodies = resumption.stand_ins_questions.get(send["answers"], 0), send["body"]
            is_own = (send["agent"], send["topic"]) == (self._name, self.topic)
            if not (is_own and bodies[0] and resumption.lacking.keys().isdisjoint(bodies)):
                continue
            question, reply = (self._recorder.logged_body(body)["content"] for body in bodies)
            if "error" not in send:
                self.follow_state(question)
            if KEY in question:
                turn = self._begin(question[KEY], self.messages_in(question, conversations))
                turn.is_from_the_log = True
                if "error" not in send:
                    self._end(turn, reply)
                elif send["error"] == PayloadError.__name__:  # of any other, its saved state has nothing
                    turn.taken = len(turn.given)
