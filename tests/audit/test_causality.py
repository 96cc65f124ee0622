import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.logs import command

import autogen_lamport as lamport


@given(st.lists(st.tuples(st.permutations("abcd"), st.sampled_from("nsr"), st.integers(0, 9)), max_size=25))
def test_relation_path_and_total_order_against_brute_force(tmp_path, steps):
    travelling = []
    with lamport.attach(log=tmp_path) as run:
        for (agent, peer, *_), action, pick in steps:
            if action == "n":
                run.note(agent, "step")
            elif action == "s" or not travelling:
                travelling.append(run.send(agent, peer, "text"))
            else:
                stamp = travelling.pop(pick % len(travelling))
                run.receive(stamp.recipient, stamp, "text")
    log = lamport.read(run.path)

    def is_edge(a, b):
        return a.seq < b.seq and (a.agent == b.agent or (a.kind == "send" and a.message_id == b.message_id))

    before = {(a.seq, b.seq) for a, b in itertools.combinations(log.events, 2) if is_edge(a, b)}
    for via, a, b in itertools.product([event.seq for event in log.events], repeat=3):
        if (a, via) in before and (via, b) in before:
            before.add((a, b))
    rank = {event.seq: index for index, event in enumerate(log.total_order())}
    for a, b in itertools.combinations(log.events, 2):
        ordered, path = (a.seq, b.seq) in before, log.path(b, a)
        assert (log.relation(a, b), log.relation(b.seq, a.seq)) == (
            ("before", "after") if ordered else ("concurrent",) * 2
        )
        assert (path[:1], path[-1:]) == (([a], [b]) if ordered else ([], []))
        assert all(is_edge(*step) for step in itertools.pairwise(path))
        assert rank[a.seq] < rank[b.seq] or not ordered


@pytest.fixture
def story(log):
    with lamport.attach(log=log) as run:
        run.note("loner", "alone")
        run.note("a", "prepare")
        run.receive("b", run.send("a", "b", "first"), "first")
        run.receive("c", run.send("b", "c", "second"), "second")
    return [str(event.seq) for event in lamport.read(log).events]


def test_agents_that_never_spoke_are_concurrent_though_their_clocks_differ(log, story):
    assert [lamport.read(log).event(int(story[index])).clock for index in (0, 2)] == [1, 2]
    assert command("relation", log, story[0], story[2]).stdout.startswith("concurrent")


def test_the_commands_print_the_path_and_the_chain(log, story):
    verdict, *path = command("relation", log, story[-1], story[1]).stdout.splitlines()
    assert verdict.startswith("after")
    assert [line.split()[0] for line in path] == [f"#{seq}" for seq in story[1:]]
    chain = command("why", log, story[-1]).stdout.splitlines()
    assert [line.split(maxsplit=2)[2] for line in chain] == [
        "a send to b: first",
        "b send to c: second",
        "c receive from b: second",
    ]
    missing = command("why", log, "999")
    assert (missing.returncode, "has no event 999" in missing.stderr) == (2, True)


def test_a_receive_whose_send_is_elsewhere_leaves_the_order_unknown(log):
    with lamport.attach(log=log) as run:
        run.note("a", "step")
        run.receive("b", lamport.attach().send("far", "b", "hello"), "hello")
    assert lamport.read(log).relation(*lamport.read(log).events) == "unknown"
