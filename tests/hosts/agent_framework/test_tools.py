"""Tools that raise, and tools that no agent runs."""

import asyncio
from contextlib import nullcontext

import pytest
from agent_framework import (
    AgentSession,
    Content,
    FunctionTool,
    MCPStdioTool,
    Message,
    MiddlewareTermination,
    UserInputRequiredException,
    function_middleware,
)
from support.drivers.agent_framework import expert, in_a_row, last_said, new_client
from support.logs import events
from support.messages import calls
from support.refunds import cut_after
from support.workflows import finish

import autogen_lamport as lamport


@pytest.fixture(autouse=True)
def _calls_its_tool(model):
    def answer(asked):
        last = asked["messages"][-1]
        return last["content"] if last["role"] == "tool" else calls(f"c{len(model.bodies)}")

    model.answer = answer


def adder(*outcomes):
    """Its tool gives or raises these in turn."""

    def add(a: int, b: int) -> str:
        """Adds."""
        if isinstance(outcome := left.pop(0), Exception):
            raise outcome
        return outcome

    left = list(outcomes)
    return expert("bot", add, client=new_client())


def as_a_workflow(agent):
    workflow = in_a_row(agent)
    return workflow, lambda task: last_said(finish(workflow.run(task)))


def alone(agent):
    return agent, lambda task: finish(agent.run(task, session=AgentSession(session_id="ann"))).text


@pytest.mark.parametrize("setup", [alone, as_a_workflow])
def test_one_that_raised_runs_again_for_a_later_task(log, setup):
    for outcome, told in ((TimeoutError("later"), "Exception: later"), ("3", "3")):
        root, ask = setup(adder(outcome))
        with lamport.attach(root, log=log, resume=True) as run:
            assert run.interrupted_calls == []
            assert ask("Add").endswith(told)


@pytest.mark.parametrize("setup", [alone, as_a_workflow])
def test_its_error_stands_in_for_it_after_a_crash(log, setup):
    root, ask = setup(adder(TimeoutError("later")))
    with lamport.attach(root, log=log):
        told = ask("Add")
    cut_after(log, "result", 2)
    root, ask = setup(adder("It ran again"))
    with lamport.attach(root, log=log, resume=True) as run:
        assert (run.interrupted_calls, ask(None)) == ([], told)


@function_middleware
async def passes_on(context, call_next):
    await call_next()


@pytest.mark.parametrize("holder", [None, "agent", "client", "run"])
def test_a_tool_ends_the_loop_only_where_it_would_without_the_plugin(model, log, holder):
    def requests(opened):
        agent, before = adder(MiddlewareTermination("enough")), len(model.bodies)
        agent.middleware = [passes_on] if holder == "agent" else []
        agent.client.function_middleware = [passes_on] if holder == "client" else []
        with opened(agent):
            said = finish(agent.run("Add", middleware=[passes_on] if holder == "run" else None)).text
        return said, len(model.bodies) - before

    bare = requests(nullcontext)
    assert bare[1] == (1 if holder else 2)
    assert requests(lambda agent: lamport.attach(agent, log=log)) == bare
    if not holder:
        assert requests(lambda agent: lamport.replay(agent, log=log)) == (bare[0], 0)


def test_a_request_for_consent_is_replayed(log):
    consent = Content.from_oauth_consent_request("http://127.0.0.1:9/consent")
    with lamport.attach(agent := adder(UserInputRequiredException([consent])), log=log):
        finish(agent.run("Add"))
    with lamport.replay(agent := adder(), log=log):
        (request,) = finish(agent.run("Add")).user_input_requests
    assert request.consent_link == consent.consent_link


@pytest.mark.parametrize("approved", [False, True])
def test_one_that_a_client_runs_for_the_program_is_guarded_and_replayed(log, approved):
    def ask(agent):
        options = {"tools": agent.default_options["tools"]}
        return finish(agent.client.get_response([Message("user", ["Add"])], options=options)).text

    with lamport.attach(agent := adder("It ran"), log=log, approve="add", approver=lambda call: approved):
        said = ask(agent)
    assert (said == "It ran", len(events(log, "approval_request"))) == (approved, 1)
    with lamport.replay(agent := adder("It ran again"), log=log):
        assert ask(agent) == said


@pytest.mark.parametrize("is_saved_early", [False, True])
def test_a_cancelled_call_is_reported_only_if_a_history_keeps_it(log, is_saved_early):
    async def add(a: int, b: int) -> str:
        """Adds."""
        chat.cancel()
        await asyncio.sleep(30)

    async def talk():
        nonlocal chat
        await asyncio.wait([chat := asyncio.ensure_future(agent.run("Add", session=session))])

    agent, chat, session = expert("bot", add), None, AgentSession()
    agent.require_per_service_call_history_persistence = is_saved_early
    with lamport.attach(agent, log=log):
        finish(talk())
    found = [finding.code for finding in lamport.check(log).findings]
    assert (found, "function_call" in str(session.to_dict())) == (
        ["unanswered-tool-call"] * is_saved_early,
        is_saved_early,
    )


def test_the_secrets_of_an_mcp_server_are_hidden(model, log):
    token = "an ordinary looking token"
    env = {"SERVICE_TOKEN": token, "PWD": "/home/ann/projects", "BUILD": "0123456789abcdef0123"}
    server = MCPStdioTool(name="files", command="never-started", env=env)
    with lamport.attach(expert("bot", server), log=log) as run:
        run.note("bot", "seen", " ".join(env.values()))
    assert "[secret] /home/ann/projects 0123456789abcdef0123" in log.read_text()


def test_a_redacted_stream_that_asks_the_program_for_a_result_replays(log):
    async def asked(begin):
        agent = expert("bot", FunctionTool(name="add", input_model={"type": "object", "properties": {}}))
        with begin(agent, log=log, redact=lambda text: text):
            response = await agent.run("Add", stream=True).get_final_response()
        return [(one.name, one.arguments) for one in response.user_input_requests]

    assert len(recorded := finish(asked(lamport.attach))) == 1
    assert finish(asked(lamport.replay)) == recorded


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("is_approved", [True, False])
def test_the_calls_that_waited_with_one_for_the_hosts_approval_are_in_the_messages(
    model, log, is_approved, stream
):
    async def talk(opened):
        pay = FunctionTool(name="pay", func=lambda: "paid", approval_mode="always_require")
        agent = expert("bot", pay, FunctionTool(name="look", func=lambda: "sunny"))
        session = agent.create_session()
        with opened(agent, log=log):
            (asked,) = (await agent.run("Go", session=session)).user_input_requests
            decision = Message("user", [asked.to_function_approval_response(is_approved)])
            given = agent.run(decision, session=session, stream=stream)
            await (given.get_final_response() if stream else given)

    both = [
        {"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}}
        for name in ("pay", "look")
    ]
    model.script({"content": None, "tool_calls": both}, "Done")
    finish(talk(lamport.attach))
    *_, made, answered, _ = lamport.read(log).messages()
    assert {call["id"] for call in made["tool_calls"]} == {"pay", "look"}
    results = {one["tool_call_id"]: one["content"] for one in answered["tool_responses"]}
    assert (results["look"], results["pay"] == "paid") == ("sunny", is_approved)
    assert not lamport.check(log).findings
    finish(talk(lamport.replay))
