"""The requests of a resumed log that later ones can build on, or each resume would list a whole history."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ..log.bodies import BodyReader
from ..protocol.lists import patched, same
from ..protocol.messages import Message
from ..protocol.records.base import Record

_MOST_OF_AN_AGENT = 8  # it may have a history with each of several peers


class LastRequest(NamedTuple):
    seq: int
    rules: str | None
    messages: list[Message]


class LastRequests:
    def __init__(self) -> None:
        self._of: dict[str, dict[int, LastRequest]] = {}

    def add(self, record: Record) -> None:
        """Until `read`, a message is its piece."""
        if record["kind"] != "model":
            return
        kept = self._of.setdefault(record["agent"], {})
        base, pieces = kept.pop(record.get("base", 0), None), record["pieces"]
        if "base" in record and base is None:
            return
        old = base.messages if base else []
        if pieces[:1] == [[0, len(old)]] and all(type(piece) is dict for piece in pieces[1:]):
            old += pieces[1:]
        else:
            old = patched(old, [slice(*piece) if type(piece) is list else piece for piece in pieces])
        kept[record["seq"]] = LastRequest(record["seq"], record.get("rules"), old)
        if len(kept) > _MOST_OF_AN_AGENT:
            del kept[next(iter(kept))]

    def read(self, bodies: BodyReader, is_kept: Callable[[int], bool]) -> None:
        """`is_kept` says whether the rules could still judge one that builds on it."""
        for agent, kept in self._of.items():
            self._of[agent] = {
                seq: one._replace(messages=list(map(bodies.message, one.messages)))
                for seq, one in kept.items()
                if one.messages and is_kept(seq)
            }

    def take(self, agent: str, rules: str | None, messages: list[Message]) -> LastRequest | None:
        """The latest whose last message is among these."""
        for one in reversed(self._of.get(agent, {}).values()):
            if one.rules == rules and any(same(one.messages[-1], each) for each in reversed(messages)):
                return self._of[agent].pop(one.seq)
        return None
