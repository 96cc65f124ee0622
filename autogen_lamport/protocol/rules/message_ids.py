"""A set of message IDs that takes one bit for each record of the run that issued them."""

from __future__ import annotations

_DIGITS = 3  # the last ones of an ID choose its bit
_BITS = {f"{number:0{_DIGITS}}": 1 << number for number in range(10**_DIGITS)}


class MessageIds:
    def __init__(self) -> None:
        self._blocks: dict[str, int] = {}
        self._others: set[str] = set()

    def add(self, message_id: str) -> None:
        if bit := _BITS.get(message_id[-_DIGITS:]):
            block = message_id[:-_DIGITS]
            self._blocks[block] = self._blocks.get(block, 0) | bit
        else:
            self._others.add(message_id)

    def __contains__(self, message_id: str) -> bool:
        if bit := _BITS.get(message_id[-_DIGITS:]):
            return bool(self._blocks.get(message_id[:-_DIGITS], 0) & bit)
        return message_id in self._others
