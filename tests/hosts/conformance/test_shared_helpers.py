"""Two steps of one team or workflow run the same agent, whose model makes the same call in each."""

import asyncio
import uuid
from contextlib import nullcontext
from functools import partial
from itertools import chain, repeat, zip_longest

import pytest
from support.any_host import CONVERSABLE, FRAMEWORK, Helpdesk
from support.messages import calls
from support.refunds import answer, cut_after, finish

import autogen_lamport as lamport

if CONVERSABLE:
    pytest.skip("a ConversableAgent's nested chat runs its tools again", allow_module_level=True)

if FRAMEWORK:
    from agent_framework import WorkflowBuilder, WorkflowContext, executor

    def in_two_steps(first, second):
        async def one(text: str, ctx: WorkflowContext[str]) -> None:
            await ctx.send_message(await first())

        async def two(text: str, ctx: WorkflowContext[str, str]) -> None:
            await ctx.yield_output(await second())

        start = executor(one)
        workflow = WorkflowBuilder(start_executor=start, name="office").add_edge(start, executor(two)).build()
        return workflow, lambda task: workflow.run(*filter(None, [task]))

    async def ask_afresh(helper, task="Refund 5"):
        return (await helper.run(task)).text

else:
    from autogen_agentchat.conditions import SourceMatchTermination
    from autogen_agentchat.teams import RoundRobinGroupChat
    from support.teams import Custom

    def in_two_steps(first, second):
        members = [Custom("one", lambda _: first()), Custom("two", lambda _: second())]
        team = RoundRobinGroupChat(
            members, name="office", termination_condition=SourceMatchTermination(["two"])
        )
        return team, lambda task: team.run(task=task)

    async def ask_afresh(helper, task="Refund 5"):
        await helper.on_reset(None)
        return (await helper.run(task=task)).messages[-1].content


pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.parametrize("is_named", [True, False])
@pytest.mark.parametrize("is_shared", [True, False])
@pytest.mark.parametrize("fails", ["before", "after"])
def test_each_step_has_its_own_result_after_a_resume(model, log, is_named, is_shared, fails):
    def refund(amount: int) -> str:
        """Refunds."""
        refunds.append(amount)
        return f"refund {len(refunds)}"

    async def talk(opened, *tasks):
        async def second():
            said = None if task and fails == "before" else await ask_afresh(other)
            if task:
                raise RuntimeError("it broke")
            heard.append(said)
            return said

        helper = Helpdesk(refund).bot
        other = helper if is_shared else Helpdesk(refund).bot
        root, go = in_two_steps(lambda: ask_afresh(helper), second)
        with opened(root, *((helper, other) if is_named else ()), log=log):
            for task in tasks:
                with pytest.raises(RuntimeError, match="it broke") if task else nullcontext():
                    await go(task)

    model.answer, refunds, heard = answer, [], []
    for task in ("Go", None):
        finish(talk(partial(lamport.attach, resume=True), task))
    assert (refunds, heard, lamport.check(log).ok) == ([5, 5], ["The tool said: refund 2"], True)
    if is_named or not is_shared or fails == "after":  # otherwise the log has one object under two names
        finish(talk(lamport.replay, "Go", None))
        assert (refunds, heard) == ([5, 5], ["The tool said: refund 2"] * 2)


@pytest.mark.parametrize("is_reworded", [False, True])
@pytest.mark.parametrize("failures", [["ann"], ["ann", "ann"], ["ann", "bob"], ["ann", "ann", "bob"]])
def test_a_tools_result_stands_in_for_the_calls_within_it(model, log, failures, is_reworded):
    def refund(amount: int) -> str:
        """Refunds."""
        refunds.append(amount)
        return f"refund {len(refunds)}"

    def delegates(request):
        last = request["messages"][-1]
        if last["content"] != "Delegate":
            return answer(request)
        return calls(uuid.uuid4().hex, tool="clerk", task=next(wordings))

    async def talk(opened, *tries):
        async def clerk(task: str) -> str:
            """Asks the clerk."""
            return await ask_afresh(helper)

        async def step(name):
            heard[name] = await ask_afresh(desks[name], "Delegate")
            if name == failing:
                raise RuntimeError("it broke")
            return "done"

        helper, desks = (
            Helpdesk(refund).bot,
            {name: Helpdesk(clerk, name=name).bot for name in ("ann", "bob")},
        )
        root, go = in_two_steps(partial(step, "ann"), partial(step, "bob"))
        with opened(root, helper, log=log):
            for task, failing in tries:
                with pytest.raises(RuntimeError, match="it broke") if failing else nullcontext():
                    await go(task)

    wordings = chain(["Pay"] * failures.count("ann"), repeat("Pay back" if is_reworded else "Pay"))
    model.answer, refunds, heard = delegates, [], {}
    tries = list(zip_longest(["Go"], [*failures, None]))
    for one in tries:
        finish(talk(partial(lamport.attach, resume=True), one))
    assert (refunds, heard["ann"][-8:], heard["bob"][-8:]) == ([5, 5], "refund 1", "refund 2")
    assert lamport.check(log).ok
    finish(talk(lamport.replay, *tries))
    assert refunds == [5, 5]


def test_equal_calls_keep_their_own_results_over_two_crashes(model, log):
    def refund(amount: int) -> str:
        """Refunds."""
        refunds.append(amount)
        return f"refund {len(refunds)}"

    def delegates(request):
        if request["messages"][-1]["content"] != "Delegate":
            return answer(request)
        return calls(uuid.uuid4().hex, tool="clerk", order=orders.pop(0))

    async def talk(task, count):
        async def clerk(order: str) -> str:
            """Asks the clerk."""
            return await ask_afresh(helper)

        async def step():
            heard[:] = [(await ask_afresh(desk, "Delegate"))[-8:] for _ in range(count)]
            return "done"

        helper, desk, orders[:] = Helpdesk(refund).bot, Helpdesk(clerk, name="desk").bot, "ABC"
        root, go = in_two_steps(step, partial(asyncio.sleep, 0, "done"))
        with lamport.attach(root, helper, log=log, resume=True) as run:
            for call in run.interrupted_calls:
                run.allow_rerun(call)
            await go(task)

    model.answer, refunds, orders, heard = delegates, [], [], []
    for task in ("Go", None):
        finish(talk(task, 2))
        cut_after(log, "model", -2)  # the helper is wording its answer about B
    finish(talk(None, 3))
    assert heard == ["refund 1", "refund 2", "refund 3"]
