"""A broadcast is one line, and still a send and a receive for each member."""

from pathlib import Path

import pytest
from support.agents import chatty, manager_of
from support.logs import assert_clean, codes, events, lines, rechain, records

import autogen_lamport as lamport
from autogen_lamport.log.signing import generate_keys


def group(size=4):
    members = [chatty(f"m{number}") for number in range(size)]
    return members, manager_of(members, rounds=3)


def stored(log, kind):
    return [line for line in lines(log) if line.get("kind") == kind]


def test_it_is_one_line_with_an_event_and_a_clock_for_each_hop(log):
    members, manager = group()
    with lamport.attach(manager, log=log) as run:
        members[0].initiate_chat(manager, message="go")
    assert_clean(run, manager, *members)
    assert [len(stored(log, kind)) for kind in ("broadcast", "send", "receive")] == [3, 3, 3]
    hops = events(log, "send", "receive")[2:8]
    assert [(hop.agent, hop.clock) for hop in hops] == [
        *[("manager", 4), ("m1", 5), ("manager", 5), ("m2", 6), ("manager", 6), ("m3", 7)]
    ]
    assert [hop.seq - hops[0].seq for hop in hops] == list(range(6))
    read = lamport.read(log)
    assert (read.relation(hops[0], hops[3]), read.relation(hops[1], hops[3])) == ("before", "concurrent")


def test_a_hop_that_fails_is_not_in_the_log(log, monkeypatch):
    members, manager = group()
    with lamport.attach(manager, log=log) as run:
        monkeypatch.setattr(members[2], "_append_oai_message", lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            members[0].initiate_chat(manager, message="go")
    assert [event.agent for event in events(log, "receive")] == ["manager", "m1", "m2"]
    assert len(stored(log, "broadcast")) == 1
    assert_clean(run, manager, *members)


def test_a_message_that_a_hook_may_filter_is_logged_hop_by_hop(log):
    members, manager = group()
    manager.register_hook(
        "process_message_before_send",
        lambda sender, message, recipient, silent: "hidden" if recipient.name == "m3" else message,
    )
    with lamport.attach(manager, log=log) as run:
        members[0].initiate_chat(manager, message="go")
    assert stored(log, "broadcast") == []
    assert_clean(run, manager, *members)


def test_a_log_that_ends_in_one_says_that_it_may_not_have_arrived(log):
    members, manager = group()
    with lamport.attach(manager, log=log):
        members[0].initiate_chat(manager, message="go")
    text = log.read_text()
    log.write_text(text[: text.index("\n", text.index('"kind":"broadcast"')) + 1])
    (erased := log.with_name("erased.jsonl")).write_bytes(log.read_bytes())
    lamport.erase(erased, "go")
    for path in (log, erased):
        assert "may not have reached everybody" in str(lamport.check(path, allow_unclosed=True))
    members, manager = group()
    with lamport.attach(manager, log=log, resume=True):
        assert [len(member.chat_messages[manager]) for member in members] == [1, 1, 1, 1]
    assert codes(lamport.check(log)) == []


def test_a_check_in_the_midst_of_one_counts_only_what_has_happened(log):
    members, manager = group()
    counts = []
    with lamport.attach(
        manager, log=log, on_event=lambda event: counts.append((event.seq, run.check().records))
    ) as run:
        members[0].initiate_chat(manager, message="go")
    assert all(seq == records for seq, records in counts[:8])


def test_after_a_crash_the_signature_reaches_to_the_last_chats_end(log):
    public = generate_keys(Path("key"))
    members, manager = group()
    with lamport.attach(manager, log=log, key="key") as run:
        members[0].initiate_chat(manager, message="go")
        run.note("a", "later")
        crashed = log.read_bytes()
    log.write_bytes(crashed)
    report = lamport.check(log, key=public, allow_unclosed=True)
    assert (report.ok, codes(report)) == (False, ["unsigned-tail"])
    assert f"reaches to record {events(log, 'chat_end')[0].seq} of" in report.findings[0].message
    forged = records(log)
    forged[1]["type"] = "Forged"
    rechain(log, forged)
    assert codes(lamport.check(log, key=public, allow_unclosed=True)) == ["broken-chain"]
