"""Agents and workflows that an executor or a tool builds for one turn."""

import asyncio
import copy
from functools import cache
from typing import Never

import pytest
from agent_framework import Executor, WorkflowBuilder, WorkflowContext, agent_middleware, executor, handler
from support.drivers.agent_framework import expert, in_a_row
from support.logs import assert_clean
from support.refunds import answer, cut_after, finish, pending, refund_into, until

import autogen_lamport as lamport

AGENTS = ["an agent", "a copy", "an agent after a cached one"]
SHAPES = [
    *AGENTS,
    "a workflow",
    "a workflow of a lasting agent",
    "a workflow of one that is kept",
    "a workflow as an agent",
    "an old first step",
]


@executor
async def pass_on(task: str, ctx: WorkflowContext[str]) -> None:
    await ctx.send_message(task)


class Desk(Executor):
    def __init__(self, shape, refunds, fails_at=None):
        super().__init__("desk")
        self._shape, self._refund, self._fails_at = shape, refund_into(refunds), fails_at
        self._lasting, self._cached = expert("clerk", self._refund), cache(lambda: expert("clerk"))

    @handler
    async def delegate(self, task: str, ctx: WorkflowContext[Never, str]) -> None:
        if "cached" in self._shape:
            await self._cached().run("Hello")
        clerk = self._lasting if "lasting" in self._shape else expert("clerk", self._refund)
        clerk = vars(self).setdefault("kept", clerk) if "kept" in self._shape else clerk
        clerk = copy.copy(self._lasting) if self._shape == "a copy" else clerk
        self.latest = clerk if self._shape in AGENTS else in_a_row(clerk)
        if self._shape == "an old first step":
            self.latest = WorkflowBuilder(start_executor=pass_on).add_edge(pass_on, clerk).build()
        await (self.latest.as_agent() if "as an agent" in self._shape else self.latest).run(task)
        if task == self._fails_at:
            raise KeyError
        await ctx.yield_output("Done.")


def office_that(work):
    async def desk(task: str, ctx: WorkflowContext[Never, str]) -> None:
        await work(task)
        await ctx.yield_output("Done.")

    return WorkflowBuilder(start_executor=executor(desk), name="office").build()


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
    asked = [[one["content"] for one in request["messages"][1:]] for request in model.requests]
    assert [texts for texts in asked if texts != ["Hello"]] == [[task] for task in tasks]
    with lamport.replay(workflow := office(shape, []), log=log):
        for task in tasks:
            finish(workflow.run(task))


def test_those_that_the_program_keeps_never_share_a_name(model, log):
    async def hire(task):
        pool.append(expert("clerk"))
        await pool[-1].run(task)

    pool = []
    with lamport.attach(workflow := office_that(hire), log=log) as run:
        for task in "abc":
            finish(workflow.run(task))
        assert len({run.clock(clerk) for clerk in pool}) == len(run.usage.by_agent) == 3


@pytest.mark.parametrize("as_a_workflow", [False, True])
@pytest.mark.parametrize("order", [[41, 40], [41]], ids=["swapped", "one is skipped"])
def test_several_of_one_name_are_known_by_their_tasks_after_a_resume(model, log, order, as_a_workflow):
    def new_workflow(amounts, fails):
        async def look_up_and_ask(place, amount):
            await asyncio.sleep(place / 50)
            clerk = expert("clerk", refund_into(refunds))
            await (in_a_row(clerk) if as_a_workflow else clerk).run(f"Refund {amount}")

        async def work(task):
            await asyncio.gather(*(look_up_and_ask(*one) for one in enumerate(amounts)))
            if fails:
                raise KeyError

        return office_that(work)

    refunds, model.answer = [], answer
    with lamport.attach(workflow := new_workflow([40, 41], True), log=log), pytest.raises(KeyError):
        finish(workflow.run("Go"))
    with lamport.attach(workflow := new_workflow(order, False), log=log, resume=True) as run:
        finish(workflow.run())
    assert sorted(refunds) == [40, 41]
    assert_clean(run)


def test_a_cached_workflow_keeps_its_own_history_in_each_process(model, log):
    async def work(task):
        await cached().run(task)

    model.answer = answer
    for tasks in ("ab", "cd"):
        cached = cache(lambda: in_a_row(expert("clerk")))
        for task in tasks:
            workflow = office_that(work)
            with lamport.attach(workflow, log=log, resume=True):
                finish(workflow.run(task))
    assert [one["content"] for one in model.requests[-1]["messages"] if one["role"] == "user"] == ["c", "d"]


@pytest.mark.parametrize("order", [("ann", "bob"), ("bob", "ann")])
def test_those_of_sessions_that_overlapped_keep_their_results(model, log, order):
    def new_boss(fails):
        @agent_middleware
        async def delegate(context, call_next):
            def refund(amount: int) -> str:
                """Refunds."""
                refunds.append(context.session.session_id)
                return "refunded"

            await expert("clerk", refund).run("Refund 40")
            if fails:
                await until(lambda: len(refunds) == 2)
                raise KeyError
            await call_next()

        (boss := expert("boss")).middleware = [delegate]
        return boss

    async def both_at_once(boss):
        asking = (boss.run("Help", session=boss.create_session(session_id=name)) for name in ("ann", "bob"))
        return list(map(type, await asyncio.gather(*asking, return_exceptions=True)))

    refunds, model.answer = [], answer
    with lamport.attach(boss := new_boss(True), log=log):
        assert finish(both_at_once(boss)) == [KeyError, KeyError]
    with lamport.attach(boss := new_boss(False), log=log, resume=True):
        for name in order:
            finish(boss.run(session=boss.create_session(session_id=name)))
    assert sorted(refunds) == ["ann", "bob"]


@pytest.mark.parametrize("is_cached", [False, True])
def test_two_of_one_name_stay_apart_when_one_runs_twice(model, log, is_cached):
    def new_workflow(fails):
        async def work(task):
            if not is_cached:
                clerk.cache_clear()
            for region, amount in steps[task]:
                await clerk(region).run(f"Refund {amount}")
            if fails and task == "both":
                raise KeyError

        clerk = cache(lambda region: expert("clerk", refund_into(refunds)))
        return office_that(work)

    async def fail(workflow):
        for task in steps:
            await workflow.run(task)

    steps = {"eu": [("eu", 1)], "us": [("us", 2)], "both": [("eu", 3), ("us", 4), ("eu", 5)]}
    refunds, model.answer = [], answer
    with lamport.attach(workflow := new_workflow(True), log=log), pytest.raises(KeyError):
        finish(fail(workflow))
    with lamport.attach(workflow := new_workflow(False), log=log, resume=True) as run:
        finish(workflow.run())
    assert refunds == [1, 2, 3, 4, 5]
    assert_clean(run)


@pytest.mark.parametrize("goes_on", [False, True])
def test_lasting_workflows_of_one_name_keep_their_own_states_after_a_failure(model, log, goes_on):
    def new_workflow(fails):
        async def work(task):
            for number, stage in enumerate(stages):
                await stage.run(f"Stage {'abc'[number]} of {task} {'?' * fails}")
            if fails and task == "second":
                await stages[2].run("Stage c once more")
                raise KeyError

        stages = [in_a_row(expert("clerk")) for _ in range(3)]
        return office_that(work)

    async def fail(workflow):
        await workflow.run("first")
        await workflow.run("second")

    model.answer = answer
    with lamport.attach(workflow := new_workflow(True), log=log), pytest.raises(KeyError):
        finish(fail(workflow))
    with lamport.attach(workflow := new_workflow(False), log=log, resume=True):
        finish(workflow.run() if goes_on else workflow.run("third"))
    for stage, request in zip("abc", model.requests[-3:], strict=True):
        asked = [one["content"] for one in request["messages"] if one["role"] == "user"]
        assert len(asked) > 1
        assert all(text.startswith(f"Stage {stage}") for text in asked)


def test_what_another_runs_turn_has_built_lasts_in_a_run_of_its_own(model, log):
    async def open_a_conversation(task):
        stage = in_a_row(expert("clerk"))
        with lamport.attach(inner := office_that(stage.run), log=log, resume=True):
            await inner.run(task)

    model.answer = answer
    for task in "abc":
        with lamport.attach(outer := office_that(open_a_conversation)):
            finish(outer.run(task))
    assert [one["content"] for one in model.requests[-1]["messages"] if one["role"] == "user"] == list("abc")


@pytest.mark.parametrize("keeps_the_office", [False, True])
def test_a_replay_gives_the_logged_state_to_a_workflow_that_each_process_builds(model, log, keeps_the_office):
    def process(office=None):
        stages.append(in_a_row(expert("clerk")))
        return office or office_that(lambda task: stages[-1].run(task))

    def request(task):
        with lamport.attach(workflow := process(), log=log, resume=True):
            finish(workflow.run(task))

    stages, model.answer = [], answer
    request("a")
    request("b")
    cut_after(log, "chat_end", -2)
    request(None)
    assert [one["content"] for one in model.requests[-1]["messages"] if one["role"] == "user"] == ["a", "b"]
    with lamport.replay(workflow := process(), log=log):
        finish(workflow.run("a"))
        for task in ("b", None):
            workflow = process(workflow if keeps_the_office else None)
            result = finish(workflow.run(task))
    assert result.get_outputs() == ["Done."]
