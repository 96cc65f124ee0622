"""Speaker selection. A manager runs two copies of its `GroupChat`, and it is those that are tapped."""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import Any

from ...log.compare import own_name
from ...protocol.records.base import Record
from ...run.stopping import Halted
from ...run.work import Outcome, Work
from ..shared.jobs import Job
from ..shared.scope import scope_in
from .host import Agent, GroupChat, NoEligibleSpeaker
from .member import Member


class _Selection:
    def __init__(self, manager: Member, group: Any) -> None:
        self._manager = manager
        self._session = manager.session
        self._scope = scope_in(manager.session)
        self._group = group
        by_rule = type(group) is GroupChat and group.speaker_selection_method in ("round_robin", "auto")
        # A user's function may draw lots too, which shows in the state of `random`.
        self._dice = None if by_rule else random.getstate()

    def begin(self) -> None:
        if not self._session.may_forbid:
            return
        with self._session.journal as journal, journal.lock:
            if self._session.is_open and self._session.forbids("speaker", self._manager, self._scope):
                raise NoEligibleSpeaker("The run was stopped.")

    def failed(self, error: Exception) -> Agent:
        """A replay may yet have a speaker, where chance found nobody this time."""
        if isinstance(error, Halted):
            raise NoEligibleSpeaker("The run was stopped.") from None
        speaker = self._log(None)
        if speaker is None:
            raise error
        return speaker

    def chosen(self, speaker: Agent | None) -> Agent | None:
        logged = self._log(speaker)
        if logged is None and speaker is not None:
            raise NoEligibleSpeaker("No speaker was selected in the recording.")
        return logged

    def _log(self, speaker: Agent | None) -> Agent | None:
        session, name, chat_id = self._session, self._manager.name, self._scope.chat_id
        by_chance = self._dice is not None and self._dice != random.getstate()
        with session.journal as journal, journal.lock:
            if not session.is_open:
                return speaker
            if by_chance and (recorded := session.director.recorded_speaker(name, chat_id)):
                speaker = self._group.agent_by_name(own_name(recorded["peer"])) if recorded["peer"] else None
            fields: Record = {"peer": session.meet(speaker)[0] if hasattr(speaker, "name") else None}
            if by_chance:
                fields["by_chance"] = True
            journal.append(
                journal.draft_at("speaker", chat_id, self._scope.within, {"agent": name, **fields})
            )
        if speaker is None and self._scope.turn:
            self._scope.turn.no_speaker = True
        return speaker


def select_speaker(
    manager: Member, group: Any, original: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    selection = _Selection(manager, group)
    selection.begin()
    try:
        speaker = original(*args, **kwargs)
    except (Halted, NoEligibleSpeaker) as error:
        return selection.failed(error)
    return selection.chosen(speaker)


async def a_select_speaker(
    manager: Member, group: Any, original: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    selection = _Selection(manager, group)
    selection.begin()
    try:
        speaker = await original(*args, **kwargs)
    except (Halted, NoEligibleSpeaker) as error:
        return selection.failed(error)
    return selection.chosen(speaker)


class _ManualChoice(Job):
    kind = "human"

    def __init__(self, manager: Member, group: Any) -> None:
        super().__init__(manager)
        self._group = group

    def request(self) -> Record:
        return self.asking("Who speaks next?")

    def outcome(self, value: Any) -> Outcome:
        return Outcome({"content": None}, {"choice": self._group.agents.index(value)} if value else {})

    def rebuild(self, outcome: Outcome, work: Work) -> Any:
        choice = outcome.fields.get("choice")
        return None if choice is None or choice >= len(self._group.agents) else self._group.agents[choice]

    def note_in_turn(self, value: Any) -> None:
        """The choice of a speaker is not the manager's reply."""


def manual_select_speaker(
    manager: Member, group: Any, original: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    return _ManualChoice(manager, group).perform(lambda: original(*args, **kwargs))
