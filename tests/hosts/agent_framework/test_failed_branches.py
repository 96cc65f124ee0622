"""A model's error ends a workflow while another branch is under way, with its agent one level down."""

import asyncio
import uuid
from typing import Never

import pytest
from agent_framework import (
    Agent,
    AgentExecutor,
    BaseChatClient,
    ChatResponse,
    Message,
    WorkflowBuilder,
    WorkflowContext,
    WorkflowExecutor,
    executor,
)
from agent_framework.exceptions import ChatClientException
from agent_framework.orchestrations import ConcurrentBuilder
from support.drivers.agent_framework import expert, in_a_row
from support.messages import calls
from support.workflows import finish

import autogen_lamport as lamport


def fanned_out(branches):
    @executor
    async def start(text: str, ctx: WorkflowContext[str]) -> None:
        await ctx.send_message(text)

    return WorkflowBuilder(start_executor=start).add_fan_out_edges(start, branches).build()


def in_executors(*agents):
    def running(agent):
        @executor(id=f"runs_{agent.name}")
        async def run(text: str, ctx: WorkflowContext[Never, str]) -> None:
            await ctx.yield_output((await agent.run(text)).text)

        return run

    return fanned_out(list(map(running, agents)))


def in_a_tool(bad, good):
    return ConcurrentBuilder(participants=[bad, expert("boss", good.as_tool(name="look"))]).build()


def in_workflows(*agents):
    return ConcurrentBuilder(
        participants=[in_a_row(one).as_agent(name=f"of_{one.name}") for one in agents]
    ).build()


def two_levels_down(bad, good):
    for name in ("inner", "outer"):
        bad = WorkflowExecutor(WorkflowBuilder(start_executor=bad).build(), name)
    return fanned_out([bad, AgentExecutor(good)])


@pytest.mark.parametrize("failing", [0, 1, 2])
@pytest.mark.parametrize("shape", [in_executors, in_a_tool, in_workflows, two_levels_down])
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


class Client(BaseChatClient):
    def __init__(self, answer):
        super().__init__()
        self.answer = answer

    async def _inner_get_response(self, **_):
        return ChatResponse(messages=[Message("assistant", [await self.answer()])])


def fails(name, after=None):
    async def fail():
        await (after.wait() if after else asyncio.sleep(0.02))
        raise RuntimeError(name)

    return Agent(Client(fail), name=name)


def slow_to_raise(clean_up):
    @executor
    async def fail(text: str, ctx: WorkflowContext) -> None:
        try:
            await fails("first").run(text)
        finally:
            await clean_up()

    return fail


def replays_alike(log, talk):
    async def main(begin):
        return await asyncio.wait_for(talk(lambda workflow: begin(workflow, log=log)), 5)

    assert [asyncio.run(main(begin)) for begin in (lamport.attach, lamport.replay)] == ["first"] * 2


def test_so_it_does_if_a_neighbour_goes_on_from_a_later_error(log):
    async def talk(begin):
        async def let_it_go_on():
            has_failed.set()
            await went_on.wait()

        @executor
        async def catch(text: str, ctx: WorkflowContext[Never, str]) -> None:
            with pytest.raises(RuntimeError, match="second"):
                await fails("second", has_failed).run(text)
            await ctx.yield_output("Gave up")
            went_on.set()

        has_failed, went_on = asyncio.Event(), asyncio.Event()
        with (
            begin(workflow := fanned_out([slow_to_raise(let_it_go_on), catch])),
            pytest.raises(RuntimeError) as raised,
        ):
            await workflow.run("Go")
        return str(raised.value)

    replays_alike(log, talk)


def test_and_if_an_agent_that_outlives_the_workflow_fails_too(log):
    async def talk(begin):
        @executor
        async def both(text: str, ctx: WorkflowContext) -> None:
            runs.extend(map(asyncio.ensure_future, (one.run(text) for one in agents)))
            await asyncio.gather(*runs)

        has_ended, runs = asyncio.Event(), []
        agents = [fails("first"), fails("late", has_ended)]
        with begin(workflow := WorkflowBuilder(start_executor=both).build()):
            with pytest.raises(RuntimeError) as raised:
                await workflow.run("Go")
            has_ended.set()
            with pytest.raises(RuntimeError, match="late"):
                await runs[1]
        return str(raised.value)

    replays_alike(log, talk)


def test_and_if_a_nested_workflow_was_cancelled_between_two_steps(log):
    async def talk(begin):
        async def slow_only_at_first(_):
            return await asyncio.sleep(seconds.pop(), True)

        @executor
        async def one(text: str, ctx: WorkflowContext[str]) -> None:
            await ctx.send_message(text)

        @executor
        async def two(text: str, ctx: WorkflowContext) -> None:
            raise AssertionError("it never got here")

        inner = WorkflowBuilder(start_executor=one).add_edge(one, two, condition=slow_only_at_first).build()
        workflow = fanned_out([WorkflowExecutor(inner, "inner"), slow_to_raise(lambda: asyncio.sleep(0.03))])
        with begin(workflow), pytest.raises(RuntimeError) as raised:
            await workflow.run("Go")
        return str(raised.value)

    seconds = [0, 4]
    replays_alike(log, talk)
