"""A bus's records in the run's log, and the envelopes that are made together with them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

from pydantic_core import to_json

from ..protocol.records.base import Record
from ..protocol.stamps import issuing_run
from ..protocol.values import describe, encode, safe_name
from ..run.recorder import Recorder
from ..run.stops import Voice
from . import payloads
from .directory import Capabilities
from .envelope import PROTOCOL, Envelope, Header, Parcel, Unacceptable, digest_of, pack
from .errors import PayloadError, RunStopped
from .stored_replies import StoredReplies
from .trust import Trust

_LONGEST_ERROR = 1000
_GROWTH = 32  # bytes that a clock and a message ID may gain
_EXCERPT = 1000
_LATEST_STOPS = 16
_ON_WIRE_AND_IN_LOG = ("hops", "answers", "error", "relay")


class Ledger:
    """Each method takes the journal's lock, and none awaits."""

    def __init__(self, recorder: Recorder, trust: Trust, window: float, max_bytes: Callable[[], int]) -> None:
        self.recorder = recorder
        self.journal = recorder.journal
        self.replies = StoredReplies(window)
        self._max_bytes = max_bytes
        self._trust = trust
        for send in recorder.resumption.bus_replies if recorder.resumption else ():
            payload = payloads.serialise(recorder.logged_body(send["body"])["content"])[1]
            self.replies.add(self._parcel(send, payload, digest_of(payload)))

    def endpoint(self, name: str, capabilities: Capabilities) -> None:
        declared = {field: list(map(safe_name, words)) for field, words in capabilities if words}
        self._append("endpoint", agent=name, **({"capabilities": declared} if declared else {}))

    def require_running(self, sender: str, what: str) -> None:
        with self.journal as journal, journal.lock:
            journal.require_open()
            if stop := self.recorder.stop_signal.cancel_if_stopped(what, sender, journal.place().chat_id):
                raise RunStopped(f"the run is stopped ({stop.reason or 'no reason given'})")

    def send(
        self,
        kind: str,
        sender: str,
        recipients: Sequence[tuple[str, Record]],
        topic: str,
        payload: Any,
        **more: Any,
    ) -> list[Parcel]:
        """One send for each recipient, who is given with the fields that say where it is."""
        value, payload_bytes = payloads.serialise(payload)
        digest, parcels = digest_of(payload_bytes), []
        fields: Record = {"via": "transport", "bus": kind, "topic": topic, **more}
        with self.journal as journal, journal.lock:
            if kind != "reply":
                self.require_running(sender, kind)
            chat_id, next_id = journal.place().chat_id, self.recorder.guard.next_message_id
            for whereabouts, (recipient, *others) in _by_whereabouts(recipients):
                record = journal.draft_tick(
                    "send", sender, chat_id, {"peer": recipient, "message_id": next_id(), **fields}
                )
                parcels.append(parcel := self._parcel(record, payload_bytes, digest))
                if len(parcels) == 1:  # with room for the longest name, so that all get it or none does
                    longest = (
                        max(len(to_json(name)) for name, _ in recipients) + _GROWTH if recipients[1:] else 0
                    )
                    self._require_room(len(parcel.data) + longest, len(payload_bytes))
                record["body"] = journal.store_body({"content": value}, in_passing=True)
                journal.append(record | whereabouts, others=others)
                journal.rules.deliveries.keep_digest(record["message_id"], digest)
            if "relay" not in more:
                said = value if isinstance(value, str) else {topic: value}  # a bare None is no blank message
                voice: Voice = "agent" if kind != "reply" and said is value else "other"
                self.recorder.stop_signal.observe_message(
                    sender, {"content": said}, voice, None, recipients[0][0]
                )
        if kind == "reply":
            self.replies.add(parcels[0])
        return parcels

    def reply(self, request: Header, result: Any, error: BaseException | None) -> Parcel:
        """A result that cannot be sent becomes an error."""
        fields: dict[str, Any] = {"answers": request["id"]}
        if request.get("relay"):
            fields["relay"] = True
        if error is not None:
            fields["error"], result = self.describe(error)
        to = [(request["sender"], {"remote": True} if self.is_from_elsewhere(request["id"]) else {})]
        try:
            return self.send("reply", request["recipient"], to, request["topic"], result, **fields)[0]
        except PayloadError as unfit:
            if isinstance(error, PayloadError):
                raise
            return self.reply(request, None, unfit)

    def _require_room(self, size: int, payload_size: int) -> None:
        if size > (limit := self._max_bytes()):
            raise PayloadError(
                f"a payload of {payload_size:,} bytes makes an envelope of {size:,}, and this "
                f"bus takes {limit:,}: send a reference to the data, or raise `max_bytes` "
                "(and on NATS the server's max_payload)"
            )

    def _parcel(self, send: Record, payload_bytes: bytes, digest: str) -> Parcel:
        fields = {
            "protocol": PROTOCOL,
            "kind": send["bus"],
            "id": send["message_id"],
            "sender": send["agent"],
            "recipient": send["peer"],
            "clock": send["clock"],
            "digest": digest,
            "topic": send["topic"],
        }
        for key in _ON_WIRE_AND_IN_LOG:
            if key in send:
                fields[key] = send[key]
        if (ended := self.recorder.stop_signal.ended) and send["bus"] == "request":
            fields["cleared"] = list(itertools.islice(reversed(ended), _LATEST_STOPS))
        header = cast(Header, fields)
        return Parcel(header, pack(header, payload_bytes, self._trust))

    def receive(self, envelope: Envelope, **more: Any) -> None:
        """Raises `Unacceptable`, with no clock moved, if the rules find anything wrong."""
        header: Any = envelope.header
        fields = {"message_id": header["id"], "stamp": header["clock"], "via": "transport"}
        fields |= {"bus": header["kind"], "topic": header["topic"], **more}
        for key in ("answers", "error", "relay"):
            if key in header:
                fields[key] = header[key]
        if self.journal.rules.deliveries.was_sent_otherwise(header["id"], header["digest"]):
            fields["tampered"] = True
        with self.journal as journal, journal.lock:
            deliveries = journal.rules.deliveries
            record = journal.draft_tick(
                "receive", header["recipient"], None, {"peer": header["sender"], **fields}
            )
            if findings := journal.rules.judge(record):
                raise Unacceptable(findings[0].message.rpartition(", but ")[2], findings[0].code)
            if header["id"] not in deliveries.in_flight:
                record["body"] = journal.store_body({"content": envelope.payload}, in_passing=True)
            journal.append(record, findings)

    def was_received(self, message_id: str) -> bool:
        return self.journal.rules.deliveries.was_delivered(message_id)

    def is_unfinished(self, message_id: str) -> bool:
        return message_id in self.journal.rules.traffic.unfinished

    def is_from_elsewhere(self, message_id: str) -> bool:
        return issuing_run(message_id) != self.recorder.run_id

    def handling(self, kind: str, header: Header, error: BaseException | None = None) -> None:
        fields: Record = {"agent": header["recipient"], "message_id": header["id"]}
        with self.journal as journal, journal.lock:
            if error is not None:
                fields["error"] = self.describe(error)[0]
                text = journal.masks.clean(describe(error))[:_LONGEST_ERROR]
                fields["body"] = journal.store_body({"content": text}, in_passing=True)
            journal.append(journal.draft(kind, **fields))

    def describe(self, error: BaseException) -> tuple[str, str]:
        """Its type and text, fit to leave the process."""
        text = self.journal.masks.without_secrets(safe_name(describe(error)))
        return safe_name(type(error).__name__), text[:_LONGEST_ERROR]

    def drop(self, header: Header, why: str, unsure: bool = False) -> None:
        fields: Record = {"unsure": True} if unsure else {}
        self._append("drop", **_about(header), why=why, **fields)

    def drop_unsent(self, sender: str, recipient: str | None, topic: str, payload: Any, why: str) -> None:
        value = payloads.serialise(payload)[0]
        with self.journal as journal, journal.lock:
            body = journal.store_body({"content": value}, in_passing=True)
            self._append("drop", agent=sender, peer=recipient, topic=topic, why=why, body=body)

    def timeout(self, header: Header, attempt: int, seconds: float) -> None:
        self._append("timeout", **_about(header), attempt=attempt, seconds=encode(seconds))

    def refuse(self, recipient: str | None, data: bytes, why: Unacceptable) -> None:
        """Names no sender and no message ID, since nothing in it can be believed."""
        reason = f"{recipient or 'this run'} was given an envelope, but {why}"
        # Cutting the text first could leave half a secret, which no mask would find.
        excerpt = self.journal.masks.clean(data.decode(errors="replace"))[:_EXCERPT]
        self._refusal(why.code, reason, None, recipient, excerpt)

    def duplicate(self, header: Header, consequence: str) -> None:
        sender, recipient = header["sender"], header["recipient"]
        reason = f"{recipient} was given message {header['id']} from {sender} again; {consequence}"
        self._refusal("duplicate-delivery", reason, sender, recipient, f"(a repeat on {header['topic']})")

    def _refusal(self, code: str, reason: str, sender: str | None, recipient: str | None, text: str) -> None:
        with self.journal as journal, journal.lock:
            fields = {"code": code, "reason": safe_name(reason), "sender": sender, "recipient": recipient}
            body = journal.store_body({"content": text}, in_passing=True)
            self._append("refusal", **fields, events=[], bus=True, body=body)

    def _append(self, kind: str, **fields: Any) -> None:
        with self.journal as journal, journal.lock:
            journal.append(journal.draft_in(journal.place().chat_id, kind, fields))


def _about(header: Header) -> Record:
    return {
        "agent": header["sender"],
        "peer": header["recipient"],
        "topic": header["topic"],
        "message_id": header["id"],
    }


def _by_whereabouts(recipients: Sequence[tuple[str, Record]]) -> Iterator[tuple[Record, list[str]]]:
    """Each recipient. The first of those who are in one place comes with the others, who share its line."""
    for whereabouts, group in itertools.groupby(recipients, lambda recipient: recipient[1]):
        names = [name for name, _ in group]
        yield whereabouts, names
        yield from ((whereabouts, [name]) for name in names[1:])
