"""A served call gives what the real one gave, and leaves what it left."""

import gc
import time

import PIL.Image
import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.messages import ModelClientStreamingChunkEvent, TextMessage
from autogen_core import Image
from autogen_core.models import ChatCompletionTokenLogprob, CreateResult, RequestUsage, UserMessage
from autogen_core.tools import BaseStreamTool, ImageResultContent, StaticWorkbench, ToolResult
from autogen_ext.models.replay import ReplayChatCompletionClient
from pydantic import BaseModel
from support.any_host import new_client
from support.logs import events
from support.messages import calls
from support.teams import Custom, assistant, finish, round_robin, said, told

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")
QUESTION = [UserMessage(content="hi", source="user")]


def both_ways(log, scenario):
    recorded = scenario(lambda *team: lamport.attach(*team, log=log))
    assert scenario(lambda *team: lamport.replay(*team, log=log)) == recorded
    return recorded


def add(a: int, b: int) -> int:
    """Adds."""
    return a + b


async def streamed_text(agent):
    chunks = []
    try:
        async for item in agent.run_stream(task="go"):
            chunks += [item.content] if isinstance(item, ModelClientStreamingChunkEvent) else []
    except ConnectionError:
        chunks.append("!")
    return "".join(chunks)


def test_text_that_was_streamed_beside_a_tool_call(model, log):
    def scenario(begin):
        with begin(agent := assistant("a", tools=[add], model_client_stream=True)):
            return finish(streamed_text(agent))

    model.script(calls("c1") | {"content": "Let me add that."})
    assert both_ways(log, scenario) == "Let me add that."


@pytest.mark.parametrize(
    ("fails", "text"), [(False, "<think>Hm.</think>Yes."), (True, "<think>Hm.</think>!")]
)
def test_streamed_reasoning_and_text_before_an_error(log, fails, text):
    class Reasoning(ReplayChatCompletionClient):
        async def create_stream(self, *args, **kwargs):
            yield "<think>Hm.</think>"
            if fails:
                raise ConnectionError
            yield "Yes."
            usage = RequestUsage(1, 1)
            yield CreateResult(finish_reason="stop", content="Yes.", thought="Hm.", usage=usage, cached=False)

    def scenario(begin):
        with begin(agent := AssistantAgent("a", Reasoning([]), model_client_stream=True)):
            return finish(streamed_text(agent))

    assert both_ways(log, scenario) == text


def test_a_clients_usage_is_counted(model, log):
    def scenario(begin):
        with begin(agent := AssistantAgent("a", client := new_client())):
            finish(agent.run(task="one"))
            finish(agent.run(task="two"))
        return client.total_usage(), client.actual_usage()

    assert both_ways(log, scenario)[0] == RequestUsage(140, 60)


def test_logprobs_are_given_and_the_scripted_client_moves_on(log):
    logprobs = [ChatCompletionTokenLogprob(token="Yes", logprob=-0.5)]
    first = CreateResult(
        finish_reason="stop", content="Yes", usage=RequestUsage(1, 1), cached=False, logprobs=logprobs
    )

    def scenario(begin):
        with begin(AssistantAgent("a", client := ReplayChatCompletionClient([first, "second"]))):
            gc.collect()  # only the run still has the agent
            return finish(client.create(QUESTION)), finish(client.create(QUESTION)).content

    assert both_ways(log, scenario) == (first, "second")
    last_call = events(log, "model")[-1].seq
    assert scenario(lambda *team: lamport.replay(*team, log=log, live_after=last_call - 1)) == (
        first,
        "second",
    )


def test_a_tools_image_stays_an_image(log):
    class Camera(StaticWorkbench):
        async def call_tool(self, name, *args, **kwargs):
            picture = Image(PIL.Image.effect_noise((4, 4), 50))
            return ToolResult(name=name, result=[ImageResultContent(content=picture)])

    async def look(messages):
        return (await Camera([]).call_tool("look")).result[0].content.to_base64()

    def scenario(begin):
        with begin(agent := Custom("own", look)):
            return said(finish(agent.run(task="go")))

    both_ways(log, scenario)


def test_what_a_tool_streams_is_given_again(model, log):
    class Sum(BaseModel):
        a: int
        b: int

    class Slow(BaseStreamTool):
        async def run(self, args, cancellation_token):
            raise NotImplementedError

        async def run_stream(self, args, cancellation_token):
            yield TextMessage(content=f"working at {time.time()}", source="add")
            yield args

    def scenario(begin):
        with begin(agent := assistant("a", tools=[Slow(Sum, Sum, "add", "Adds.")])):
            return told(finish(agent.run(task="go")))

    model.script(calls("c1"))
    assert "working at" in str(both_ways(log, scenario))


async def twice(team):
    return said(await team.run(task="go")), said(await team.run())


def test_chats_that_open_with_nothing_new_do_not_stall(model, log, monkeypatch):
    monkeypatch.setattr("autogen_lamport.run.replay.pacing._PATIENCE", 1)

    def scenario(begin):
        async def pass_on(messages):
            return (await inner.run(task=messages)).messages[-1].content

        inner = assistant("inner")
        with begin(team := round_robin(Custom("wrapper", pass_on), assistant("b"), turns=3)):
            return finish(twice(team))

    both_ways(log, scenario)
