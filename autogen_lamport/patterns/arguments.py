"""The checks on what a pattern is given, all made before anybody is asked."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from ..protocol.errors import LamportError
from ..protocol.messages import as_text
from ..protocol.records.base import Record
from ..protocol.stamps import MAX_CLOCK
from ..run.options import validated

_Share = Annotated[float, Field(ge=0, le=1)]
_Count = Annotated[int, Field(ge=1, le=MAX_CLOCK)]
_Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]


def _plain(word: str) -> str:
    if not word or word != word.strip() or not word.isprintable() or {'"', "\\"} & set(word):
        raise ValueError("a name must be one line without quotation marks, backslashes or spaces at its ends")
    return word


_Word = Annotated[str, Field(max_length=100), AfterValidator(_plain)]


class _Settings(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)

    threshold: _Share = 1
    rounds: _Count = 1
    tokens: _Count | None = None
    seconds: _Amount | None = None
    workers: list[Annotated[list[_Word], Field(min_length=1)]] = []
    parallel: _Count = 1
    criteria: Annotated[dict[_Word, _Amount], Field(min_length=1)] = {}
    combine_within: _Share = 0


def settings(**given: Any) -> Record:
    return validated(_Settings, **given).model_dump(exclude_unset=True, exclude_none=True)


def text(given: Any, name: str) -> str:
    """Data, such as a dict or a pydantic model, is given as JSON."""
    if not isinstance(given, (str, Mapping, list, BaseModel)):
        raise LamportError(f"`{name}` must be a text, not {type(given).__name__}")
    if not (said := as_text(given)).strip():
        raise LamportError(f"`{name}` is blank")
    return said
