"""Keeping secrets out of a log."""

from __future__ import annotations

from collections.abc import Iterable

from ..protocol.errors import LogError
from ..protocol.values import HIDDEN, Clean

# Shorter keys are placeholders such as "ollama"; masking those would mangle ordinary text.
_SHORTEST_SECRET = 12


class Masks:
    """What must not be stored: the user's `redact`, and the API keys of the attached agents."""

    def __init__(self, redact: Clean | None) -> None:
        self._redact = redact
        self._secrets: list[str] = []

    def hide(self, secrets: Iterable[str]) -> None:
        found = {secret for secret in secrets if len(secret) >= _SHORTEST_SECRET}
        self._secrets = sorted(found.union(self._secrets), key=len, reverse=True)

    def cleaner(self) -> Clean | None:
        return self.clean if self._redact or self._secrets else None

    def without_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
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
        return redacted
