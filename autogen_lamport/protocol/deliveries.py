"""The rules that tie each receive to its send: message IDs, recipients, stamps and retransmissions."""

from __future__ import annotations

from .findings import Finding, finding
from .message_ids import MessageIds
from .records import Record, outline
from .stamps import MAX_FOREIGN_STAMP, is_stamp_clock, issuing_run

_TO_BE_JUDGED = frozenset({"body", "via", "bus", "addressee", "tampered", "digest"})
_UNUSUAL_SENDS = frozenset({"remote", "unobserved", "forwards", "via", "claims"})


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
        self._copies_taken: dict[str, MessageIds] = {}  # by who took them
        # Forwarded, misrouted or refused: still receivable, but its fate is already on record.
        self._accounted_for: set[str] = set()

    def go_live(self) -> None:
        self._will_be_joined = False
        self.from_other_runs.clear()
        self.to_other_runs.clear()

    def send(self, record: Record) -> list[Finding]:
        message_id = record["message_id"]
        if message_id in self.in_flight or message_id in self._delivered or message_id in self.to_other_runs:
            return [finding("bad-stamp", f'the message ID "{message_id}" was used before', record["seq"])]
        if _UNUSUAL_SENDS.isdisjoint(record):
            self.in_flight[message_id] = record
            return []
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
        return judge_source(record)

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

    def is_as_sent(self, receive: Record) -> bool:
        """Whether it is the plain receive of a send that awaits it. Then `judge` finds nothing."""
        send = self.in_flight.get(receive.get("message_id", ""))
        return (
            send is not None
            and send["peer"] == receive["agent"]
            and send["agent"] == receive["peer"]
            and type(stamp := receive.get("stamp")) is int
            and send["clock"] == stamp <= MAX_FOREIGN_STAMP
            and _TO_BE_JUDGED.isdisjoint(receive)
        )

    def take(self, message_id: str) -> Record | None:
        self._delivered.add(message_id)
        self._accounted_for.discard(message_id)
        return self.in_flight.pop(message_id, None)

    def judge(self, record: Record) -> list[Finding]:
        """What is wrong with this receive. Changes nothing."""
        message_id = record.get("message_id")
        agent, peer, seq = record["agent"], record["peer"], record["seq"]
        if message_id is None:
            # Handed straight to `generate_reply`, or by a stand-in, whose agent's stamp came by the bus.
            if peer is None or record.get("stand_in"):
                return []
            text = f"{agent} received a message from {peer}, which cannot be attached and so has no clock"
            return [finding("unstamped", text, seq)]
        if message_id in self._delivered or self.has_taken(message_id, agent):
            text = f"{agent} was given message {message_id} from {peer}, which had been delivered already"
            return [finding("duplicate-delivery", text, seq)]
        send = self.in_flight.get(message_id)
        return judge_against(
            record, send, None if send or self.is_from_another_run(record) else "nobody sent it"
        )

    def is_from_another_run(self, record: Record) -> bool:
        """Or sent to another, if this run has taken over the recipient since."""
        message_id = record.get("message_id", "")
        return record.get("via") == "transport" and (
            issuing_run(message_id) not in (None, self.run_id) or message_id in self._sent_away
        )

    def receive(self, record: Record) -> list[Finding]:
        findings = self.judge(record)
        message_id = record.get("message_id")
        if message_id is None or message_id in self._delivered:
            return findings
        if any(found.severity == "error" for found in findings):
            self.account_for(message_id)  # the genuine message may still arrive
            return findings
        if self.in_flight.get(message_id, {}).get("peer", "") is None:  # it is for anybody
            self._copies_taken.setdefault(record["agent"], MessageIds()).add(message_id)
            self.account_for(message_id)
            return findings
        if self.take(message_id) is None and self._will_be_joined:
            self.from_other_runs.append(outline(record))
        return findings

    def undelivered(self) -> list[Finding]:
        return [
            never_received(send) for key, send in self.in_flight.items() if key not in self._accounted_for
        ]


def never_received(send: Record) -> Finding:
    what = f"{send['agent']} sent message {send['message_id']} to {send['peer'] or 'anybody'}"
    fate = "none of these logs has its receive" if send.get("remote") else "it was never received"
    return finding("undelivered", f"{what}, but {fate}", send["seq"])


def judge_source(send: Record) -> list[Finding]:
    if "claims" not in send:
        return []
    return [
        finding("bad-stamp", f'{send["agent"]} gave its message the source "{send["claims"]}"', send["seq"])
    ]


def judge_dead_end(record: Record) -> list[Finding]:
    text = f'{record["agent"]} handed off to "{record["peer"]}", who is not in its team'
    return [finding("wrong-recipient", text, record["seq"], record["of"])]


def judge_against(receive: Record, send: Record | None, why_not_sent: str | None = None) -> list[Finding]:
    """Compares a receive with its send, if that is at hand."""
    agent, peer, stamp = receive["agent"], receive["peer"], receive.get("stamp")
    what = f"message {receive['message_id']}{f' from {peer}' if peer else ''}"
    seqs = (receive["seq"], send["seq"]) if send else (receive["seq"],)
    addressee = send["peer"] or agent if send else receive.get("addressee", agent)

    problem = why_not_sent
    if not (is_stamp_clock(stamp) and (send or stamp <= MAX_FOREIGN_STAMP)) and not (
        problem and stamp is None
    ):
        problem = f"its clock {stamp!r:.40} is not an integer from 1 to 2**52"
    elif send and send["agent"] != peer:
        problem = f"it was sent by {send['agent']}"
    elif send and send["clock"] != stamp:
        problem = f"it is stamped {stamp}, but was sent at clock {send['clock']}"
    elif send and receive.get("addressee", agent) not in (agent, addressee):
        problem = f"it is stamped for {receive['addressee']}, but was sent to {addressee}"
    elif receive.get("tampered") or (send and _changed_on_transport(receive, send)):
        problem = "its content changed on the way"
    if problem:
        return [finding("bad-stamp", f"{agent} was given {what}, but {problem}", *seqs)]
    if addressee != agent:
        return [finding("wrong-recipient", f"{what} was stamped for {addressee}, but reached {agent}", *seqs)]
    if send and "body" in receive and receive.get("via") != "transport":
        text = f"{what} was changed between its send and {agent}'s history; both versions are in the log"
        return [finding("altered", text, *seqs)]
    return []


def _changed_on_transport(receive: Record, send: Record) -> bool:
    return "digest" in receive and "digest" in send and receive["digest"] != send["digest"]
