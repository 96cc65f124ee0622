"""`erase`: taking a text out of a log, in a way that cannot pass for anything else."""

from __future__ import annotations

import html
import os
import re
import unicodedata
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from urllib.parse import unquote, unquote_plus

from ..protocol.errors import LamportError, LogError
from ..protocol.messages import BODY_LAYOUT
from ..protocol.records.base import Record, now
from ..protocol.values import Erased, decode, encode, untagged
from .anchors import fits
from .chain import Checkpoint
from .files import StrPath, checked_path, replacing
from .intact import IntactLog
from .lines import open_lines
from .signing import Signer, Verifier
from .v2 import lines_of, outline_of

_ESCAPE = re.compile(r"\\u([0-9a-fA-F]{4})|\\U(000[0-9a-fA-F]{5})|((?:\\x[0-9a-fA-F]{2})+)|\\([nrtbf\\\"'/])")
_BYTE = re.compile("[\udc80-\udcff]")  # that is no part of UTF-8, and so stands for a character of Latin-1
_CONTROLS = dict(zip("nrtbf", "\n\r\t\b\f", strict=True))
_MOST_LAYERS = 6
_NO_TEXT = frozenset({"kind", "hash", "signature", "bodies", "format", "writer", "digest"})


def erase(path: StrPath, match: str, key: StrPath | None = None, reason: str = "") -> str:
    """Removes each stored body that holds the text, in whatever escaping, and logs that without the text.

    Returns the log's new checkpoint. A log that does not hold the text is left as it is.

    Args:
        path: A log that no run is writing.
        match: The text. Its case counts.
        key: The private key that signed the log, without which `check(key=...)` fails from now on.
        reason: Why, for the log.
    """
    with Eraser(path, match, key, reason) as eraser:
        return eraser.apply()


class Eraser:
    """Holds the file's lock from `with` on. Whatever would refuse the erasure does so there."""

    def __init__(self, path: StrPath, match: str, key: StrPath | None, reason: str) -> None:
        if not isinstance(match, str) or not match.strip() or not isinstance(reason, str):
            raise LamportError("`match` must be a text that is not blank, and `reason` a text")
        self._path, self._key = Path(checked_path(path, "path")), key
        self._match = unicodedata.normalize("NFC", match)
        self._signer = None if key is None else Signer(key)
        self._reason = reason.replace(match, "[erased]")
        if self._is_in(self._reason):
            raise LamportError("the reason holds the text that is to be erased: word it otherwise")
        self._lock = ExitStack()

    def __enter__(self) -> Eraser:
        with ExitStack() as lock:
            if not self._path.is_file():
                raise LogError(f"cannot erase from {self._path}: there is no such file")
            self._replace = lock.enter_context(replacing(self._path, overwrite=True))
            self._log = IntactLog(self._path, "erase from")
            self.bodies = self._bodies_to_erase()
            self._lock = lock.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.close()

    def _bodies_to_erase(self) -> list[int]:
        log, version, found = self._log, 1, []
        if line := log.verification.scan.torn:
            self._refuse(
                line,
                "it ends inside a record, which attach(log=..., resume=True).close() moves to a side file",
            )
        for record in log.records:
            version = record.get("version", 1) if "writer" in record else version
            for name, value in record.items():
                if name not in _NO_TEXT and self._is_in(
                    decode(value) if name == "metadata" else value, name == "metadata"
                ):
                    self._refuse(
                        log.line_of(record),
                        f"the text is in this {record['kind']}'s `{name}`, which is chained",
                    )
            for number, stored in record.get("bodies", {}).items():
                if self._is_in(outline_of(stored)) and version > 1:
                    self._refuse(
                        log.line_of(record), "the text is in a tool's name or a call's ID, which are chained"
                    )
                whole = log.bodies.message({"body": int(number)})
                if not self._is_in([*whole.values(), *(whole.keys() - BODY_LAYOUT.keys())], is_data=True):
                    continue
                if version == 1:
                    self._refuse(
                        log.line_of(record), "the text is in a part of format 1, whose bodies are chained"
                    )
                found.append(int(number))
        return found

    def _refuse(self, line: int, why: str) -> None:
        raise LogError(f"{self._path}:{line}: nothing was erased: {why}")

    def _is_in(self, value: Any, is_data: bool = False) -> bool:
        """In users' data, a number may be the text too."""
        if isinstance(value, dict):
            return any(self._is_in(part, is_data) for part in (*value.values(), *(value if is_data else ())))
        if isinstance(value, (list, tuple)):
            return any(self._is_in(part, is_data) for part in (*value, _joined_texts(value)))
        if value is None or isinstance(value, (Erased, bool)) or not (is_data or isinstance(value, str)):
            return False
        if isinstance(value, int) and value.bit_length() > 2000:  # Python may refuse to spell it out
            return False
        text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        return any(self._match in unicodedata.normalize("NFC", each) for each in readings(text))

    def apply(self) -> str:
        log = self._log.verification
        self._warn_of_side_files()
        if not self.bodies:
            return str(Checkpoint(log.count, log.head))
        if log.signature and not (self._key and fits(log.signature, Verifier(self._key))):
            text = f"{self._path} is signed, but not with the key of this erasure, so `check --key` will fail"
            warnings.warn(text, stacklevel=3)
        record: Record = {"seq": log.count + 1, "kind": "erasure", "time": now(), "erased": self.bodies}
        if self._reason:
            number = max(self._log.bodies.stored) + 1
            record |= {"body": number, "bodies": {str(number): encode({"content": self._reason})}}
        last, head = lines_of(record, log.head, self._signer)
        gone = {b'{"body":%d' % number for number in self.bodies}
        with open_lines(self._path) as lines:
            kept = [line + b"\n" for _, line in lines if line[:30].partition(b",")[0] not in gone]
        self._replace([*kept, last])
        return str(Checkpoint(record["seq"], head))

    def _warn_of_side_files(self) -> None:
        for name in (
            record["torn"] for record in self._log.records if record["kind"] == "resume" and "torn" in record
        ):
            if os.path.lexists(side_file := self._path.parent / name):
                warnings.warn(
                    f"{side_file} keeps a torn record, which may hold the text: delete it", stacklevel=4
                )
        if self.bodies and self._path.stat().st_nlink > 1:
            warnings.warn(f"{self._path} has another hard link, which keeps the text", stacklevel=4)


def _joined_texts(parts: Sequence[Any]) -> str:
    """As a user reads a message, whose text other parts may interrupt."""
    texts = (part.get("text") for part in parts if isinstance(part, dict) and part.get("type") == "text")
    return "".join(text for text in texts if isinstance(text, str))


def readings(text: str) -> set[str]:
    """The text, and what it says with escapings of JSON, Python, URLs and HTML undone, in any order."""
    latest = {text, untagged(text)}
    found = latest.copy()
    for _ in range(_MOST_LAYERS):
        latest = {
            undo(each) for each in latest for undo in (_unescape, unquote, unquote_plus, html.unescape)
        } - found
        found |= latest
    return found


def _unescape(text: str) -> str:
    def character(found: re.Match[str]) -> str:
        if found[3]:  # the `repr` of bytes has an escape for each byte
            data = bytes.fromhex(found[3].replace("\\x", ""))
            return _BYTE.sub(lambda byte: chr(ord(byte[0]) - 0xDC00), data.decode(errors="surrogateescape"))
        return _CONTROLS.get(found[4], found[4]) if found[4] else chr(int(found[1] or found[2], 16))

    return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
