"""The files and SQLite databases of AutoGen's `runtime_logging`."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from ...protocol.messages import Message, as_message
from ...protocol.records.base import Record
from .found import Found, Said, Unreadable, pair_thread, seconds_of
from .values import Value

LOGGERS_OWN_ERROR = "[file_logger] Failed"
_DELIVERY = "received_message"
_KEPT = ("content", "function_call", "tool_calls", "tool_responses", "tool_call_id", "name")


def from_records(values: Sequence[Value]) -> Found | None:
    rows = [(each.value, each.line) for each in values if isinstance(each.value, dict)]
    if not any("thread_id" in row and "timestamp" in row for row, _ in rows):
        return None
    return _found("runtime log", rows, len(values) - len(rows))


def from_database(rows: Sequence[Record]) -> Found:
    return _found("runtime database", [(row, None) for row in rows], 0)


def _found(kind: str, rows: Sequence[tuple[Record, int | None]], skipped: int) -> Found:
    found = Found(kind, skipped=skipped)
    passing_on: dict[str, tuple[Message, set[str]]] = {}  # what each agent last heard, and who has it
    for row, line in rows:
        said = _delivery(row, line) if row.get("event_name") == _DELIVERY else None
        if said is None or said.sender is None or said.recipient is None:
            found.skipped += 1
            continue
        heard, have_it = passing_on.get(said.sender, ({}, set()))
        # A group writes the author's name into what it passes on.
        named = said.message.get("name") not in (None, said.sender) or said.message.get("role") == "function"
        said.relay = (
            bool(heard) and named and said.recipient not in have_it and _gist(heard) == _gist(said.message)
        )
        if said.relay:
            have_it.add(said.recipient)
        passing_on[said.recipient] = said.message, {said.sender}
        found.said.append(said)
    if not found.said:
        raise Unreadable(f"it is a {kind} without any {_DELIVERY} event")
    return found


def _gist(message: Message) -> Any:
    """A group also turns a call's missing content into a text."""
    return message.get("tool_calls") or message.get("function_call") or str(message.get("content"))


def _delivery(row: Record, line: int | None) -> Said | None:
    try:
        state = json.loads(row["json_state"])
        given, sender, recipient = as_message(state["message"]), str(state["sender"]), str(row["source_name"])
    except (KeyError, TypeError, ValueError, RecursionError):
        return None
    if state.get("valid") is False:
        return None
    message = {"content": None} | {key: given[key] for key in _KEPT if given.get(key) is not None}
    if given.get("role") in ("tool", "function"):
        message["role"] = given["role"]
    time = seconds_of(row.get("timestamp"))
    return Said(message, sender, recipient, pair_thread(sender, recipient), line=line, time=time)
