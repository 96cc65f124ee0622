import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.agents import agents, chatty, contents, manager_of, scripted
from support.logs import assert_clean, events

import autogen_lamport as lamport


def test_the_numbers_of_the_manual_with_a_pair_out_of_order(log):
    a, b, c = agents("ABC")
    with lamport.attach(a, b, c, log=log) as run:
        run.note(a, "prepare")
        a.send("first", b)
        b.send("second", c)
        held, receive = [], b.receive
        b.receive = lambda *args, **kwargs: held.append((args, kwargs))
        a.send("older", b)
        a.send("newer", b)
        for args, kwargs in reversed(held):
            receive(*args, **kwargs)

    timeline = lamport.read(log).events
    assert [(e.agent, e.kind, e.clock, e.label or e.message["content"]) for e in timeline] == [
        ("A", "local", 1, "prepare"),
        ("A", "send", 2, "first"),
        ("B", "receive", 3, "first"),
        ("B", "send", 4, "second"),
        ("C", "receive", 5, "second"),
        ("A", "send", 3, "older"),
        ("A", "send", 4, "newer"),
        ("B", "receive", 5, "newer"),
        ("B", "receive", 6, "older"),
    ]
    assert [e.message_id for e in timeline[7:]] == [timeline[6].message_id, timeline[5].message_id]
    assert [run.clock(a), run.clock("B"), run.clock(c)] == [4, 6, 5]
    assert_clean(run, a, b, c)


@pytest.mark.parametrize("in_async", [False, True])
def test_five_agents_and_ten_rounds_are_fifty_deliveries(log, in_async):
    members = [chatty(f"agent_{index}") for index in range(5)]
    manager = manager_of(members, rounds=10)
    with lamport.attach(manager, log=log) as run:
        if in_async:
            asyncio.run(members[0].a_initiate_chat(manager, message="go"))
        else:
            members[0].initiate_chat(manager, message="go")

    sends, receives = events(log, "send"), events(log, "receive")
    assert len(sends) == len(receives) == 50
    assert [send.message_id for send in sends] == [receive.message_id for receive in receives]
    assert lamport.read(log).messages() == manager.groupchat.messages
    assert_clean(run, manager, *members)


def test_the_gate_ticks_before_each_reply(log):
    a, b = scripted("a"), scripted("b", "pong")
    with lamport.attach(a, log=log):
        a.initiate_chat(b, message="ping")
    assert [(e.agent, e.clock) for e in events(log, "local")] == [("b", 3), ("a", 6)]


def test_a_message_handed_straight_to_generate_reply_is_stamped(log):
    a, b = scripted("a"), scripted("b", "one", "two")
    with lamport.attach(a, b, log=log) as run:
        assert b.generate_reply([{"role": "user", "content": "from a"}], sender=a) == "one"
        assert b.generate_reply([{"role": "user", "content": "from nobody"}]) == "two"
    assert [(e.peer, e.clock, e.message["content"]) for e in events(log, "receive")] == [
        ("a", 2, "from a"),
        (None, 4, "from nobody"),
    ]
    assert_clean(run, a, b)


def test_a_direct_receive_is_stamped_each_time(log):
    a, b = agents("ab")
    message = {"content": "again"}
    with lamport.attach(b, log=log) as run:
        b.receive(message, a)
        b.receive(message, a)
    assert contents(b.chat_messages[a]) == ["again", "again"]
    assert (run.clock(a), run.clock(b)) == (2, 3)
    assert_clean(run, a, b)


STEP = st.tuples(
    st.sampled_from(["send", "send_dict", "release", "note", "clear"]),
    *[st.integers(0, 3)] * 2,
    st.integers(0, 9),
)


@settings(max_examples=60)
@given(st.lists(STEP, max_size=40))
def test_any_schedule_of_held_back_deliveries_checks_clean(tmp_path, steps):
    team, held = agents("abcd"), []
    for member in team[:2]:
        member.receive = lambda *args, receive=member.receive: held.append(lambda: receive(*args))
    with lamport.attach(*team, log=tmp_path) as run:
        for action, first, second, number in steps:
            if action == "send":
                team[first].send(f"text {number % 2}", team[second])
            elif action == "send_dict":
                team[first].send({"content": f"text {number % 2}"}, team[second])
            elif action == "note":
                run.note(team[first], "step")
            elif action == "clear":
                team[first].clear_history()
            elif held:
                held.pop(number % len(held))()
        while held:
            held.pop()()
    assert_clean(run, *team)
    sends = {send.message_id: send for send in events(run.path, "send")}
    for receive in events(run.path, "receive"):
        send = sends.pop(receive.message_id)
        assert (receive.agent, receive.peer) == (send.peer, send.agent)
        assert receive.clock > send.clock
    assert not sends
