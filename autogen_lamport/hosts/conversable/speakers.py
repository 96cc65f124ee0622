"""Speaker selection. A manager runs two copies of its `GroupChat`, and it is those that are tapped."""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import Any

from ...protocol.records import Record
from ...run.stopping import Halted
from ...run.work import Outcome
from .host import Agent, NoEligibleSpeaker
from .jobs import Job
from .member import Member
from .scope import scope_in


class _Selection:
    def __init__(self, manager: Member, group: Any) -> None:
        self._manager = manager
        self._session = manager.session
        self._scope = scope_in(manager.session)
        self._group = group
        by_rule = group.speaker_selection_method in ("round_robin", "auto")
        # A user's function may draw lots too, which shows in the state of `random`.
        self._dice = None if by_rule else random.getstate()

    def __enter__(self) -> _Selection:
        with self._session.journal:
            if self._session.is_open and self._session.forbids("speaker", self._manager, self._scope):
                raise NoEligibleSpeaker("The run was stopped.")
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, Halted):
            raise NoEligibleSpeaker("The run was stopped.") from None
        if isinstance(error, NoEligibleSpeaker):
            self.chosen(None)

    def chosen(self, speaker: Agent | None) -> Agent | None:
        session = self._session
        if speaker is None and self._scope.turn:
            self._scope.turn.no_speaker = True
        with session.journal as journal:
            if session.is_open:
                fields: Record = {"peer": session.meet(speaker)[0] if hasattr(speaker, "name") else None}
                if self._dice is not None and self._dice != random.getstate():
                    fields["by_chance"] = True
                journal.append(
                    journal.draft_in(self._scope.chat_id, "speaker", agent=self._manager.name, **fields)
                )
        return speaker


def select_speaker(
    manager: Member, group: Any, original: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    with _Selection(manager, group) as selection:
        speaker = original(*args, **kwargs)
    return selection.chosen(speaker)


async def a_select_speaker(
    manager: Member, group: Any, original: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    with _Selection(manager, group) as selection:
        speaker = await original(*args, **kwargs)
    return selection.chosen(speaker)


class _ManualChoice(Job):
    kind = "human"

    def __init__(self, manager: Member, group: Any) -> None:
        super().__init__(manager)
        self._group = group

    def request(self) -> Record:
        return {"body": self.session.journal.store_body({"content": "Who speaks next?"})}

    def outcome(self, value: Any) -> Outcome:
        return Outcome({"content": None}, {"choice": self._group.agents.index(value)} if value else {})

    def cancelled(self) -> Any:
        raise Halted

    def note_in_turn(self, value: Any) -> None:
        """The choice of a speaker is not the manager's reply."""


def manual_select_speaker(
    manager: Member, group: Any, original: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    return _ManualChoice(manager, group).perform(lambda: original(*args, **kwargs))
