"""What a replay cannot count on: the order of a set, a traceback, or a chat outlasting those within it."""

import asyncio

import pytest
from autogen_agentchat.teams import DiGraph, DiGraphBuilder, GraphFlow, RoundRobinGroupChat
from autogen_agentchat.tools import TeamTool
from support.messages import calls
from support.refunds import finish
from support.teams import Custom, assistant

import autogen_lamport as lamport


def test_a_graph_replays_whichever_way_the_process_orders_its_start_nodes(model, log, monkeypatch):
    def run(begin, order):
        monkeypatch.setattr(DiGraph, "get_start_nodes", lambda _: dict.fromkeys(order).keys())
        agents, graph = [assistant(name) for name in "abc"], DiGraphBuilder()
        for agent in agents:
            graph.add_node(agent)
        with begin(team := GraphFlow(agents, graph.build()), log=log):
            return [message.to_text() for message in finish(team.run(task="Go")).messages]

    assert run(lamport.attach, "abc") == run(lamport.replay, "cab")
    assert len(model.bodies) == 3


def test_a_chat_that_outlives_the_one_around_it_and_the_replay_does_not_go_live(model, log):
    async def main(begin):
        async def later(messages):
            has_begun.set()
            await is_closed.wait()
            return (await helper.run(task="Think")).messages[-1].to_text()

        async def hand_on(messages):
            tasks.append(asyncio.create_task(worker.run(task="Work")))
            await has_begun.wait()
            return "Handed on"

        has_begun, is_closed, tasks = asyncio.Event(), asyncio.Event(), []
        helper, worker = assistant("helper"), Custom("worker", later)
        with begin(boss := Custom("boss", hand_on), log=log):
            await boss.run(task="Go")
        is_closed.set()
        return await tasks[0]

    assert finish(main(lamport.attach)).messages[-1].content == "reply 1"
    with pytest.raises(lamport.LamportError, match="replay has been closed"):
        finish(main(lamport.replay))
    assert len(model.bodies) == 1


def test_a_team_that_is_a_tool_fails_alike_but_for_its_traceback(model, log):
    def run(begin):
        team = TeamTool(RoundRobinGroupChat([assistant("bad")], max_turns=1), "team", "A team.")
        with begin(boss := assistant("boss", tools=[team], reflect_on_tool_use=True), log=log):
            return finish(boss.run(task="Go")).messages[-1].content

    model.script(calls("c1", tool="team", task="Help"), 500, "It failed")
    assert (run(lamport.attach), run(lamport.replay)) == ("It failed", "It failed")
    assert "Traceback" in model.requests[-1]["messages"][-1]["content"]
