import asyncio
import contextvars
import os
import signal
import threading
import time

import autogen
import pytest
from support.agents import (
    agent,
    assistant,
    chatty,
    classic_only,
    contents,
    executor,
    histories,
    manager_of,
    scripted,
    talk,
)
from support.logs import assert_clean, codes, events, rechain, records
from support.messages import calls
from support.model import llm_config

import autogen_lamport as lamport
from autogen_lamport.protocol.rules.corrections import open_calls


def test_a_stop_during_the_first_of_three_tools_runs_one(log):
    ran = []
    runner = agent("runner", function_map={"add": lambda a, b: ran.append(run.stop(by=runner)) or "3"})
    planner = scripted("planner", calls("c1", "c2", "c3"), "never said")
    with lamport.attach(runner, planner, log=log) as run:
        result = talk(runner, planner, "go")
    first, *rest = contents(result.chat_history[-1]["tool_responses"])
    assert (len(ran), first, ["cancelled" in text for text in rest]) == (1, "3", [True, True])
    assert_clean(run, runner, planner)


def test_a_tool_call_that_a_model_returns_after_the_stop_is_logged_and_not_delivered(model, log):
    runner, planner = executor(), assistant("planner")
    model.answer = lambda request: run.stop() or calls("late")
    with lamport.attach(runner, planner, log=log) as run:
        assert contents(talk(runner, planner, "go").chat_history) == ["go"]
    (withheld,) = [reply for reply in events(log, "reply") if reply.details.get("withheld")]
    assert withheld.message["tool_calls"][0]["id"] == "late"
    assert_clean(run, runner, planner)


@pytest.mark.parametrize("in_async", [False, True])
@pytest.mark.parametrize("shape", ["pair", "last turn", "group", "last round"])
@pytest.mark.parametrize("call", [calls("c1", "c2"), {"function_call": {"name": "add", "arguments": "{}"}}])
def test_a_call_that_was_delivered_before_the_stop_is_cancelled_everywhere(log, shape, call, in_async):
    members = [executor(), scripted("planner", call), chatty("other")]
    manager = manager_of(members, rounds=2 if shape == "last round" else 10)
    recipient = members[1] if shape in ("pair", "last turn") else manager
    with lamport.attach(manager, log=log, limits=lamport.Limits(messages=2)) as run:
        result = talk(members[0], recipient, "go", in_async, max_turns=1 if shape == "last turn" else None)
    assert "cancelled" in result.chat_history[-1]["content"]
    assert not any(map(open_calls, [manager.groupchat.messages, *histories(manager, *members).values()]))
    assert len(lamport.read(log).messages()) == 3
    assert events(log, "tool") == []
    assert_clean(run, manager, *members)


def test_a_stop_between_two_code_blocks(tmp_path):
    runner = agent("runner", code_execution_config={"use_docker": False, "work_dir": str(tmp_path)})
    coder, run_code = scripted("coder", "```sh\ntouch one\n```\n```sh\ntouch two\n```"), runner.run_code
    runner.run_code = lambda *args, **kwargs: run.stop() or run_code(*args, **kwargs)
    with lamport.attach(runner, coder) as run:
        result = talk(runner, coder, "go")
    assert [(tmp_path / name).exists() for name in ("one", "two")] == [True, False]
    assert "cancelled" in result.chat_history[-1]["content"]


def test_a_stop_holds_until_it_is_cleared(log):
    user, bot = scripted("user"), scripted("bot", "hello")
    with lamport.attach(user, bot, log=log, stop_reply="Stopped.") as run:
        run.stop("maintenance", by="operator")
        run.stop("a second reason")
        with pytest.warns(RuntimeWarning, match="maintenance.*clear_stop"):
            results = user.initiate_chats([{"recipient": bot, "message": text} for text in "ab"])
        assert [result.summary for result in results] == ["", ""]
        assert len(results[-1].chat_history) == 1
        assert (run.stopped.reason, run.stopped.by) == ("maintenance", "operator")
        run.clear_stop()
        assert talk(user, bot, "hi").summary == "hello"
    assert run.stopped is None
    assert_clean(run, user, bot)


def test_a_stop_in_a_nested_chat_ends_the_outer_one_without_an_empty_reply(log):
    user, front, first, second = chatty("user"), agent("front"), scripted("first", "/stop"), chatty("second")
    front.register_nested_chats(
        [{"recipient": first}, {"recipient": second, "message": "next"}], trigger=user
    )
    with lamport.attach(user, log=log) as run:
        assert contents(talk(user, front, "go").chat_history) == ["go"]
    assert [end.details["cause"] for end in events(log, "chat_end")] == ["stop"] * 3
    assert len(second.chat_messages[front]) == 1
    assert_clean(run, user, front, first, second)


@pytest.mark.parametrize("source", ["thread", "signal"])
def test_a_stop_from_outside_at_any_moment(tmp_path, source):
    previous = signal.signal(signal.SIGUSR1, lambda *_: run.stop("signal"))
    try:
        for delay in range(15):
            members = [chatty("a", silent=True), chatty("b", silent=True)]
            for member in members:
                member.update_max_consecutive_auto_reply(10**6)
            manager = manager_of(members, rounds=10**6)
            with lamport.attach(manager, log=tmp_path) as run:
                fire = run.stop if source == "thread" else lambda: os.kill(os.getpid(), signal.SIGUSR1)
                threading.Timer(0.02 + delay / 1000, fire).start()
                talk(members[0], manager, "go")
            assert run.stopped
            assert_clean(run, manager, *members)
    finally:
        signal.signal(signal.SIGUSR1, previous)


@pytest.mark.parametrize("prompt", ["console", "own coroutine"])
def test_a_pending_async_prompt_is_released(log, monkeypatch, prompt):
    person, bot, never = agent("person", human_input_mode="ALWAYS"), chatty("bot"), threading.Event()

    def stop_soon():
        threading.Timer(0.05, run.stop).start()

    if prompt == "console":
        monkeypatch.setattr("builtins.input", lambda *_: stop_soon() or never.wait(20) or "too late")
    else:

        async def wait_for_ever(*_, **__):
            stop_soon()
            await asyncio.sleep(20)

        person.a_get_human_input = wait_for_ever
    began = time.monotonic()
    with lamport.attach(person, bot, log=log) as run:
        result = talk(person, bot, "go", in_async=True)
    never.set()
    assert time.monotonic() - began < 10
    assert len(result.chat_history) == 2
    assert_clean(run, person, bot)


def test_ctrl_c_is_logged_and_propagates(log):
    def interrupted(a, b):
        raise KeyboardInterrupt

    runner, planner = (
        agent("runner", function_map={"add": interrupted}),
        scripted("planner", calls("c1"), "hello"),
    )
    with lamport.attach(runner, planner, log=log) as run:
        with pytest.raises(KeyboardInterrupt):
            talk(runner, planner, "go")
        assert talk(runner, planner, "again", max_turns=1).summary == "hello"
    assert events(log, "result")[0].details["error"] == "KeyboardInterrupt"
    assert events(log, "chat_end")[0].details == {"cause": "exception", "error": "KeyboardInterrupt"}
    assert_clean(run, runner, planner, warnings=["unanswered-tool-call"])


def test_task_cancellation_is_logged_and_propagates(log):
    async def slow(a, b):
        await asyncio.sleep(20)

    async def impatient():
        await asyncio.wait_for(runner.a_initiate_chat(planner, message="go"), 0.3)

    runner, planner = agent("runner", function_map={"add": slow}), scripted("planner", calls("c1"))
    with lamport.attach(runner, planner, log=log) as run, pytest.raises(asyncio.TimeoutError):
        asyncio.run(impatient())
    assert events(log, "chat_end")[0].details["error"].endswith("CancelledError")
    assert run.stopped is None
    assert_clean(run, runner, planner, warnings=["unanswered-tool-call"])


def test_a_client_called_directly_obeys_the_stop(model, log):
    def ask_twice(recipient, messages, sender, config):
        for _ in range(2):
            recipient.client.create(messages=[{"role": "user", "content": "hi"}])
        return True, "never said"

    user, bot = chatty("user"), assistant("bot")
    bot.register_reply([autogen.Agent], ask_twice)
    model.answer = lambda request: run.stop() or "one"
    with lamport.attach(user, bot, log=log) as run:
        assert contents(talk(user, bot, "go").chat_history) == ["go"]
    assert len(model.bodies) == 1
    assert_clean(run, user, bot)


def test_one_runs_stop_does_not_reach_another():
    a, b, c, d = scripted("a"), scripted("b"), scripted("c"), scripted("d", "hello")
    with lamport.attach(a, b) as first, lamport.attach(c, d) as second:
        talk(a, b, "stop")
        assert talk(c, d, "hi").summary == "hello"
    assert (bool(first.stopped), second.stopped) == (True, None)


def test_work_after_a_stop_fails_the_check(log):
    runner, planner = executor(), scripted("planner", calls("c1"))
    with lamport.attach(runner, planner, log=log):
        talk(runner, planner, "go")
    forged = records(log)
    reply = next(record for record in forged if record["kind"] == "reply")
    reply.update(kind="stop", source="call", clock=0)
    del reply["agent"]
    rechain(log, forged)
    assert codes(lamport.check(log)) == ["after-stop"]
    assert not lamport.check(log).ok


@classic_only
@pytest.mark.parametrize("way", ["run", "run_iter"])
def test_classics_run_ends_at_a_stop(log, way):
    user, bot = chatty("user"), chatty("bot")
    with lamport.attach(
        user, bot, log=log, limits=lamport.Limits(messages=3) if way == "run" else None
    ) as run:
        if way == "run":
            response = user.run(bot, message="go")
            response.process()
            assert (len(response.messages), response.summary) == (3, "")
        else:
            for _ in user.run_iter(bot, message="go"):
                run.stop()
    assert len(user.chat_messages[bot]) == (3 if way == "run" else 1)
    assert_clean(run, user, bot)


@classic_only
@pytest.mark.parametrize("messages", range(1, 6))
def test_classics_patterns_end_at_a_stop(model, log, messages):
    from support.handoffs import handoff_pattern, handoff_script

    pattern = handoff_pattern()
    model.script(*handoff_script())
    with lamport.attach(pattern, log=log, limits=lamport.Limits(messages=messages)) as run:
        result, _, _ = autogen.agentchat.initiate_group_chat(pattern, "Where is my order?")
    assert len(model.bodies) == messages // 2
    assert open_calls(result.chat_history) == []
    assert_clean(run)


@pytest.mark.parametrize("where", ["send hook", "summary"])
def test_a_model_wanted_outside_a_reply_ends_the_chat_normally(model, log, where):
    user, bot = executor("user"), assistant("bot")

    def ask(result):
        for _ in range(2):
            bot.client.create(messages=[{"role": "user", "content": "Is this polite?"}])
        return result

    model.script("hello", "yes")
    if where == "send hook":
        bot.register_hook("process_message_before_send", lambda message, **_: ask(message))
    with lamport.attach(user, bot, log=log, limits=lamport.Limits(tokens=200)) as run:
        result = talk(user, bot, "go", max_turns=1, summary_method=lambda *_: ask("summary"))
    assert (len(model.bodies), result.summary, result.chat_history[0]["content"]) == (2, "", "go")
    assert events(log, "chat_end")[0].details["cause"] == "limit"
    assert_clean(run, user, bot)


def test_no_fallback_model_is_tried_after_a_stop(model):
    config = llm_config()
    config["config_list"] *= 3
    user, bot = chatty("user"), assistant("bot", llm_config=config)
    model.answer = lambda request: run.stop() or 500
    with lamport.attach(user, bot) as run:
        assert contents(talk(user, bot, "go").chat_history) == ["go"]
    assert len(model.bodies) == 1


def test_an_async_prompt_keeps_its_context_variables():
    mood, person, bot = (
        contextvars.ContextVar("mood"),
        agent("person", human_input_mode="ALWAYS"),
        agent("bot"),
    )
    answers = iter(["hello", "exit"])

    async def ask(*_, **__):
        mood.set("glad")
        return next(answers)

    person.a_get_human_input = ask
    bot.register_reply([autogen.Agent], lambda *_, **__: (True, mood.get("unset")))
    with lamport.attach(person, bot):
        assert talk(person, bot, "go", in_async=True).summary == "glad"
