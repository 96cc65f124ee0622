"""What a tool changes in a state that its host lends it. A recorded result must leave the same there."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from ..protocol.lists import same
from ..protocol.messages import Message
from . import typed_values


class StateChanges:
    def __init__(self, state: dict[Any, Any], is_left_out: Callable[[Any], bool]) -> None:
        self._state, self._is_left_out = state, is_left_out
        self._before: Message | None = None

    def watch(self) -> None:
        self._before = self._read()

    def _read(self) -> Message:
        """By key, without whatever is no data."""
        dumps: Message = {}
        for key, part in list(self._state.items()):
            if isinstance(key, str) and not self._is_left_out(part):
                lost: list[str] = []
                dumped = typed_values.dump(part, lost)
                dumps |= {} if lost else {key: dumped}
        return dumps

    def effects(self) -> Message:
        if (before := self._before) is None:
            return {}
        after = self._read().items()
        changes = {
            "set": {key: part for key, part in after if key not in before or not same(part, before[key])},
            "unset": [key for key in before if key not in self._state],
        }
        return {"state": changes} if any(changes.values()) else {}

    def repeat(self, effects: Message) -> None:
        if not (changes := effects.get("state")):
            return
        state = self._state
        for key in changes["unset"]:
            state.pop(key, None)
        for key, dumped in changes["set"].items():
            with suppress(typed_values.NotLoaded):  # such as a class that only the tool itself imports
                value = typed_values.load(dumped)
                if type(value) is type(old := state.get(key)) is dict:  # others may hold that very object
                    old.clear()
                    old.update(value)
                else:
                    state[key] = value
