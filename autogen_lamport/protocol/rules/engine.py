"""The one rule engine. The live guard and the offline checker both feed it records, in order."""

from __future__ import annotations

from collections.abc import Callable

from ..findings import Finding, finding
from ..messages import NO_TOOLS, CallKey, ToolParts
from ..records.approvals import CODE
from ..records.base import Record
from ..records.kinds import CALLS, DEFINITIONS, KINDS, STEPS
from ..stamps import next_clock
from ..usage import Spending
from .approvals import Approvals
from .bodies import KnownBodies
from .deliveries import Deliveries, judge_dead_end
from .interrupted_tools import InterruptedTools
from .older_requests import OlderRequests
from .pieces import Pieces
from .requests import Requests
from .runaway import Runaways
from .saved_histories import SavedHistories
from .steps import Cast, Cause
from .summary import Totals
from .tool_calls import Move, ToolCalls
from .traffic import Traffic, judge_drop, starts_a_handler

_NAMING_AN_AGENT = ("agent", "endpoint")


class Rules:
    def __init__(self) -> None:
        self.clocks: dict[str, int] = {}
        self.deliveries = Deliveries()
        self.tool_calls = ToolCalls()
        self.interrupted_tools = InterruptedTools(self.tool_calls)
        self._bodies = KnownBodies()
        self.requests = Requests(self._bodies.outline_in_a_request)
        self.traffic = Traffic()
        self.spending = Spending()
        self._totals = Totals()
        self.latest: dict[str, int] = {}  # each agent's last event
        self.pieces = Pieces(Cast(self.clocks, self.latest))
        self._patterns = self.pieces.patterns
        self.approvals = Approvals(self.pieces.cast.objects, self.tool_calls)
        self.redacted = False
        self.is_sealed = False
        self.completed_at = 0  # what comes before, no resumed program is taken to repeat
        self.body_count = 0
        self._runaways: Runaways | None = Runaways()
        self._repairs = False  # each request
        self._stopped_at: int | None = None
        self._saved: SavedHistories | None = None
        self._stop: Cause | None = None  # the latest, in force or not

    def learn(self, number: int, body: Record) -> None:
        """Takes note of a stored body, which records then refer to by its number."""
        self._bodies.learn(number, body)
        if self.requests.older:
            self.requests.older.learn(number, body)
        self.body_count = max(self.body_count, number)

    def judge(self, record: Record) -> list[Finding]:
        """What is wrong with a record, for a guard that must know before it is written. Changes nothing."""
        judge = _JUDGES.get(record["kind"])
        return judge(self, record) if judge else []

    def feed(self, record: Record, judged: list[Finding] | None = None) -> list[Finding]:
        """`judged` is what `judge` has just said of it, if it was asked."""
        if "bodies" in record:
            for number, body in record["bodies"].items():
                self.learn(int(number), body)
        kind = record["kind"]
        if judged is None:
            judged = _JUDGES[kind](self, record) if kind in _JUDGES else []
        heard = self._patterns.hear(record) if self._patterns.chats else None
        if older := self.requests.older:
            older.add(
                record,
                self.deliveries.in_flight.get(record["message_id"])
                if kind == "receive" and "message_id" in record
                else None,
            )
        if kind == "send":
            findings = self._send(record, judged)
        elif kind == "model":
            self.requests.add(record, bool(judged))
            self.spending.asked(record["seq"])
            findings = judged + self._begun(record)
        elif kind == "receive":
            findings = self._receive(record, judged)
        elif kind in ("tool", "code"):
            findings = judged + self._guarded(record)
        else:
            findings = _HANDLERS[kind](self, record) if kind in _HANDLERS else judged
        if heard:
            findings = findings + heard
        if "after" in record and kind not in STEPS and not self._comes_after_the_stop(record):
            text = f"this {kind} is not stamped by the stop that it says it comes after"
            findings = [*findings, finding("bad-stamp", text, record["seq"])]
        if "agent" in record and kind not in _NAMING_AN_AGENT:
            agent = record["agent"]
            self.latest[agent] = record["seq"]
            if type(clock := record.get("clock")) is int:
                own = self.clocks.get(agent, 0)
                expected = next_clock(own, record["stamp"]) if "stamp" in record else own + 1
                self.clocks[agent] = clock
                if clock != expected:
                    text = f"{agent}'s clock goes from {own} to {clock} at this {kind}, not to {expected}"
                    findings = [*findings, finding("clock-order", text, record["seq"])]
        if findings:
            self._totals.has_errors |= any(found.severity == "error" for found in findings)
        return findings

    def summary(self) -> Record:
        acting = (
            name for name in self.clocks if self._totals.bystanders.get(name) != self.latest.get(name, 0)
        )
        return self._totals.summary([*self.pieces.cast.objects, *acting], self.spending.usage())

    def linked(self, record: Record, with_all: bool = True) -> Record:
        """How a step names its causes, or anything else the last stop. Format 1 has no `after`."""
        if record["kind"] in STEPS:
            return self.pieces.links(record, with_all)
        if self._stop is None or not with_all:
            return {}
        return {"after": [self._stop.seq]} | ({"stamp": self._stop.clock} if "clock" in record else {})

    def _comes_after_the_stop(self, record: Record) -> bool:
        links = {key: record[key] for key in ("after", "stamp") if key in record}
        return links == self.linked(record) or not KINDS[record["kind"]].is_known

    def _judge_send(self, record: Record) -> list[Finding]:
        findings = self.deliveries.judge_send(record)
        return findings + self._judge_tools(move) if (move := self.move(record)) else findings

    def _judge_receive(self, record: Record) -> list[Finding]:
        findings, move = self.deliveries.judge_receive(record), "body" in record and self.move(record)
        return findings + self._judge_tools(move) if move else findings

    def _judge_tools(self, move: Move) -> list[Finding]:
        """A history that is handed to `generate_reply` is not refused for what a repair is about to cure."""
        findings = self.tool_calls.judge(move)
        if move.gate and self._repairs:
            return [found.model_copy(update={"severity": "warning"}) for found in findings]
        return findings

    def move(self, record: Record) -> Move | None:
        """The message as the tool-call rules see it, or None if it cannot concern them.

        They apply at the send, before either history is written. A receive concerns them only
        with what its send did not show.
        """
        if "body" not in record or self._saved or "bus" in record:
            return None
        parts = self._bodies.tool_parts(record)
        if parts is NO_TOOLS and not self.tool_calls.open:
            return None
        sender, recipient = record["agent"], record["peer"]
        if recipient is None and "thread" in record:
            recipient = record["thread"]
        if record["kind"] == "receive":
            sender, recipient = recipient, sender
            if send := self.deliveries.in_flight.get(record.get("message_id", "")):
                parts = _added(parts, self._bodies.tool_parts(send))
                if parts == NO_TOOLS:
                    return None
        elif record.get("via") == "forward" or (record.get("via") == "publish" and record.get("relay")):
            return None  # its original has been judged
        gate, chat_id = record.get("via") == "gate", record.get("chat_id")
        foreign = record["kind"] == "receive" and self.deliveries.is_from_another_run(record)
        return Move(
            record["seq"], sender, recipient, parts, record["clock"], chat_id, record["body"], gate, foreign
        )

    def _header(self, record: Record) -> list[Finding]:
        self.deliveries.run_id = record["run_id"]
        if "reconstructed" in record:
            self._saved = SavedHistories()
        return self._resume(record)

    def _saved_message(self, record: Record) -> list[Finding]:
        self._totals.messages += record["kind"] == "message" and not record.get("relay")
        if self._saved is None or not {"thread", "body"} <= record.keys():
            return []
        parts = self._bodies.tool_parts(record)
        findings = self._saved.add(record, parts)
        if self._runaways and not record.get("relay"):
            findings += self._runaways.saved(
                record, parts is not NO_TOOLS, record["body"] in self._bodies.blank
            )
        return findings

    def _resume(self, record: Record) -> list[Finding]:
        self._stopped_at, self.is_sealed = None, False
        self._repairs = record["options"].get("repair") is True
        is_older = "repair" not in record["options"] and self._saved is None
        self.requests.older = (
            (self.requests.older or OlderRequests(self._bodies.outline)) if is_older else None
        )
        self.tool_calls.resume()
        self.pieces.resume()
        self.approvals.resume(record)
        self.interrupted_tools.resume()
        if record["redacted"]:  # different texts may have been redacted to the same
            self._runaways = None
            self.redacted = self.pieces.cast.redacted = True
        return []

    def _send(self, record: Record, findings: list[Finding]) -> list[Finding]:
        self.deliveries.send(record, findings)
        self._totals.messages += "body" in record and not record.get("relay")
        if "bus" in record:
            self.traffic.unfinished.discard(record.get("answers", ""))
            return findings if "answers" in record else findings + self._begun(record)
        if self._saved or "body" not in record:
            return findings + self._saved_message(record)
        parts = self._bodies.tool_parts(record)
        if record.get("via") == "forward":
            self.tool_calls.forward(Move(record["seq"], record["agent"], record["peer"], parts))
        elif (parts is not NO_TOOLS or self.tool_calls.open) and (move := self.move(record)):
            self.tool_calls.deliver(move)
        if self._runaways and not record.get("relay"):
            is_blank = record["body"] in self._bodies.blank
            return findings + self._runaways.send(record, parts is not NO_TOOLS, is_blank)
        return findings

    def _receive(self, record: Record, findings: list[Finding]) -> list[Finding]:
        move = "body" in record and self.move(record)  # first: it needs the send, which is still in flight
        self.deliveries.receive(record, findings)
        if "body" in record and not record.get("relay"):
            self._totals.messages += "message_id" not in record or self.deliveries.is_from_another_run(record)
        if move:
            self.tool_calls.deliver(move)
        if "bus" in record and starts_a_handler(record):
            self.traffic.unfinished.add(record["message_id"])
            return findings + self._begun(record)
        return findings

    def _refusal(self, record: Record) -> list[Finding]:
        self.deliveries.account_for(record.get("message_id", ""))
        refused = Finding(
            code=record["code"],
            severity="warning",
            refused=True,
            message=record["reason"],
            line=record["seq"],
            events=(*record["events"], record["seq"]),
        )
        return [refused]

    def _drop(self, record: Record) -> list[Finding]:
        self.deliveries.drop(record)
        return judge_drop(record)

    def _correction(self, record: Record) -> list[Finding]:
        self.tool_calls.correct(record)
        return []

    def _chat_start(self, record: Record) -> list[Finding]:
        self.approvals.chat_began(record)
        if self._runaways:
            self._runaways.begin(record["chat_id"])
        return []

    def _turn(self, record: Record) -> list[Finding]:
        self.approvals.sessions.add(record)
        self.approvals.nest(record)
        return []

    def _chat_end(self, record: Record) -> list[Finding]:
        self.approvals.chat_ended(record)
        self._totals.exceptions += record["cause"] == "exception"
        if self._runaways:
            self._runaways.end(record["chat_id"])
        return self.tool_calls.end(record["chat_id"], record["seq"])

    def _stopped(self, record: Record) -> list[Finding]:
        if record["kind"] == "stop":
            self._stop = Cause(record["seq"], record.get("agent", ""), record["clock"], record["time"], None)
            self.approvals.stopped()
            self._totals.stops += 1
            if "agent" in record and self._totals.bystanders.get(by := record["agent"]) == self.latest.get(
                by
            ):
                self._totals.bystanders[by] = record["seq"]
        self._stopped_at = record["seq"] if record["kind"] == "stop" else None
        return []

    def _begun(self, record: Record) -> list[Finding]:
        if self._stopped_at is None:
            return []
        kind = "bus" if "bus" in record else record["kind"]
        text = f"{record['agent']} began {kind} work after the stop at record {self._stopped_at}"
        return [finding("after-stop", text, record["seq"], self._stopped_at)]

    def _held(self, record: Record) -> list[Finding]:
        self._totals.tools.add(record["tool"])
        return self.approvals.requested(record)

    def _guarded(self, record: Record) -> list[Finding]:
        self.approvals.started(record)
        self._totals.tools.add(record.get("tool", CODE))
        if record["kind"] == "tool":
            self.interrupted_tools.start(record)
        return self._begun(record)

    def _result(self, record: Record) -> list[Finding]:
        if "verdict" in record:
            self.pieces.verdicts.answered(record)
        self.spending.ended(record["agent"], record)
        findings = self.interrupted_tools.end(record)
        if "missing" not in record:
            return findings
        text = f'{record["agent"]} was asked to run "{record["missing"]}", which is not registered with it'
        return [*findings, finding("tool-not-executable", text, record["seq"], record["of"])]

    def _seal(self, record: Record) -> list[Finding]:
        if self._saved:
            return self._saved.end()
        if record.get("snapshot"):
            return []
        self.is_sealed = True
        if record.get("completed"):
            self.completed_at = record["seq"]
            self.approvals.run_completed()
        return self.tool_calls.end(None, record["seq"]) + self.interrupted_tools.seal()

    @property
    def is_stopped(self) -> bool:
        return self._stopped_at is not None


def _erasure(rules: Rules, record: Record) -> list[Finding]:
    text = f"{len(record['erased'])} stored text(s) were erased, so what they said cannot be checked"
    return [finding("erased", text, record["seq"])]


def _added(parts: ToolParts, sent: ToolParts) -> ToolParts:
    sent_calls: set[CallKey] = {key for key, _ in sent.calls}
    return ToolParts(
        tuple(call for call in parts.calls if call[0] not in sent_calls),
        tuple(key for key in parts.results if key not in sent.results),
    )


_Rule = Callable[[Rules, Record], list[Finding]]
_JUDGES: dict[str, _Rule] = {
    "send": Rules._judge_send,
    "receive": Rules._judge_receive,
    "dead_end": lambda rules, record: judge_dead_end(record),
    "model": lambda rules, record: rules.requests.judge(record),
    **dict.fromkeys(("tool", "code"), lambda rules, record: rules.approvals.judge(record)),
}
_HANDLERS: dict[str, _Rule] = {
    "header": Rules._header,
    "resume": Rules._resume,
    "message": Rules._saved_message,
    "refusal": Rules._refusal,
    "correction": Rules._correction,
    "chat_start": Rules._chat_start,
    "chat_end": Rules._chat_end,
    "turn": Rules._turn,
    "turn_end": lambda rules, record: rules.approvals.turn_ended(record),
    "result": Rules._result,
    "stop": Rules._stopped,
    "stop_cleared": Rules._stopped,
    **dict.fromkeys(CALLS, Rules._begun),
    "approval_request": Rules._held,
    "approval_decision": lambda rules, record: rules.approvals.decided(record),
    "endpoint": lambda rules, record: rules.traffic.endpoint(record),
    "handled": lambda rules, record: rules.traffic.handled(record),
    "rerun": Rules._begun,
    "drop": Rules._drop,
    **dict.fromkeys(DEFINITIONS, lambda rules, record: rules.pieces.define(record)),
    **dict.fromkeys(STEPS, lambda rules, record: rules.pieces.step(record)),
    "agent": lambda rules, record: rules.pieces.joined(record),
    "erasure": _erasure,
    "seal": Rules._seal,
}
