"""Healthy programs that leave names to the host, ask people, or wrap their tools."""

import asyncio
import uuid
from typing import Any, Literal, Never

import httpx
import pytest
from agent_framework import (
    Agent,
    AgentSession,
    BaseChatClient,
    ChatResponse,
    Executor,
    Message,
    WorkflowBuilder,
    WorkflowContext,
    chat_middleware,
    executor,
    function_middleware,
    handler,
    response_handler,
    workflow,
)
from agent_framework.orchestrations import GroupChatBuilder, SequentialBuilder
from pydantic import BaseModel
from support.drivers.agent_framework import expert, in_a_row, new_client, shared_client
from support.logs import events
from support.messages import calls
from support.refunds import until
from support.workflows import finish, responses_client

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


def test_an_executors_own_uuid_is_its_name(log):
    @executor(id=(own := str(uuid.uuid4())))
    async def keyed(task: str, ctx: WorkflowContext) -> None:
        """Does nothing."""

    with lamport.attach(root := WorkflowBuilder(start_executor=keyed).build(), log=log):
        finish(root.run("Go"))
    assert events(log, "receive")[0].agent == f"workflow/{own}"


@pytest.mark.parametrize(("stop_at", "buffers"), [(1, False), (3, True)])
def test_a_stop_that_prevents_only_a_middlewares_own_call_leaves_the_reply_whole(model, stop_at, buffers):
    @chat_middleware
    async def moderates(context, call_next):
        async def ask(response):
            await shared_client().get_response([Message("user", ["Is it fine?"])])

        context.stream_buffer_updates = buffers
        context.stream_result_hooks.append(ask)
        await call_next()

    def answer(request):
        if len(model.bodies) == stop_at:
            run.stop()
        return calls("c1") if len(model.bodies) == 1 else "Said"

    def add(a: int, b: int) -> str:
        """Adds."""
        return "3"

    model.answer, session = answer, AgentSession()
    model.serve_responses()
    with lamport.attach(agent := Agent(responses_client(), tools=[add], middleware=[moderates])) as run:
        finish(agent.run("Add", session=session, stream=True).get_final_response())
        run.clear_stop()
        assert finish(agent.run("Go on", session=session)).text == "Said"
    assert [said["role"] for said in model.requests[-1]["messages"]][:3] == ["user", "assistant", "tool"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_replayed_response_has_its_additional_properties(model, log, stream):
    async def ask(opened):
        with opened(agent := expert("bot"), log=log):
            given = agent.run("Hi", stream=stream)
            response = await (given.get_final_response() if stream else given)
        return sorted(response.additional_properties)

    keys = finish(ask(lamport.attach))
    assert ("system_fingerprint" in keys, finish(ask(lamport.replay))) == (True, keys)


def test_a_stop_replays_beside_a_member_that_had_only_been_told_of_the_task(model_server, log):
    async def talk(opened):
        writer = expert("writer", client=new_client(model_server.base_url))
        builder = GroupChatBuilder(
            participants=[writer, expert("critic")], selection_func=lambda state: "writer"
        )
        with opened(chat := builder.with_request_info(agents=["critic"]).build(), log=log) as run:
            running = asyncio.ensure_future(chat.run("Plan"))
            if opened is lamport.attach:
                await until(lambda: events(log, "chat_end"))
                run.stop(cancel=True)
            await running
        return run.stopped

    model_server.pause = 1
    assert finish(talk(lamport.attach)) == finish(talk(lamport.replay))


@pytest.mark.parametrize("closes_after", [0, 0.05])
def test_a_stopped_turn_is_not_taken_again_once_the_run_is_closed(model_server, log, closes_after):
    async def slow(text: str, ctx: WorkflowContext[Never, str]) -> None:
        await asyncio.sleep(0.3)

    async def start(text: str, ctx: WorkflowContext[str]) -> None:
        await ctx.send_message(text)

    async def main():
        first, writer = executor(start), expert("writer", client=new_client(model_server.base_url))
        chat = (
            WorkflowBuilder(start_executor=first).add_fan_out_edges(first, [writer, executor(slow)]).build()
        )
        with lamport.attach(chat, log=log) as run:
            running = asyncio.ensure_future(chat.run("Plan"))
            await until(lambda: model_server.bodies)
            run.stop(cancel=True)
            if closes_after:
                await asyncio.sleep(closes_after)
        await running

    model_server.pause = 0.5
    finish(main())
    assert len(model_server.bodies) == 1


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_background_response_that_is_still_queued_leaves_the_cost_known(model, log):
    queued = {"id": "r", "object": "response", "created_at": 0, "model": "gpt-4o", "status": "queued"}
    model.serve_responses().mock(
        side_effect=lambda request: httpx.Response(200, json=queued | {"output": []})
    )
    agent = Agent(responses_client(), name="bot")
    with lamport.attach(agent, log=log, prices={"gpt-4o": (1, 1)}, limits=lamport.Limits(cost=1)) as run:
        assert finish(agent.run("Hi", options={"background": True})).continuation_token
    assert run.usage.cost == 0


@pytest.mark.parametrize(
    ("counts", "cost"),
    [
        ({"input_token_count": 100, "output_token_count": 50}, 1.7),
        ({"input_token_count": 100, "output_token_count": 50, "cache_read_input_token_count": 750}, 0.95),
        ({}, None),
    ],
)
def test_what_a_client_of_ones_own_reports_only_in_the_total_is_counted(log, counts, cost):
    usage = counts | {"total_token_count": 900}

    class Thinker(BaseChatClient):
        model = "thinker"

        async def _inner_get_response(self, **_):
            return ChatResponse(messages=[Message("assistant", ["Hi"])], usage_details=usage)

    for opened in (lamport.attach, lamport.replay):
        with opened(agent := Agent(Thinker(), name="bot"), log=log, prices={"thinker": (1e3, 2e3)}) as run:
            assert finish(agent.run("Hi")).usage_details == usage
        assert (run.usage.tokens, run.usage.cost) == (900, cost)
