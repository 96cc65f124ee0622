"""Stamps each delivery, asks the rules about it, and logs it or its refusal.

Callers hold the journal's lock.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..protocol.errors import ProtocolViolation
from ..protocol.findings import Finding
from ..protocol.messages import CallKey, Message
from ..protocol.records.base import Record, stored_message
from ..protocol.rules.corrections import Evidence, correction
from ..protocol.rules.tool_calls import conversation
from ..protocol.stamps import message_id, next_clock
from .journal import Journal
from .options import OnViolation
from .outcomes import OutcomeSource

Witness = Callable[[], Evidence]

_ABOUT_RESULTS = frozenset({"orphan-tool-result", "duplicate-tool-result"})
_ABOUT_TOOLS = _ABOUT_RESULTS | {"unanswered-tool-call", "ambiguous-tool-call-id"}


class Guard:
    def __init__(
        self, journal: Journal, run_id: str, on_violation: OnViolation, outcomes: OutcomeSource
    ) -> None:
        self._outcomes = outcomes
        self._journal = journal
        self._id_prefix = message_id(run_id, 0)[:-1]
        self.refuses = on_violation == "raise"

    def next_message_id(self) -> str:
        return f"{self._id_prefix}{self._journal.count + 1}"

    def send(
        self,
        sender: str,
        recipient: str | None,
        message: Message,
        chat_id: str | None,
        fields: Record,
        witness: Witness | None = None,
        others: Sequence[str] = (),
    ) -> Record:
        """Logs a send, or raises `ProtocolViolation`. `witness` shows the real histories on demand.

        With `after` among its fields, it comes after the stop. It is about to go to the `others` as well.
        """
        journal = self._journal
        stored = journal.store(message)
        record = journal.draft_tick(
            "send",
            sender,
            chat_id,
            {"peer": recipient, "message_id": self.next_message_id(), **stored, **fields},
        )
        if "after" in record and record.pop("after"):
            self.linked(record)
        findings = journal.rules.judge(record)
        if witness and self._corrects(record, findings, witness):
            return self.send(sender, recipient, message, chat_id, fields, None, others)
        if findings:
            self._refuse_errors(findings, sender, recipient, stored, chat_id)
        return journal.append(record, findings, others)

    def receive(
        self,
        recipient: str,
        sender: str | None,
        stored: Record | None,
        chat_id: str | None,
        fields: Record,
        witness: Witness | None = None,
    ) -> Record | None:
        """Logs a receive, or raises `ProtocolViolation`. None means a retransmission, to be dropped.

        `stored` may be None for a message that is still in flight, and as it was sent.
        """
        journal = self._journal
        record = journal.draft_tick("receive", recipient, chat_id, {"peer": sender, **fields})
        in_flight = journal.rules.deliveries.in_flight
        if stored and stored != stored_message(in_flight.get(fields.get("message_id", ""), {})):
            record |= stored
        findings = journal.rules.judge(record)
        if witness and "body" in record and self._corrects(record, findings, witness):
            return self.receive(recipient, sender, stored, chat_id, fields)
        if findings:
            refused = (stored or stored_message(in_flight[fields["message_id"]])) | {
                key: fields[key] for key in fields.keys() & {"message_id"}
            }
            if findings[0].code == "duplicate-delivery":
                self.log_refusal(findings[0], sender, recipient, refused, chat_id)
                return None
            self._refuse_errors(findings, sender, recipient, refused, chat_id)
        return journal.append(record, findings)

    def linked(self, record: Record) -> Record:
        """With the causes of a step, or else with the stop. A replay keeps to the clocks of format 1."""
        rules, agent = self._journal.rules, record["agent"]
        recorded = self._outcomes.recorded_next(agent, record.get("chat_id"))
        record |= rules.linked(record, with_all=recorded is None or "after" in recorded)
        if "stamp" in record:
            record["clock"] = next_clock(rules.clocks.get(agent, 0), record["stamp"])
        return record

    def dead_end(self, send: Record, chat_id: str | None) -> None:
        """Logs that a handoff leads to nobody, or refuses it by raising `ProtocolViolation`."""
        journal, sender, target = self._journal, send["agent"], send["handoff"]
        record = journal.draft_in(chat_id, "dead_end", {"agent": sender, "peer": target, "of": send["seq"]})
        self._refuse_errors(journal.rules.judge(record), sender, target, {"body": send["body"]}, chat_id)
        journal.append(record)

    def reconcile(
        self,
        sender: str | None,
        recipient: str,
        evidence: Evidence,
        about: Iterable[CallKey] = (),
        gate: bool = False,
    ) -> None:
        """Logs what the real histories say of tool calls, so that the checker will agree with the guard."""
        fields = correction(evidence, about)
        known = self._journal.rules.tool_calls.open.get(conversation(sender, recipient, gate), [])
        if fields["about"] or [call.key.id for call in known] != [call["id"] for call in fields["open"]]:
            if gate:
                fields["gate"] = True
            self._journal.append(
                self._journal.draft("correction", sender=sender, recipient=recipient, **fields)
            )

    def _corrects(self, record: Record, findings: list[Finding], witness: Witness) -> bool:
        """Where a verdict on tool calls rests on the records, the real histories are asked first."""
        rules = self._journal.rules
        if (move := rules.move(record)) is None:
            return False
        codes = {found.code for found in findings}
        # A history given to `generate_reply` is new each time, so earlier records say nothing of it.
        in_doubt = move.gate or codes & _ABOUT_RESULTS or rules.tool_calls.rests_on_the_past(move)
        doubted = move.parts.results if in_doubt else ()
        if "duplicate-delivery" in codes or not (doubted or codes & _ABOUT_TOOLS):
            return False
        self.reconcile(move.sender, move.recipient, witness(), doubted, move.gate)
        return True

    def _refuse_errors(
        self,
        findings: list[Finding],
        sender: str | None,
        recipient: str | None,
        fields: Record,
        chat_id: str | None,
    ) -> None:
        error = next((found for found in findings if found.severity == "error"), None)
        if error and self.refuses:
            raise ProtocolViolation(self.log_refusal(error, sender, recipient, fields, chat_id))

    def log_refusal(
        self, cause: Finding, sender: str | None, recipient: str | None, fields: Record, chat_id: str | None
    ) -> Finding:
        journal = self._journal
        record = journal.draft_in(
            chat_id,
            "refusal",
            {
                "code": cause.code,
                "reason": cause.message,
                "sender": sender,
                "recipient": recipient,
                "events": [seq for seq in cause.events if 0 < seq <= journal.count],
                **fields,
            },
        )
        journal.append(record)
        return journal.findings[-1]


def stamp_of(send: Record, **more: Any) -> Record:
    """The fields by which a receive names its send."""
    return {"message_id": send["message_id"], "stamp": send["clock"], **more}
