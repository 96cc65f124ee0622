"""An item and its history, as users see them and as a store keeps them."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import NamedTuple

from ..protocol.records.memory import Kind, Status, Tier


class Source(NamedTuple):
    """The ID of a run, and the `seq` of an event in its log."""

    run: str
    event: int


@dataclass(frozen=True)
class Item:
    """As it was when you got it. Only lessons and confirmed items have a `tier`; None `readers` are all."""

    id: str
    text: str
    kind: Kind
    key: str | None
    by: str
    when: datetime
    confidence: float
    status: Status
    tier: Tier | None
    source: Source
    episode: str | None
    readers: tuple[str, ...] | None


@dataclass(frozen=True)
class Entry:
    """Something that happened to the `item` of this ID. The command line has no `run`, `event` or `log`."""

    action: str
    item: str
    by: str
    when: datetime
    run: str
    event: int
    log: Path | None
    detail: str


@dataclass(slots=True)
class Row:
    """`identity` is alike for the same item, `slot` for the values of a key, `thread` for an episode."""

    id: str
    namespace: str
    text: str
    kind: Kind
    key: str | None
    author: str
    happened: str
    happened_at: float
    episode: str | None
    readers: str | None  # as JSON
    stated: float  # the confidence, before any doubt
    ttl: float
    renewed_at: float
    used_at: float
    run: str
    event: int
    identity: str | None
    slot: str | None
    thread: str | None
    place: int = 0  # in its thread
    tier: Tier | None = None
    held_back: str | None = None  # why a lesson cannot become a rule
    state: Status = "active"  # or archived, superseded or forgotten
    ended: int = 0  # the run of a working item has closed
    doubted: int = 0  # these three count from the last confirmation
    correct: int = 0
    wrong: int = 0
    uses: int = 0
    n: int = 0

    def status(self, now: float) -> Status:
        if self.state != "active":
            return self.state
        if self.correct < self.wrong:
            return "unreliable"
        if self.has_expired(now):
            return "expired"
        return "needs_review" if self.doubted else "active"

    def has_expired(self, now: float) -> bool:
        return self.tier != "permanent" and (bool(self.ended) or now >= self.renewed_at + self.ttl)

    @property
    def confidence(self) -> float:
        return (1.0 if self.tier == "permanent" else self.stated) * 0.5**self.doubted

    @property
    def is_local(self) -> bool:
        """Whether it is recalled only in the runs that wrote it."""
        return self.tier == "note" or (self.kind == "working" and self.tier is None)

    def is_readable_by(self, name: str) -> bool:
        return self.readers is None or name in json.loads(self.readers)

    def item(self, now: float) -> Item:
        return Item(
            self.id,
            self.text,
            self.kind,
            self.key,
            self.author,
            datetime.fromisoformat(self.happened),
            self.confidence,
            self.status(now),
            self.tier,
            Source(self.run, self.event),
            self.episode,
            None if self.readers is None else tuple(json.loads(self.readers)),
        )


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, timezone.utc)


def fingerprint(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]
