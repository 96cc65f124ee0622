"""What a step that was cut off had asked of the agents that it ran, by which their likes find their names."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from ..log.bodies import BodyReader
from ..protocol.records.base import Record, outline
from ..protocol.rules.sessions import Session, fits
from .waiting_turns import Whose


class _Task(NamedTuple):
    within: int  # the turn or call that gave it
    top_chat: str
    send: Record


class CutOffTasks:
    def __init__(self) -> None:
        self._top_chats: dict[str | None, str] = {}  # around each open one
        self._opening: dict[str | None, Record] = {}  # the start of each that has had only sends yet
        self._of: dict[Whose, _Task] = {}  # the first that each was given by its latest turn

    def add(self, record: Record, session: Session | None) -> None:
        kind, chat_id = record["kind"], record.get("chat_id")
        if kind == "chat_start":
            self._top_chats[chat_id] = self._top_chats.get(record.get("parent")) or record["chat_id"]
            earlier = self._of.get((record["recipient"], session))
            if "within" in record and not (earlier and earlier.within == record["within"]):
                self._opening[chat_id] = record
        elif kind == "send" and "body" in record and (start := self._opening.get(chat_id)):
            self._of.pop(whose := (start["recipient"], session), None)
            self._of[whose] = _Task(start["within"], self._top_chats[chat_id], outline(record))
        else:
            self._opening.pop(chat_id, None)
        is_top_end = kind == "chat_end" and self._top_chats.pop(chat_id, None) == chat_id
        if is_top_end and "error" not in record and record.get("cause") not in ("stop", "limit"):
            self._of = {whose: task for whose, task in self._of.items() if task.top_chat != chat_id}

    def take(
        self,
        path: str,
        session: Session | None,
        text: str | None,
        bodies: BodyReader,
        is_free: Callable[[str], bool],
    ) -> str | None:
        """Of the names that are this one but for a suffix, that which had this task, or else the first."""
        is_its_like = re.compile(f"{re.escape(path)}(#[0-9]+)?").fullmatch
        likes = [one for one in self._of if is_its_like(one[0]) and is_free(one[0]) and fits(one[1], session)]
        if not likes:
            return None

        def nearness(whose: Whose) -> tuple[bool, int]:
            task = self._of[whose]
            return bodies.message(task.send).get("content") == text, task.within

        del self._of[nearest := max(likes, key=nearness)]
        return nearest[0]
