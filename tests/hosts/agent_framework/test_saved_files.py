"""What the real Agent Framework saves is read, and what is repaired it takes back."""

import asyncio
import json
from pathlib import Path

import pytest
from support.logs import codes
from support.messages import calls
from support.model import API_KEY, pairing_fault

import autogen_lamport as lamport

framework = pytest.importorskip("agent_framework")


def agent_on(server, name="clerk", **options):
    from agent_framework.openai import OpenAIChatCompletionClient

    client = OpenAIChatCompletionClient(model="gpt-4o", base_url=server.base_url, api_key=API_KEY)
    return framework.Agent(
        client=client, name=name, require_per_service_call_history_persistence=True, **options
    )


def calling(*names):
    made = calls(*(f"call_{name}" for name in names))
    for call, name in zip(made["tool_calls"], names, strict=True):
        call["function"] = {"name": name, "arguments": "{}"}
    return made


def tool(name, **options):
    return framework.tool(lambda: "done", name=name, description=name, **options)


async def cancelled_in_a_tool(server):
    began = asyncio.Event()

    async def pay() -> None:
        began.set()
        await asyncio.Event().wait()

    agent = agent_on(server, tools=[pay])
    session = agent.create_session()
    server.script(calling("pay"), "Sorry")
    task = asyncio.ensure_future(agent.run("Pay it", session=session))
    await asyncio.wait_for(began.wait(), 30)
    task.cancel()
    await asyncio.wait([task])
    return agent, session


@pytest.mark.parametrize("form", ["dict", "live", "messages", "store"])
def test_a_repaired_session_loads_and_its_next_request_is_paired(model_server, form):
    async def main():
        agent, session = await cancelled_in_a_tool(model_server)
        assert codes(lamport.check(session)) == ["unanswered-tool-call"]
        if form == "dict":
            fixed = framework.AgentSession.from_dict(lamport.repair(session.to_dict()).history)
        elif form == "live":
            fixed = lamport.repair(session).history
            assert codes(lamport.check(session)) == ["unanswered-tool-call"]
        elif form == "messages":
            fixed, state = session, session.state["in_memory"]
            first = state["messages"][0]
            state["messages"] = lamport.repair(state["messages"]).history
            assert state["messages"][0] is first
        else:
            await (store := framework.FileSessionStore("store")).set("key", session)
            (path,) = Path("store").iterdir()
            path.write_text(json.dumps(lamport.repair(path).history))
            fixed = await store.get("key")
        assert (await agent.run("Well?", session=fixed)).text == "Sorry"
        assert codes(lamport.check(fixed)) == []

    asyncio.run(main())
    sent = model_server.requests[-1]["messages"]
    assert (pairing_fault(sent), "outcome of this call is unknown" in sent[-2]["content"]) == (None, True)


@pytest.mark.parametrize("answer", [True, False, "Never mind"])
def test_its_own_approvals_give_no_finding(model_server, answer):
    async def main():
        agent = agent_on(model_server, tools=[tool("add"), tool("pay", approval_mode="always_require")])
        session = agent.create_session()
        model_server.script(calling("add", "pay"), "Fine")
        response = await agent.run("Pay it", session=session)
        for source in (session, response, response.messages):
            assert (codes(lamport.check(source)), lamport.repair(source).changes) == ([], [])
        decision = response.user_input_requests[0].to_function_approval_response(answer is True)
        said = answer if isinstance(answer, str) else framework.Message("user", [decision])
        await agent.run(said, session=session)
        assert codes(lamport.check(session)) == []

    asyncio.run(main())


def test_a_history_providers_file_is_read(model_server):
    agent = agent_on(
        model_server, tools=[tool("add")], context_providers=[framework.FileHistoryProvider("kept")]
    )
    model_server.script(calling("add"), "Fine")
    asyncio.run(agent.run("Add", session=agent.create_session()))
    (path,) = Path("kept").glob("*.jsonl")
    assert codes(lamport.check(path)) == []


def test_a_handoffs_checkpoints_have_no_fault(model_server):
    orchestrations = pytest.importorskip("agent_framework_orchestrations")
    agents = [agent_on(model_server, name) for name in ("triage", "billing")]
    builder = orchestrations.HandoffBuilder(
        participants=agents, checkpoint_storage=framework.FileCheckpointStorage("kept")
    )
    model_server.script(calling("handoff_to_billing"), "Paid")

    async def main():
        await builder.with_start_agent(agents[0]).build().run("Pay it")

    asyncio.run(main())
    paths = [path for path in Path("kept").glob("*.json") if "handoff_to_billing" in path.read_text()]
    assert {code for path in paths for code in codes(lamport.check(path))} == {"partly-read"}
