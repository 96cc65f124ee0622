"""What a step that was cut off had asked of the agents that it ran, by which their likes find their names."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass

from ..log.bodies import BodyReader
from ..protocol.records.base import Record, outline
from ..protocol.records.kinds import WITH_INNER_EVENTS
from ..protocol.rules.sessions import Session, fits
from .waiting_turns import Whose


@dataclass(slots=True)
class _Task:
    step: int
    chats: tuple[Record, ...]  # the start of each around it, from the outside in
    send: Record | None = None

    def is_part_of(self, chat_id: str | None) -> bool:
        return any(chat["chat_id"] == chat_id for chat in self.chats)


class CutOffTasks:
    def __init__(self) -> None:
        self._chats: dict[str | None, tuple[Record, ...]] = {}  # as in a task, for each open one
        self._numbers = itertools.count(1)
        self._steps: dict[object, int] = {}  # that of each turn and call, and the latest of each chat
        self._opening: dict[str | None, _Task] = {}  # of each that has had only sends yet
        self._of: dict[Whose, _Task] = {}  # the first that each was given in the latest step that ran it

    def add(self, record: Record, session: Session | None) -> None:
        kind, chat_id = record["kind"], record.get("chat_id")
        if kind == "chat_start":
            self._chats[chat_id] = (*self._chats.get(record.get("parent"), ()), record)
            self._steps[chat_id] = next(self._numbers)
            if task := self._begin((record["recipient"], session), record):
                self._opening[chat_id] = task
        elif kind == "send" and "body" in record and chat_id in self._opening:
            self._opening[chat_id].send = outline(record)
        else:
            self._opening.pop(chat_id, None)
            self._count_steps(record)
            if kind == "turn":  # it may have no chat of its own
                self._begin((record["agent"], session), record)
        is_top_end = kind == "chat_end" and len(self._chats.pop(chat_id, ())) == 1
        if is_top_end and "error" not in record and record.get("cause") not in ("stop", "limit"):
            self._of = {whose: task for whose, task in self._of.items() if not task.is_part_of(chat_id)}

    def _count_steps(self, record: Record) -> None:
        """One lasts from a saved state of a top chat's recipient to the next."""
        kind, chat_id = record["kind"], record.get("chat_id")
        if kind == "saved_state" and "within" not in record:
            for top, *_ in self._chats.values():
                if top["recipient"] == record["owner"] and chat_id in (None, top["chat_id"]):
                    self._steps[top["chat_id"]] = next(self._numbers)
        elif kind in WITH_INNER_EVENTS and (chats := self._chats.get(chat_id)):
            self._steps[record["seq"]] = (
                self._steps.get(record.get("within")) or self._steps[chats[0]["chat_id"]]
            )

    def _begin(self, whose: Whose, record: Record) -> _Task | None:
        step = self._steps.get(record.get("within"))
        if step is None or (whose in self._of and self._of[whose].step == step):
            return None
        earlier = self._of.pop(whose, None)  # its send stands, should a crash come before the new one
        self._of[whose] = _Task(
            step, self._chats.get(record.get("chat_id"), ()), earlier.send if earlier else None
        )
        return self._of[whose]

    def take(
        self,
        may_be: Callable[[str], bool],
        session: Session | None,
        team: str | None,
        text: str | None,
        bodies: BodyReader,
    ) -> str | None:
        """The name of whoever had this task, or else of the first that the latest step ran."""

        def is_at_hand(whose: Whose) -> bool:
            is_in_it = team is None or any(chat["recipient"] == team for chat in self._of[whose].chats)
            return is_in_it and fits(whose[1], session) and may_be(whose[0])

        def nearness(whose: Whose) -> tuple[bool, int]:
            task = self._of[whose]
            return bool(task.send and bodies.message(task.send).get("content") == text), task.step

        if nearest := max(filter(is_at_hand, self._of), key=nearness, default=None):
            del self._of[nearest]
        return nearest[0] if nearest else None
