"""A run that streams to a file holds neither the log's text nor agents that the program has let go."""

import asyncio
import gc
import itertools
import tracemalloc
import weakref
from importlib.util import find_spec

import pytest
from support.logs import assert_clean

import autogen_lamport as lamport

SIZE = 100_000
CHATS = 60
NUMBERS = itertools.count()


def large_text(*_):
    return f"{next(NUMBERS)} ".ljust(SIZE, "x")


def finished_chat():
    """Two new agents talk. Gives weak references to them."""
    if find_spec("autogen"):
        from support.agents import agent, assistant

        agents = agent("user"), assistant("writer")
        agents[0].initiate_chat(agents[1], message=large_text(), max_turns=1, silent=True)
    else:
        from support.teams import assistant, round_robin

        agents = (round_robin(writer := assistant("writer"), assistant("critic")), writer)
        asyncio.run(agents[0].run(task=large_text()))
    return list(map(weakref.ref, agents))


@pytest.fixture
def held(model):
    """The bytes in large blocks, which only texts of these chats and their copies take."""
    model.answer = large_text

    def measure():
        model.forget()
        gc.collect()
        return sum(trace.size for trace in tracemalloc.take_snapshot().traces if trace.size >= SIZE)

    finished_chat()  # whatever is imported or cached at first use
    tracemalloc.start()
    yield measure
    tracemalloc.stop()


@pytest.mark.parametrize("on_event", [None, lambda event: None], ids=["plain", "on_event"])
def test_finished_chats_leave_no_text_and_no_agent_behind(log, held, on_event):
    with lamport.attach(log=log, all_agents=True, on_event=on_event) as run:
        agents = [each for _ in range(CHATS // 3) for each in finished_chat()]
        early = held()
        agents += [each for _ in range(CHATS // 3) for each in finished_chat()]
        assert held() < early + 5 * SIZE
        assert not any(each() for each in agents)
    assert log.stat().st_size > CHATS * SIZE
    assert_clean(run)


def test_a_resumed_run_keeps_no_copy_of_the_log(log, held):
    with lamport.attach(log=log) as run:
        for _ in range(CHATS):
            run.note("writer", "draft", large_text())
    del run  # it holds its last few texts
    with lamport.attach(log=log, resume=True, on_event=lambda event: None):
        assert held() < 5 * SIZE


def test_on_event_is_given_bodies_and_texts_that_are_only_on_the_disk(log):
    seen, texts = [], [f"{number} 完成".ljust(200) + "." for number in range(100)]
    data = [*texts, texts[0], {"again": texts[1]}]
    for _ in range(2):
        with lamport.attach(log=log, resume=True, on_event=seen.append) as run:
            for each in data:
                run.note("a", "step", each)
    assert [event.data for event in seen if event.kind == "local"] == data * 2


def test_a_log_that_is_deleted_under_on_event_costs_a_warning_and_not_the_run(log):
    with lamport.attach(log=log, on_event=lambda event: None) as run:
        for number in range(100):
            run.note("a", "step", number)
        log.unlink()
        with pytest.warns(RuntimeWarning, match="was deleted"):
            with pytest.warns(RuntimeWarning, match="without its message.*cannot be read again"):
                assert run.note("a", "step", 0) == 101


def test_a_send_that_another_process_will_receive_is_not_kept(log, held):
    with lamport.attach(log=log) as run:
        for _ in range(CHATS):
            run.send("writer", "far away", large_text())
        assert held() < 12 * SIZE
