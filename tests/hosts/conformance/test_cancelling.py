"""`stop(cancel=True)` and SIGTERM cut what is under way, and leave histories that a provider accepts."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from support.any_host import AGENTCHAT, CONVERSABLE, Helpdesk
from support.logs import ROOT, assert_clean, command, events, rechain, records
from support.messages import calls
from support.refunds import finish, until

import autogen_lamport as lamport

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.usefixtures("no_tokenizer")]

TEXT = " ".join(f"word{number}" for number in range(60))


def stopped(log, desk, is_time, stops=({"cancel": True},)):
    """Gives what was said last, and the seconds from the stop to the chat's end. Then the chat goes on."""

    async def main():
        async with lamport.attach(*desk.everyone, log=log) as run:
            chat = asyncio.ensure_future(desk.say("go"))
            await until(is_time)
            began = time.monotonic()
            for options in stops:
                await asyncio.to_thread(run.stop, "now", **options)
            return run, await chat, time.monotonic() - began

    run, said, seconds = finish(main())
    assert_clean(run)
    return said, seconds


def assert_goes_on_and_replays(log, server, said, new_desk):
    requests = len(server.bodies)
    with lamport.replay(*(desk := new_desk()).everyone, log=log, run_tools=True):
        assert finish(desk.say("go")) == said
    assert len(server.bodies) == requests
    server.pause, server.answer = 0, lambda request: "Next."
    with lamport.attach(*(desk := new_desk()).everyone, log=log, resume=True):
        assert finish(desk.say("and now?")) == "Next."
    assert lamport.check(log, strict=True).ok


@pytest.mark.parametrize("stops", [[{"cancel": True}], [{}, {"cancel": True}]])
def test_a_stream_is_cut_and_its_text_so_far_is_kept(model_server, log, stops):
    def new_desk():
        return Helpdesk(stream=True, base_url=model_server.base_url)

    model_server.pause, model_server.answer = 0.05, lambda request: TEXT
    said, seconds = stopped(log, new_desk(), lambda: model_server.chunks_sent >= 6, stops)
    assert (TEXT.startswith(said), 1 <= len(said.split()) < 30, seconds < 1.5) == (True, True, True)
    assert events(log, "result")[0].details["cancelled"]
    assert lamport.read(log).usage.tokens >= len(said.split())
    assert lamport.read(log).usage.cost > 0 if CONVERSABLE else lamport.read(log).usage.cost is None
    assert "cut short by the stop" in command("show", log).stdout
    assert model_server.chunks_sent < 50
    assert_goes_on_and_replays(log, model_server, said, new_desk)
    assert said in [message["content"] for message in model_server.requests[-1]["messages"]]


def test_a_stream_that_breaks_off_counts_towards_the_budget(model_server, log):
    model_server.answer, model_server.breaks_after = lambda request: TEXT, lambda request: 50
    desk = Helpdesk(stream=True, base_url=model_server.base_url)
    with lamport.attach(*desk.everyone, log=log) as run, pytest.raises(Exception, match="overloaded"):
        finish(desk.say("go"))
    assert run.usage.tokens == 70 + len(TEXT[: TEXT.index("word50")]) // 4
    assert events(log, "result")[0].details["usage"][0]["estimated"]


@pytest.mark.skipif(CONVERSABLE, reason="there the call runs on in a thread")
def test_a_stream_that_its_client_leaves_counts_towards_the_budget(model_server, log):
    async def request():
        desk = Helpdesk(stream=True, base_url=model_server.base_url)
        async with lamport.attach(*desk.everyone, log=log, resume=True, **options) as run:
            chat = asyncio.ensure_future(desk.say("go " * 100))
            await until(lambda: model_server.chunks_sent >= 6)
            chat.cancel()
            await asyncio.wait([chat])
        return run

    model_server.pause, model_server.answer = 0.02, lambda request: TEXT
    options = {"limits": lamport.Limits(tokens=50, scope="log"), "prices": {"gpt*": (1, 1)}}
    usage = finish(request()).usage
    assert (usage.tokens > 75, usage.cost) == (True, pytest.approx(usage.tokens / 1e6))
    with lamport.attach(log=log, resume=True, **options) as run:
        assert run.stopped.limit == "tokens"


def test_without_cancel_it_finishes(model_server, log):
    model_server.pause, model_server.answer = 0.01, lambda request: TEXT
    desk = Helpdesk(stream=True, base_url=model_server.base_url)
    assert stopped(log, desk, lambda: model_server.chunks_sent >= 3, [{}])[0] == TEXT


@pytest.mark.parametrize("stream", [False, True])
def test_a_model_call_that_has_said_nothing_is_not_waited_for(model_server, log, stream):
    def new_desk():
        return Helpdesk(stream=stream, base_url=model_server.base_url)

    model_server.pause = 2
    said, seconds = stopped(log, new_desk(), lambda: model_server.bodies)
    assert (said, seconds < 1) == ("go", True)
    assert_goes_on_and_replays(log, model_server, said, new_desk)


def test_an_async_tool_is_cancelled_and_gets_a_result(model_server, log):
    steps = []

    async def slow() -> str:
        """Takes long."""
        steps.append("began")
        try:
            await asyncio.sleep(20)
        finally:
            steps.append("ended")

    def new_desk():
        return Helpdesk(slow, base_url=model_server.base_url)

    model_server.script(
        {
            "content": None,
            "tool_calls": [{"id": "c", "type": "function", "function": {"name": "slow", "arguments": "{}"}}],
        }
    )
    said, seconds = stopped(log, new_desk(), lambda: steps)
    assert (steps, seconds < 1) == (["began", "ended"], True)
    assert_goes_on_and_replays(log, model_server, said, new_desk)
    assert (len(steps), "It may have taken effect" in str(model_server.requests[-1])) == (2, True)


def test_a_sync_tool_finishes_and_keeps_its_result(model, log):
    def add(a: int, b: int) -> str:
        """Adds."""
        run.stop(cancel=True)
        time.sleep(0.1)
        return "three"

    model.script(calls("c"))
    with lamport.attach(*(desk := Helpdesk(add)).everyone, log=log) as run:
        finish(desk.say("go"))
    assert events(log, "result")[-1].data == "three"
    assert_clean(run)


SCRIPT = """
import asyncio, sys, time
from support.any_host import Helpdesk
print(asyncio.run(Helpdesk(stream=True, base_url=sys.argv[1]).say("go")), flush=True)
time.sleep(float(sys.argv[2]))
"""


@pytest.mark.parametrize("lingers", [0, 60])
def test_sigterm_under_record_stops_and_seals(model_server, log, lingers):
    model_server.pause, model_server.answer = 0.1, lambda request: TEXT
    Path("app.py").write_text(SCRIPT)
    path = {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")])}
    arguments = ["record", "-o", log, "app.py", model_server.base_url, lingers]
    with subprocess.Popen(
        [sys.executable, "-m", "autogen_lamport", *map(str, arguments)],
        env=os.environ | path,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        while model_server.chunks_sent < 4 and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGTERM)
        printed, complaints = process.communicate(timeout=20)
    assert (process.returncode, "it was stopped: SIGTERM" in complaints) == (143, True), complaints
    assert ("word0" in printed, "word59" in printed, lamport.check(log, strict=True).ok) == (
        True,
        False,
        True,
    )
    if not lingers:
        assert command("replay", log, "app.py", model_server.base_url, 0, **path).returncode == 0


@pytest.mark.skipif(not CONVERSABLE, reason="only there a call runs on in a thread after a timeout")
def test_a_call_that_outlives_its_run_counts_from_the_resume_on_and_replays(model_server, log):
    async def talk(desk, text):
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(desk.say(text), 1.5)

    async def main():
        for text in texts:
            desk = Helpdesk(base_url=model_server.base_url)
            with lamport.attach(*desk.everyone, log=log, resume=True, limits=limits) as run:
                await talk(desk, text)
        with lamport.replay(*(desk := Helpdesk(base_url=model_server.base_url)).everyone, log=log):
            for text in texts:
                await talk(desk, text)
        return run.stopped.limit

    model_server.pause, texts, limits = 2.5, ("first " * 50, "second"), lamport.Limits(tokens=50, scope="log")
    assert (finish(main()), len(model_server.bodies)) == ("tokens", 1)


@pytest.mark.skipif(CONVERSABLE, reason="there a call runs on in a thread after a timeout")
def test_a_replay_waits_for_a_lone_agents_timeout_but_not_for_the_day_before(model_server, log, monkeypatch):
    async def talk(attach, seconds=0.5, error=asyncio.TimeoutError, **options):
        desk = Helpdesk(base_url=model_server.base_url, **{"alone": True} if AGENTCHAT else {})
        with attach(*desk.everyone, log=log, **options), pytest.raises(error):
            await asyncio.wait_for(desk.say("Hello"), seconds)

    model_server.pause = 1.5
    lamport.attach(log=log).close()
    finish(talk(lamport.attach, resume=True))
    finish(talk(lamport.replay))
    header, *rest = records(log)
    rechain(log, [header | {"time": header["time"] - 86_400}, *rest])
    monkeypatch.setattr("autogen_lamport.run.replay.pacing._PATIENCE", 0.1)
    finish(talk(lamport.replay, 20, asyncio.CancelledError))


@pytest.mark.skipif(
    CONVERSABLE or sys.version_info < (3, 11), reason="a timeout must end a call in its own task"
)
def test_each_timeout_of_one_task_replays(model_server, log):
    async def talk(attach):
        desk = Helpdesk(base_url=model_server.base_url, **{"alone": True} if AGENTCHAT else {})
        with attach(*desk.everyone, log=log):
            for text in ("Hello", "Hello?"):
                with pytest.raises(TimeoutError):
                    async with asyncio.timeout(0.5):
                        await desk.say(text)

    model_server.pause = 1.5
    finish(talk(lamport.attach))
    finish(talk(lamport.replay))


def test_the_arguments_of_a_call_that_is_cut_count_towards_the_estimate(model_server, log):
    desk = Helpdesk(stream=True, base_url=model_server.base_url)
    model_server.pause, model_server.answer = (
        0.05,
        lambda request: calls(*"abcdefghijklmnop", text="x" * 4000),
    )
    stopped(log, desk, lambda: model_server.chunks_sent >= 4)
    assert lamport.read(log).usage.tokens > 2000
