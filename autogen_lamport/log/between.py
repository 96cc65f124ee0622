"""The rules between the logs of one distributed run: each receive has its send, and says the same."""

from __future__ import annotations

from collections import Counter

from ..protocol.findings import Finding, finding
from ..protocol.records.base import Record
from ..protocol.rules.deliveries import judge_against, never_received
from ..protocol.stamps import issuing_run
from .verify import Verification

_SAME_AT_BOTH_ENDS = ("bus", "topic", "answers", "error")


def join(logs: list[Verification]) -> None:
    """Adds findings where the other end's log is at hand, and notes where it is not."""
    by_run = {log.rules.deliveries.run_id: log for log in logs if log.rules_applied}
    matched: dict[str, tuple[Record, Verification]] = {}
    for log in logs:
        doubts: Counter[str] = Counter()
        for receive in log.rules.deliveries.from_other_runs:
            origin = by_run.get(issuing_run(receive["message_id"]) or "")
            if origin is None:
                doubts["whose stamps only those runs' logs can confirm: check them together"] += 1
            else:
                log.add(_judge(receive, log, origin, matched, doubts))
        log.notes += [f"{log.source} has {n} receive(s) from other runs, {why}" for why, n in doubts.items()]
    for log in by_run.values():
        _report_unreceived(log, [other for other in by_run.values() if other is not log])


def _judge(
    receive: Record,
    log: Verification,
    origin: Verification,
    matched: dict[str, tuple[Record, Verification]],
    doubts: Counter[str],
) -> list[Finding]:
    message_id, seq, deliveries = receive["message_id"], receive["seq"], origin.rules.deliveries
    send = deliveries.in_flight.pop(message_id, None) or deliveries.to_other_runs.pop(message_id, None)
    again = []
    if send:
        matched[message_id] = send, log
    elif "bus" in receive and message_id in matched:  # a worker was restarted with a new log
        send, first = matched[message_id]
        text = f"{receive['agent']} was given message {message_id}, which {first.source} has received too"
        again = [finding("duplicate-delivery", text, seq)]
    elif not origin.is_final and int(message_id.rpartition("-")[2]) > origin.count:
        doubts[f"which come after the end of {origin.source}: it has no final seal"] += 1
        return []
    else:
        return judge_against(receive, None, f"{origin.source} has no such send awaiting delivery")
    contents = origin.content_of(send), log.content_of(receive)
    if None in contents and not ("digest" in send and "digest" in receive):
        doubts["whose content is redacted or erased at one end, and so was not compared"] += 1
    if (None not in contents and contents[0] != contents[1]) or any(
        send.get(key) != receive.get(key) for key in _SAME_AT_BOTH_ENDS
    ):
        receive = receive | {"tampered": True}
    # The send is an event of the other log, and a finding lists those of its own.
    return judge_against(receive, send | {"seq": seq}) or again


def _report_unreceived(log: Verification, others: list[Verification]) -> None:
    deliveries = log.rules.deliveries
    answered = {receive.get("answers") for receive in deliveries.from_other_runs}
    absent: Counter[str] = Counter()
    for message_id, send in deliveries.to_other_runs.items():
        if deliveries.is_accounted_for(message_id):
            continue
        if message_id not in answered and any(_would_have_received(other, send) for other in others):
            log.add([never_received(send)])
        else:
            absent[send["peer"]] += 1
    log.notes += [
        f"{log.source} has {count} send(s) to {peer} in another process, whose log would show "
        "whether they arrived: check them together"
        for peer, count in absent.items()
    ]


def _would_have_received(log: Verification, send: Record) -> bool:
    if "answers" in send:
        return issuing_run(send["answers"]) == log.rules.deliveries.run_id
    if "run" in send:
        return bool(send["run"] == log.rules.deliveries.run_id)
    return send["peer"] in log.rules.traffic.endpoints
