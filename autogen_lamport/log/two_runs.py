"""Where two runs first part."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable

from ..protocol.errors import LogError
from ..protocol.records.base import Record
from ..protocol.records.kinds import WITH_INNER_EVENTS
from ..protocol.values import Clean
from .compare import Views, is_compared, own_name, strand_of
from .contrast import contrast, name_of
from .files import StrPath
from .intact import IntactLog


def first_difference(first: StrPath, second: StrPath, normalize: Clean | None = None) -> list[str] | None:
    """Lines that describe it, or None if the runs did the same."""
    logs = [IntactLog(path, "compare") for path in (first, second)]
    for log in logs:
        log.require_unerased("compare")
    try:
        return _first_difference(logs, [_views(log, normalize) for log in logs])
    except ValueError as error:
        raise LogError(f"cannot compare these logs: {error}") from None


def _first_difference(logs: list[IntactLog], views: list[Views]) -> list[str] | None:
    ours, theirs = map(_strands, logs)
    partings: list[tuple[Record | None, Record | None]] = []
    for strand in ours | theirs:
        pairs = itertools.zip_longest(ours.get(strand, []), theirs.get(strand, []))
        differing = (pair for pair in pairs if None in pair or not views[0].same(pair[0], views[1], pair[1]))
        partings += itertools.islice(differing, 1)
    if not partings:
        return None
    pair = min(partings, key=lambda pair: min(record["seq"] for record in pair if record))
    places = [
        f"{log.source}:{log.line_of(record)}" if record else log.source
        for log, record in zip(logs, pair, strict=True)
    ]
    shown = [view.view(record) if record else None for view, record in zip(views, pair, strict=True)]
    title = f"the runs first part at {name_of(next(filter(None, pair)))}"
    return [title, *contrast(shown[0], shown[1], (places[0], places[1]))]


def _views(log: IntactLog, normalize: Clean | None) -> Views:
    views = Views(log.bodies, normalize)
    for record in log.records:
        views.requests.add(record)
    return views


def _strands(log: IntactLog) -> dict[Hashable, list[Record]]:
    """Keyed by structure, since parallel chats are numbered in whatever order they begin."""
    strands: dict[Hashable, list[Record]] = {}
    keys: dict[object, Hashable] = {None: None}
    seen: Counter[Hashable] = Counter()
    for record in filter(is_compared, log.records):
        within = keys.get(record.get("within"))
        if record["kind"] == "chat_start":
            alike = (
                keys.get(record.get("parent")),
                within,
                own_name(record["sender"]),
                own_name(record["recipient"]),
            )
            seen[alike] += 1
            keys[record["chat_id"]] = alike, seen[alike]
        strand = strand_of(record, keys.get(record.get("chat_id")), within)
        if record["kind"] == "result":  # parallel tools finish in any order
            strand = "result", keys.get(record["of"])
        elif record["kind"] == "turn":  # and parallel branches begin in any
            strand = strand, own_name(record["agent"])
        strands.setdefault(strand, []).append(record)
        if record["kind"] in WITH_INNER_EVENTS:
            keys[record["seq"]] = strand, len(strands[strand])
    return strands
