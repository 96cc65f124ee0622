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
from .director import Director
from .journal import Journal
from .options import OnViolation

Witness = Callable[[], Evidence]

_ABOUT_RESULTS = frozenset({"orphan-tool-result", "duplicate-tool-result"})
_ABOUT_TOOLS = _ABOUT_RESULTS | {"unanswered-tool-call", "ambiguous-tool-call-id"}


class Guard:
    def __init__(self, journal: Journal, run_id: str, on_violation: OnViolation, director: Director) -> None:
        self._director = director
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
        chat_id: str | None = None,
        witness: Witness | None = None,
        others: Sequence[str] = (),
        after_the_stop: bool = False,
        **fields: Any,
    ) -> Record:
        """Logs a send, or raises `ProtocolViolation`. `witness` shows the real histories on demand."""
        journal = self._journal
        stored = journal.store(message)

        def draft() -> Record:
            record = journal.draft_tick(
                "send", sender, chat_id, peer=recipient, message_id=self.next_message_id(), **stored, **fields
            )
            return self.linked(record) if after_the_stop else record

        record, findings = self._judged(draft, witness)
        if findings:
            self._refuse_errors(findings, sender, recipient, stored, chat_id)
        return journal.append(record, findings, others)

    def receive(
        self,
        recipient: str,
        sender: str | None,
        stored: Record,
        chat_id: str | None = None,
        witness: Witness | None = None,
        **fields: Any,
    ) -> Record | None:
        """Logs a receive, or raises `ProtocolViolation`. None means a retransmission, to be dropped."""
        journal = self._journal
        send = journal.rules.deliveries.in_flight.get(fields.get("message_id", ""))
        if send is None or stored_message(send) != stored:
            fields |= stored
        record, findings = self._judged(
            lambda: journal.draft_tick("receive", recipient, chat_id, peer=sender, **fields), witness
        )
        if findings:
            identity = {"message_id": fields["message_id"]} if "message_id" in fields else {}
            if findings[0].code == "duplicate-delivery":
                self.log_refusal(findings[0], sender, recipient, stored | identity, chat_id)
                return None
            self._refuse_errors(findings, sender, recipient, stored | identity, chat_id)
        return journal.append(record, findings)

    def linked(self, record: Record) -> Record:
        """With the causes of a step, or else with the stop. A replay keeps to the clocks of format 1."""
        rules, agent = self._journal.rules, record["agent"]
        recorded = self._director.recorded_next(agent, record.get("chat_id"))
        record |= rules.linked(record, with_all=recorded is None or "after" in recorded)
        if "stamp" in record:
            record["clock"] = next_clock(rules.clocks.get(agent, 0), record["stamp"])
        return record

    def dead_end(self, send: Record, chat_id: str | None) -> None:
        """Logs that a handoff leads to nobody, or refuses it by raising `ProtocolViolation`."""
        journal, sender, target = self._journal, send["agent"], send["handoff"]
        record = journal.draft_in(chat_id, "dead_end", agent=sender, peer=target, of=send["seq"])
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

    def _judged(self, draft: Callable[[], Record], witness: Witness | None) -> tuple[Record, list[Finding]]:
        rules = self._journal.rules
        record = draft()
        findings = rules.judge(record)
        move = witness and rules.move(record)
        codes = {found.code for found in findings}
        if not (witness and move) or "duplicate-delivery" in codes:
            return record, findings
        # A history given to `generate_reply` is new each time, so earlier records say nothing of it.
        in_doubt = move.gate or codes & _ABOUT_RESULTS or rules.tool_calls.rests_on_the_past(move)
        doubted = move.parts.results if in_doubt else ()
        if doubted or codes & _ABOUT_TOOLS:
            self.reconcile(move.sender, move.recipient, witness(), doubted, move.gate)
            record = draft()
            findings = rules.judge(record)
        return record, findings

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
            code=cause.code,
            reason=cause.message,
            sender=sender,
            recipient=recipient,
            events=[seq for seq in cause.events if 0 < seq <= journal.count],
            **fields,
        )
        journal.append(record)
        return journal.findings[-1]
