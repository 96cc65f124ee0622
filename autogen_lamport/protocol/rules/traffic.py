"""The rules of a message bus: which handlers have not ended, and what a drop means."""

from __future__ import annotations

from ..findings import Finding, finding
from ..records.base import Record

MOST_STORED_REPLIES = 10_000  # that answer a repeated request, in one process and after a resume

NO_SUBSCRIBER = "nobody subscribes to it"
HOP_LIMIT = "it is past the hop limit"


class Traffic:
    def __init__(self) -> None:
        self.endpoints: set[str] = set()
        self.unfinished: set[str] = set()  # received, with no end of its handler on record

    def endpoint(self, record: Record) -> list[Finding]:
        self.endpoints.add(record["agent"])
        return []

    def handled(self, record: Record) -> list[Finding]:
        self.unfinished.discard(record["message_id"])
        return []


def starts_a_handler(receive: Record) -> bool:
    return receive.get("bus", "reply") != "reply" and "message_id" in receive and "skipped" not in receive


def judge_drop(record: Record) -> list[Finding]:
    if record["why"] == NO_SUBSCRIBER:
        return []
    what = f"""{record["agent"]}'s message on "{record["topic"]}" to {record["peer"] or "its subscribers"}"""
    fate = "may have been lost" if record.get("unsure") else "was dropped"
    code = "runaway" if record["why"] == HOP_LIMIT else "undelivered"
    return [finding(code, f"{what} {fate}: {record['why']}", record["seq"])]
