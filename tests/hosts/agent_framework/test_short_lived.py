"""Agents and workflows that an executor or a tool builds for one turn."""

import asyncio
from typing import Never

import pytest
from agent_framework import Executor, WorkflowBuilder, WorkflowContext, handler
from support.drivers.agent_framework import expert, in_a_row
from support.logs import assert_clean
from support.messages import calls
from support.refunds import answer, cut_after, finish, pending

import autogen_lamport as lamport

SHAPES = ["an agent", "a workflow", "a workflow of a lasting agent", "a workflow as an agent"]


class Desk(Executor):
    def __init__(self, shape, refunds, fails_at=None, name="desk", delay=0):
        def refund(amount: int) -> str:
            """Refunds."""
            refunds.append(amount)
            return "refunded"

        super().__init__(name)
        self._shape, self._refund, self._fails_at, self._delay = shape, refund, fails_at, delay
        self._lasting = expert("clerk", refund)

    @handler
    async def delegate(self, task: str, ctx: WorkflowContext[Never, str]) -> None:
        await asyncio.sleep(self._delay)
        clerk = self._lasting if "lasting" in self._shape else expert("clerk", self._refund)
        self.latest = clerk if self._shape == "an agent" else in_a_row(clerk)
        await (self.latest.as_agent() if "as an agent" in self._shape else self.latest).run(task)
        if task == self._fails_at:
            raise KeyError
        await ctx.yield_output("Done.")


def office(*arguments):
    return WorkflowBuilder(start_executor=Desk(*arguments), name="office").build()


@pytest.mark.parametrize("shape", SHAPES)
def test_its_tool_runs_once_though_a_second_task_fails(model, log, shape):
    async def fail(workflow):
        await workflow.run("Refund 40")
        with pytest.raises(KeyError):
            await workflow.run("Refund 41")

    refunds, model.answer = [], answer
    with lamport.attach(workflow := office(shape, refunds, "Refund 41"), log=log):
        finish(fail(workflow))
    with lamport.attach(workflow := office(shape, refunds), log=log, resume=True) as run:
        assert finish(workflow.run()).get_outputs() == ["Done."]
        finish(workflow.run("Refund 41"))
    assert refunds == [40, 41, 41]
    assert len(run.usage.by_agent) == 1
    assert_clean(run)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_call_that_waited_in_a_second_task_is_approved_once(model, log, shape):
    async def leave_waiting(workflow, run):
        await workflow.run("Hello")
        running = asyncio.ensure_future(workflow.run("Refund 41"))
        run.approve((await pending(run)).id, by="alice")
        await running

    refunds, model.answer = [], answer
    with lamport.attach(workflow := office(shape, []), log=log, approve=["refund"]) as run:
        finish(leave_waiting(workflow, run))
    cut_after(log, "approval_request")
    with lamport.attach(workflow := office(shape, refunds), log=log, resume=True) as run:
        run.approve(run.pending_approvals[0].id, by="alice")
        finish(workflow.run())
    assert refunds == [41]
    assert lamport.check(log).ok


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("shape", SHAPES)
def test_it_gets_nothing_of_an_earlier_task_after_a_resume(model, log, shape):
    tasks, model.answer = ["Ann's ticket", "Bob's ticket", "Cy's ticket"], answer
    for task in tasks:
        with lamport.attach(workflow := office(shape, []), log=log, resume=True):
            finish(workflow.run(task))
    assert [[one["content"] for one in request["messages"][1:]] for request in model.requests] == [
        [task] for task in tasks
    ]
    with lamport.replay(workflow := office(shape, []), log=log):
        for task in tasks:
            finish(workflow.run(task))


def test_those_that_a_tool_builds_have_one_name(model, log):
    async def delegate(a: int, b: int) -> str:
        """Delegates."""
        return (await expert("clerk").run("Hello")).text

    def asks_for_the_tool(request):
        is_first = "tools" in request and request["messages"][-1]["role"] == "user"
        return calls(f"call-{len(model.requests)}", tool="delegate") if is_first else "Done."

    model.answer = asks_for_the_tool
    for opened in (lamport.attach, lamport.replay):
        with opened(boss := expert("boss", delegate), log=log) as run:
            for _ in range(3):
                finish(boss.run("Go"))
        assert list(run.usage.by_agent) == ["boss", "boss/clerk"]
    assert lamport.check(log, strict=True).ok
