"""A replay finds each chat's twin, though tasks share messages or hold no text."""

import asyncio

import pytest
from support import any_host as driver
from support.logs import events

import autogen_lamport as lamport

pytestmark = pytest.mark.skipif(driver.CONVERSABLE, reason="its task is one message")


@pytest.fixture
def talk(model):
    async def talk(attach, log, tasks, at_once=False, **options):
        agents = [driver.expert("clerk") for _ in tasks] if at_once else [driver.expert("clerk")] * len(tasks)
        async with attach(*dict.fromkeys(agents), log=log, **options):
            runs = map(driver.ask_with_all, agents, tasks)
            return sorted(await asyncio.gather(*runs)) if at_once else [await run for run in runs]

    model.answer = lambda request: f"Saw {[one['content'] for one in request['messages'][1:]]}"
    return lambda *args, **options: asyncio.run(talk(*args, **options))


def test_tasks_that_end_alike(talk, log):
    tasks = [["Rules", "Go"], ["Go"], ["boss: Other rules", "Go"], ["Rules"], ["Go", "Rules"], ["Go"]]
    assert talk(lamport.attach, log, tasks) == talk(lamport.replay, log, tasks)


@pytest.mark.parametrize(
    "tasks", [[["Rules", "a"], ["Rules", "b"]], [["Ann", "Go"], ["Bob", "Go"]], [["Rules", "Go"], ["Go"]]]
)
def test_parallel_ones_in_another_order(talk, log, tasks):
    assert talk(lamport.attach, log, tasks, True) == talk(lamport.replay, log, tasks[::-1], True)


@pytest.mark.parametrize("edited", range(3))
def test_any_of_them_can_be_edited_and_the_fork_replays(talk, log, edited):
    talk(lamport.attach, log, tasks := [["picture"], ["Rules", "Go"]])
    seq = [send.seq for send in events(log, "send") if send.agent == "user"][edited]
    said = talk(lamport.replay, log, tasks, edit={seq: "Edited"}, out="fork.jsonl")
    assert "Edited" in said[bool(edited)]
    assert talk(lamport.replay, "fork.jsonl", tasks) == said
