"""Speaker selection. A manager runs two copies of its `GroupChat`, and it is those that are tapped."""

from __future__ import annotations

import random
from collections.abc import Callable
from typing import Any

from ..port import Halted, Outcome, Prompt, own_name, scope_in
from .internals import Agent, GroupChat, NoEligibleSpeaker, tool_executor_of
from .member import Member


class _Selection:
    def __init__(self, manager: Member, group: Any) -> None:
        self._manager = manager
        self._scope = scope_in(manager.host)
        self._group = group
        by_rule = type(group) is GroupChat and group.speaker_selection_method in ("round_robin", "auto")
        # A user's function may draw lots too, which shows in the state of `random`.
        self._dice = None if by_rule else random.getstate()

    def begin(self) -> None:
        if self._scope.cancel_if_stopped("speaker", self._manager):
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
        logged = self._log(self._executor_of_open_call() or speaker)
        if logged is None and speaker is not None:
            raise NoEligibleSpeaker("No speaker was selected in the recording.")
        return logged

    def _executor_of_open_call(self) -> Agent | None:
        """A handoff pattern begins with its initial agent, even where its messages end in a call."""
        executor, messages = tool_executor_of(self._group), self._group.messages
        if not (executor and messages and (seat := self._manager.host.seat(executor))):
            return None
        return executor if self._scope.may_finish_call(self._manager, messages[-1], seat.name) else None

    def _log(self, speaker: Agent | None) -> Agent | None:
        by_chance = self._dice is not None and self._dice != random.getstate()
        name = self._manager.host.meet(speaker)[0] if hasattr(speaker, "name") else None
        (chosen,) = self._scope.select_speakers(self._manager, [name], by_chance)
        if chosen != name:
            speaker = self._group.agent_by_name(own_name(chosen)) if chosen else None
        if speaker is None and self._scope.turn:
            self._scope.turn.no_speaker = True
        return speaker


def select_speaker(
    group: Any, manager: Member, original: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    selection = _Selection(manager, group)
    selection.begin()
    try:
        speaker = original(*args, **kwargs)
    except (Halted, NoEligibleSpeaker) as error:
        return selection.failed(error)
    return selection.chosen(speaker)


async def a_select_speaker(
    group: Any, manager: Member, original: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    selection = _Selection(manager, group)
    selection.begin()
    try:
        speaker = await original(*args, **kwargs)
    except (Halted, NoEligibleSpeaker) as error:
        return selection.failed(error)
    return selection.chosen(speaker)


class _ManualChoice(Prompt):
    def __init__(self, manager: Member, group: Any) -> None:
        super().__init__(manager, "Who speaks next?")
        self._group = group

    def dump(self, value: Any) -> Outcome:
        return Outcome({"content": None}, {"choice": self._group.agents.index(value)} if value else {})

    def load(self, outcome: Outcome) -> Any:
        choice = outcome.fields.get("choice")
        return None if choice is None or choice >= len(self._group.agents) else self._group.agents[choice]

    def note_in_turn(self, value: Any) -> None:
        """The choice of a speaker is not the manager's reply."""


def manual_select_speaker(
    group: Any, manager: Member, original: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    return _ManualChoice(manager, group).perform(lambda: original(*args, **kwargs))
