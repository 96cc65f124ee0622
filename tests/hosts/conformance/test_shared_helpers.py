"""Two steps of one team or workflow run the same agent, whose model makes the same call in each."""

from contextlib import nullcontext
from functools import partial

import pytest
from support.any_host import CONVERSABLE, FRAMEWORK, Helpdesk
from support.refunds import answer, finish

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

    async def ask_afresh(helper):
        return (await helper.run("Refund 5")).text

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

    async def ask_afresh(helper):
        await helper.on_reset(None)
        return (await helper.run(task="Refund 5")).messages[-1].content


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
