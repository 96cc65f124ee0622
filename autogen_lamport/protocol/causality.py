"""What could have caused what: vector clocks, from each agent's own order and each send to its receive."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Literal, NamedTuple

from .records.base import Event
from .records.kinds import KINDS, STEPS
from .vector_clocks import ZERO, Vector, Vectors, merged

Relation = Literal["before", "after", "concurrent", "unknown"]


class _Node(NamedTuple):
    event: Event
    agent: str
    position: int  # on its agent's timeline, from 1
    heard: Vector  # how far along each timeline it has heard; shared until the next receive
    has_gap: bool  # its past holds a receive whose send is missing
    previous: int | None
    causes: tuple[int, ...]  # on other timelines: a receive's send, or what a step or a reply has learnt of


def causes_named_by(event: Event) -> list[int]:
    if not KINDS[event.kind].is_known:
        return []
    follows = [event.details["follows"]] if event.kind in STEPS and "follows" in event.details else []
    return follows + (event.details.get("after", []) if "after" in KINDS[event.kind].seqs else [])


def ticks_of(events: Sequence[Event]) -> list[Event]:
    """What a diagram draws. A cause that is not among them is replaced by the tick before it."""
    drawn, latest = [], {}
    stands_for: dict[int, int | None] = {}
    for event in events:
        if (event.agent and event.clock) or event.kind == "message":
            latest[event.agent] = event.seq
            if "after" in event.details and (causes := causes_named_by(event)):
                after = [stands_for[seq] for seq in causes if stands_for.get(seq)]
                event = dataclasses.replace(event, details={**event.details, "after": after})
            drawn.append(event)
        stands_for[event.seq] = latest.get(event.agent) if event.agent else None
    return drawn


class Causality:
    """Events are named by `seq`. Unless the log is `complete`, the lack of a path proves nothing."""

    def __init__(self, events: Sequence[Event], complete: bool) -> None:
        self._complete = complete
        self._nodes: dict[int, _Node] = {}
        named = {seq for event in events if "after" in event.details for seq in causes_named_by(event)}
        # A stop by nobody has a timeline of its own, and a past that the log does not show.
        timelines = {
            event.seq: f"#{event.seq}" if event.agent is None else event.agent
            for event in events
            if event.agent is not None or event.seq in named
        }
        self._agents = list(dict.fromkeys(timelines.values()))
        self._numbers = {agent: number for number, agent in enumerate(self._agents)}
        self._vectors = Vectors(len(self._agents))
        latest: dict[str, _Node] = {}
        sends: dict[str | None, int] = {}
        for event in events:
            if (agent := timelines.get(event.seq)) is None:
                continue
            last = latest.get(agent)
            heard, has_gap = (last.heard, last.has_gap) if last else (ZERO, event.agent is None)
            seqs = [sends.get(event.message_id, 0)] if event.kind == "receive" else causes_named_by(event)
            causes = tuple(seq for seq in dict.fromkeys(seqs) if seq in self._nodes)
            for cause in map(self._nodes.__getitem__, causes):
                heard, has_gap = merged(heard, self._with_own(cause)), has_gap or cause.has_gap
            if event.kind == "receive" and not causes and "stand_in" not in event.details:
                has_gap = has_gap or bool(event.peer or event.message_id)
            position, previous = (last.position + 1, last.event.seq) if last else (1, None)
            self._nodes[event.seq] = latest[agent] = _Node(
                event, agent, position, heard, has_gap, previous, causes
            )
            if event.kind == "send":
                sends[event.message_id] = event.seq

    def _with_own(self, node: _Node) -> Vector:
        return merged(node.heard, self._vectors.single(self._numbers[node.agent], node.position))

    def vector(self, seq: int) -> dict[str, int]:
        counts = self._vectors.counts(self._with_own(self._nodes[seq]))
        return {self._agents[number]: count for number, count in counts}

    def causes_of(self, seq: int) -> tuple[int, ...]:
        return self._nodes[seq].causes if seq in self._nodes else ()

    def has_gap(self, seq: int) -> bool | None:
        """None for an event that is on no timeline."""
        return self._nodes[seq].has_gap if seq in self._nodes else None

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
            elif cause := next((seq for seq in node.causes if self._reaches(first, seq)), None):
                steps += [node.event.seq, cause]
                node = self._nodes[cause]
            else:
                return []
        return [self._nodes[seq].event for seq in reversed(dict.fromkeys([*steps, first]))]

    def why(self, seq: int) -> list[Event]:
        """The last receive up to this event, the last before that one's send, and so on; earliest first."""
        chain, node = [], self._nodes.get(seq)
        while node:
            is_receive = node.event.kind == "receive" or bool(node.causes)
            if is_receive:
                chain.append(node.event)
            node = self._nodes.get(max(node.causes, default=0) if is_receive else node.previous or 0)
        return chain[::-1]
