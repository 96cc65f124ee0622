"""A turn that a failing model, a cancellation or its reader ends early."""

import asyncio
from contextlib import aclosing, suppress

import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_core import CancellationToken
from pydantic import BaseModel
from support import model as fakes
from support.drivers.agentchat import Helpdesk, expert, new_client
from support.messages import calls
from support.refunds import Shop, answer, finish

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

TEXT = " ".join(f"word{number}" for number in range(60))


def roles(request):
    return [message["role"] for message in request["messages"][1:]]


@pytest.mark.parametrize("how", ["fails", "is cancelled"])
def test_a_lone_agent_remembers_its_tools_results(model_server, log, how):
    async def first(shop):
        token = CancellationToken()
        with pytest.raises(Exception if how == "fails" else asyncio.CancelledError):
            async for item in shop.bot.run_stream(task="Refund 40", cancellation_token=token):
                if item.type == "ModelClientStreamingChunkEvent":
                    token.cancel()

    def after_the_tool(request):
        is_due = request["messages"][-1]["role"] == "tool"
        return (500 if how == "fails" else TEXT) if is_due else answer(request)

    def new():
        return Shop(alone=True, stream=True, base_url=model_server.base_url)

    model_server.pause, model_server.answer = 0.01, after_the_tool
    with lamport.attach((shop := new()).bot, log=log):
        finish(first(shop))
    with lamport.attach((shop := new()).bot, log=log, resume=True):
        said = finish(shop.say("Did it work?"))
    assert roles(model_server.requests[-1]) == ["user", "assistant", "tool", "user"]
    with lamport.replay((shop := new()).bot, log=log):
        finish(first(shop))
        assert finish(shop.say("Did it work?")) == said


def test_a_task_that_a_model_refuses_does_not_spoil_the_next(model, log):
    model.script(400, "Hello.")
    with lamport.attach((desk := Helpdesk(alone=True)).bot, log=log), pytest.raises(Exception, match="400"):
        finish(desk.say("Too long"))
    with lamport.attach((desk := Helpdesk(alone=True)).bot, log=log, resume=True):
        finish(desk.say("Hi"))
    assert roles(model.requests[-1]) == ["user"]


def test_thinking_that_was_streamed_is_no_part_of_half_an_answer(model_server, log, monkeypatch):
    async def main():
        async for item in desk.bot.run_stream(task="go"):
            if getattr(item, "content", "") == "word3 ":
                run.stop(cancel=True)
        return item.messages[-1].content

    def thinking_first(completion, as_chunks=fakes.as_chunks):
        return as_chunks(completion).replace('{"content": "Hm. "}', '{"reasoning_content": "Hm. "}')

    monkeypatch.setattr(fakes, "as_chunks", thinking_first)
    model_server.pause, model_server.answer = 0.01, lambda request: f"Hm. {TEXT}"
    desk = Helpdesk(alone=True, stream=True, base_url=model_server.base_url)
    with lamport.attach(desk.bot, log=log) as run:
        assert finish(main()) == "word0 word1 word2 word3 "
    with lamport.replay((desk := Helpdesk(alone=True, stream=True)).bot, log=log) as run:
        assert finish(main()) == "word0 word1 word2 word3 "


def test_a_teams_reader_hears_each_chunk_again_and_cancels_at_the_same(model_server, log):
    async def heard(attach):
        shop, token, chunks = Shop(stream=True, base_url=model_server.base_url), CancellationToken(), []
        async with attach(shop.root, log=log):
            with suppress(asyncio.CancelledError):
                async for item in shop.root.run_stream(task="Refund 40", cancellation_token=token):
                    chunks += [item.content] if item.type == "ModelClientStreamingChunkEvent" else []
                    if len(chunks) == 5:
                        token.cancel()
        return chunks[:5]

    model_server.pause = 0.01
    model_server.answer = lambda request: TEXT if "tool" in roles(request) else answer(request)
    assert finish(heard(lamport.attach)) == finish(heard(lamport.replay)) == [f"word{at} " for at in range(5)]


def test_a_stream_that_is_closed_just_before_its_run_replays(model_server, log):
    async def heard(attach):
        desk = Helpdesk(alone=True, stream=True, base_url=model_server.base_url)
        async with attach(desk.bot, log=log), aclosing(desk.bot.run_stream(task="go")) as items:
            return [(await anext(items)).content for _ in range(3)]

    model_server.pause, model_server.answer = 0.01, lambda request: TEXT
    assert finish(heard(lamport.attach)) == finish(heard(lamport.replay)) == ["go", "word0 ", "word1 "]


@pytest.mark.parametrize("tool_ends", ["after the run", "after the chat"])
def test_a_timeout_within_a_tool_replays(model, log, tool_ends):
    async def talk(attach):
        async def add(a: int, b: int) -> str:
            """Adds."""
            ran.append(a)
            await asyncio.sleep(30 if tool_ends == "after the run" else 1.1)
            return "3"

        async with attach(agent := expert("clerk", add), log=log):
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(agent.run(task="Add"), 1)
            await asyncio.sleep(0 if tool_ends == "after the run" else 1.2)

    ran = []
    model.script(calls("c1", tool="add", a=1, b=2))
    finish(talk(lamport.attach))
    finish(talk(lamport.replay))
    assert ran == [1]


@pytest.mark.parametrize(("last", "kept"), [("plan ", "go"), ("Yes, ", "Yes, ")])
def test_nor_is_thinking_within_tags_part_of_it(model_server, log, last, kept):
    async def talk(opened):
        desk = Helpdesk(alone=True, stream=True, base_url=model_server.base_url)
        with opened(desk.bot, log=log) as run:
            async for item in desk.bot.run_stream(task="go"):
                if getattr(item, "content", "") == last:
                    run.stop(cancel=True)
        return item.messages[-1].content

    model_server.answer = lambda request: "<think> A plan </think> Yes, of course"
    assert finish(talk(lamport.attach)) == finish(talk(lamport.replay)) == kept


async def result_of(agent, stream):
    return [one async for one in agent.run_stream(task="go")][-1] if stream else await agent.run(task="go")


def test_run_gives_the_tools_that_ran_before_a_stop_as_its_stream_does(model, log):
    async def talk(opened, stream):
        def add(a: int, b: int) -> str:
            """Adds."""
            return str(run.stop())

        agent = AssistantAgent("bot", new_client(), tools=[add], reflect_on_tool_use=True)
        with opened(agent, log=log) as run:
            result = await result_of(agent, stream)
        return [message.type for message in result.messages]

    model.answer = lambda request: calls("c1")
    told = ["TextMessage", "ToolCallRequestEvent", "ToolCallExecutionEvent"]
    assert finish(talk(lamport.attach, False)) == finish(talk(lamport.replay, False)) == told
    assert finish(talk(lamport.replay, True)) == told


def test_an_answer_that_does_not_parse_counts_as_it_was_billed(model, log):
    class Verdict(BaseModel):
        is_fine: bool

    for opened in (lamport.attach, lamport.replay):
        agent = AssistantAgent("bot", new_client(), output_content_type=Verdict)
        with opened(agent, log=log, prices={"*": (1, 1)}) as run, pytest.raises(Exception, match="Verdict"):
            finish(agent.run(task="go"))
        assert (run.usage.tokens, run.usage.cost) == (100, 0.0001)
