"""With several entries in `config_list`, each request is counted and priced as that of its own model."""

import threading
import time
from types import SimpleNamespace

import httpx
import openai
import pytest
from support.agents import CLASSIC, agent, assistant
from support.logs import events
from support.model import API_KEY, BASE_URL, llm_config

import autogen_lamport as lamport

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.usefixtures("no_tokenizer")]


def pair(*configs):
    entries = [config["config_list"][0] for config in configs]
    return agent("user"), assistant("bot", llm_config={"config_list": entries, "cache_seed": None})


def chat(user, bot):
    return user.initiate_chat(bot, message="Hi", max_turns=1, silent=True)


@pytest.mark.parametrize(("is_down", "cost"), [(False, 1), (True, 0.1)])
def test_prices_are_by_the_entry_that_answers(model, log, is_down, cost):
    respond = model.respond
    model.answer = lambda request: 500 if is_down and request["model"] == "large" else "Hello"
    model.respond = lambda body: ((reply := respond(body))[0], reply[1] | {"model": "deployment"})
    team = pair(llm_config("large"), llm_config("small"))
    with lamport.attach(*team, log=log, prices={"large": (1e4, 1e4), "small": (1e3, 1e3)}) as run:
        chat(*team)
    assert (run.usage.tokens, run.usage.cost) == (100, cost)


@pytest.mark.parametrize("is_cut", [False, True])
def test_a_stream_that_takes_a_broken_ones_place(model_server, log, is_cut):
    def team():
        served = {"base_url": model_server.base_url, "stream": True}
        return pair(llm_config("free", price=[0, 0], **served), llm_config("paid", price=[1, 1], **served))

    def stop_within_the_second():
        while model_server.chunks_sent < 30:
            time.sleep(0.001)
        run.stop(cancel=True)

    model_server.answer = lambda request: f"{request['model']} " * 40
    model_server.breaks_after = lambda request: request["model"] == "free" and 20
    model_server.pause = 0.02 * is_cut
    with lamport.attach(*(recorded := team()), log=log) as run:
        if is_cut:
            threading.Thread(target=stop_within_the_second, daemon=True).start()
        result = chat(*recorded)
    words = result.chat_history[-1]["content"].split()
    assert (set(words), len(words) < 40) == ({"paid"}, is_cut)
    free, paid = events(log, "result")[0].details["usage"]
    assert (free["model"], free["completion_tokens"], free["cost"]) == ("free", 25, 0)
    assert run.usage.cost == paid["cost"] > 0
    with lamport.replay(*(again := team()), log=log):
        assert chat(*again).cost == result.cost


def with_usage(model, usage):
    respond = model.respond
    model.respond = lambda body: ((reply := respond(body))[0], reply[1] | {"usage": usage})


REASONING = {"prompt_tokens": 70, "completion_tokens": 30, "total_tokens": 2100}


@pytest.mark.parametrize("price", [[1, 1]] if CLASSIC else [[1, 1], 1.0])
def test_entries_for_one_model_have_each_its_own_price(model, log, price):
    with_usage(model, REASONING)
    model.script(500, "Hello")
    team = pair(llm_config("one", price=[0.001, 0.001]), llm_config("one", price=price))
    with lamport.attach(*team, log=log) as run:
        chat(*team)
    assert run.usage.cost == 2.1


@pytest.mark.parametrize(("price", "cost"), [([1, 1], None), ([0, 0], 0)])
def test_without_usage_only_a_free_models_cost_is_known(model, log, price, cost):
    with_usage(model, None)
    with lamport.attach(*(team := pair(llm_config(price=price))), log=log) as run:
        chat(*team)
    assert run.usage.cost == cost


def test_the_host_says_only_once_that_it_lacks_a_price(model, log, caplog):
    with_usage(model, REASONING)
    with lamport.attach(*(team := pair(llm_config("unknown"))), log=log):
        chat(*team)
    assert caplog.text.count("is not found") == 1


class Gateway:
    """A custom client, which has its own name for the model, asks twice and reports the sum."""

    def __init__(self, config, **_):
        self._sdk = openai.OpenAI(base_url=BASE_URL, api_key=API_KEY)

    def create(self, params):
        return [
            self._sdk.chat.completions.create(model="vendor/m", messages=params["messages"]) for _ in "12"
        ][-1]

    def message_retrieval(self, response):
        return [response.choices[0].message.content]

    def cost(self, response):
        return 1.0

    @staticmethod
    def get_usage(response):
        tokens = {"prompt_tokens": 140, "completion_tokens": 60, "total_tokens": 200}
        return tokens | {"cost": response.cost, "model": response.model}


@pytest.mark.parametrize(("prices", "cost"), [(None, 1), ({"mine": (1e3, 1e3)}, 0.2)])
def test_a_custom_client_is_priced_by_its_entrys_name_or_its_own_cost(model, log, prices, cost):
    user, bot = pair({"config_list": [{"model": "mine", "model_client_cls": "Gateway"}]})
    bot.register_model_client(Gateway)
    with lamport.attach(user, bot, log=log, prices=prices) as run:
        chat(user, bot)
    assert (run.usage.tokens, run.usage.cost) == (200, cost)


class Down(Gateway):
    def create(self, params):
        raise openai.APIConnectionError(request=httpx.Request("POST", BASE_URL))


class Costless(Gateway):
    """It uses no SDK, passes no cost on, and counts reasoning only in the total."""

    def create(self, params):
        choice = SimpleNamespace(message=SimpleNamespace(content="Hi"))
        return SimpleNamespace(choices=[choice], model="mine", usage=SimpleNamespace(**self.get_usage(None)))

    @staticmethod
    def get_usage(response):
        return {
            "prompt_tokens": 100,
            "completion_tokens": 50,
            "total_tokens": 400,
            "cost": 0,
            "model": "mine",
        }

    def cost(self, response):
        return 0


@pytest.mark.parametrize("first", [[], [{"price": [0, 0]}], [{"price": [9, 9], "model_client_cls": "Down"}]])
@pytest.mark.parametrize(("own", "cost"), [({"price": [1, 2]}, 0.7), ({}, None)])
def test_a_custom_client_that_reports_no_cost_has_its_entrys_price_or_none(model, log, first, own, cost):
    model.answer = lambda request: 500
    entries = [llm_config()["config_list"][0] | one for one in first]
    entries.append({"model": "mine", "model_client_cls": "Costless", **own})
    for opened in (lamport.attach, lamport.replay):
        user, bot = pair(*({"config_list": [entry]} for entry in entries))
        for kind in (Down, Costless) if "Down" in str(first) else (Costless,):
            bot.register_model_client(kind)
        with opened(user, bot, log=log) as run:
            shown = chat(user, bot).cost["usage_including_cached_inference"]
        assert (run.usage.tokens, run.usage.cost) == (400, cost)
        assert (shown["total_cost"], shown["mine"]["completion_tokens"]) == (0, 50)
