"""A replay makes no request, however the program comes by a client, and a recording warns of such calls."""

import threading
from contextlib import suppress

import openai
import pytest
from support.any_host import (
    AGENTCHAT,
    CONVERSABLE,
    FRAMEWORK,
    Team,
    ask,
    bot,
    call,
    call_the_sdk,
    custom,
    new_client,
    with_tool_calls,
)
from support.logs import ROOT, command, python
from support.model import BASE_URL

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
TESTS = str(ROOT / "tests")


def in_a_thread(function):
    def swallowing():
        with suppress(lamport.ReplayDivergence):
            function()

    (thread := threading.Thread(target=swallowing)).start()
    thread.join()


WAYS = {
    "the SDK in a reply": lambda agent: ask(agent, "hi"),
    "the SDK outside any chat": lambda agent: call_the_sdk(),
    "a client of nobody's": lambda agent: call(new_client(), "hi"),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_call_that_no_replay_could_serve_warns_once_and_then_diverges(model, log, way):
    with lamport.attach(agent := custom("own", call_the_sdk), log=log):
        with pytest.warns(RuntimeWarning, match="is not recorded.*a replay diverges") as caught:
            WAYS[way](agent)
            WAYS[way](agent)
    assert sum(each.category is RuntimeWarning for each in caught) == 1
    with pytest.raises(lamport.ReplayDivergence):
        with lamport.replay(agent := custom("own", call_the_sdk), log=log):
            WAYS[way](agent)
    assert len(model.bodies) == 2


@pytest.mark.parametrize("request_", [call_the_sdk, lambda: call(new_client(), "hi")], ids=["SDK", "client"])
def test_a_replay_without_agents_guards_every_thread(model, log, request_):
    lamport.attach(log=log).close()
    with pytest.raises(lamport.ReplayDivergence), lamport.replay(log=log):
        in_a_thread(request_)
    assert model.bodies == []
    assert request_() == "reply 1"


def test_a_websocket_is_not_opened(log):
    lamport.attach(log=log).close()
    with pytest.raises(lamport.ReplayDivergence, match="SDK"), lamport.replay(log=log):
        openai.OpenAI(base_url=BASE_URL, api_key="x").realtime.connect(model="m").enter()


def test_a_tools_own_request_is_served_with_it_and_is_no_request_under_run_tools(model, log):
    model.answer = with_tool_calls
    with lamport.attach((team := Team(tool=call_the_sdk)).root, log=log):
        recorded = team.talk("go")
    model.bodies.clear()
    with lamport.replay((team := Team(tool=call_the_sdk)).root, log=log):
        assert team.talk("go") == recorded
    with pytest.raises(lamport.ReplayDivergence, match="SDK"):
        with lamport.replay((team := Team(tool=call_the_sdk)).root, log=log, run_tools=True):
            team.talk("go")
    assert model.bodies == []


def test_a_tracer_that_came_first_does_not_get_past_the_guard(model, log, monkeypatch):
    lamport.attach(log=log).close()
    request = openai.OpenAI.request
    monkeypatch.setattr(openai.OpenAI, "request", lambda *args, **kwargs: request(*args, **kwargs))
    with pytest.raises(lamport.ReplayDivergence), lamport.replay(log=log):
        call_the_sdk()
    assert model.bodies == []


LATE_IMPORT = """
import sys, autogen_lamport as lamport
lamport.attach(log="run.jsonl").close()
sys.modules["autogen"] = sys.modules["autogen_agentchat"] = None  # a host would import the SDK
sys.modules["agent_framework"] = None
with lamport.replay(log="run.jsonl"):
    assert sys.argv[1] not in sys.modules
    options = dict(model="m", max_tokens=1, messages=[])
    if sys.argv[1] == "openai":
        import openai
        openai.OpenAI(base_url=sys.argv[2], api_key="x").chat.completions.create(**options)
    else:
        import anthropic, asyncio
        asyncio.run(anthropic.AsyncAnthropic(base_url=sys.argv[2], api_key="x").messages.create(**options))
"""


# Only the AgentChat environment has Anthropic's SDK, which would double the time of each `import autogen`.
@pytest.mark.parametrize("sdk", ["openai", "anthropic"] if AGENTCHAT else ["openai"])
def test_an_sdk_that_is_imported_within_the_replay(model_server, sdk):
    done = python("-c", LATE_IMPORT, sdk, model_server.base_url)
    assert ("ReplayDivergence" in done.stderr.splitlines()[-1], model_server.bodies) == (True, []), (
        done.stderr
    )


SCRIPT = """
import atexit, os, sys
from support.any_host import call, call_the_sdk, new_client
print(call(new_client(sys.argv[1]), "Before any agent"))
if os.environ.get("AT_EXIT"):
    atexit.register(call_the_sdk, sys.argv[1])
"""


def test_the_command_covers_calls_before_the_first_agent_and_at_exit(model_server, tmp_path):
    (tmp_path / "app.py").write_text(SCRIPT)
    arguments = "run.jsonl", "app.py", model_server.base_url
    recorded = command("record", "-o", *arguments, PYTHONPATH=TESTS)
    replayed = command("replay", *arguments, PYTHONPATH=TESTS)
    assert (replayed.returncode, replayed.stdout, recorded.stdout) == (0, "reply 1\n", "reply 1\n")
    assert command("replay", *arguments, PYTHONPATH=TESTS, AT_EXIT="1").returncode == 1
    assert len(model_server.bodies) == 1


def test_a_run_of_the_programs_own_does_not_go_live_under_a_replay_of_all_agents(model, log):
    agent = bot()
    with lamport.attach(log=log, all_agents=True), lamport.attach(agent):
        with pytest.warns(RuntimeWarning, match="of another run"):
            ask(agent, "hi")
    with pytest.raises(lamport.ReplayDivergence, match="of another run"):
        with lamport.replay(log=log), lamport.attach(agent):
            ask(agent, "hi")
    assert len(model.bodies) == 1


@pytest.mark.skipif(not AGENTCHAT, reason="there every client is called through one class")
def test_a_client_class_that_is_defined_within_the_run_is_served(log):
    def program():
        from autogen_ext.models.replay import ReplayChatCompletionClient

        class Mixin:
            async def create(self, *args, **kwargs):
                made.append(1)
                return await super().create(*args, **kwargs)

        class Late(Mixin, ReplayChatCompletionClient):
            """Its own method would be a request."""

        return call(Late(["late"]), "hi")

    made = []
    with lamport.attach(log=log, all_agents=True):
        program()
    with lamport.replay(log=log):
        assert (program(), made) == ("late", [1])


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.skipif(FRAMEWORK, reason="its clients keep no count")
@pytest.mark.parametrize("whose", ["an agent's", "the tool's own"])
def test_a_call_within_a_served_tool_is_charged_to_the_client_that_made_it(model, log, whose):
    model.answer = with_tool_calls

    def usage(mode):
        team = Team(tool=lambda: call(clients[-1] if whose == "an agent's" else new_client(), "hi"))
        clients = [each.client if CONVERSABLE else each._model_client for each in team.members]
        before = list(map(tokens, clients))
        with mode(team.root, log=log):
            team.talk("one")
        return [tokens(client) - earlier for client, earlier in zip(clients, before, strict=True)]

    def tokens(client):
        if CONVERSABLE:
            by_model = (client.total_usage_summary or {}).values()
            return sum(part["prompt_tokens"] for part in by_model if type(part) is dict)
        return client.total_usage().prompt_tokens

    assert usage(lamport.attach) == usage(lamport.replay)
