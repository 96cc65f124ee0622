"""A user interface hears the same from a replay as from the run."""

import asyncio
import re

import autogen
import pytest
from autogen.io import IOConsole, IOStream
from support.agents import agent, assistant, classic_only
from support.logs import events
from support.messages import calls
from support.model import llm_config

import autogen_lamport as lamport


def team(**options):
    def add(a: int, b: int) -> dict:
        return {"sum": a + b}

    bot = assistant("bot", **options)
    user = agent("user", human_input_mode="ALWAYS", code_execution_config={"use_docker": False})
    autogen.register_function(add, caller=bot, executor=user, description="Adds.")
    return user, bot


def script(model):
    broken = calls("c3")
    broken["tool_calls"][0]["function"]["arguments"] = "{"
    model.script(calls("c1"), calls("c2", tool="missing"), broken, "```sh\necho hi\n```", "That is all now.")


def heard(event):
    return type(event).__name__, event.type, event.content.model_dump(exclude={"uuid", "respond", "cost"})


def listen(user, bot, answer=""):
    told = []
    for event in user.run(bot, message="Add.", max_turns=5).events:
        told.append(heard(event))
        if event.type == "input_request":
            event.content.respond(answer)
    return told


async def a_listen(user, bot):
    told = []
    async for event in (await user.a_run(bot, message="Add.", max_turns=5)).events:
        told.append(heard(event))
        if event.type == "input_request":
            await event.content.respond("")
    return told


@classic_only
@pytest.mark.parametrize("how", [listen, lambda *pair: asyncio.run(a_listen(*pair))])
def test_the_events_of_a_run_come_again(model, log, how):
    def talk(begin):
        with begin(*(pair := team(llm_config=llm_config(stream=True)))):
            return how(*pair)

    script(model)
    recorded = talk(lambda *pair: lamport.attach(*pair, log=log))
    wanted = {"stream", "execute_function", "executed_function", "input_request", "execute_code_block"}
    assert wanted <= {kind for _, kind, _ in recorded}
    assert talk(lambda *pair: lamport.replay(*pair, log=log)) == recorded


def test_the_console_shows_the_same_lines(model, log, monkeypatch):
    def talk(begin):
        console, lines = IOConsole(), []
        console.print = lambda *texts, **_: lines.extend(texts)
        console.send = lambda event: event.print(console.print)
        with begin(*(pair := team())), IOStream.set_default(console):
            pair[0].initiate_chat(pair[1], message="Add.", max_turns=5)
        return re.sub(r"RUN \(.*?\)", "RUN", "\n".join(map(str, lines)))

    monkeypatch.setattr("builtins.input", lambda prompt="": "")
    script(model)
    recorded = talk(lambda *pair: lamport.attach(*pair, log=log))
    assert ("EXECUTING FUNCTION add" in recorded, "EXECUTING CODE BLOCK" in recorded) == (True, True)
    assert talk(lambda *pair: lamport.replay(*pair, log=log)) == recorded


@classic_only
def test_the_hosts_console_listener_asks_nobody_in_a_replay(model, log, monkeypatch):
    async def process(user, bot):
        await (await user.a_run(bot, message="Add.", max_turns=5)).process()

    script(model)
    with lamport.attach(*(pair := team()), log=log):
        listen(*pair)
    with lamport.attach(*(pair := team()), log=log.with_name("async.jsonl")):
        script(model)
        asyncio.run(a_listen(*pair))
    monkeypatch.setattr("builtins.input", lambda prompt="": pytest.fail("a person was asked"))
    with lamport.replay(*(pair := team()), log=log):
        pair[0].run(pair[1], message="Add.", max_turns=5).process()
    with lamport.replay(*(pair := team()), log=log.with_name("async.jsonl")):
        asyncio.run(process(*pair))


@classic_only
def test_an_answer_to_a_replayed_prompt_does_not_reach_a_live_one(model, log):
    with lamport.attach(*(pair := team()), log=log):
        listen(*pair, answer="recorded")
    answers = iter(["ignored", "live 1", "live 2", "live 3"])
    with lamport.replay(*(pair := team()), log=log, live_after=events(log, "model")[1].seq):
        for event in pair[0].run(pair[1], message="Add.", max_turns=5).events:
            if event.type == "input_request":
                event.content.respond(next(answers))
    said = [one["content"] for one in pair[1].chat_messages[pair[0]] if one["role"] == "user"]
    assert said == ["Add.", "recorded", "live 1", "live 2", "live 3"]


@classic_only
def test_a_stream_of_the_users_own_can_serialise_each_event(model, log):
    class Socket:
        def __init__(self):
            self.sent = []

        def send(self, event):
            self.sent.append(event.model_dump_json())

        def input(self, prompt="", *, password=False):
            return "more"

    def talk(begin):
        with begin(*(pair := team())), IOStream.set_default(socket := Socket()):
            pair[0].initiate_chat(pair[1], message="Add.", max_turns=2)
        return socket.sent

    talk(lambda *pair: lamport.attach(*pair, log=log))
    assert sum('"input_request"' in text for text in talk(lambda *pair: lamport.replay(*pair, log=log))) == 1
