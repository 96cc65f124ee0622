"""What a crash has left undone between a stand-in and its agent, at either end."""

from __future__ import annotations

from collections.abc import Callable

from ..protocol.records.base import Record, outline
from ..protocol.values import is_within

Line = tuple[str, str]  # who asks, and the served agent


class LostReplies:
    """The last question on each line, unless a resume goes on from a state or a history with its reply."""

    def __init__(self) -> None:
        self._asked: dict[Line, Record] = {}
        self._answered: set[int] = set()  # of those, by the process at hand
        self._outermost: dict[str | None, str | None] = {}  # for each open chat, that around it or itself

    def add(self, record: Record) -> None:
        kind, chat_id = record["kind"], record.get("chat_id")
        if kind == "remote" and record.keys() >= {"idempotency_key", "peer"}:
            top = {"chat_id": self._outermost.get(chat_id)}
            self._asked[record["agent"], record["peer"]] = outline(record) | top
        elif kind == "chat_start":
            self._outermost[chat_id] = self._outermost.get(record.get("parent"), record["chat_id"])
        elif kind == "result" and "error" not in record:
            self._answered.update(one["seq"] for one in self._asked.values() if one["seq"] == record["of"])
        elif kind == "saved_state" and "within" not in record:
            self._settle(lambda asked: is_within(asked["agent"], record["owner"]))
        elif kind == "chat_end":
            self._outermost.pop(chat_id, None)
            self._settle(lambda asked: asked["chat_id"] == chat_id and "error" not in record)
        elif kind == "send" and "stands_for" in record and not (chat_id or "within" in record):
            self._settle_line((record["agent"], record["stands_for"]))  # the program itself gets it
        elif kind == "receive" and "stand_in" in record and chat_id:
            self._settle_line((record["agent"], record["peer"]))
        elif kind == "seal":
            self._settle(lambda asked: asked["chat_id"] is None)
        elif kind == "resume":
            self._answered.clear()

    def _settle(self, is_kept: Callable[[Record], bool]) -> None:
        for line, asked in list(self._asked.items()):
            if asked["seq"] in self._answered and is_kept(asked):
                del self._asked[line]
                self._answered.remove(asked["seq"])

    def _settle_line(self, line: Line) -> None:
        self._settle(lambda asked: (asked["agent"], asked["peer"]) == line)

    def take_key(self, line: Line) -> str | None:
        return self._asked.pop(line, {}).get("idempotency_key")

    def keys_for(self, served: str) -> list[str]:
        return [asked["idempotency_key"] for (_, peer), asked in self._asked.items() if peer == served]


def with_unsent_answers_cut_off(records: list[Record]) -> list[Record]:
    """A served agent's turn is over only once its reply is logged, since its request comes again till then.

    So the state that it saved before that becomes part of the turn, and the turn loses its end.
    """
    asked: dict[str, set[str]] = {}  # the requests that each is working on
    turns: dict[str, int] = {}  # the latest of each
    endings: dict[str, dict[int, Record | None]] = {}  # what is to take the place of that turn's records
    changed: dict[int, Record | None] = {}
    for record in (*records, {"kind": "resume"}):
        kind, agent = record["kind"], str(record.get("agent", record.get("owner")))
        if kind == "rerun" or (kind == "receive" and record.get("bus") == "request" and "relay" in record):
            asked.setdefault(agent, set()).add(record.get("message_id", ""))
        elif kind == "resume":
            for ending in endings.values():
                changed |= ending
            asked, turns, endings = {}, {}, {}
        elif not asked.get(agent):
            continue
        elif kind == "turn" and "bare" in record:
            turns[agent], endings[agent] = record["seq"], {}
        elif kind == "saved_state" and agent in endings:
            endings[agent][record["seq"]] = record | {"within": turns[agent]}
        elif kind == "turn_end" and agent in endings:
            endings[agent][record["seq"]] = None
        elif kind == "handled" or (kind == "send" and "answers" in record):
            asked[agent].discard(record.get("answers", record["message_id"]))
            endings.pop(agent, None)
    return (
        [kept for record in records if (kept := changed.get(record["seq"], record))] if changed else records
    )
