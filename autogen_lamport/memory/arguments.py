"""The checks on what a memory is given, all made before anything is stored or logged."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from ..protocol.errors import LamportError
from ..protocol.records.memory import Kind
from ..run.options import validated
from .items import Item

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def _storable(given: Any) -> Any:
    if isinstance(given, str) and not given.strip():
        raise ValueError("it is blank")
    if isinstance(given, str) and _UNSTORABLE.search(given):
        raise ValueError("it holds a NUL or half a surrogate pair, which no database stores")
    return given


def _seconds(given: Any) -> Any:
    return given.total_seconds() if isinstance(given, timedelta) else given


def _in_our_era(when: datetime) -> datetime:
    if not 100 < when.year < 5000:
        raise ValueError("its year is out of range")
    return when


def _number_as_text(given: Any) -> Any:
    return str(given) if type(given) is int else given


_Text = Annotated[str, Field(max_length=1_000_000), BeforeValidator(_storable)]
_Name = Annotated[str, Field(max_length=300), BeforeValidator(_storable)]
_Count = Annotated[int, Field(ge=1, le=2**53)]


class _Arguments(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)

    namespace: _Name = ""
    embed: Callable[..., Any] | None = None
    now: Callable[..., Any] = str
    max_items: _Count = 1
    text: _Text = ""
    lesson: _Text = ""
    task: Annotated[_Text, BeforeValidator(_number_as_text)] = ""
    outcome: _Text | None = None
    lessons: list[_Text] = []
    chat: _Name | None = None
    by: _Name = ""
    kind: Kind = "semantic"
    key: _Name | None = None
    episode: Annotated[_Name | None, BeforeValidator(_number_as_text)] = None
    ttl: Annotated[Annotated[float, Field(gt=0)] | None, BeforeValidator(_seconds)] = None
    confidence: Annotated[float, Field(ge=0, le=1)] = 1
    when: Annotated[datetime, AfterValidator(_in_our_era)] | None = None
    private: bool = False
    particular: bool = False
    correct: bool = False
    risk: Literal["low", "high"] = "low"
    k: Annotated[int, Field(ge=0, le=1000)] = 1
    budget: _Count = 1


def checked(**given: Any) -> Any:
    return validated(_Arguments, **given)


def query(given: object) -> str:
    """Any text will do."""
    if not isinstance(given, str):
        raise LamportError(f"a query must be a text, not {type(given).__name__}")
    return _UNSTORABLE.sub(" ", given)


def id_of(item: object) -> str:
    if isinstance(item, Item):
        return item.id
    if not (isinstance(item, str) and re.fullmatch("[0-9a-f]{1,64}", item)):
        found = "this text is no ID" if isinstance(item, str) else f"this is a {type(item).__name__}"
        raise LamportError(f"this memory has no item like that: give an item or its ID, but {found}")
    return item


def seconds_from(now: Callable[[], Any]) -> float:
    seconds = now()
    if isinstance(seconds, bool) or not isinstance(seconds, (int, float)) or not 0 <= seconds < 1e11:
        raise LamportError("`now` must give the seconds since 1970, as time.time does")
    return float(seconds)
