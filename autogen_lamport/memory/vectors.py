"""Search by meaning. The signs of each vector pick the candidates, which needs no numerical library."""

from __future__ import annotations

import math
import operator
import secrets
import struct
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ..protocol.errors import LamportError
from .namespace import Namespace
from .store import marks

Embed = Callable[[list[str]], Iterable[Iterable[Any]]]
Vector = Sequence[float]

_BATCH = 64
_SAME_MODEL = 0.995
# A question about an episode names a speaker, who does not name themselves.
_TEXT = "CASE WHEN thread IS NULL THEN text ELSE author || ': ' || text END"
_LACKING = f"""SELECT n, {_TEXT} FROM lamport_items AS i
    WHERE namespace = ? AND n > ? AND state <> 'forgotten'
    AND NOT EXISTS (SELECT 1 FROM lamport_vectors WHERE item = i.n AND model = ?) ORDER BY n LIMIT {_BATCH}"""
_ADD = """INSERT INTO lamport_vectors (namespace, model, item, signs, vector) SELECT namespace, ?, n, ?, ?
    FROM lamport_items WHERE n = ? AND state <> 'forgotten' ON CONFLICT DO NOTHING"""
_ONE_OF_EACH = f"""SELECT model, {_TEXT}, vector
    FROM lamport_vectors AS v JOIN lamport_items AS i ON i.n = item
    WHERE v.n IN (SELECT min(n) FROM lamport_vectors WHERE namespace = ? GROUP BY model)"""


def _cosine(one: Vector, other: Vector) -> float:
    return float(sum(map(operator.mul, one, other))) if len(one) == len(other) else 0.0


def _unpacked(blob: bytes) -> Vector:
    return struct.unpack(f"<{len(blob) // 4}f", blob)


def _signs(vector: Vector) -> int:
    mean = sum(vector) / len(vector)
    return int("".join("01"[value > mean] for value in vector), 2)


class Vectors:
    """Each model's vectors are kept apart, and a model is known by what it makes of a stored text."""

    def __init__(self, space: Namespace, embed: Embed) -> None:
        self._space, self._store, self._embed = space, space.store, embed
        self._model: int | None = None
        self._signs: dict[int, int] = {}
        self._last_item = self._last_vector = self._width = 0
        self._lock = threading.Lock()

    def of(self, texts: list[str]) -> list[Vector]:
        """Each of length 1. Call it outside the store's lock, since the user's function may be slow."""
        try:
            vectors = [[float(value) for value in vector] for vector in self._embed(texts)]
        except LamportError:
            raise
        except Exception as error:
            raise LamportError(f"`embed` failed with {type(error).__name__}: {error}") from error
        self._width = self._width or len(vectors and vectors[0])
        sizes = [math.hypot(*vector) for vector in vectors if len(vector) == self._width > 0]
        if not len(texts) == len(vectors) == len(sizes) or not all(map(math.isfinite, sizes)):
            raise LamportError(
                "`embed` must give one vector of finite numbers for each text, all of one length"
            )
        return [
            [value / (size or 1) for value in vector] for vector, size in zip(vectors, sizes, strict=True)
        ]

    def catch_up(self) -> None:
        """Embeds the items that have no vector yet, whoever wrote them."""
        store, name = self._store, self._space.name
        with self._lock:
            if self._model is None:
                self._model = self._find_model()
            while True:
                with store.reading():
                    [(last,)] = store.execute("SELECT max(n) FROM lamport_items WHERE namespace = ?", name)
                    lacking = store.execute(_LACKING, name, self._last_item, self._model).fetchall()
                if not lacking:
                    break
                self._add(lacking)
                self._last_item = lacking[-1][0]
            self._last_item = last or 0
            with store.reading():
                new = "SELECT n, item, signs FROM lamport_vectors WHERE namespace = ? AND model = ? AND n > ?"
                for n, item, signs in store.execute(new, name, self._model, self._last_vector):
                    self._signs[item], self._last_vector = (
                        int.from_bytes(signs, "big"),
                        max(n, self._last_vector),
                    )

    def _find_model(self) -> int:
        with self._store.reading():
            known = self._store.execute(_ONE_OF_EACH, self._space.name).fetchall()
        vectors = self.of([text for _, text, _ in known]) if known else []
        for (model, _, blob), vector in zip(known, vectors, strict=True):
            if _cosine(vector, stored := _unpacked(blob)) > _SAME_MODEL or tuple(vector) == stored:
                return int(model)
        return secrets.randbits(62)

    def _add(self, items: list[tuple[int, str]]) -> None:
        vectors = self.of([text for _, text in items])
        with self._store.writing(self._space.name):
            for (n, _), vector in zip(items, vectors, strict=True):
                signs = _signs(vector).to_bytes(len(vector) // 8 + 1, "big")
                self._store.execute(_ADD, self._model, signs, struct.pack(f"<{len(vector)}f", *vector), n)
            self._store.commit()

    def nearest(self, query: Vector) -> Iterator[int]:
        """All items, roughly in the order of their likeness to the query."""
        signs, known = _signs(query), self._signs.copy()
        return iter(sorted(known, key=lambda item: ((known[item] ^ signs).bit_count(), -item)))

    def cosines(self, query: Vector, items: Sequence[int]) -> dict[int, float]:
        statement = f"SELECT item, vector FROM lamport_vectors WHERE model = ? AND item IN ({marks(items)})"
        found = self._store.execute(statement, self._model, *items) if items else ()
        return {item: _cosine(query, _unpacked(blob)) for item, blob in found}
