"""A model's error ends a workflow while another branch is under way, with its agent one level down."""

import asyncio
import uuid
from typing import Never

import pytest
from agent_framework import WorkflowBuilder, WorkflowContext, executor
from agent_framework.exceptions import ChatClientException
from agent_framework.orchestrations import ConcurrentBuilder
from support.drivers.agent_framework import expert, in_a_row
from support.messages import calls
from support.workflows import finish

import autogen_lamport as lamport


def in_executors(*agents):
    @executor
    async def start(text: str, ctx: WorkflowContext[str]) -> None:
        await ctx.send_message(text)

    def running(agent):
        @executor(id=f"runs_{agent.name}")
        async def run(text: str, ctx: WorkflowContext[Never, str]) -> None:
            await ctx.yield_output((await agent.run(text)).text)

        return run

    return WorkflowBuilder(start_executor=start).add_fan_out_edges(start, list(map(running, agents))).build()


def in_a_tool(bad, good):
    return ConcurrentBuilder(participants=[bad, expert("boss", good.as_tool(name="look"))]).build()


def in_workflows(*agents):
    return ConcurrentBuilder(
        participants=[in_a_row(one).as_agent(name=f"of_{one.name}") for one in agents]
    ).build()


@pytest.mark.parametrize("failing", [0, 1, 2])
@pytest.mark.parametrize("shape", [in_executors, in_a_tool, in_workflows])
def test_the_replay_ends_with_the_same_error_and_runs_nothing(model, log, shape, failing):
    def answer(request):
        results = sum(message["role"] == "tool" for message in request["messages"])
        is_due = "bad" in request["messages"][0]["content"] and results == failing
        return 500 if is_due else calls(uuid.uuid4().hex, tool="look", task="Look")

    def fail(begin, done):
        def looking(seconds):
            async def look(task: str) -> str:
                """Looks."""
                done.append(task)
                await asyncio.sleep(seconds)
                return "found"

            return look

        workflow = shape(expert("bad", looking(0.02)), expert("good", looking(5)))
        with begin(workflow, log=log), pytest.raises(ChatClientException, match="500"):
            finish(workflow.run("Go"))

    model.answer = answer
    fail(lamport.attach, [])
    asked = len(model.bodies)
    fail(lamport.replay, done := [])
    assert (done, len(model.bodies)) == ([], asked)
