"""What a step that was cut off had asked of the agents that it ran, by which their likes find their names."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ..log.bodies import BodyReader
from ..protocol.records.base import Record, outline
from ..protocol.rules.sessions import Session, fits
from .waiting_turns import Whose


@dataclass(slots=True)
class _Task:
    within: int  # the turn or call that gave it
    top_chat: str | None
    send: Record | None = None


class CutOffTasks:
    def __init__(self) -> None:
        self._top_chats: dict[str | None, str] = {}  # around each open one
        self._opening: dict[str | None, _Task] = {}  # of each that has had only sends yet
        self._of: dict[Whose, _Task] = {}  # the first that each was given by the latest turn that ran it

    def add(self, record: Record, session: Session | None) -> None:
        kind, chat_id = record["kind"], record.get("chat_id")
        if kind == "chat_start":
            self._top_chats[chat_id] = self._top_chats.get(record.get("parent")) or record["chat_id"]
            if task := self._begin((record["recipient"], session), record):
                self._opening[chat_id] = task
        elif kind == "send" and "body" in record and chat_id in self._opening:
            self._opening[chat_id].send = outline(record)
        else:
            self._opening.pop(chat_id, None)
            if kind == "turn":  # it may have no chat of its own
                self._begin((record["agent"], session), record)
        is_top_end = kind == "chat_end" and self._top_chats.pop(chat_id, None) == chat_id
        if is_top_end and "error" not in record and record.get("cause") not in ("stop", "limit"):
            self._of = {whose: task for whose, task in self._of.items() if task.top_chat != chat_id}

    def _begin(self, whose: Whose, record: Record) -> _Task | None:
        within = record.get("within")
        if within is None or (whose in self._of and self._of[whose].within == within):
            return None
        self._of.pop(whose, None)
        self._of[whose] = _Task(within, self._top_chats.get(record.get("chat_id")))
        return self._of[whose]

    def take(
        self, may_be: Callable[[str], bool], session: Session | None, text: str | None, bodies: BodyReader
    ) -> str | None:
        """The name of whoever had this task, or else of the first that the latest turn ran."""

        def nearness(whose: Whose) -> tuple[bool, int]:
            task = self._of[whose]
            return bool(task.send and bodies.message(task.send).get("content") == text), task.within

        if not (likes := [whose for whose in self._of if may_be(whose[0]) and fits(whose[1], session)]):
            return None
        del self._of[nearest := max(likes, key=nearness)]
        return nearest[0]
