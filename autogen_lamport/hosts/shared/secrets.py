"""Finds the API keys in a model's configuration, to be masked should a message repeat them."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

_WORD_IN_A_NAME = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# Whole words, so that "tokenizer", "keywords" and "X-Author" name no secret.
_SECRET_WORD = re.compile(
    r"(?:x?api|access|secret|private|client|auth|session|refresh|subscription)?"
    r"(?:keys?|token|secrets?|password|passwd|passphrase|pwd|auth|credentials?|cookies?)"
    r"|authori[sz]ation|authentication|bearer"
)
_ORDINARY_NAME = re.compile(r"cache key|(?:[be]os|pad|unk|stop) token")
# Outside a model's configuration, "key" alone is as often a cache's or a ticket's.
_PLAINLY_SECRET = re.compile(
    r"(?:api|access|secret|private|subscription) ?key|(?:api|access|auth|ad|session|refresh) ?token"
    r"|\b(?:password|secret|authorization)\b"
)
_KNOWN_SHAPE = re.compile(r"\b(?:sk-|csk-|xai-|gsk_|hf_|AIza)(?=[\w-]*[0-9])[\w-]{16,}")
# Under any other name, or in a URL's path, a secret is known by its look. Model names have no such run.
_RANDOM_RUN = re.compile(r"(?=[A-Za-z]*[0-9])[A-Za-z0-9]{16}")
_WORD = re.compile(r"[\w-]+")
_IN_URL = re.compile(
    r"://[^/:@]*:([^/]+)@|://([^/:@]+)@|[?&][^=&]*(?:key|token|secret|password|sig|code)=([^&#]+)", re.I
)
_PUBLIC = ("tools", "functions", "response_format", "model")  # a schema may have a field named "key"
_ENVIRONMENT = ("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "ANTHROPIC_API_KEY")
_MAX_DEPTH = 8


def secrets_in(config: Any) -> Iterator[str]:
    if config:
        for text, is_named in _texts_in(config, _names_a_secret, False, _MAX_DEPTH):
            yield from _secrets_in_text(text, is_named)
            yield from (word for word in _WORD.findall(text) if _RANDOM_RUN.search(word))
        yield from _in_the_environment()


def secrets_in_metadata(metadata: Any) -> Iterator[str]:
    """The header is written before most agents are met, so it must give its own secrets away.

    A commit's hash looks as random as a key, and is left alone.
    """
    if metadata:
        for text, is_named in _texts_in(metadata, _plainly_names_a_secret, False, _MAX_DEPTH):
            yield from _secrets_in_text(text, is_named)
            yield from _KNOWN_SHAPE.findall(text)
        for _, part in _fields_of(metadata):
            for config in _configurations_in(part, _MAX_DEPTH):
                yield from secrets_in(config)
        yield from _in_the_environment()


def _in_the_environment() -> Iterator[str]:
    return filter(None, map(os.environ.get, _ENVIRONMENT))


def _secrets_in_text(text: str, is_named: bool) -> Iterator[str]:
    if is_named:
        yield from (text, text.rpartition(" ")[2])  # also without "Bearer "
    yield from (part for match in _IN_URL.findall(text) for part in match if part)


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD_IN_A_NAME.findall(name)]


@lru_cache(maxsize=1024)
def _names_a_secret(name: str) -> bool:
    return any(map(_SECRET_WORD.fullmatch, _ORDINARY_NAME.sub("", " ".join(_words(name))).split()))


def _plainly_names_a_secret(name: str) -> bool:
    return bool(_PLAINLY_SECRET.search(" ".join(_words(name))))


def _fields_of(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, (list, tuple)):
        return [("", item) for item in value]
    if isinstance(value, (Mapping, BaseModel)):
        return list(value.items() if isinstance(value, Mapping) else BaseModel.__iter__(value))
    if hasattr(value, "config_list"):  # classic's LLMConfig keeps its fields in a model of its own
        return [("", getattr(value, "_model", None) or value.config_list)]
    return []


def _texts_in(
    value: Any, is_secret: Callable[[str], bool], is_named: bool, depth: int
) -> Iterator[tuple[str, bool]]:
    """Each with whether it stands under the name of a secret."""
    if hasattr(value, "get_secret_value"):
        value, is_named = value.get_secret_value(), True
    if isinstance(value, str) or type(value).__name__.endswith("Url"):
        yield str(value), is_named
    for key, item in _fields_of(value) if depth else ():
        if key not in _PUBLIC:
            yield from _texts_in(item, is_secret, is_named or is_secret(str(key)), depth - 1)


def _configurations_in(value: Any, depth: int) -> Iterator[Any]:
    fields = _fields_of(value)
    if any(key in ("config_list", "api_key", "base_url", "api_type") for key, _ in fields):
        yield value
        return
    for _, item in fields if depth else ():
        yield from _configurations_in(item, depth - 1)
