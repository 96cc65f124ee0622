"""What a store answered, as the fields of a record and back."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from ..protocol.errors import LogError
from ..protocol.messages import Message
from ..protocol.records.base import Record
from .items import Entry, Item, Source, moment
from .namespace import Answer

_FACTS = ("effect", "supersedes", "evidence", "count", "now", "transfers")
_TEXTS = ("logs", "failure")


def answer_in(record: Record, stored: Callable[[int], Message]) -> Answer:
    def body(name: str) -> Any:
        return stored(record[name])["content"]

    try:
        texts = body("texts") if "texts" in record else []
        facts = {name: record[name] for name in _FACTS if name in record}
        facts |= {name: body(name) for name in _TEXTS if name in record}
        if "entries" in record:
            return Answer([], [_entry(*pair) for pair in zip(record["entries"], texts, strict=True)], facts)
        return Answer([_item(*pair) for pair in zip(record["items"], texts, strict=True)], [], facts)
    except (KeyError, TypeError, ValueError) as error:
        raise LogError(f"the recorded answer of a memory is malformed ({error!r:.100})") from None


def fields_of(answer: Answer) -> Record:
    """The texts are apart from the rest, which `redact` must not touch."""
    fields: Record = {"items": list(map(_facts, answer.items)), **answer.facts}
    if answer.items:
        fields["texts"] = [[item.text, item.key, item.episode] for item in answer.items]
    if answer.entries:
        fields["texts"] = [[each.log and str(each.log), each.detail] for each in answer.entries]
        fields["entries"] = [
            {name: getattr(each, name) for name in ("action", "item", "by", "run", "event")}
            | {"time": each.when.timestamp()}
            for each in answer.entries
        ]
    return fields


def _facts(item: Item) -> Record:
    facts = {name: getattr(item, name) for name in ("id", "kind", "by", "confidence", "status", "tier")}
    readers = None if item.readers is None else list(item.readers)
    return facts | {"when": item.when.isoformat(), "readers": readers, **item.source._asdict()}


def _item(facts: Record, texts: Any) -> Item:
    text, key, episode = texts
    return Item(
        **{name: facts[name] for name in ("id", "kind", "by", "confidence", "status", "tier")},
        text=str(text),
        key=key,
        episode=episode,
        when=datetime.fromisoformat(facts["when"]),
        source=Source(facts["run"], facts["event"]),
        readers=None if facts["readers"] is None else tuple(facts["readers"]),
    )


def _entry(facts: Record, texts: Any) -> Entry:
    log, detail = texts
    named = {name: facts[name] for name in ("action", "item", "by", "run", "event")}
    return Entry(**named, when=moment(facts["time"]), log=log and Path(log), detail=detail)
