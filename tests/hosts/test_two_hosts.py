"""One run that holds agents of Agent Framework, and of the AutoGen that is installed beside it."""

import asyncio
import json
from functools import partial
from typing import Never

import pytest
from agent_framework import Executor, WorkflowBuilder, WorkflowContext, executor, handler
from support.any_host import CONVERSABLE
from support.drivers import agent_framework
from support.logs import assert_clean, events
from support.messages import calls
from support.refunds import cut_after, finish, pending

import autogen_lamport as lamport

if CONVERSABLE:
    from support.drivers import conversable as autogen
else:
    from support.drivers import agentchat as autogen

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Office:
    """The outer host hands each task to the inner one, whose agent pays."""

    def __init__(self, shape, paid, during=lambda: None):
        def pay(a: int, b: int) -> str:
            """Pays."""
            paid.append(1)
            during()
            return "paid"

        async def delegate(a: int, b: int) -> str:
            """Delegates."""
            return await inner.say("Pay")

        async def ask(text: str, ctx: WorkflowContext[Never, str]) -> None:
            await ctx.yield_output(str(await inner.say(text)))

        hosts = (autogen, agent_framework) if shape == "autogen's tool" else (agent_framework, autogen)
        inner = hosts[1].Helpdesk(pay, name="inner")
        if shape == "executor":
            self._workflow = WorkflowBuilder(start_executor=executor(ask), name="office").build()
            self.everyone = self._workflow, *inner.everyone
        else:
            outer = hosts[0].Helpdesk(delegate, name="outer")
            self.everyone, self.say = (*outer.everyone, *inner.everyone), outer.say

    async def say(self, *task):
        return (await self._workflow.run(*task)).get_outputs()[0]


@pytest.fixture(params=["autogen's tool", "framework's tool", "executor"])
def shape(request):
    return request.param


@pytest.fixture
def paid(model):
    def answer(asked):
        last = asked["messages"][-1]
        if last["role"] == "tool":
            return last["content"]
        return calls(f"c{len(model.bodies)}", tool=asked["tools"][0]["function"]["name"])

    model.answer = answer
    return []


def test_the_chat_is_unchanged_and_replays(model, log, shape, paid):
    assert finish(Office(shape, paid).say("Go")) == "paid"
    bare = list(map(json.loads, model.bodies))
    model.bodies.clear()
    with lamport.attach(*(office := Office(shape, paid)).everyone, log=log) as run:
        assert finish(office.say("Go")) == "paid"
    assert_clean(run)
    assert list(map(json.loads, model.bodies)) == bare
    assert len(events(log, "model")) == len(bare)
    with lamport.replay(*(office := Office(shape, paid)).everyone, log=log):
        assert finish(office.say("Go")) == "paid"
    assert (paid, len(model.bodies)) == ([1, 1], len(bare))


def test_a_stop_in_the_inner_host_ends_the_outer_too(model, log, shape, paid):
    def stop():
        asked.append(len(model.bodies))
        run.stop()

    asked, office = [], Office(shape, paid, stop)
    with lamport.attach(*office.everyone, log=log) as run:
        said = finish(office.say("Go"))
    assert_clean(run)
    with lamport.replay(*(office := Office(shape, paid)).everyone, log=log):
        assert finish(office.say("Go")) == said
    assert (paid, [len(model.bodies)]) == ([1], asked)


@pytest.mark.parametrize("is_approved", [True, False])
def test_the_inner_hosts_call_waits_for_a_decision(log, shape, paid, is_approved):
    async def decide():
        chat = asyncio.ensure_future(office.say("Go"))
        call = await pending(run)
        assert paid == []
        (run.approve if is_approved else run.deny)(call.id, by="alice")
        return await chat

    with lamport.attach(*(office := Office(shape, paid)).everyone, log=log, approve="pay") as run:
        said = finish(decide())
    assert_clean(run)
    assert (len(paid), "Denied by alice" in said) == (is_approved, not is_approved)


@pytest.mark.skipif(CONVERSABLE, reason="it is about AgentChat's runtime")
def test_a_replay_gets_past_a_crash_before_the_first_step_of_a_team_in_a_parallel_branch(log, paid):
    async def fan_out(text: str, ctx: WorkflowContext[str]) -> None:
        await ctx.send_message(text)

    async def talk(opened, *tasks):
        async def ask(text: str, ctx: WorkflowContext[Never, str]) -> None:
            await ctx.yield_output(await desk.say(text))

        async def idle(text: str, ctx: WorkflowContext[Never, str]) -> None:
            await ctx.yield_output(text)

        desk, first = autogen.Helpdesk(pay), executor(fan_out)
        branches = [executor(ask), executor(idle)]
        workflow = WorkflowBuilder(start_executor=first).add_fan_out_edges(first, branches).build()
        with opened(workflow, desk.root, log=log):
            return [(await workflow.run(task)).get_outputs() for task in tasks][-1]

    def pay(a: int, b: int) -> str:
        """Pays."""
        return "paid"

    finish(talk(lamport.attach, "Go"))
    cut_after(log, "send", 3)
    said = finish(talk(partial(lamport.attach, resume=True), None))
    assert finish(talk(lamport.replay, "Go", None)) == said == ["Go", "paid"]


@pytest.mark.parametrize("crash_after", ["approval_request", "approval_decision", "tool"])
@pytest.mark.filterwarnings("ignore:pay was interrupted")
def test_an_executors_guarded_call_is_asked_for_once_and_runs_at_most_once(log, paid, crash_after):
    options = {"log": log, "resume": True, "approve": "pay", "approver": lambda call: True}
    options["repair"] = (
        CONVERSABLE  # whose chat keeps its history here, which the crash left ending in a call
    )
    with lamport.attach(*(office := Office("executor", [])).everyone, **options):
        finish(office.say("Go"))
    cut_after(log, crash_after)
    with lamport.attach(*(office := Office("executor", paid)).everyone, **options) as run:
        said = finish(office.say())
    assert run.check().ok
    assert len({one.details["approval_id"] for one in events(log, "approval_request")}) == 1
    assert (paid, "interrupted" in said) == (([], True) if crash_after == "tool" else ([1], False))


def test_an_autogen_tool_may_call_a_client_of_the_framework(log, paid, model):
    async def look_up(a: int, b: int) -> str:
        """Looks up."""
        return await agent_framework.a_call(agent_framework.shared_client(), "Well?")

    answer = model.answer
    model.answer = lambda asked: "Found." if asked["messages"][-1]["content"] == "Well?" else answer(asked)
    for opened, options in ((lamport.attach, {}), (lamport.replay, {"run_tools": True})):
        desk = autogen.Helpdesk(look_up)
        with opened(*desk.everyone, agent_framework.bot("other"), log=log, **options) as run:
            assert finish(desk.say("Go")) == "Found."
        assert (run.usage.tokens, len(model.bodies)) == (300, 3)
    assert_clean(run)


@pytest.mark.skipif(CONVERSABLE, reason="only AgentChat's agents are met within an executor")
@pytest.mark.parametrize("how", ["kept", "named", "in a new team", "for each task", "into an attribute"])
def test_a_resume_restores_an_executors_agent_unless_each_task_has_its_own(log, model, how):
    from support.teams import round_robin

    class Asker(Executor):
        @handler
        async def ask(self, text: str, ctx: WorkflowContext[Never, str]) -> None:
            made = autogen.bot()
            if how == "into an attribute":
                self.made = made
            team = round_robin(kept)
            await {"kept": kept, "named": team, "in a new team": team}.get(how, made).run(task=text)

    for task in ("Ann's", "Bob's"):
        kept = autogen.bot()
        workflow = WorkflowBuilder(start_executor=Asker("asker"), name="office").build()
        with lamport.attach(workflow, *[kept] * (how == "named"), log=log, resume=True):
            finish(workflow.run(task))
    assert ("Ann's" in str(model.requests[-1])) is (how in ("kept", "named"))


@pytest.mark.skipif(CONVERSABLE, reason="it is about a team")
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_fork_gets_past_a_member_that_asks_an_agent_of_the_framework(log, model):
    from support.teams import Custom, round_robin, said

    def talk(opened, **options):
        async def pass_on(messages):
            return (await inner.run("Well?")).text

        inner = agent_framework.bot("inner")
        with opened(team := round_robin(Custom("front", pass_on), autogen.bot()), inner, log=log, **options):
            return said(finish(team.run(task="Go")))

    talk(lamport.attach)
    assert talk(lamport.replay, edit={events(log, "result")[-1].seq: "Edited"})[1:] == ["reply 1", "Edited"]


@pytest.mark.skipif(CONVERSABLE, reason="only AgentChat's agents are met within an executor")
def test_the_agents_that_parallel_branches_build_stay_apart(log, model):
    async def fan_out(text: str, ctx: WorkflowContext[str]) -> None:
        await ctx.send_message(text)

    async def early(text: str, ctx: WorkflowContext[Never, str]) -> None:
        await asyncio.sleep(0 if text == "Go" else 0.3)
        await autogen.bot().run(task=text)

    async def late(text: str, ctx: WorkflowContext[Never, str]) -> None:
        await asyncio.sleep(0.3 if text == "Go" else 0)
        await autogen.bot().run(task=text)

    first, branches = executor(fan_out), [executor(early), executor(late)]
    workflow = WorkflowBuilder(start_executor=first).add_fan_out_edges(first, branches).build()
    with lamport.attach(workflow, log=log):
        finish(workflow.run("Go"))
        finish(workflow.run("Again"))
    names = ["early/bot", "late/bot", "late/bot#2", "early/bot#2"]
    assert [event.agent for event in events(log, "model")] == [f"workflow/{name}" for name in names]
