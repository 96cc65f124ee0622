"""A model's error in one branch ends a graph while another is under way."""

import asyncio
import uuid
from itertools import product

import pytest
from autogen_agentchat.agents import SocietyOfMindAgent
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow, RoundRobinGroupChat
from autogen_agentchat.tools import AgentTool
from support.messages import calls
from support.refunds import finish
from support.teams import assistant, client

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("error:the replay's chats do not keep")


SHAPES = {
    "agents": lambda agent, options: agent,
    "a tool": lambda agent, options: assistant("boss", **options | {"tools": [AgentTool(agent)]}),
    "a team": lambda agent, options: SocietyOfMindAgent(
        "mind", RoundRobinGroupChat([assistant("cat"), agent], max_turns=2), client()
    ),
}


def side_by_side(done, stream, shape):
    async def look_up() -> str:
        """Looks it up."""
        done.append("tool")
        for _ in range(len(done) % 2 * 5):
            await asyncio.sleep(0)
        return "found"

    options = {"tools": [look_up], "max_tool_iterations": 3, "model_client_stream": stream}
    agents, graph = (
        [assistant("ann", **options), shape(assistant("bob", **options), options)],
        DiGraphBuilder(),
    )
    for agent in agents:
        graph.add_node(agent)
    return GraphFlow(agents, graph.build())


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("failing", [1, 2, 3])
@pytest.mark.parametrize(
    ("shape", "who"), [*product(["agents", "a team"], ["ann", "bob"]), ("a tool", "ann")]
)
def test_the_replay_ends_with_the_same_error_and_runs_nothing(model, log, failing, stream, shape, who):
    def answer(request):
        asked = [f"You are {who}" in each["messages"][0]["content"] for each in model.requests]
        if asked[-1] and sum(asked) == failing:
            return 500
        if "tools" not in request:
            return "Summed up"
        tool = request["tools"][0]["function"]["name"]
        return calls(uuid.uuid4().hex, tool=tool, **({"task": "Look"} if tool == "bob" else {}))

    model.answer = answer

    async def fail(begin, done):
        async with begin(team := side_by_side(done, stream, SHAPES[shape]), log=log):
            with pytest.raises(RuntimeError, match="500"):
                await team.run(task="Go")

    finish(fail(lamport.attach, []))
    asked = len(model.bodies)
    finish(fail(lamport.replay, done := []))
    assert (done, len(model.bodies)) == ([], asked)
