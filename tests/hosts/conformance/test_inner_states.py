"""A team or an agent that saves its own state, within a step of another that a crash cuts off."""

from contextlib import nullcontext
from functools import partial

import pytest
from support.any_host import CONVERSABLE, FRAMEWORK
from support.messages import calls
from support.refunds import cut_after, finish

import autogen_lamport as lamport

if CONVERSABLE:
    pytest.skip("a ConversableAgent has histories, and no saved state", allow_module_level=True)

from autogen_agentchat.teams import RoundRobinGroupChat
from support.drivers import agentchat
from support.teams import Custom

if FRAMEWORK:
    from agent_framework import WorkflowBuilder, WorkflowContext, executor

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:pay was interrupted")


class Office:
    """An executor or a custom agent passes each task on. The model pays another amount each time."""

    def __init__(self, model, log, is_alone):
        def answer(asked):
            last, number = asked["messages"][-1], len(model.bodies)
            return (
                last["content"] if last["role"] == "tool" else calls(f"c{number}", tool="pay", amount=number)
            )

        self.paid, self.asked, self._model, self._log, self._is_alone = [], [], model, log, is_alone
        model.answer = answer

    def build(self):
        def pay(amount: int) -> str:
            """Pays."""
            self.paid.append(amount)
            return "paid"

        inner = self.inner = agentchat.Helpdesk(pay, name="inner", alone=self._is_alone)
        if FRAMEWORK:

            async def ask(text: str, ctx: WorkflowContext[str, str]) -> None:
                await ctx.yield_output(await inner.say(text))

            outer = WorkflowBuilder(start_executor=executor(ask), name="office").build()
            return (outer, *inner.everyone), lambda task: outer.run(*filter(None, [task]))
        clerk = Custom("clerk", lambda messages: inner.say(messages[-1].content))
        outer = RoundRobinGroupChat([clerk], name="office", max_turns=1)
        return (outer, *inner.everyone), lambda task: outer.run(task=task)

    def open(self, roots):
        def approver(call):
            self.asked.append(call.arguments["amount"])
            return True

        return lamport.attach(*roots, log=self._log, resume=True, approve="pay", approver=approver)

    def request(self, task=None):
        roots, go = self.build()
        with self.open(roots):
            finish(go(task))

    def last_tasks(self):
        messages = self._model.requests[-1]["messages"]
        return [message["content"] for message in messages if message["role"] == "user"]


@pytest.fixture(params=["team", "agent"])
def office(request, model, log):
    return Office(model, log, request.param == "agent")


def crash_before_the_step_is_saved(log):
    cut_after(log, "chat_end", -2)


@pytest.mark.parametrize("earlier", [[], ["One"]])
def test_a_waiting_call_is_the_one_that_runs_and_the_task_is_given_once(office, log, earlier):
    for task in (*earlier, "Two"):
        office.request(task)
    cut_after(log, "approval_request", -1)
    waiting = office.paid.pop()
    office.request()
    assert (office.paid[len(earlier) :], office.last_tasks()) == ([waiting], [*earlier, "Two"])
    office.request("Three")
    assert office.last_tasks() == [*earlier, "Two", "Three"]
    assert lamport.check(log).ok


@pytest.mark.parametrize("second_crash", [None, "resume", "chat_start", "model", "result"])
def test_a_finished_call_is_neither_asked_for_nor_run_again(office, log, second_crash):
    office.request("One")
    office.request("Two")
    crash_before_the_step_is_saved(log)
    office.request()
    if second_crash:
        cut_after(log, second_crash, -1)
        office.request()
    assert office.paid == office.asked == [1, 3]
    office.request("Three")
    assert office.last_tasks() == ["One", "Two", "Three"]


def test_after_a_new_task_it_keeps_what_it_has_done(office, log):
    office.request("One")
    crash_before_the_step_is_saved(log)
    office.request("Two")
    crash_before_the_step_is_saved(log)
    office.request()
    office.request("Three")
    assert (office.last_tasks(), office.paid) == (["One", "Two", "Three"], [1, 3, 5])


def test_so_it_does_if_the_program_runs_it_first(office, log):
    office.request("One")
    crash_before_the_step_is_saved(log)
    with office.open(office.build()[0]):
        finish(office.inner.say("Two"))
    assert office.last_tasks() == ["One", "Two"]


def test_a_turn_that_ended_well_stays_though_its_runner_had_no_change_to_save(office, log):
    for task in ("One", "Two", None, None):
        office.build()
        clerk = Custom("clerk", lambda given: office.inner.say(given[-1].content if given else "More"))
        with office.open([clerk, office.inner.root]):
            finish(clerk.run(task=task))
    assert office.last_tasks() == ["One", "Two", "More", "More"]


def test_nor_is_its_task_given_again_when_a_later_turn_has_failed(office, model):
    answer = model.answer
    model.answer = lambda asked: 500 if len(model.bodies) == 5 else answer(asked)
    for task in ("One", "Two", None, None):
        office.build()
        clerk = Custom("clerk", lambda given: office.inner.say(given[-1].content if given else "More"))
        fails = (
            pytest.raises(Exception, match="the model failed") if len(model.bodies) == 4 else nullcontext()
        )
        with office.open([clerk, office.inner.root]), fails:
            finish(clerk.run(task=task))
    assert office.last_tasks() == ["One", "Two", "More"]


def test_the_whole_log_replays(office, model, log):
    office.request("One")
    office.request("Two")
    crash_before_the_step_is_saved(log)
    office.request()
    office.request("Three")

    async def again():
        roots, go = office.build()
        with lamport.replay(*roots, log=log) as run:
            for task in ("One", "Two", None, "Three"):
                await go(task)
        return run

    requests = len(model.bodies)
    assert (finish(again()).check().ok, len(model.bodies)) == (True, requests)


def test_a_team_that_failed_and_is_reset_for_each_turn_replays(model, log):
    async def talk(opened, *tasks):
        async def ask(messages):
            await inner.root.reset()
            return await inner.say(messages[-1].content)

        inner, said = agentchat.Helpdesk(name="inner"), None
        with opened(clerk := Custom("clerk", ask), inner.root, log=log):
            for task in tasks:
                try:
                    said = (await clerk.run(task=task)).messages[-1].content
                except RuntimeError as error:
                    assert "the model failed" in str(error)
        return said

    model.script(500, "Done")
    assert [finish(talk(partial(lamport.attach, resume=True), task)) for task in ("One", None)] == [
        None,
        "Done",
    ]
    assert finish(talk(lamport.replay, "One", None)) == "Done"
