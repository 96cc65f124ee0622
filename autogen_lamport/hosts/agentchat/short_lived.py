"""Agents and teams that a turn builds for itself alone, and so builds anew after a resume."""

from __future__ import annotations

import weakref
from typing import Any

from ..port import Scope, Turn, seat_of
from .internals import everyone_in, held_by, is_part_of, kept_by


class ShortLived:
    def __init__(self) -> None:
        self._built_in_a_chat: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._names: list[tuple[Turn, str]] = []

    def note_built(self, runner: Any) -> None:
        self._built_in_a_chat[id(runner)] = runner

    def take_back_names(self, scope: Scope) -> None:
        """Or a second task's would be `name#2`, which a resume gives to nobody: its tools would run again."""
        turns, in_use = scope.turns(), []
        for turn, name in self._names:
            if turns and turn.precedes(turns[0]):
                scope.host.give_up_name(name)
            else:
                in_use.append((turn, name))
        self._names = in_use

    def note_met(self, runner: Any, scope: Scope) -> None:
        """No state of theirs is saved, for the next task's would be given it."""
        turns = scope.turns()
        if not turns or any(runner is kept for turn in turns for kept in kept_by(turn.agent)):
            return
        for each, _ in everyone_in(runner):
            if (member := seat_of(each)) and self._is_new_throughout(each):
                member.keeps_own_state = False
            if member and id(each) in self._built_in_a_chat and not scope.is_in_served_call:
                self._names.append((turns[0], member.name))

    def _is_new_throughout(self, runner: Any) -> bool:
        """A team's state holds that of its members, who may be older."""
        parts = (inner for inner in held_by(runner) if is_part_of(inner, runner))
        return id(runner) in self._built_in_a_chat and all(map(self._is_new_throughout, parts))
