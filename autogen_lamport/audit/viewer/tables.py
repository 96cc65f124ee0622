"""What the page stores once, however often it is used: texts, the messages of prompts, a model's set-up."""

from __future__ import annotations

import json
from collections.abc import Hashable, Mapping
from typing import Any

from ...log.contrast import tools_in
from ...protocol.messages import as_text, tool_responses
from ...protocol.values import encode
from ..calls import whole_text
from .reading import PageLog


class Tables:
    """Each is a list, whose first item stands for nothing."""

    def __init__(self) -> None:
        self._texts: dict[Hashable, int] = {"": 0}
        self._fields: dict[Hashable, int] = {(): 0}
        self._setups: dict[Hashable, int] = {(0, 0, ()): 0}
        self._messages: dict[Hashable, int] = {(0, 0, 0): 0}
        self._pieces: dict[Hashable, int] = {}

    def text(self, text: str | None) -> int:
        return _number(self._texts, str(text or ""))

    def fields(self, fields: Mapping[str, Any]) -> int:
        named = ((name.replace("_", " "), as_text(value) or "none") for name, value in fields.items())
        return _number(self._fields, tuple((self.text(name), self.text(value)) for name, value in named))

    def setup(self, parameters: Any) -> int:
        """The model that a call asks for, its other settings, and its tools."""
        first = parameters[0] if isinstance(parameters, list) and parameters else None
        given = first if isinstance(first, dict) else {}
        settings = {key: value for key, value in given.items() if key not in ("model", "tools", "functions")}
        tools = tuple(
            (self.text(as_text(one.get("name"))), self.text(_indented(one))) for one in tools_in(parameters)
        )
        return _number(self._setups, (self.text(as_text(given.get("model"))), self.fields(settings), tools))

    def pieces(self, log: PageLog, seq: int) -> list[Any]:
        """As the log has them: new messages, and slices of an earlier request."""
        return [
            one if isinstance(one, list) else self._message(log, one) for one in log.requests[seq]["pieces"]
        ]

    def _message(self, log: PageLog, piece: dict[str, Any]) -> int:
        if (key := (log.source, *piece.items())) not in self._pieces:
            try:
                message = log._bodies.message(piece)
            except ValueError as error:
                message = {"content": f"[unreadable: {error}]"}
            count = len(tool_responses(message)) or 1  # the host sends each result by itself
            who = " · ".join(as_text(message.pop(name)) for name in ("role", "name") if message.get(name))
            self._pieces[key] = _number(
                self._messages, (self.text(who), self.text(whole_text(message)), count)
            )
        return self._pieces[key]

    def as_lists(self) -> dict[str, list[Any]]:
        tables = {
            "texts": self._texts,
            "fields": self._fields,
            "setups": self._setups,
            "messages": self._messages,
        }
        return {name: list(table) for name, table in tables.items()}


def _number(table: dict[Hashable, int], item: Hashable) -> int:
    return table.setdefault(item, len(table))


def _indented(value: Any) -> str:
    return json.dumps(encode(value), ensure_ascii=False, indent=2)
