"""What a stop makes of a call that the host would put to the program, and of an agent that is a tool."""

import asyncio
import time

import pytest
from agent_framework import Agent, Content, FunctionTool, agent_middleware, tool
from agent_framework.openai import OpenAIChatClient, OpenAIChatCompletionClient
from agent_framework.orchestrations import ConcurrentBuilder
from support.drivers.agent_framework import expert, in_a_row, last_said, new_client
from support.logs import assert_clean, events
from support.messages import calls
from support.model import API_KEY, BASE_URL
from support.refunds import until
from support.workflows import finish

import autogen_lamport as lamport

CLIENTS = pytest.mark.parametrize("kind", [OpenAIChatCompletionClient, OpenAIChatClient])


def never(amount: int) -> str:
    """Must not run."""
    raise AssertionError("it ran")


TOOLS = {
    "approval": lambda: tool(never, name="refund", approval_mode="always_require"),
    "declaration": lambda: FunctionTool(name="refund", input_model={"type": "object", "properties": {}}),
}


def agent(kind, name, *tools):
    return Agent(kind(model="gpt-4o", base_url=BASE_URL, api_key=API_KEY), name=name, tools=list(tools))


def talking_to(root, stream):
    options = {"session": root.create_session(session_id="s")} if isinstance(root, Agent) else {}

    async def say(text):
        given = root.run(text, stream=stream, **options)
        return await (given.get_final_response() if stream else given)

    return lambda text: finish(say(text))


@CLIENTS
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("holder", [lambda it: it, in_a_row], ids=["alone", "workflow"])
@pytest.mark.parametrize("asks_for", TOOLS)
def test_nobody_is_asked_after_a_stop_and_the_next_task_is_accepted(
    model, log, kind, asks_for, holder, stream
):
    def talk(begin):
        root = holder(agent(kind, "clerk", TOOLS[asks_for](), tool(never)))
        say = talking_to(root, stream)
        with begin(root, log=log) as run:
            runs.append(run)
            first = say("Refund")
            assert not (
                first.user_input_requests if isinstance(root, Agent) else first.get_request_info_events()
            )
            run.clear_stop()
            second = say("Never mind")
        return second.text if isinstance(root, Agent) else last_said(second)

    def answer(request):
        if len(model.bodies) > 1:
            return "Fine"
        runs[0].stop()
        both = calls("c1", tool="refund", amount=40)["tool_calls"] + calls("c2", tool="never")["tool_calls"]
        return {"content": None, "tool_calls": both}

    model.serve_responses()
    model.answer, runs = answer, []
    assert talk(lamport.attach) == "Fine"
    results = [one["content"] for one in model.requests[-1]["messages"] if one["role"] == "tool"]
    assert results == ["cancelled: the run was stopped"] * 2
    assert events(log, "chat_end")[0].details["cause"] == "stop"
    assert_clean(runs[0])
    assert (talk(lamport.replay), len(model.bodies)) == ("Fine", 2)


@CLIENTS
@pytest.mark.parametrize("cancel", [False, True])
def test_the_caller_of_a_stopped_agent_is_told_of_the_stop(model, log, kind, cancel):
    def talk(begin):
        boss = agent(kind, "boss", agent(kind, "clerk", tool(never)).as_tool())
        say = talking_to(boss, False)
        with begin(boss, log=log) as run:
            runs.append(run)
            say("Ask the clerk")
            run.clear_stop()
            return say("What happened?").text

    def answer(request):
        if len(model.bodies) == 2:
            runs[0].stop(cancel=cancel)
        made = [
            calls("c1", tool="clerk", task="Refund"),
            calls("c2", tool="never", amount=1),
            "It was stopped",
        ]
        return made[len(model.bodies) - 1]

    model.serve_responses()
    model.answer, runs = answer, []
    assert talk(lamport.attach) == "It was stopped"
    (result,) = (one["content"] for one in model.requests[-1]["messages"] if one["role"] == "tool")
    assert result == "cancelled: the run was stopped while this ran. It may have taken effect."
    assert_clean(runs[0])
    assert (talk(lamport.replay), len(model.bodies)) == ("It was stopped", 3)


@pytest.mark.parametrize("is_kept", [False, True])
def test_a_timeout_in_its_tool_leaves_a_call_open_only_in_a_session_that_lasts(model, log, is_kept):
    async def hang() -> str:
        """Hangs."""
        chat.cancel()
        return await asyncio.sleep(30)

    async def talk():
        nonlocal chat
        await asyncio.wait([chat := asyncio.ensure_future(boss.run("Ask the clerk", session=session))])

    model.serve_responses()
    model.script(calls("c1", tool="clerk", task="Hang"), calls("c2", tool="hang"))
    clerk = agent(OpenAIChatCompletionClient if is_kept else OpenAIChatClient, "clerk", hang)
    clerk.require_per_service_call_history_persistence = is_kept
    boss = agent(OpenAIChatCompletionClient, "boss", clerk.as_tool(propagate_session=is_kept))
    session, chat = boss.create_session(), None
    with lamport.attach(boss, log=log):
        finish(talk())
    assert chat.cancelled()
    for checked in (log, session) if is_kept else (log,):
        assert [finding.code for finding in lamport.check(checked).findings] == [
            "unanswered-tool-call"
        ] * is_kept


@pytest.mark.parametrize("holder", [lambda it: it, lambda it: in_a_row(it).as_agent(it.name)])
@pytest.mark.parametrize("names", [["one", "two"], ["one", "with a tool"]])
def test_parallel_turns_that_a_stop_cut_may_end_in_another_order_in_a_replay(
    model_server, log, names, holder
):
    @agent_middleware
    async def ends_later(context, call_next):
        try:
            await call_next()
        finally:
            await asyncio.sleep(0.2)

    async def stop_them():
        """Stops."""
        await until(lambda: len(model_server.bodies) == 2)
        runs[0].stop(cancel=True)

    async def talk(begin, slow):
        agents = [expert(name, stop_them, client=new_client(model_server.base_url)) for name in names]
        agents[slow].middleware = [ends_later]
        with begin(
            workflow := ConcurrentBuilder(participants=list(map(holder, agents))).build(), log=log
        ) as run:
            runs.append(run)
            stops = [stop_them()] if begin is lamport.attach and "two" in names else []
            await asyncio.gather(workflow.run("Go"), *stops)

    def answer(request):
        return (
            calls("c1", tool="stop_them") if "a tool" in str(request["messages"]) else time.sleep(1) or "Late"
        )

    model_server.answer = answer
    for slow in (0, 1):
        runs, model_server.bodies[:] = [], []
        log.unlink(missing_ok=True)
        finish(talk(lamport.attach, slow))
        finish(talk(lamport.replay, 1 - slow))
        assert (len(model_server.bodies), runs[1].stopped) == (2, runs[0].stopped)


@pytest.mark.parametrize("cancel", [False, True])
def test_a_tool_that_waited_for_the_programs_result_of_another_keeps_its_own(model, log, cancel):
    def look() -> str:
        """Looks."""
        looks.append(run.stop(cancel=cancel))
        return "found"

    both = calls("c1", tool="refund")["tool_calls"] + calls("c2", tool="look")["tool_calls"]
    both = [one | {"function": one["function"] | {"arguments": "{}"}} for one in both]
    model.script({"content": None, "tool_calls": both}, "Done")
    workflow, looks = in_a_row(agent(OpenAIChatCompletionClient, "clerk", TOOLS["declaration"](), look)), []
    with lamport.attach(workflow, log=log) as run:
        (asked,) = finish(workflow.run("Refund")).get_request_info_events()
        finish(workflow.run(responses={asked.request_id: Content.from_function_result("c1", result="paid")}))
        run.clear_stop()
        assert last_said(finish(workflow.run())) == "Done"
    results = [one["content"] for one in model.requests[-1]["messages"] if one["role"] == "tool"]
    assert (results, len(looks)) == (["paid", "found"], 1)
