"""The bodies of a log that is still being written, without a copy of them all in memory."""

from __future__ import annotations

import codecs
from pathlib import Path

from ..protocol.records.base import Record
from .bodies import BodyReader
from .parsing import json_object
from .v1 import long_texts

_RECENT_BODIES = 32


class BodiesOnDisk(BodyReader):
    """Keeps the latest bodies that it has learnt. Any other is read again from the file."""

    def __init__(self, path: Path, erased: dict[int, Record]) -> None:
        """`erased` has what stands for each body that the file no longer holds."""
        super().__init__()
        self._path, self._erased = path, erased
        self._indexed_up_to = 0
        self._offsets: dict[int | str, int] = {}  # of the line that holds a body's number or a text's digest

    def learn(self, record: Record) -> None:
        for number, body in record.get("bodies", {}).items():
            self.stored[int(number)] = body
            if len(self.stored) > _RECENT_BODIES:
                del self.stored[next(iter(self.stored))]

    def _body(self, number: int) -> Record | None:
        return (
            self.stored.get(number)
            or self._erased.get(number)
            or self._bodies_beside(number).get(str(number))
        )

    def _text(self, digest: str) -> str | None:
        return dict(long_texts(self._bodies_beside(digest))).get(digest)

    def _bodies_beside(self, wanted: int | str) -> Record:
        try:
            with self._path.open("rb") as file:
                file.seek(self._indexed_up_to)
                while wanted not in self._offsets and (line := file.readline()).endswith(b"\n"):
                    bodies = _bodies_in(line)
                    keys: list[int | str] = [*map(int, bodies), *dict(long_texts(bodies))]
                    self._offsets |= dict.fromkeys(keys, self._indexed_up_to)
                    self._indexed_up_to += len(line)
                if wanted not in self._offsets:
                    return {}
                file.seek(self._offsets[wanted])
                return _bodies_in(file.readline())
        except OSError as error:
            raise ValueError(f"{self._path} cannot be read again ({error.strerror})") from error


def _bodies_in(line: bytes) -> Record:
    is_a_body = line.startswith(b'{"body":')
    fields = (
        json_object(line.removeprefix(codecs.BOM_UTF8)) if is_a_body or b'"bodies"' in line else None
    ) or {}
    bodies = {str(fields.get("body")): fields.get("value")} if is_a_body else fields.get("bodies", {})
    return {number: body for number, body in bodies.items() if isinstance(body, dict) and number.isdecimal()}
