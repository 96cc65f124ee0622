"""What could have caused what: vector clocks, from each agent's own order and each send to its receive."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from .coordination.records import STEPS
from .events import Event
from .vector_clocks import ZERO, Vector, Vectors, merged

Relation = Literal["before", "after", "concurrent", "unknown"]


class _Node(NamedTuple):
    event: Event
    agent: str
    position: int  # on its agent's timeline, from 1
    heard: Vector  # how far along each timeline it has heard; shared until the next receive
    has_gap: bool  # its past holds a receive whose send is missing
    previous: int | None
    send: int | None


def _follows(event: Event) -> int:
    """A step of coordination, such as a read, learns of another as a receive does of its send."""
    return event.details.get("follows", 0) if event.kind in STEPS else 0


class Causality:
    """Events are named by `seq`. Unless the log is `complete`, the lack of a path proves nothing."""

    def __init__(self, events: Sequence[Event], complete: bool) -> None:
        self._complete = complete
        self._nodes: dict[int, _Node] = {}
        self._agents = list(dict.fromkeys(event.agent for event in events if event.agent is not None))
        self._numbers = {agent: number for number, agent in enumerate(self._agents)}
        self._vectors = Vectors(len(self._agents))
        latest: dict[str, _Node] = {}
        sends: dict[str | None, _Node] = {}
        for event in events:
            if event.agent is None:
                continue
            last = latest.get(event.agent)
            heard, has_gap = (last.heard, last.has_gap) if last else (ZERO, False)
            send = (
                sends.get(event.message_id) if event.kind == "receive" else self._nodes.get(_follows(event))
            )
            if send:
                heard = merged(heard, self._with_own(send))
                has_gap = has_gap or send.has_gap
            elif (
                event.kind == "receive"
                and (event.peer or event.message_id)
                and "stand_in" not in event.details
            ):
                has_gap = True
            links = last and last.event.seq, send and send.event.seq
            node = _Node(event, event.agent, last.position + 1 if last else 1, heard, has_gap, *links)
            self._nodes[event.seq] = latest[event.agent] = node
            if event.kind == "send":
                sends[event.message_id] = node

    def _with_own(self, node: _Node) -> Vector:
        return merged(node.heard, self._vectors.single(self._numbers[node.agent], node.position))

    def vector(self, seq: int) -> dict[str, int]:
        counts = self._vectors.counts(self._with_own(self._nodes[seq]))
        return {self._agents[number]: count for number, count in counts}

    def send_of(self, seq: int) -> int | None:
        return self._nodes[seq].send

    def relation(self, first: int, second: int) -> Relation:
        if first not in self._nodes or second not in self._nodes:
            return "unknown"
        if first == second:
            return "concurrent"
        if self._reaches(first, second):
            return "before"
        if self._reaches(second, first):
            return "after"
        certain = self._complete and not (self._nodes[first].has_gap or self._nodes[second].has_gap)
        return "concurrent" if certain else "unknown"

    def _reaches(self, first: int, second: int) -> bool:
        start, end = self._nodes[first], self._nodes[second]
        if end.agent == start.agent:
            return start.position <= end.position
        return start.position <= self._vectors.count(end.heard, self._numbers[start.agent])

    def path(self, first: int, second: int) -> list[Event]:
        """The proof that `first` is before `second`: both, and each send and receive on the way."""
        steps, node = [second], self._nodes[second]
        while node.agent != self._nodes[first].agent:
            if node.previous and self._reaches(first, node.previous):
                node = self._nodes[node.previous]
            elif node.send:
                steps += [node.event.seq, node.send]
                node = self._nodes[node.send]
            else:
                return []
        return [self._nodes[seq].event for seq in reversed(dict.fromkeys([*steps, first]))]

    def why(self, seq: int) -> list[Event]:
        """The last receive up to this event, the last before that one's send, and so on; earliest first."""
        chain, node = [], self._nodes.get(seq)
        while node:
            is_receive = node.event.kind == "receive" or node.send is not None
            if is_receive:
                chain.append(node.event)
            node = self._nodes.get((node.send if is_receive else node.previous) or 0)
        return chain[::-1]
