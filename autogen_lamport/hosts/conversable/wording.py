"""What the host keeps of a message, worked out once for all the hops of a plain text."""

from __future__ import annotations

from typing import Any

from ...protocol.diffs import same
from ...protocol.messages import Message
from ...protocol.records import Record
from ..shared.histories import Entries

_PLAIN_KEYS = frozenset({"content", "role", "name"})
_PLAIN_ROLES = (None, "user", "assistant", "system")


class Wording:
    """A text, or a dict of texts that is no tool's result. Nothing in it can be changed in place."""

    __slots__ = ("entries", "given", "kept", "stored")

    def __init__(self, given: Any, entry: Message) -> None:
        self.given = given
        self.kept = entry
        self.entries = Entries(entry)
        self.stored: Record | None = None

    def fits(self, message: Any) -> bool:
        return type(message) is type(self.given) and same(message, self.given)


def wording_of(message: Any) -> Wording | None:
    if type(message) is str:
        return Wording(message, {"content": message})
    if type(message) is not dict or not _PLAIN_KEYS.issuperset(message) or "content" not in message:
        return None
    if set(map(type, message.values())) != {str} or message.get("role") not in _PLAIN_ROLES:
        return None
    entry = message.copy()
    entry.pop("role", None)
    return Wording(message.copy(), entry)
