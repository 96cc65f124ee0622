import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.logs import assert_clean, codes
from support.messages import calls, results

import autogen_lamport as lamport


@pytest.mark.parametrize("carry", [lambda s: s, lambda s: s.model_dump(), lambda s: s.model_dump_json()])
def test_a_stamp_travels_as_an_object_a_dict_or_json(carry):
    run = lamport.attach()
    run.note("a", "prepare")
    stamp = run.send("a", "b", {"rows": 42})
    assert (stamp.sender, stamp.recipient, stamp.clock) == ("a", "b", 2)
    assert run.receive("b", carry(stamp), {"rows": 42}) == run.clock("b") == 3
    assert_clean(run)


@pytest.mark.parametrize(
    ("code", "recipient", "change", "content"),
    [
        ("wrong-recipient", "c", {}, "hello"),
        ("bad-stamp", "b", {}, "changed"),
        ("wrong-recipient", "c", {"recipient": "c"}, "hello"),
        ("bad-stamp", "b", {"sender": "mallory"}, "hello"),
        ("bad-stamp", "b", {"message_id": "made-up"}, "hello"),
        *[
            ("bad-stamp", "b", {"clock": clock}, "hello")
            for clock in (True, 0, -1, 1.0, "1", None, 2, 10**30)
        ],
    ],
)
def test_a_bad_delivery_is_refused_and_the_genuine_one_still_arrives(log, code, recipient, change, content):
    with lamport.attach(log=log) as run:
        stamp = run.send("a", "b", "hello")
        with pytest.raises(lamport.ProtocolViolation, match=code):
            run.receive(recipient, stamp.model_copy(update=change), content)
        assert run.clock(recipient) == 0
        assert run.receive("b", stamp, "hello") == 2
    assert_clean(run, warnings=[code])


def test_a_retransmission_is_dropped():
    run = lamport.attach()
    stamp = run.send("a", "b", "hello")
    assert [run.receive("b", stamp, "hello") for _ in range(2)] == [2, None]
    assert_clean(run, warnings=["duplicate-delivery"])


def test_a_send_to_oneself_is_refused():
    with pytest.raises(lamport.LamportError, match="itself"):
        lamport.attach().send("a", "a", "hello")


def test_two_runs_are_checked_together(tmp_path):
    with lamport.attach(log=tmp_path) as here, lamport.attach(log=tmp_path) as there:
        stamp = here.send("a", "b", "hello")
        there.receive("b", stamp, "hello")
        assert lamport.check(here.path, there.path, allow_unclosed=True, strict=True).ok
        there.receive("b", here.send("a", "b", "again").model_copy(update={"clock": 99}), "again")
    assert "only those runs' logs can confirm" in lamport.check(there.path).notes[0]
    assert codes(lamport.check(here.path, there.path)) == ["bad-stamp"]


def test_a_redacted_log_keeps_no_digest_of_the_text(log):
    with lamport.attach(log=log, redact=lambda text: "[gone]") as run:
        stamp = run.send("a", "b", "1234")
        run.receive("b", stamp, "1234")
    assert stamp.digest not in log.read_text()
    assert_clean(run)


@given(st.lists(st.tuples(st.permutations("abcd"), st.none() | st.integers(0, 20)), max_size=60))
def test_any_schedule_follows_lamports_rule_and_checks_clean(steps):
    run, clocks, travelling = lamport.attach(), dict.fromkeys("abcd", 0), []

    def deliver(stamp):
        clocks[stamp.recipient] = max(clocks[stamp.recipient], stamp.clock) + 1
        assert run.receive(stamp.recipient, stamp, "text") == clocks[stamp.recipient]

    for (sender, recipient, *_), pick in steps:
        if pick is None or not travelling:
            travelling.append(run.send(sender, recipient, "text"))
            clocks[sender] += 1
        else:
            deliver(travelling.pop(pick % len(travelling)))
    for stamp in travelling:
        deliver(stamp)
    assert {name: run.clock(name) for name in clocks} == clocks
    assert_clean(run)


def test_runs_may_share_names_and_relay_results_to_one_another(tmp_path):
    with lamport.attach(log=tmp_path) as here, lamport.attach(log=tmp_path) as there:
        there.receive("audit", there.send("a", "audit", "hello"), "hello")
        here.receive("b", here.send("a", "b", calls("1")), calls("1"))
        here.receive("a", here.send("b", "a", results("1")), results("1"))
        there.receive("audit", here.send("a", "audit", results("1")), results("1"))
    assert lamport.check(here.path, there.path, strict=True).ok


def test_the_highest_stamp_leaves_its_receiver_room_to_go_on():
    here, there = lamport.attach(), lamport.attach()
    there.receive("b", here.send("a", "b", "hello").model_copy(update={"clock": 2**52}), "hello")
    assert there.receive("c", there.send("b", "c", "next"), "next") == 2**52 + 3
