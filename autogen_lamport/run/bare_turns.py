"""A turn outside any chat is a step that begins anew, just as the one turn of a lone agent's chat is."""

from __future__ import annotations

from ..protocol.records.base import Record
from ..protocol.records.kinds import WITH_INNER_EVENTS


class BareTurns:
    """Rewrites a log's records as they would be if each such turn had a chat around it."""

    def __init__(self) -> None:
        self._chat_of: dict[int | None, str] = {}  # of each such turn, and of each turn and call within it
        self._open: set[str] = set()
        self._held_back: dict[str, Record] = {}  # a chat's task comes before its turn

    def in_chats(self, record: Record) -> list[Record]:
        kind = record["kind"]
        if kind == "turn" and "bare" in record:
            chat_id = self._chat_of[record["seq"]] = f"turn-{record['seq']}"
            self._open.add(chat_id)
            self._held_back[chat_id] = record | {"chat_id": chat_id}
            return [{"kind": "chat_start", "chat_id": chat_id, "recipient": record["agent"]}]
        if kind == "resume":
            self._open = set()
        elif kind == "seal":  # no record says that one has failed, but its run went on to a close
            failed, self._open = self._open, set()
            return [*({"kind": "chat_end", "chat_id": one, "error": "unknown"} for one in failed), record]
        if (around := self._chat_of.get(record.get("of" if kind == "turn_end" else "within"))) is None:
            return [record]
        if kind in WITH_INNER_EVENTS:
            self._chat_of[record["seq"]] = around
        if kind in ("send", "receive") and around in self._held_back and "reply" not in record:
            return [{"kind": "send", "chat_id": around}]
        turn = [self._held_back.pop(around)] if around in self._held_back and kind != "agent" else []
        if kind == "turn_end":
            self._open.discard(around)
            return [*turn, {"kind": "chat_end", "chat_id": around}]
        if kind == "saved_state":
            return [*turn, record]
        return [*turn, {"parent" if kind == "chat_start" else "chat_id": around} | record]
