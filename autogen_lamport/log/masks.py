"""Keeping secrets out of a log."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from ..protocol.errors import LogError
from ..protocol.messages import ROLES
from ..protocol.values import HIDDEN, SHORTEST_SECRET, Clean

_JSON_STRING = re.compile(r'"(?:[^"\\]|\\.)*"?', re.DOTALL)
_ESCAPED_CODE = re.compile(r"(?<=\\u)[0-9a-f]{4}")


class Masks:
    """What must not be stored: the user's `redact`, and the API keys of the attached agents."""

    def __init__(self, redact: Clean | None) -> None:
        self.names: set[str] = set()  # of the run's agents
        self._redact = redact
        self._secrets: set[str] = set()
        self._spellings: list[str] = []  # the longest first
        self._shortest = 0

    @property
    def redacts(self) -> bool:
        return self._redact is not None

    def hide(self, secrets: Iterable[str]) -> bool:
        """Says whether any of them is new."""
        new = {secret for secret in secrets if len(secret) >= SHORTEST_SECRET} - self._secrets
        if new:
            spellings = {spelling for secret in new for spelling in _spellings(secret)}
            self._spellings = sorted(spellings.union(self._spellings), key=len, reverse=True)
            self._shortest = min(map(len, self._spellings), default=0)
            self._secrets |= new
        return bool(new)

    def cleaner(self) -> Clean | None:
        return self.clean if self._redact else self.without_secrets if self._spellings else None

    def without_secrets(self, text: str) -> str:
        for spelling in self._spellings if len(text) >= self._shortest else ():
            text = text.replace(spelling, HIDDEN)
        return text

    def clean(self, text: str) -> str:
        text = self.without_secrets(text)
        if not self._redact:
            return text
        try:
            redacted = self._redact(text)
        except Exception as error:
            raise LogError(f"redact raised {type(error).__name__}, so the text was not logged") from error
        if not isinstance(redacted, str):
            raise LogError(f"redact must return a str, not {type(redacted).__name__}")
        return _JSON_STRING.sub(self._clean_escaped, redacted) if "\\" in redacted else redacted

    def _clean_escaped(self, literal: re.Match[str]) -> str:
        """A tool's arguments are JSON, in which `redact` would not know "Müller" as "M\\u00fcller"."""
        try:
            text = json.loads(literal[0]) if "\\" in literal[0] else None
        except ValueError:  # quotation marks in prose
            return literal[0]
        if text is None or (cleaned := self.clean(text)) == text:
            return literal[0]
        return json.dumps(cleaned, ensure_ascii=literal[0].isascii())

    def clean_envelope(self, envelope: dict[str, str]) -> dict[str, str]:
        """In users' own data, "name" and "role" are keys like any other."""
        role, name = envelope.get("role"), envelope.get("name")
        if role is not None and role not in ROLES:
            envelope["role"] = self.clean(role)
        if name is not None and name not in self.names and role != "function":
            envelope["name"] = self.clean(name)
        return envelope


@lru_cache(maxsize=64)  # a server masks the same keys in each of its runs
def _spellings(secret: str) -> set[str]:
    """As URLs, JSON, JSON within JSON and Python's `repr` write it."""
    plain = {secret, unquote(secret), unquote_plus(secret)}
    found = plain | {
        encode(text.encode(errors="backslashreplace"), safe=safe)
        for text in plain
        for encode in (quote, quote_plus)
        for safe in ("", "/")
    }
    for _ in range(2):
        plain = {escaped for text in plain for escaped in _escapings(text)}
        found |= plain
    return {spelling for spelling in found if spelling.strip()}


def _escapings(text: str) -> set[str]:
    as_ascii, as_is = (json.dumps(text, ensure_ascii=only)[1:-1] for only in (True, False))
    in_capitals = _ESCAPED_CODE.sub(lambda code: code[0].upper(), as_ascii)
    return {as_ascii, as_is, in_capitals, as_ascii.replace("/", "\\/"), repr(text)[1:-1], ascii(text)[1:-1]}
