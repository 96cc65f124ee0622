"""The part of a recording that is replayed, and what an edit replaces in it."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from ...log.compare import STOPS, is_compared, strand_of
from ...log.contrast import name_of
from ...log.edits import Edits
from ...log.intact import IntactLog
from ...protocol.errors import LamportError, LogError
from ...protocol.events import event_of
from ...protocol.records.base import Record
from ...protocol.records.kinds import KINDS
from .settings import Settings


class Edit(NamedTuple):
    given: int  # the user's number for it
    seq: int  # of the `result` or `send`
    text: str


class ReplayedPart(NamedTuple):
    records: list[Record]
    edit: Edit | None = None


def replayed_part(recording: IntactLog, settings: Settings) -> ReplayedPart:
    records, live_after = recording.records, settings.live_after
    if settings.edit:
        ((given, text),) = settings.edit.items()
        seq = _target_of(recording, given)
        return ReplayedPart(_up_to_the_edit(records, records[seq - 1], given), Edit(given, seq, text))
    if live_after is not None and live_after > len(records):
        raise LamportError(f"live_after is {live_after}, but {recording.source} ends at {len(records)}")
    return ReplayedPart(records if live_after is None else records[: max(live_after, 1)])


def _target_of(recording: IntactLog, given: int) -> int:
    records = recording.records
    try:
        edits = Edits(
            event_of(one, recording.bodies.message) for one in records if KINDS[one["kind"]].is_event
        )
    except ValueError as error:
        raise LogError(f"cannot read {recording.source}: {error}") from None
    if given in edits.targets:
        return edits.targets[given].seq
    if not 0 < given <= len(records):
        why = f"it has events 1 to {len(records)}"
    elif len(parallel := [seq for seq in edits.results_in.get(given, ()) if seq]) > 1:
        why = f"it holds several results, numbered {', '.join(map(str, parallel))}"
    elif records[given - 1]["kind"] in ("send", "receive"):
        why = "this message is no text, only passes on another, or is from the program, a pattern or a stop"
    else:
        why = f"{name_of(records[given - 1])} is no new message, model reply or tool result"
    nearest = ", ".join(f"{seq} ({edits.targets[seq].what})" for seq in edits.nearest(given))
    instead = f"The nearest that can be edited: {nearest}" if nearest else "Nothing in it can be edited"
    raise LamportError(f"cannot edit event {given} of {recording.source}: {why}. {instead}")


def _up_to_the_edit(records: list[Record], edited: Record, given: int) -> list[Record]:
    """With the tools that ran beside it, and what other chats did before the message that it went into."""
    kept, places = records[: edited["seq"]], _Places(records)
    if edited["kind"] == "send":
        return kept
    call = records[edited["of"] - 1]
    home, among_tools = places.of(call), call["kind"] == "tool"
    last = given - 1 if given > edited["seq"] and places.of(records[given - 1]) == home else 0
    later: list[Record] = []
    for record in records[edited["seq"] :]:
        if strand_of(record, None, None) == STOPS:  # which may follow from what is replaced
            break
        if among_tools and is_compared(record) and places.of(record) == home:
            among_tools = _is_about_a_tool(record, records)
            last = max(last, record["seq"]) if among_tools else last
        if not among_tools and record["seq"] > last:
            break
        if among_tools or not places.is_under(record, home):
            later.append(record)
    return kept + [record for record in later if record["seq"] <= last]


def _is_about_a_tool(record: Record, records: list[Record]) -> bool:
    start = records[record["of"] - 1] if record["kind"] == "result" else record
    return start["kind"] in ("tool", "approval_request")


class _Places:
    """A record's chat and the call or turn around it. Within one place, each step follows from the last."""

    def __init__(self, records: list[Record]) -> None:
        self._records = records
        self._chats = {one["chat_id"]: one for one in records if one["kind"] == "chat_start"}

    def of(self, record: Record) -> Hashable:
        if record["kind"] == "result":
            record = self._records[record["of"] - 1]
        within = record.get("within")
        if within and self._records[within - 1]["kind"] == "approval_request":
            within = self._records[within - 1].get("within")
        return strand_of(
            record, record.get("parent" if record["kind"] == "chat_start" else "chat_id"), within
        )

    def is_under(self, record: Record, place: Hashable) -> bool:
        while self.of(record) != place:
            chat = self._chats.get(record.get("parent" if record["kind"] == "chat_start" else "chat_id"))
            around = max(chat["seq"] if chat else 0, record.get("within", 0))
            if not 0 < around < record["seq"]:
                return False
            record = self._records[around - 1]
        return True
