"""Anthropic's client keeps the tools of its last request, whoever's that was, and reflects with them."""

import asyncio
import json
import uuid
from pathlib import Path

import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_core.tools import FunctionTool
from support.refunds import cut_after, finish

import autogen_lamport as lamport

anthropic = pytest.importorskip("autogen_ext.models.anthropic", reason="Anthropic's SDK is not installed")
DONE = [{"type": "text", "text": "Done."}]


@pytest.fixture
def server(model_server):
    def respond(body):
        model_server.bodies.append(body)
        content = {"type": "tool_use", "id": uuid.uuid4().hex, "name": "refund", "input": {}}
        if b"tool_result" in body:
            content = {"type": "text", "text": "Done."}
        usage = {"input_tokens": 70, "output_tokens": 30}
        message = {"id": "m", "type": "message", "role": "assistant", "model": json.loads(body)["model"]}
        return 200, message | {"content": [content], "stop_reason": "end_turn", "usage": usage}

    model_server.respond, model_server.pause = respond, 0.1
    return model_server


def new_client(server):
    options = {"base_url": server.base_url, "api_key": "none", "max_retries": 0}
    client = anthropic.AnthropicChatCompletionClient(model="claude-3-7-sonnet-20250219", **options)
    create = client._client.messages.create
    client._client.messages.create = lambda temperature, **rest: create(**rest)  # newer SDKs refuse it
    return client


async def talk(client, name, task):
    tool = FunctionTool(lambda: "refunded", f"Refunds to the card of {name}.", name="refund")
    bot = AssistantAgent("bot", client, tools=[tool], reflect_on_tool_use=True)
    options = {"resume": True, "approve": "refund", "approver": lambda call: True}
    async with lamport.attach(bot, log=f"{name}.jsonl", **options):
        await bot.run(task=task)


def test_tokens_from_the_prompt_cache_count_and_the_host_keeps_its_own_figure(server, log):
    usage = {"input_tokens": 4, "output_tokens": 30}
    usage |= {"cache_read_input_tokens": 900, "cache_creation_input_tokens": 66}
    respond = server.respond
    server.respond = lambda body: (200, respond(body)[1] | {"usage": usage, "content": DONE})
    for opened, options in ((lamport.attach, {"prices": {"claude*": (10, 100)}}), (lamport.replay, {})):
        with opened(bot := AssistantAgent("bot", new_client(server)), log=log, **options) as run:
            shown = finish(bot.run(task="Hi")).messages[-1].models_usage
        assert (run.usage.tokens, run.usage.cost, shown.prompt_tokens) == (1000, 0.0127, 4)


def test_a_conversation_goes_on_with_its_own_tools_and_logs_no_others(server):
    async def both(client):
        await asyncio.gather(talk(client, "Ann", "Refund it"), talk(client, "Robert", "Refund it"))

    finish(both(new_client(server)))
    log = Path("Ann.jsonl")
    assert "Robert" not in log.read_text()
    cut_after(log, "approval_request")
    finish(talk(new_client(server), "Ann", None))
    assert [tool["description"] for tool in server.requests[-1]["tools"]] == ["Refunds to the card of Ann."]
    assert (len(server.requests), lamport.check(log).ok) == (5, True)
