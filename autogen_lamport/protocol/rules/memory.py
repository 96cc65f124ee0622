"""What a log shows of a memory. Other runs share the store, so each record is judged by itself."""

from __future__ import annotations

from ..findings import Finding
from ..records.base import Record
from ..records.memory import RECALLED, TASKS_FOR_A_RULE
from .steps import Breach, Cast, Cause

_OF_PEOPLE = ("confirm", "revoke")  # who are among no item's readers


class MemoryRules:
    def __init__(self, cast: Cast) -> None:
        self._cast = cast
        self._writes: dict[str, Cause] = {}  # each item's latest

    def inputs(self, record: Record) -> list[Cause]:
        return [self._writes[item["id"]] for item in record["items"] if item["id"] in self._writes]

    def judge(self, record: Record) -> Breach | None:
        agent, action = record["agent"], record.get("action", "recall")
        if action == "confirm" and (why := self.why_no_person(record)):
            return Breach("not-owner", f"only a person may confirm an item, and {why}", senseless=True)
        for item in record["items"]:
            name = f"the item {item['id']}"
            if (
                action not in _OF_PEOPLE
                and item["readers"] is not None
                and record["by"] not in item["readers"]
            ):
                return Breach("not-owner", f"{agent} was given {name}, which it may not read")
            if action == "recall" and item["status"] not in RECALLED:
                return Breach("illegal-transition", f"{agent} recalled {name}, which is {item['status']}")
            if "evidence" in record and (len(record["evidence"]) < TASKS_FOR_A_RULE or item["readers"]):
                return Breach(
                    "wrong-verdict", f"{name} became a rule, though it is private or lacks evidence"
                )
        return None

    def why_no_person(self, record: Record) -> str | None:
        if record["agent"] in self._cast.objects or record["by"] in self._cast.objects.values():
            return f"{record['by']} is an agent"
        return "this was within a chat, a turn or a tool" if {"chat_id", "within"} & record.keys() else None

    def apply(self, record: Record) -> list[Finding]:
        for item in record["items"] if record["kind"] == "memory_write" else ():
            self._writes[item["id"]] = Cause.of(record)
        return []
