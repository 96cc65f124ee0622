import asyncio
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.agents import (
    agent,
    assistant,
    chatty,
    contents,
    histories,
    scripted,
)
from support.logs import events
from support.messages import calls
from support.replaying import at_random, both_ways

import autogen_lamport as lamport


@pytest.mark.parametrize("at_once", ["threads", "tasks"])
def test_parallel_chats_replay_with_the_clocks_of_their_shared_agent(model, log, at_once):
    def scenario(begin):
        model.answer = lambda request: time.sleep(random.random() / 50) or at_random(request)
        bot, users = assistant("bot"), [chatty(f"user_{index}") for index in range(4)]
        chat = {"recipient": bot, "message": "go", "max_turns": 4, "silent": True}

        async def in_tasks():
            return await asyncio.gather(*(user.a_initiate_chat(**chat) for user in users))

        with begin(bot, *users) as run, ThreadPoolExecutor(4) as pool:
            _ = (
                asyncio.run(in_tasks())
                if at_once == "tasks"
                else list(pool.map(lambda u: u.initiate_chat(**chat), users))
            )
        ticks = [(event.agent, event.peer, event.clock) for event in events(run.path, "send", "receive")]
        return histories(bot, *users), ticks

    both_ways(model, log, scenario)


def test_parallel_tools_that_each_hold_a_chat_with_one_expert(model, log):
    def scenario(begin):
        expert = assistant("expert")

        async def add(a, b):
            await asyncio.sleep(random.random() / 50)
            return (await chatty("clerk").a_initiate_chat(expert, message="help", max_turns=2)).summary

        runner, planner = (
            agent("runner", function_map={"add": add}),
            scripted("planner", calls("1", "2", "3")),
        )
        with begin(runner, planner) as run:
            result = asyncio.run(runner.a_initiate_chat(planner, message="go"))
            chatty("clerk").initiate_chat(expert, message="later", max_turns=1)
        return contents(result.chat_history), run.clock(expert), run.clock("clerk#2"), run.clock("clerk#4")

    assert all(both_ways(model, log, scenario))


@pytest.mark.parametrize("at_once", ["threads", "tasks"])
def test_one_agent_asked_several_things_at_once(model, log, at_once):
    def scenario(begin):
        model.answer = lambda request: time.sleep(random.random() / 50) or at_random(request)
        bot, questions = assistant("bot"), [[{"role": "user", "content": f"question {n}"}] for n in range(5)]

        async def in_tasks():
            return await asyncio.gather(*map(bot.a_generate_reply, questions))

        with begin(bot) as run, ThreadPoolExecutor(5) as pool:
            return asyncio.run(in_tasks()) if at_once == "tasks" else list(
                pool.map(bot.generate_reply, questions)
            ), run.clock(bot)

    model.answer = at_random
    recorded = scenario(lambda bot: lamport.attach(bot, log=log))
    model.bodies.clear()
    assert (scenario(lambda bot: lamport.replay(bot, log=log)), model.bodies) == (recorded, [])


def test_parallel_jobs_that_each_build_agents_of_the_same_names(model, log):
    def job(task):
        time.sleep(random.random() / 20)
        return chatty("user").initiate_chat(assistant("bot"), message=task, max_turns=2).summary

    model.answer = at_random
    with lamport.attach(log=log, all_agents=True), ThreadPoolExecutor(4) as pool:
        recorded = list(pool.map(job, "abcd"))
    with lamport.replay(log=log), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(job, "abcd")) == recorded


@pytest.mark.parametrize("slow", ["model", "tool"])
def test_a_chat_that_a_timeout_cut_off(model, log, slow):
    async def add(a, b):
        await asyncio.sleep(30)

    async def main(begin):
        runner, planner = agent("runner", function_map={"add": add}), assistant("planner")
        with begin(runner, planner), pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(runner.a_initiate_chat(planner, message="go"), 1)
        return histories(runner, planner)

    model.answer = lambda request: time.sleep(2 * (slow == "model")) or calls("c1")
    recorded = asyncio.run(main(lambda *team: lamport.attach(*team, log=log)))
    assert asyncio.run(main(lambda *team: lamport.replay(*team, log=log))) == recorded
    assert len(model.bodies) == 1
