"""Which call of an earlier process a pattern's call goes on from, in a resumed run and in its replay."""

from __future__ import annotations

from collections.abc import Callable

from ..coordination.steps import Steps
from ..log.compare import as_compared
from ..protocol.records.base import Record
from ..protocol.values import decode, encode


class EarlierCalls:
    def __init__(self, steps: Steps, names: tuple[str, str], body: Record, definition: Record) -> None:
        """`names` are the parties of the call's chat."""
        self._steps, self._recorder, self._outcomes = steps, steps.recorder, steps.recorder.outcomes
        self._names, self._body, self._definition = names, body, definition

    def take_up(self) -> bool:
        """Gives the call the name of the first like one that no other has taken up, if there is one."""
        with self._steps.journal as journal, journal.lock:
            journal.require_open()
            if not (resumption := self._recorder.resumption):
                return False
            rules = self._steps.pieces.patterns

            def is_alike(piece: str) -> bool:
                began = resumption.patterns.get(piece)
                return began is not None and self._is_alike(began, self._recorder.logged_body)

            left = (
                piece
                for piece in resumption.patterns
                if piece not in resumption.resumed_patterns
                and not (rules.is_hopeless(piece) or rules.ended_before(piece, journal.rules.completed_at))
            )
            piece = self._outcomes.take_resumed_pattern(is_alike)
            if piece is None and self._outcomes.is_live:
                piece = next(filter(is_alike, left), None)
            if piece is None:
                return False
            journal.append(journal.draft("pattern_resumed", piece=piece))
            self._steps.piece = piece
            resumption.resumed_patterns.add(piece)
            return True

    def _is_alike(self, began: Record, body_of: Callable[[int], Record]) -> bool:
        ours, theirs = self._definition, {key: began[key] for key in self._definition}
        # Agents that are built for a process which a replay has passed get other suffixes.
        if ours != theirs and (self._outcomes.is_live or as_compared(ours) != as_compared(theirs)):
            return False
        stored = decode(encode(self._body, self._steps.journal.masks.cleaner()))
        return bool(body_of(began["body"]).get("content") == stored)

    @property
    def has_begun(self) -> bool:
        return self._steps.piece in self._steps.pieces.patterns.calls

    def is_unfinished(self) -> bool:
        """In a replay, an earlier call may have gone on past its crash and done this process's part."""
        with self._steps.journal as journal, journal.lock:
            return self._outcomes.is_live or any(map(self._may_be_its_chat, self._chats_ahead().values()))

    def goes_on_past_the_crash(self) -> bool:
        """Whether a replay has this call next, and alone: those beside it have returned at the crash."""
        with self._steps.journal as journal, journal.lock:
            chats, first = self._chats_ahead(), (self._outcomes.next_of_all() or {}).get("chat_id", "")
            goes_on = first in chats and self._may_be_its_chat(chats[first]) and self._is_alone(first)
            if goes_on and self.has_begun and self._recorder.resumption:
                self._recorder.resumption.resumed_patterns.add(self._steps.piece)
            return goes_on

    def _is_alone(self, chat_id: str) -> bool:
        end = next((one for one in self._outcomes.upcoming("chat_end") if one["chat_id"] == chat_id), None)
        others = (one for one in self._outcomes.upcoming("chat_start") if one["chat_id"] != chat_id)
        return all("parent" in one or (end and one["seq"] > end["seq"]) for one in others)

    def _chats_ahead(self) -> dict[str, Record | None]:
        """The recorded chats of the same parties, each with its `pattern` record unless it died before."""
        began = {one.get("chat_id"): one for one in self._outcomes.upcoming("pattern")}
        return {
            chat["chat_id"]: began.get(chat["chat_id"])
            for chat in self._outcomes.upcoming("chat_start")
            if (chat["sender"], chat["recipient"]) == self._names
        }

    def _may_be_its_chat(self, began: Record | None) -> bool:
        if began is None:
            return True
        if self.has_begun:
            return bool(began["piece"] == self._steps.piece)
        return self._is_alike(began, self._outcomes.recorded_body)
