"""Healthy programs that leave names to the host, keep their own types, or wrap their tools."""

import asyncio
import datetime
import uuid
import warnings
from typing import Any, Literal, Never

import pytest
from agent_framework import (
    Agent,
    AgentSession,
    ContextProvider,
    Executor,
    WorkflowBuilder,
    WorkflowContext,
    function_middleware,
    handler,
    response_handler,
    workflow,
)
from agent_framework.orchestrations import GroupChatBuilder, SequentialBuilder
from pydantic import BaseModel
from support.drivers.agent_framework import expert, in_a_row, shared_client
from support.logs import events
from support.messages import calls
from support.workflows import finish

import autogen_lamport as lamport
from autogen_lamport.patterns import delegate, reflect


class Customer(BaseModel):
    name: str


@pytest.mark.parametrize(
    ("asked", "given", "taken"),
    [(str, "y", "y"), (Literal["y"], "y", "y"), (Customer, {"name": "Ann"}, Customer(name="Ann"))],
)
def test_a_resumed_request_may_ask_for_less_than_its_handler_takes(log, asked, given, taken):
    class Desk(Executor):
        @handler
        async def ask(self, task: str, ctx: WorkflowContext) -> None:
            await ctx.request_info("Well?", asked, request_id="q")

        @response_handler
        async def take(self, question: str, answer: object, ctx: WorkflowContext[Never, Any]) -> None:
            await ctx.yield_output(answer)

    for arguments in ({"message": "Go"}, {"responses": {"q": given}}):
        with lamport.attach(
            root := WorkflowBuilder(start_executor=Desk("desk")).build(), log=log, resume=True
        ):
            result = finish(root.run(**arguments))
    assert result.get_outputs() == [taken]


def nameless(job="Help."):
    return Agent(shared_client(), job)


@pytest.mark.parametrize(
    "build",
    [
        lambda: in_a_row(WorkflowBuilder(start_executor=expert("a")).build().as_agent()),
        lambda: SequentialBuilder(participants=[nameless()]).with_request_info().build(),
        lambda: GroupChatBuilder(
            participants=[expert("a")], orchestrator_agent=nameless(), max_rounds=1
        ).build(),
    ],
    ids=["workflow", "reviewed", "chair"],
)
def test_the_hosts_random_names_reach_no_log(model, log, build):
    model.answer = lambda request: (
        '{"terminate": false, "reason": "", "next_speaker": "a", "final_message": null}'
    )
    for opened in (lamport.attach, lamport.replay):
        with opened(root := build(), log=log):
            finish(root.run("Go"))
    assert not [event.agent for event in events(log, "receive") if event.agent.count("-") > 1]


def test_a_nameless_agent_has_a_clock_and_takes_part_in_a_pattern(model):
    with lamport.attach(agent := nameless()) as run:
        assert reflect(run, "Write", author=agent, verify=lambda draft: []).best == "reply 1"
        assert run.clock(agent) == run.clock("agent") > 0


@pytest.mark.filterwarnings("ignore:.*experimental")
def test_a_functional_workflow_takes_one_question_at_a_time(model):
    @workflow
    async def pipe(task) -> str:
        await asyncio.sleep(0.01)
        return "done"

    task = '{{"id": "{0}", "task": "{0}", "needs": "x", "dependencies": []}}'.format
    model.answer = lambda request: f'{{"tasks": [{task("a")}, {task("b")}]}}'
    with lamport.attach() as run:
        assert delegate(run, "Do", lead=expert("lead"), workers={pipe.build().as_agent(): ["x"]}).errors == []


def test_a_providers_own_types_are_saved_without_a_warning(model, log):
    class Keeper(ContextProvider):
        async def before_run(self, *, state, **_):
            found.append(dict(state))
            state |= kept

    found, kept = [], {"who": Customer(name="Ann"), "day": datetime.date(2026, 1, 1), "tags": {"a"}}
    for _ in range(2):
        agent = Agent(shared_client(), name="bot", context_providers=[Keeper("keeper")])
        with warnings.catch_warnings(record=True) as caught, lamport.attach(agent, log=log, resume=True):
            warnings.simplefilter("always")
            finish(agent.run("Hi", session=AgentSession(session_id="ann")))
        assert [one for one in caught if one.category is not ResourceWarning] == []
    assert found == [{}, kept]


@pytest.mark.parametrize("stops", [False, True])
def test_parallel_calls_replay_in_whatever_order_a_middleware_lets_them_through(model, log, stops):
    def talk(opened, late):
        @function_middleware
        async def look_up(context, call_next):
            await asyncio.sleep(0.05 * (context.metadata["call_id"] == late))
            await call_next()

        async def add(a: int, b: int) -> str:
            """Adds."""
            return str(run.stop() if stops else uuid.uuid4())

        with opened(
            agent := Agent(shared_client(), name="bot", tools=[add], middleware=[look_up]), log=log
        ) as run:
            return finish(agent.run("Add")).text

    model.script(calls("c1", "c2"), "Done")
    assert talk(lamport.attach, "c1") == talk(lamport.replay, "c2") == ("" if stops else "Done")
    assert events(log, "tool")[0].details["call_id"] == "c2"


def test_a_key_like_the_logs_own_hides_no_list_beside_it(model, log):
    kept = {"$list": "todo", "items": [{"buy": "milk"}]}
    for state in (kept, {}):
        (session := AgentSession(session_id="ann")).state |= {"notes": state} if state else {}
        with lamport.attach(agent := expert("bot"), log=log, resume=True):
            finish(agent.run("Hi", session=session))
    assert session.state["notes"] == kept
