"""A model's error in one branch ends a graph while another is under way."""

import asyncio
import uuid

import pytest
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow
from support.messages import calls
from support.refunds import finish
from support.teams import assistant

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("error:the replay's chats do not keep")


def side_by_side(done, stream):
    async def look_up() -> str:
        """Looks it up."""
        done.append("tool")
        for _ in range(len(done) % 2 * 5):
            await asyncio.sleep(0)
        return "found"

    options = {"tools": [look_up], "max_tool_iterations": 3, "model_client_stream": stream}
    agents, graph = [assistant(name, **options) for name in ("ann", "bob")], DiGraphBuilder()
    for agent in agents:
        graph.add_node(agent)
    return GraphFlow(agents, graph.build())


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("failing", [1, 2, 3, 4])
def test_the_replay_ends_with_the_same_error_and_runs_nothing(model, log, failing, stream):
    model.answer = lambda _: 500 if len(model.bodies) == failing else calls(uuid.uuid4().hex, tool="look_up")

    async def fail(begin, done):
        async with begin(team := side_by_side(done, stream), log=log):
            with pytest.raises(RuntimeError, match="500"):
                await team.run(task="Go")

    finish(fail(lamport.attach, []))
    asked = len(model.bodies)
    finish(fail(lamport.replay, done := []))
    assert (done, len(model.bodies)) == ([], asked)
