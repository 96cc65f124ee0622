"""Requests and repairs, with AgentChat's own contexts, clients and states."""

import asyncio
import json

import openai
import pytest
from autogen_agentchat.base import TaskResult
from autogen_agentchat.messages import HandoffMessage, TextMessage, ToolCallExecutionEvent
from autogen_core import FunctionCall, Image
from autogen_core.model_context import (
    BufferedChatCompletionContext,
    ChatCompletionContext,
    HeadAndTailChatCompletionContext,
)
from autogen_core.models import (
    AssistantMessage,
    FunctionExecutionResult,
    FunctionExecutionResultMessage,
    UserMessage,
)
from autogen_ext.models.openai import AzureOpenAIChatCompletionClient
from PIL.Image import new as new_image
from support.any_host import Cancelled, ask, bot, new_client
from support.logs import assert_clean, codes, command
from support.messages import calls
from support.teams import assistant, round_robin

import autogen_lamport as lamport

USER = UserMessage(content="Add.", source="user")


def add(a: int, b: int) -> str:
    """Adds."""
    return str(a + b)


def exchange(call_id):
    return [
        AssistantMessage(content=[FunctionCall(call_id, "{}", "add")], source="bot"),
        FunctionExecutionResultMessage(
            content=[FunctionExecutionResult(call_id=call_id, content="3", name="add")]
        ),
    ]


@pytest.mark.parametrize("size", range(1, 6))
@pytest.mark.parametrize(
    "context", [BufferedChatCompletionContext, lambda size: HeadAndTailChatCompletionContext(size, size)]
)
@pytest.mark.parametrize("repair", [False, True])
def test_there_is_a_finding_just_where_the_provider_refuses(model, context, size, repair):
    model.answer = lambda request: calls(f"c{len(model.bodies)}") if len(model.bodies) % 3 else "fine"
    made, refused = assistant("bot", tools=[add], max_tool_iterations=3, model_context=context(size)), False
    with lamport.attach(made, repair=repair) as run:
        for _ in range(4):
            try:
                ask(made, "Add.")
            except openai.BadRequestError:
                refused = True
    assert bool(run.findings) == refused <= (not repair)
    assert all("The stored history is sound" in found.message for found in run.findings)


def test_a_streamed_request_is_repaired(model):
    model.script(calls("c1"), "fine")
    with lamport.attach((made := Cancelled(model_client_stream=True)).agent, repair=True):
        made.cancel()
        assert made.say("Well?") == "fine"


def test_a_repaired_state_loads_into_its_team(model, tmp_path):
    def team():
        return round_robin(assistant("planner", tools=[add]), assistant("critic"))

    async def saved():
        await (first := team()).run(task="Add.")
        return json.loads(json.dumps(await first.save_state(), default=str))

    async def go_on(state):
        await (second := team()).load_state(state)
        return (await second.run(task="More.")).messages[-1].content

    model.answer = lambda request: calls("c1") if len(model.bodies) == 1 else "fine"
    state = asyncio.run(saved())
    del state["agent_states"]["RoundRobinGroupChatManager"]["message_thread"][2]
    del state["agent_states"]["planner"]["agent_state"]["llm_context"]["messages"][2]
    with pytest.raises(RuntimeError, match="400"):
        asyncio.run(go_on(state))
    (tmp_path / "state").write_text(json.dumps(state))
    assert codes(lamport.check("state")) == ["unanswered-tool-call"] * 2
    assert command("repair", "state", "-o", "out").stdout.endswith("2 changes\n")
    fixed = lamport.repair(state)
    assert json.loads((tmp_path / "out").read_text()) == fixed.history
    assert fixed.messages == fixed.history["agent_states"]["RoundRobinGroupChatManager"]["message_thread"]
    assert asyncio.run(go_on(fixed.history)) == "fine"


def test_the_context_that_a_handoff_brings_is_repaired_too(tmp_path):
    context = [exchange("a")[0]]
    handoff = HandoffMessage(source="a", target="b", content="Yours.", context=context).dump()
    orphan = ToolCallExecutionEvent(source="a", content=exchange("b")[1].content).dump()
    lines = [json.dumps(each, default=str) for each in (orphan, orphan, handoff)]
    (tmp_path / "h").write_text("\n".join(lines))
    assert 'message 1 of "handoff-3" has no result' in str(lamport.check("h"))
    assert command("repair", "h", "-o", "out").stdout.endswith("3 changes\n")
    fixed = HandoffMessage.load(json.loads((tmp_path / "out").read_text().splitlines()[-1]))
    assert [type(each) for each in fixed.context] == [AssistantMessage, FunctionExecutionResultMessage]
    assert lamport.check("out", strict=True).ok


def test_a_context_with_a_store_of_its_own_is_not_called_sound(model):
    class Elsewhere(ChatCompletionContext):
        async def add_message(self, message):
            pass

        async def get_messages(self):
            return [USER, exchange("a")[0], USER]

    made = assistant("bot", model_context=Elsewhere())
    with lamport.attach(made) as run, pytest.raises(openai.BadRequestError):
        ask(made, "Add.")
    assert "The log does not show" in run.findings[0].message


def test_objects_come_back_as_objects(model):
    picture = UserMessage(content=[Image.from_pil(new_image("RGB", (1, 1)))], source="user")
    fixed = lamport.repair([exchange("a")[1], picture, exchange("b")[0]]).messages
    kinds = [UserMessage, UserMessage, AssistantMessage, FunctionExecutionResultMessage]
    assert list(map(type, fixed)) == kinds
    assert asyncio.run(new_client().create(fixed)).content == "reply 1"
    model.script(calls("c1"))
    whole = asyncio.run(assistant("bot", tools=[add]).run(task="Add."))
    task, call, _, summary = whole.messages
    assert lamport.repair(whole) == lamport.Repaired(whole, whole.messages, [])
    result = lamport.repair(TaskResult(messages=[task, call, summary], stop_reason="why")).history
    assert (result.stop_reason, type(result.messages[0]), type(result.messages[2])) == (
        "why",
        TextMessage,
        ToolCallExecutionEvent,
    )


@pytest.mark.parametrize("repair", [False, True])
def test_a_providers_own_rule_holds_only_for_its_client(model_server, repair):
    azure = AzureOpenAIChatCompletionClient(
        model="gpt-4o-2024-08-06", api_key="x", api_version="1", azure_endpoint=model_server.base_url
    )
    for client, is_known in ((new_client(model_server.base_url), False), (azure, True)):
        with lamport.attach(bot(client=client), repair=repair) as run:
            asyncio.run(client.create([USER, *exchange("x" * 41)]))
        assert_clean(run, warnings=["provider-rule"] * (is_known and not repair))
        assert ("x" * 41 in str(model_server.requests[-1])) != (is_known and repair)
