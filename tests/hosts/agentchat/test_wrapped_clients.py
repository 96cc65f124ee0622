"""A client of the program's own may ask several models for one answer. Each is counted at its own price."""

import asyncio

import openai
import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_core.models import RequestUsage
from autogen_ext.models.cache import ChatCompletionCache
from autogen_ext.models.openai import OpenAIChatCompletionClient
from autogen_ext.models.replay import ReplayChatCompletionClient
from support.logs import events
from support.model import API_KEY, BASE_URL
from support.teams import finish

import autogen_lamport as lamport

LARGE, SMALL = "gpt-4o-2024-08-06", "gpt-4o-mini-2024-07-18"
PRICES = {LARGE: (1e4, 1e4), SMALL: (1e3, 1e3)}


def client_for(name, base_url=BASE_URL):
    return OpenAIChatCompletionClient(model=name, base_url=base_url, api_key=API_KEY, max_retries=0)


class Router(ChatCompletionCache):
    def __init__(self, route):
        super().__init__(client_for(LARGE))
        self.small, self._route = client_for(SMALL), route

    async def create(self, messages, **options):
        return await self._route(*(lambda one=one: one.create(messages) for one in (self.client, self.small)))


async def only_the_first(large, small):
    return await large()


async def the_last(large, small):
    await large()
    return await small()


async def the_first_of_both_at_once(large, small):
    return (await asyncio.gather(large(), small()))[0]


async def with_the_sum(large, small):
    return (await the_last(large, small)).model_copy(update={"usage": RequestUsage(140, 60)})


@pytest.mark.parametrize("route", [only_the_first, the_last, the_first_of_both_at_once, with_the_sum])
def test_each_request_is_counted_once_and_the_answer_keeps_its_usage(model, log, route):
    billed = (100, 1) if route is only_the_first else (200, 1.1)
    shown = RequestUsage(140, 60) if route is with_the_sum else RequestUsage(70, 30)
    for opened, options in ((lamport.attach, {"prices": PRICES}), (lamport.replay, {})):
        with opened(bot := AssistantAgent("bot", Router(route)), log=log, **options) as run:
            assert finish(bot.run(task="Hi")).messages[-1].models_usage == shown
        assert (run.usage.tokens, run.usage.cost) == billed
    assert lamport.check(log, strict=True).ok


@pytest.mark.parametrize("prices", [{}, {"embedder": (1, 1)}])
@pytest.mark.parametrize("embeds_first", [False, True])
def test_an_embedding_has_its_own_price_or_none(model_server, log, prices, embeds_first):
    class Embedding(ChatCompletionCache):
        async def create(self, messages, **options):
            embed = self.client._client.embeddings.create(
                model="embedder", input="Hi", encoding_format="float"
            )
            steps = [embed, self.client.create(messages)][:: 1 if embeds_first else -1]
            return [await step for step in steps][embeds_first]

    embedded = {"model": "embedder", "data": [{"embedding": [1.0]}], "usage": {"prompt_tokens": 1000}}
    respond = model_server.respond
    model_server.respond = lambda body: (200, embedded) if b"embedder" in body else respond(body)
    bot = AssistantAgent("bot", Embedding(client_for(LARGE, model_server.base_url)))
    with lamport.attach(bot, log=log, prices=PRICES | prices) as run:
        finish(bot.run(task="Hi"))
    assert (run.usage.tokens, run.usage.cost) == (1100, 1.001 if prices else None)
    assert [usage["model"] for usage in events(log, "result")[0].details["usage"]] == ["embedder", LARGE]


def test_an_answer_without_usage_beside_another_is_estimated(model, log):
    respond = model.respond
    model.respond = lambda body: (200, respond(body)[1] | ({"usage": None} if LARGE.encode() in body else {}))
    with lamport.attach(bot := AssistantAgent("bot", Router(the_last)), log=log, prices=PRICES) as run:
        finish(bot.run(task="Hi"))
    assert ["estimated" in usage for usage in events(log, "result")[0].details["usage"]] == [True, False]
    assert run.usage.cost > 0.1


def test_a_stop_between_two_chunks_hangs_up(model_server, log):
    async def read_and_stop():
        async for item in bot.run_stream(task="Hi"):
            if getattr(item, "content", None) == "word ":
                run.stop(cancel=True)
        await asyncio.sleep(1)

    model_server.pause, model_server.answer = 0.01, lambda request: "word " * 200
    bot = AssistantAgent("bot", client_for(SMALL, model_server.base_url), model_client_stream=True)
    with lamport.attach(bot, log=log) as run:
        finish(read_and_stop())
    assert model_server.chunks_sent < 40


class Fallback(ChatCompletionCache):
    """A free model, and then a client that uses no SDK."""

    def __init__(self, name, tries_first, is_hidden):
        super().__init__(client_for(SMALL))
        paid = ReplayChatCompletionClient(["Hello"])
        paid.model, self._tries_first = name, tries_first
        self.paid, self._create = None if is_hidden else paid, paid.create

    async def create(self, messages, **options):
        if self._tries_first:
            with pytest.raises(openai.InternalServerError):
                await self.client.create(messages)
        return (await self._create(messages)).model_copy(update={"cached": False})


@pytest.mark.parametrize(
    ("client", "prices", "is_known"),
    [
        ((None, True, False), {}, False),
        ((None, True, True), {}, False),
        ((None, False, False), {}, False),
        ((None, True, False), {"*": (1e6, 1e6)}, True),
        (("paid", True, False), {"paid": (1e6, 1e6)}, True),
    ],
)
def test_a_fallback_without_an_sdk_does_not_get_the_first_models_price(model, client, prices, is_known):
    model.answer = lambda request: 500
    bot = AssistantAgent("bot", Fallback(*client))
    with lamport.attach(bot, prices={SMALL: (0, 0)} | prices) as run:
        finish(bot.run(task="Hi"))
    assert run.usage.tokens > 0
    assert run.usage.cost == (run.usage.tokens if is_known else None)
