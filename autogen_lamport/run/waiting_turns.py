"""The turns that a resumed log shows as cut off or waiting for approval, for a host that begins them anew.

The model of one that waits must not be asked anew, for it might not make the same call.
"""

from __future__ import annotations

from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from ..protocol.records.base import Record, outline
from ..protocol.records.calls import UNFINISHED
from ..protocol.rules.sessions import Session

Whose = tuple[str, Session | None]  # an agent, in a session
_NOT_ITS_OWN = UNFINISHED | {"remembered"}


@dataclass(eq=False, slots=True)
class WaitingTurn:
    seq: int
    given: list[str]  # the IDs of its messages
    given_before: list[str]  # those of a turn that was cut off, which it may be going on with
    delegated: list[tuple[Record, Record]]  # each call of an agent that is a tool, if it has a result
    results: list[Record] = field(default_factory=list)  # of its model calls
    delegating: dict[int, Record] = field(default_factory=dict)
    approvals: list[str] = field(default_factory=list)
    asking: int | None = None
    goes_on: bool = False  # with one that was lost, and has been given nothing new
    has_failed: bool = False  # its chat has
    is_in_order: bool = True  # no model call has overlapped another or failed, so its place tells each

    @property
    def has_asked(self) -> bool:
        return bool(self.results or self.asking)


class WaitingTurns:
    def __init__(self) -> None:
        self._latest: dict[Whose, WaitingTurn] = {}
        self._waiting: dict[Whose, WaitingTurn] = {}
        self._around: dict[int, tuple[Whose, int]] = {}  # whose each turn and call is, and within what
        self._in_open_chats: dict[str | None, dict[Whose, WaitingTurn]] = {}
        self._put_off: dict[str | None, dict[Whose, WaitingTurn]] = {}  # by a stop, in each open chat
        self._last_resume = 0

    def add(self, record: Record, session: Session | None) -> None:
        kind, whose = record["kind"], (record.get("agent", ""), session)
        if kind in ("turn", "tool", "approval_request"):
            self._around[record["seq"]] = whose, record.get("within", 0)
        if kind == "turn":
            earlier, cut_off = self._waiting.get(self._as_logged(whose)), self.cut_off(whose)
            self._latest[whose] = WaitingTurn(
                record["seq"],
                earlier.given.copy() if earlier else [],
                cut_off.given or cut_off.given_before if cut_off else [],
                earlier.delegated.copy() if earlier else [],
                goes_on=bool(cut_off),
            )
            if "chat_id" in record or "bare" in record:  # of any other there is no telling whether it ended
                self._in_open_chats.setdefault(record.get("chat_id"), {})[whose] = self._latest[whose]
        elif kind == "chat_end":
            for turn in self._in_open_chats.pop(record["chat_id"], {}).values():
                turn.has_failed = "error" in record
                if not turn.has_failed:  # an agent without a state of its own has saved none
                    turn.given.clear()
            self._in_open_chats.setdefault(None, {}).update(self._put_off.pop(record["chat_id"], {}))
        elif kind in ("saved_state", "turn_end"):
            self._state_saved((record["owner"], session), record.get("chat_id"))
        elif kind == "resume":
            self._last_resume = record["seq"]
        elif whose in self._latest and record.get("within") == (turn := self._latest[whose]).seq:
            if kind == "receive":
                if self._waiting.pop(whose, None) or self._waiting.pop((whose[0], None), None):
                    turn.given.clear()
                    turn.delegated.clear()
                turn.given.append(record.get("message_id", ""))
                turn.goes_on = False
            elif kind == "cancelled" and record["what"] == "reply" and turn.goes_on and not turn.has_asked:
                self._put_off.setdefault(record.get("chat_id"), {})[whose] = turn
            elif kind == "model":
                turn.is_in_order &= turn.asking is None
                turn.asking = record["seq"]
            elif kind == "result" and record["of"] == turn.asking and "error" not in record:
                turn.results.append(outline(record))
                turn.asking = None
            elif kind == "tool" and record.get("transparent"):
                turn.delegating[record["seq"]] = outline(record)
            elif kind == "result" and record["of"] in turn.delegating and not record.keys() & _NOT_ITS_OWN:
                turn.delegated.append((turn.delegating[record["of"]], outline(record)))
            elif kind == "approval_request":
                self._wait_for(record)

    def _state_saved(self, whose: Whose, chat_id: str | None) -> None:
        if chat_id:
            ended = [self._in_open_chats.pop(chat_id, {}).get(whose)]
        else:
            ended = [turns.pop(whose, None) for turns in self._in_open_chats.values()]
            if whose in self._latest:  # the program has replaced the state, if it comes after that
                self._latest[whose].has_failed = False
        for turn in filter(None, ended):
            if turn.seq > self._last_resume:
                turn.given.clear()  # the state has them

    def _wait_for(self, request: Record) -> None:
        """The turns around that one wait too, such as that of an agent that has it as a tool."""
        for seq in self.around(request["seq"]):
            whose = self._around[seq][0]
            if (turn := self._latest.get(whose)) and turn.seq == seq:
                turn.approvals.append(request["approval_id"])
                self._waiting[whose] = turn

    def around(self, seq: int) -> Iterator[int]:
        """The turns and calls that this one is within."""
        while seq in self._around and (outer := self._around[seq][1]) < seq and outer in self._around:
            yield (seq := outer)

    def _as_logged(self, whose: Whose) -> Whose:
        """What was logged without a session may be of any."""
        return whose if whose in self._latest or whose in self._waiting else (whose[0], None)

    def of(self, whose: Whose, still_open: Container[str]) -> WaitingTurn | None:
        turn = self._waiting.get(self._as_logged(whose))
        return turn if turn and any(key in still_open for key in turn.approvals) else None

    def cut_off(self, whose: Whose) -> WaitingTurn | None:
        """Its last turn, if that one's chat failed or never ended, or a stop has kept it from going on."""
        latest = self._latest.get(whose := self._as_logged(whose))
        if latest and latest.has_failed:
            return latest
        return latest if any(turns.get(whose) is latest for turns in self._in_open_chats.values()) else None

    def begin(self, whose: Whose) -> None:
        """A turn of this process."""
        self._latest.pop(self._as_logged(whose), None)

    def forget(self, whose: Whose) -> None:
        self._waiting.pop(self._as_logged(whose), None)
