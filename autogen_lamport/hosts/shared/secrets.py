"""Finds the API keys in a model's configuration, to be masked should a message repeat them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

_SECRET_FIELD = re.compile(r"(?<!cache.)key|token(?!s)|secret|password|auth|credential|cookie", re.IGNORECASE)
# Under any other name, or in a URL's path, a secret is known by its look. Model names have no such run.
_RANDOM_RUN = re.compile(r"(?=[A-Za-z]*[0-9])[A-Za-z0-9]{16}")
_WORD = re.compile(r"[\w-]+")
_IN_URL = re.compile(
    r"://[^/:@]*:([^/@]+)@|://([^/:@]+)@|[?&][^=&]*(?:key|token|secret|sig|code)=([^&#]+)", re.I
)
_PUBLIC = ("tools", "functions", "response_format", "model")  # a schema may have a field named "key"
_ENVIRONMENT = ("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY")
_MAX_DEPTH = 8


def secrets_in(config: Any) -> Iterator[str]:
    if config:
        yield from _secrets_in(config, False, _MAX_DEPTH)
        yield from filter(None, map(os.environ.get, _ENVIRONMENT))


def _secrets_in(value: Any, secret: bool, depth: int) -> Iterator[str]:
    if hasattr(value, "get_secret_value"):
        value, secret = value.get_secret_value(), True
    if isinstance(value, str) or type(value).__name__.endswith("Url"):
        text = str(value)
        if secret:
            yield from (text, text.rpartition(" ")[2])  # also without "Bearer "
        yield from (word for word in _WORD.findall(text) if _RANDOM_RUN.search(word))
        yield from (part for match in _IN_URL.findall(text) for part in match if part)
    elif not depth:
        return
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from _secrets_in(item, secret, depth - 1)
    elif isinstance(value, (Mapping, BaseModel)):
        for key, item in value.items() if isinstance(value, Mapping) else BaseModel.__iter__(value):
            if key not in _PUBLIC:
                yield from _secrets_in(item, secret or bool(_SECRET_FIELD.search(str(key))), depth - 1)
    elif hasattr(value, "config_list"):  # classic's LLMConfig keeps its fields in a model of its own
        yield from _secrets_in(getattr(value, "_model", None) or value.config_list, secret, depth - 1)
