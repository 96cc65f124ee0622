"""Finds the API keys in a model's configuration, to be masked should a message repeat them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from pydantic import BaseModel

_WORD_IN_A_NAME = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# Whole words, so that "tokenizer", "keywords" and "X-Author" name no secret.
_SECRET_WORD = re.compile(
    r"(?:x?api|app|access|secret|private|client|auth|session|refresh|subscription)?"
    r"(?:keys?|tokens?|secrets?|pass|auth|credentials?|cookies?)|\w*(?:password|passwd|passphrase|pwd)"
    r"|authori[sz]ation|authentication|bearer|sig|signature"
)
# What stands under these is no secret, however random it looks.
_ORDINARY_NAME = re.compile(
    r"(?:cache|idempotency|partition|sort) key|(?:[be]os|pad|unk|stop|special) tokens?"
    r"|\b(?:tokenizer|keywords?|author)\b"
)
# Outside a model's configuration, "key" alone is as often a ticket's, or a phrase.
_TICKET = re.compile(r"[A-Z]+-[0-9]+|.*\s.*", re.DOTALL)
_PLAINLY_SECRET = re.compile(
    r"(?:api|access|secret|private|subscription) ?key|(?:api|access|auth|ad|session|refresh) ?token"
    r"|\b(?:password|secret|authorization)\b"
)
_KNOWN_SHAPE = re.compile(r"\b(?:sk-|csk-|xai-|gsk_|hf_|AIza)(?=[\w-]*[0-9])[\w-]{16,}")
# Under any other name, or in a URL's path, a secret is known by its look. Model names have no such run.
_RANDOM_RUN = re.compile(r"(?=[A-Za-z]*[0-9])[A-Za-z0-9]{16}")
_WORD = re.compile(r"[\w-]+")
_USER_INFO = re.compile(r"://[^/:@]*:([^/]+)@|://([^/:@]+)@")
# As queries, cookies, command lines and JSON within a text give a value its name.
_NAMED_VALUE = re.compile(r"""([\w.-]{1,64})(?:=|["']\s*:\s*["'])([^&#;"'\s]+)""")
_PUBLIC = ("tools", "functions", "response_format", "model")  # a schema may have a field named "key"
_ENVIRONMENT = ("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY", "ANTHROPIC_API_KEY")
_MAX_DEPTH = 8


def secrets_in(config: Any) -> Iterator[str]:
    if config:
        for text, names in _texts_in(config, (), _MAX_DEPTH):
            yield from _secrets_in_setting(text, names)
        yield from _in_the_environment()


@lru_cache(maxsize=256)  # a client is looked into at each call, since its key may have been changed
def _secrets_in_setting(text: str, names: tuple[str, ...]) -> list[str]:
    found = list(_secrets_in_text(text, any(map(_names_a_secret, names))))
    is_ordinary = any(_ORDINARY_NAME.search(_words(name)) for name in names)
    return found if is_ordinary else found + list(filter(_RANDOM_RUN.search, _WORD.findall(text)))


def secrets_of_a_server(settings: Any) -> Iterator[str]:
    """Only those that are named so, since an MCP server may be given the whole environment."""
    for text, names in _texts_in(settings, (), _MAX_DEPTH):
        is_a_path = names[-1] in ("PWD", "OLDPWD") or (text.startswith(os.sep) and os.path.lexists(text))
        yield from _secrets_in_text(text, any(map(_names_a_secret, names)) and not is_a_path)


def secrets_in_metadata(metadata: Any) -> Iterator[str]:
    """The header is written before most agents are met, so it must give its own secrets away.

    A commit's hash looks as random as a key, and is left alone.
    """
    if metadata:
        for text, names in _texts_in(metadata, (), _MAX_DEPTH):
            is_named = any(_PLAINLY_SECRET.search(_words(name)) for name in names) or (
                any(map(_names_a_secret, names)) and not _TICKET.fullmatch(text)
            )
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
    yield from (part for match in _USER_INFO.findall(text) for part in match if part)
    for name, value in _NAMED_VALUE.findall(text):
        if is_named or name == "code" or _names_a_secret(name):  # Azure Functions call their key "code"
            yield value


@lru_cache(maxsize=1024)
def _words(name: str) -> str:
    return " ".join(_WORD_IN_A_NAME.findall(name)).lower()


@lru_cache(maxsize=1024)
def _names_a_secret(name: str) -> bool:
    return any(map(_SECRET_WORD.fullmatch, _ORDINARY_NAME.sub("", _words(name)).split()))


def _fields_of(value: Any) -> list[tuple[Any, Any]]:
    if isinstance(value, (list, tuple)):
        # A header's name and value, or an option and its argument.
        is_pair = len(value) == 2 and isinstance(value[0], str) and " " not in value[0]
        return [
            (before if isinstance(before, str) and (is_pair or before.startswith("-")) else "", item)
            for before, item in zip((None, *value), value, strict=False)
        ]
    if isinstance(value, (Mapping, BaseModel)):
        return list(value.items() if isinstance(value, Mapping) else BaseModel.__iter__(value))
    if hasattr(value, "config_list"):  # classic's LLMConfig keeps its fields in a model of its own
        return [("", getattr(value, "_model", None) or value.config_list)]
    return []


def _texts_in(value: Any, names: tuple[str, ...], depth: int) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each with the names that it stands under."""
    if hasattr(value, "get_secret_value"):
        value, names = value.get_secret_value(), ("secret",)
    if isinstance(value, str) or type(value).__name__.endswith("Url"):
        yield str(value), names
        return
    for key, item in _fields_of(value) if depth else ():
        if item is not None and key not in _PUBLIC:
            yield from _texts_in(item, (*names, str(key)), depth - 1)


def _configurations_in(value: Any, depth: int) -> Iterator[Any]:
    fields = _fields_of(value)
    if any(key in ("config_list", "api_key", "base_url", "api_type") for key, _ in fields):
        yield value
        return
    for _, item in fields if depth else ():
        yield from _configurations_in(item, depth - 1)
