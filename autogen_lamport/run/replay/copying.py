"""Writes what happened within a served call, or came of it later, into the replay's own log."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from ...log.compare import Views
from ...protocol.records.base import Record
from ...protocol.records.kinds import CALLS, DEFINITIONS, KINDS, renumbered
from ...protocol.stamps import next_clock
from ..outcomes import effects_of
from ..recorder import Recorder
from ..requests import RequestSeries

_MADE_ANEW = ("seq", "kind", "time", "hash", "bodies", "within", "signature", "digest")


class Copier:
    def __init__(self, recorder: Recorder, recorded: Views, decisions: dict[str, Record]) -> None:
        self._decisions = decisions  # by their approvals' IDs
        self._held: dict[int | None, Record] = {}  # each request for approval, by its recorded seq
        self._recorder = recorder
        self._recorded = recorded
        self._twins: dict[int, int] = {}  # a recorded seq, and that of the same record in the replay
        self._tools: dict[int, Record] = {}  # those that have begun
        self._sends: dict[str, tuple[str, int]] = {}
        self._requests: defaultdict[str, RequestSeries] = defaultdict(RequestSeries)

    def pair(self, recorded: Record, actual: Record) -> None:
        self._twins[recorded["seq"]] = actual["seq"]
        if recorded["kind"] == "send":
            self._sends[recorded["message_id"]] = actual["message_id"], actual["clock"]

    def copy(self, recorded: Record) -> Record | None:
        journal, kind = self._recorder.journal, recorded["kind"]
        if kind == "agent":
            self._recorder.roster.log_name(recorded["agent"], recorded["name"], recorded["type"])
            return None
        if kind in DEFINITIONS and journal.rules.pieces.definition(kind, recorded["piece"]):
            return None
        fields = {key: value for key, value in recorded.items() if key not in _MADE_ANEW}
        held = self._held.get(recorded["within"]) if kind in CALLS else None
        if held and (decision := self._decisions.get(held["approval_id"])):
            self.copy_decision(decision, held["approval_id"])
        self._store_bodies(recorded, fields)
        if held:
            fields["body"] = held["body"]
        fields |= renumbered(fields, kind, self._twins)
        if not fields.get("repeats", True):  # the replay was cut off before that call
            del fields["repeats"]
        if "follows" in fields or "after" in fields:
            fields |= journal.rules.linked(fields | {"kind": kind}, with_all="after" in fields)
        for key in ("forwards", "answers"):
            if fields.get(key) in self._sends:
                fields[key] = self._sends[fields[key]][0]
        if kind == "send":
            fields["message_id"] = self._recorder.guard.next_message_id()
        elif fields.get("message_id") in self._sends:
            fields["message_id"], clock = self._sends[fields["message_id"]]
            if kind == "receive":
                fields["stamp"] = clock
        if "clock" in fields:
            fields["clock"] = next_clock(journal.rules.clocks.get(fields["agent"], 0), fields.get("stamp"))
        record = journal.draft(kind, **fields)
        record.pop("within", None)  # whatever the program is in just now
        if "within" in recorded:
            record["within"] = self._twins[recorded["within"]]
        if kind in ("tool", "code") and not held and journal.rules.approvals.judge(record):
            record["not_run"] = True  # it is guarded only in this replay
        self.pair(recorded, journal.append(record))
        if kind == "approval_request":
            self._held[recorded["seq"]] = record
        if kind == "model":
            self._requests[recorded["agent"]].logged()
        return record

    def copy_decision(self, recorded: Record, key: str) -> None:
        approvals = self._recorder.approvals
        if key in approvals.open and not approvals.open[key].decision:
            reason = self._recorded.bodies.message(recorded).get("content") if "body" in recorded else ""
            approvals.log_decision(key, recorded["approved"], recorded.get("by"), str(reason))

    def _store_bodies(self, recorded: Record, fields: Record) -> None:
        journal, message = self._recorder.journal, self._recorded.bodies.message
        for name in fields.keys() & KINDS[recorded["kind"]].texts:
            fields[name] = message({"body": fields[name]}).get("content")
        if "effects" in fields:
            fields["effects"] = journal.store_effects(effects_of(recorded, self._recorded.bodies))
        if recorded["kind"] == "model":
            messages = [message(piece) for piece in self._recorded.requests.messages(recorded["seq"])]
            fields.pop("base", None)
            fields |= self._requests[recorded["agent"]].fields(
                journal, messages, message(recorded).get("content")
            )
        elif "pieces" in fields:
            fields["pieces"] = self._pieces(fields["pieces"])
        elif "lists" in fields:
            fields["lists"] = {name: self._pieces(pieces) for name, pieces in fields["lists"].items()}
        elif "body" in fields:
            fields["body"] = journal.store_body_for(recorded["kind"], message({"body": fields["body"]}))

    def _pieces(self, pieces: list[Any]) -> list[Any]:
        store, message = self._recorder.journal.store, self._recorded.bodies.message
        return [piece if isinstance(piece, list) else store(message(piece)) for piece in pieces]

    def count_towards_limits(self, recorded: Record) -> None:
        stop_signal = self._recorder.stop_signal
        is_message = recorded["kind"] == "send" and "body" in recorded
        if is_message and not (recorded.get("relay") or recorded.get("restored")):
            stop_signal.observe_message(
                recorded["agent"],
                self._recorded.bodies.message(recorded),
                "other",
                recorded.get("chat_id"),
                recorded["peer"],
            )
        for usage in recorded.get("usage", ()):
            stop_signal.spent(usage["total_tokens"], usage["cost"])
        if recorded["kind"] == "tool":
            self._tools[recorded["seq"]] = recorded
        elif recorded["kind"] == "result" and (start := self._tools.pop(recorded["of"], None)):
            message = self._recorded.bodies.message
            stop_signal.tool_ran(start, message(start).get("content"), message(recorded))
