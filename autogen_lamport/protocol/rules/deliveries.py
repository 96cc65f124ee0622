"""The rules that tie each receive to its send: message IDs, recipients, stamps and retransmissions."""

from __future__ import annotations

from collections import defaultdict

from ..findings import Finding, finding
from ..records.base import Record, outline
from ..stamps import MAX_FOREIGN_STAMP, is_stamp_clock, issuing_run
from .message_ids import MessageIds

_ABOUT_THE_STAMP = ("bad-stamp", "wrong-recipient")


class Deliveries:
    def __init__(self) -> None:
        self.run_id = ""
        self.in_flight: dict[str, Record] = {}
        # These two wait to be joined with other logs. A live run has none at hand, and keeps neither.
        self.from_other_runs: list[Record] = []
        self.to_other_runs: dict[str, Record] = {}
        self._will_be_joined = True
        self._sent_away = MessageIds()
        self._delivered = MessageIds()
        self._copies_taken: defaultdict[str, MessageIds] = defaultdict(MessageIds)  # by who took them
        # Forwarded, misrouted or refused: still receivable, but its fate is already on record.
        self._accounted_for: set[str] = set()

    def go_live(self) -> None:
        self._will_be_joined = False
        self.from_other_runs.clear()
        self.to_other_runs.clear()

    def judge_send(self, record: Record) -> list[Finding]:
        if self._is_used(message_id := record["message_id"]):
            return [finding("bad-stamp", f'the message ID "{message_id}" was used before', record["seq"])]
        if "claims" in record:
            text = f'{record["agent"]} gave its message the source "{record["claims"]}"'
            return [finding("bad-stamp", text, record["seq"])]
        return []

    def _is_used(self, message_id: str) -> bool:
        return (
            message_id in self.in_flight or message_id in self._delivered or message_id in self.to_other_runs
        )

    def send(self, record: Record, findings: list[Finding]) -> None:
        message_id = record["message_id"]
        if findings and self._is_used(message_id):
            return
        if record.get("remote"):
            self._sent_away.add(message_id)
            if self._will_be_joined:
                self.to_other_runs[message_id] = outline(record)
        elif not record.get("unobserved"):
            # One that is for anybody can be received for ever, and one on a transport may be so elsewhere.
            may_stay = record["peer"] is None or (record.get("via") == "transport" and "bodies" in record)
            self.in_flight[message_id] = outline(record) if may_stay else record
        if "forwards" in record:
            self.account_for(record["forwards"])
        if record.get("via") == "publish":  # a team may end before anybody is given it
            self.account_for(message_id)

    def keep_digest(self, message_id: str, digest: str) -> None:
        """In memory only: in the log it would give a redacted or erased text away."""
        if message_id in self.in_flight:
            self.in_flight[message_id] = self.in_flight[message_id] | {"digest": digest}

    def was_sent_otherwise(self, message_id: str, digest: str) -> bool:
        return bool(self.in_flight.get(message_id, {}).get("digest", digest) != digest)

    def has_taken(self, message_id: str, agent: str) -> bool:
        return message_id in self._copies_taken.get(agent, ())

    def account_for(self, message_id: str) -> None:
        if message_id in self.in_flight or message_id in self.to_other_runs:
            self._accounted_for.add(message_id)

    def is_accounted_for(self, message_id: str) -> bool:
        return message_id in self._accounted_for

    def was_delivered(self, message_id: str) -> bool:
        return message_id in self._delivered

    def drop(self, record: Record) -> None:
        message_id = record.get("message_id", "")
        if record.get("unsure"):
            self.account_for(message_id)
        else:
            self.in_flight.pop(message_id, None)
            self.to_other_runs.pop(message_id, None)

    def judge_receive(self, record: Record) -> list[Finding]:
        message_id = record.get("message_id")
        agent, peer = record["agent"], record["peer"]
        if message_id is None:
            # Handed straight to `generate_reply`, or by a stand-in, whose agent's stamp came by the bus.
            if peer is None or record.get("stand_in"):
                return []
            text = f"{agent} received a message from {peer}, which cannot be attached and so has no clock"
            return [finding("unstamped", text, record["seq"])]
        send = self.in_flight.get(message_id)
        is_for_anybody = send and send["peer"] is None
        if (
            self.has_taken(message_id, agent)
            if is_for_anybody
            else not send and message_id in self._delivered
        ):
            text = f"{agent} was given message {message_id} from {peer}, which had been delivered already"
            return [finding("duplicate-delivery", text, record["seq"])]
        return judge_against(
            record, send, None if send or self.is_from_another_run(record) else "nobody sent it"
        )

    def is_from_another_run(self, record: Record) -> bool:
        """Or sent to another, if this run has taken over the recipient since."""
        message_id = record.get("message_id", "")
        return record.get("via") == "transport" and (
            issuing_run(message_id) not in (None, self.run_id) or message_id in self._sent_away
        )

    def receive(self, record: Record, findings: list[Finding]) -> None:
        message_id = record.get("message_id")
        send = self.in_flight.get(message_id or "")
        if message_id is None or (not send and message_id in self._delivered):
            return
        if findings and findings[0].code in _ABOUT_THE_STAMP:
            self.account_for(message_id)  # the genuine message may still arrive
        elif send and send["peer"] is None:  # it is for anybody
            self._copies_taken[record["agent"]].add(message_id)
            self._accounted_for.add(message_id)
        else:
            self._delivered.add(message_id)
            self._accounted_for.discard(message_id)
            if self.in_flight.pop(message_id, None) is None and self._will_be_joined:
                self.from_other_runs.append(outline(record))

    def undelivered(self) -> list[Finding]:
        return [
            never_received(send) for key, send in self.in_flight.items() if key not in self._accounted_for
        ]


def never_received(send: Record) -> Finding:
    what = f"{send['agent']} sent message {send['message_id']} to {send['peer'] or 'anybody'}"
    fate = "none of these logs has its receive" if send.get("remote") else "it was never received"
    return finding("undelivered", f"{what}, but {fate}", send["seq"])


def judge_dead_end(record: Record) -> list[Finding]:
    text = f'{record["agent"]} handed off to "{record["peer"]}", who is not in its team'
    return [finding("wrong-recipient", text, record["seq"], record["of"])]


def judge_against(receive: Record, send: Record | None, why_not_sent: str | None = None) -> list[Finding]:
    """Compares a receive with its send, if that is at hand."""
    agent, peer, stamp = receive["agent"], receive["peer"], receive.get("stamp")
    addressee = send["peer"] or agent if send else receive.get("addressee", agent)
    code, problem = "bad-stamp", why_not_sent
    if not (is_stamp_clock(stamp) and (send or stamp <= MAX_FOREIGN_STAMP)) and not (
        problem and stamp is None
    ):
        problem = f"its clock {stamp!r:.40} is not an integer from 1 to 2**52"
    elif send and send["agent"] != peer:
        problem = f"it was sent by {send['agent']}"
    elif send and send["clock"] != stamp:
        problem = f"it is stamped {stamp}, but was sent at clock {send['clock']}"
    elif send and "addressee" in receive and receive["addressee"] not in (agent, addressee):
        problem = f"it is stamped for {receive['addressee']}, but was sent to {addressee}"
    elif receive.get("tampered") or (
        send and "digest" in receive and send.get("digest", receive["digest"]) != receive["digest"]
    ):
        problem = "its content changed on the way"
    elif not problem and addressee != agent:
        code, problem = "wrong-recipient", f"was stamped for {addressee}, but reached {agent}"
    elif send and "body" in receive and receive.get("via") != "transport":
        code, problem = (
            "altered",
            f"was changed between its send and {agent}'s history; both versions are in the log",
        )
    if not problem:
        return []
    what = f"message {receive['message_id']}{f' from {peer}' if peer else ''}"
    text = f"{agent} was given {what}, but {problem}" if code == "bad-stamp" else f"{what} {problem}"
    return [finding(code, text, receive["seq"], *([send["seq"]] if send else ()))]
