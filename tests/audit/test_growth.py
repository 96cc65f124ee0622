"""Causal queries on a server's log, in which each chat has a new user."""

import random
import tracemalloc

import autogen_lamport as lamport


def served(path, users):
    with lamport.attach(log=path) as run:
        for user in (f"user {number}" for number in range(users)):
            run.receive("bot", run.send(user, "bot", "q"), "q")
            run.receive(user, run.send("bot", user, "a"), "a")
    return lamport.read(path)


def test_memory_grows_with_the_log_and_not_with_its_square(tmp_path):
    peaks = []
    for users in (300, 1500):
        log = served(tmp_path / f"{users}.jsonl", users)
        tracemalloc.start()
        assert log.relation(log.events[0], log.events[-1]) == "before"
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 8 * peaks[0]


def test_among_many_agents_before_means_that_a_path_leads_there(log):
    dice, waiting = random.Random(1), []
    with lamport.attach(log=log) as run:
        for _ in range(1500):
            sender, recipient = (f"agent {number}" for number in dice.sample(range(300), 2))
            waiting.append(run.send(sender, recipient, "hi"))
            if len(waiting) > 5:
                stamp = waiting.pop(dice.randrange(5))
                run.receive(stamp.recipient, stamp, "hi")
    read, past_of_agent, past_of_message, pasts = lamport.read(log), {}, {}, {}
    for event in read.events:
        past = past_of_agent.get(event.agent, 0) | past_of_message.get(event.message_id, 0) | 1 << event.seq
        pasts[event.seq] = past_of_agent[event.agent] = past_of_message[event.message_id] = past
    pairs = [sorted(dice.sample(list(pasts), 2)) for _ in range(3000)]
    expected = ["before" if pasts[second] >> first & 1 else "concurrent" for first, second in pairs]
    assert [read.relation(*pair) for pair in pairs] == expected
    assert {"before", "concurrent"} == set(expected)
