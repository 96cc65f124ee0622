"""Vector clocks that share what they have in common, so that many agents cost no quadratic memory.

A clock is a tree of fixed height whose leaves are the counts, in the order of the agents' numbers. A part
that is all zero is 0. No clock is ever changed.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

Vector = Any
ZERO: Vector = 0
_WIDTH = 16
_ZEROS = (ZERO,) * _WIDTH


class Vectors:
    def __init__(self, agents: int) -> None:
        self._spans = [1]  # how many agents a branch stands for, from the root down
        while self._spans[0] * _WIDTH < agents:
            self._spans.insert(0, self._spans[0] * _WIDTH)

    def single(self, agent: int, count: int) -> Vector:
        vector: Vector = count
        for span in reversed(self._spans):
            at = agent // span % _WIDTH
            vector = (*_ZEROS[:at], vector, *_ZEROS[at + 1 :])
        return vector

    def count(self, vector: Vector, agent: int) -> int:
        for span in self._spans:
            vector = vector and vector[agent // span % _WIDTH]
        return int(vector)

    def counts(self, vector: Vector, first: int = 0, level: int = 0) -> Iterator[tuple[int, int]]:
        """Each agent's that is not zero."""
        if isinstance(vector, tuple):
            for at, branch in enumerate(vector):
                yield from self.counts(branch, first + at * self._spans[level], level + 1)
        elif vector:
            yield first, vector


def merged(first: Vector, second: Vector) -> Vector:
    """The higher count of each agent."""
    if first is second or not (first and second):
        return first or second
    if isinstance(first, int):
        return max(first, second)
    both = tuple(map(merged, first, second))
    return first if both == first else second if both == second else both
