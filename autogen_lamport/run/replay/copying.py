"""Writes what happened within a served call into the replay's own log, since that call is not made."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from ...log.compare import Views
from ...protocol.records.base import Record
from ...protocol.records.kinds import DEFINITIONS, KINDS, renumbered
from ...protocol.stamps import next_clock
from ..outcomes import effects_of
from ..recorder import Recorder
from ..requests import RequestSeries

_MADE_ANEW = ("seq", "kind", "time", "hash", "bodies", "within", "signature", "digest")


class Copier:
    def __init__(self, recorder: Recorder, recorded: Views) -> None:
        self._recorder = recorder
        self._recorded = recorded
        self._twins: dict[int, int] = {}  # a recorded seq, and that of the same record in the replay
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
        self._store_bodies(recorded, fields)
        fields |= renumbered(fields, kind, self._twins)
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
        record = journal.draft(kind, **fields) | {"within": self._twins[recorded["within"]]}
        self.pair(recorded, journal.append(record))
        if kind == "model":
            self._requests[recorded["agent"]].logged()
        return record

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
