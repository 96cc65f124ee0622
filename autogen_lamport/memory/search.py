"""Finding and ranking the items for a query."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing

from .items import Row
from .namespace import Caller, Namespace
from .vectors import Vector, Vectors
from .words import query_words, words_of

_CANDIDATES = 100
_LEAST_COSINE = 0.25
_MEANING = 2 / 3  # its weight, beside 1 for the words
_MONTH = 30 * 86400
# An item of an episode lends these shares of its score to those around it. An answer follows its question.
_SPREAD = {1: 0.5, -1: 0.25, 2: 0.3, -2: 0.15}
_SPREADING = 30
_OF_THE_EPISODE = 0.25  # and the best one lends this to all that are found with it
_NAMED_SPEAKER = 2


class Search:
    def __init__(self, space: Namespace, caller: Caller, k: int, only_lessons: bool = False) -> None:
        self._space, self._store, self._caller = space, space.store, caller
        self._k, self._only_lessons = k, only_lessons
        self._rows: dict[int, Row] = {}

    def ranked(self, query: str, meaning: tuple[Vectors, Vector] | None) -> list[Row]:
        scores = self._by_words(query)
        if meaning:
            scores = self._with_meaning(scores, *meaning)
        scores = self._with_neighbours(scores)
        words = set(words_of(query))
        authors = {row.author for row in self._rows.values()}
        named = {author for author in authors if (parts := words_of(author)) and words.issuperset(parts)}

        def rank(n: int) -> tuple[float, int]:
            row = self._rows[n]
            return scores[n] * self._standing(row) * (
                _NAMED_SPEAKER if row.thread and row.author in named else 1
            ), n

        rows = [self._rows[n] for n in sorted(scores, key=rank, reverse=True)]
        if self._only_lessons:  # a rule holds for any task
            rules = self._admit(self._space.rows("tier IN ('rule', 'permanent') AND state = 'active'"))
            rows += sorted((row for row in rules if row.n not in scores), key=self._standing, reverse=True)
        return list(itertools.islice(itertools.filterfalse(self._is_overridden, rows), self._k))

    def _admit(self, rows: list[Row]) -> list[Row]:
        wanted = (row for row in rows if row.kind == "procedural" or not self._only_lessons)
        rows = self._space.recallable(wanted, self._caller)
        self._rows |= {row.n: row for row in rows}
        return rows

    def _first_admitted(self, numbers: Iterator[int]) -> list[int]:
        """What the caller may not recall takes no place among the candidates."""
        found: list[int] = []
        wanted = max(_CANDIDATES, 2 * self._k)
        while len(found) < wanted and (batch := list(itertools.islice(numbers, _CANDIDATES))):
            admitted = {row.n for row in self._admit(list(self._store.numbered(batch).values()))}
            found += [n for n in batch if n in admitted]
        return found[:wanted]

    def _by_words(self, query: str) -> dict[int, float]:
        if not (words := query_words(query)):
            return {}
        scores: dict[int, float] = {}

        def noting(matches: Iterator[tuple[int, float]]) -> Iterator[int]:
            for n, scores[n] in matches:
                yield n

        with closing(self._store.matches(self._space.name, words)) as matches:
            found = self._first_admitted(noting(matches))
        return {n: scores[n] / scores[found[0]] for n in found}

    def _with_meaning(self, scores: dict[int, float], vectors: Vectors, query: Vector) -> dict[int, float]:
        candidates = list(dict.fromkeys([*scores, *self._first_admitted(vectors.nearest(query))]))
        cosines = vectors.cosines(query, candidates)
        above = {n: cosine - _LEAST_COSINE for n, cosine in cosines.items() if cosine > _LEAST_COSINE}
        best = max(above.values(), default=1)
        return {n: scores.get(n, 0) + _MEANING * above.get(n, 0) / best for n in scores.keys() | above.keys()}

    def _with_neighbours(self, scores: dict[int, float]) -> dict[int, float]:
        best = sorted(scores, key=scores.__getitem__, reverse=True)
        lenders = [row for row in map(self._rows.__getitem__, best[:_SPREADING]) if row.thread]
        lent: defaultdict[tuple[str | None, int], float] = defaultdict(float)
        for row, (distance, share) in itertools.product(lenders, _SPREAD.items()):
            lent[row.thread, row.place + distance] += share * scores[row.n]
        around = " OR ".join(["thread = ? AND place BETWEEN ? AND ?"] * len(lenders))
        ranges = [value for row in lenders for value in (row.thread, row.place - 2, row.place + 2)]
        neighbours = self._admit(self._store.rows(around, *ranges)) if lenders else []
        spread = scores | {row.n: scores.get(row.n, 0) + lent[row.thread, row.place] for row in neighbours}
        tops = {thread: scores[n] for n in reversed(best) if (thread := self._rows[n].thread)}
        return {
            n: score + _OF_THE_EPISODE * tops.get(self._rows[n].thread or "", 0)
            for n, score in spread.items()
        }

    def _standing(self, row: Row) -> float:
        """It decides between items that fit about as well, and never buries one that fits far better."""

        def staleness(since: float) -> float:
            age = max(0, self._caller.now - since)
            return age / (age + _MONTH)

        freshness = 1 - 0.1 * staleness(row.happened_at) - 0.1 * staleness(row.used_at)
        return (freshness + 0.03 * row.uses / (row.uses + 3)) * (0.6 + 0.4 * row.confidence)

    def _is_overridden(self, row: Row) -> bool:
        """In its own run, a note or a working item takes the place of an earlier value of its key."""
        if not row.slot or row.tier == "permanent" or self._caller.sees_all:
            return False
        space, run = self._space, self._caller.run
        rivals = space.recallable(self._store.rows("slot = ? AND state = 'active'", row.slot), self._caller)
        later = [space.last_write(one, run) for one in rivals if one.is_local and one.n != row.n]
        return bool(later) and max(later) > space.last_write(row, run if row.is_local else None)
