import asyncio
import random
import time

import autogen
import openai
import pytest
from support.agents import (
    agent,
    assistant,
    chatty,
    classic_only,
    contents,
    manager_of,
    scripted,
)
from support.logs import assert_clean, events
from support.messages import calls, results
from support.model import API_KEY
from support.replaying import at_random, both_ways, observe
from support.rich_chat import RichChat

import autogen_lamport as lamport
from autogen_lamport.log.two_runs import first_difference


@pytest.mark.parametrize("in_async", [False, True])
def test_a_rich_chat_replays_with_nothing_called(model, log, in_async):
    started = []

    def scenario(begin):
        chat = RichChat(model)
        with begin(chat.manager) as run:
            result = chat.run(in_async)
        started.append(chat.started)
        assert_clean(run, *chat.everyone)
        return observe(run, result, chat.everyone)

    assert both_ways(model, log, scenario)[1]["cost"]["usage_including_cached_inference"]["total_cost"]
    assert (set(started[0]), started[1]) == ({"model", "tool", "code", "human"}, [])


@pytest.mark.parametrize("in_async", [False, True])
def test_a_stop_from_outside_replays_wherever_it_fell(model, tmp_path, in_async):
    for count in range(1, 21, 1 + in_async):

        def scenario(begin, count=count):
            chat = RichChat(model)
            with begin(chat.manager) as run:
                chat.on_work = lambda: len(chat.started) == count and run.stop("enough", by="operator")
                result = chat.run(in_async)
            return observe(run, result, chat.everyone)

        (tmp_path / str(count)).mkdir()
        both_ways(model, tmp_path / str(count) / "run.jsonl", scenario, {"stop_reply": "Stopped."})


@pytest.mark.parametrize(
    "options",
    [
        {"limits": lamport.Limits(messages=6)},
        {"limits": lamport.Limits(tokens=500)},
        {"limits": lamport.Limits(seconds=0.4)},
        {"stop_on": [lambda message: "```" in str(message["content"])]},
        {"stop_on": "Plan the release"},
    ],
)
def test_limits_and_commands_default_to_the_recorded_ones(model, log, options):
    def scenario(begin):
        chat = RichChat(model, on_work=lambda: time.sleep(0.03))
        with begin(chat.manager) as run:
            return observe(run, chat.run(), chat.everyone)

    assert both_ways(model, log, scenario, options)[-1] is not None


def test_a_stop_that_the_program_makes_and_clears_itself(model, log):
    def scenario(begin):
        user, bot = chatty("user"), assistant("bot")
        with begin(user, bot) as run:
            bot.register_reply(
                [autogen.Agent], lambda _, messages, **__: (len(messages) == 3 and not run.stop(), "bye")
            )
            first = contents(user.initiate_chat(bot, message="go").chat_history)
            run.clear_stop()
            return first, observe(run, user.initiate_chat(bot, message="again", max_turns=1), [user, bot])

    assert both_ways(model, log, scenario)[0][-1] == "bye"


def draw(last, group):
    return random.choice(group.agents) if len(group.messages) < 5 or random.random() < 0.5 else None


@pytest.mark.parametrize("method", ["random", "manual", draw])
def test_speakers_chosen_by_chance_or_by_a_person(model, log, monkeypatch, method):
    asked = []
    monkeypatch.setattr("builtins.input", lambda *_: asked.append(1) or str(random.randint(1, 3)))

    def scenario(begin):
        asked.clear()
        members = [assistant(name) for name in "abc"]
        manager = manager_of(members, rounds=20, method=method)
        with begin(manager) as run:
            return observe(run, members[0].initiate_chat(manager, message="go"), [manager, *members])

    both_ways(model, log, scenario)
    assert asked == []


def test_console_input_a_summary_function_and_legacy_code_execution(model, log, monkeypatch, tmp_path):
    def scenario(begin):
        typed = iter([f"typed {random.random()}", "", "exit"])
        monkeypatch.setattr("builtins.input", lambda *_: next(typed))
        config = {"use_docker": False, "work_dir": str(tmp_path)}
        person = agent("person", human_input_mode="ALWAYS", code_execution_config=config)
        coder = scripted("coder", "```sh\necho ran >> count; echo $$\n```", "done")
        with begin(person, coder) as run:
            result = person.initiate_chat(coder, summary_method=lambda *_: str(random.random()))
        return observe(run, result, [person, coder])

    assert len(both_ways(model, log, scenario)[1]["human_input"]) == 3
    assert (tmp_path / "count").read_text() == "ran\n"


def test_a_client_called_directly(model, log):
    def ask(recipient, messages, sender, config):
        response = recipient.client.create(messages=messages)
        return True, response.choices[0].message.content + recipient.client.extract_text_or_completion_object(
            response
        )[0]

    def scenario(begin):
        user, bot = chatty("user"), assistant("bot")
        bot.register_reply([autogen.Agent], ask)
        with begin(user, bot) as run:
            task = (
                bot.client.create(messages=[{"role": "user", "content": "a task?"}])
                .choices[0]
                .message.content
            )
            return observe(run, user.initiate_chat(bot, message=task, max_turns=2), [user, bot])

    both_ways(model, log, scenario)


def test_a_failed_run_replays_with_its_error_and_its_findings(model, log):
    def scenario(begin):
        model.answer = lambda request: 429
        user, bot = chatty("user"), assistant("bot")
        with begin(user, bot) as run:
            user.send(results("orphan"), agent("other"))
            with pytest.raises(openai.RateLimitError, match="the model failed") as caught:
                user.initiate_chat(bot, message="go")
        return caught.value.status_code, [found.code for found in run.findings]

    assert both_ways(model, log, scenario, {"on_violation": "record"}) == (429, ["orphan-tool-result"])
    assert API_KEY not in log.read_text()


def test_normalize_is_for_comparison_only(model, log):
    days = iter(["2024-01-01", "2031-12-31"])
    prompts = []

    def scenario(begin):
        user, bot = chatty("user"), assistant("bot", system_message=f"Today is {next(days)}.")
        with begin(user, bot) as run:
            summary = user.initiate_chat(bot, message="go", max_turns=2).summary
        prompts.append(lamport.read(run.path).request(events(run.path, "model")[-1])[0]["content"])
        return summary

    both_ways(model, log, scenario, normalize=lambda text: text[:9] if text.startswith("Today") else text)
    assert prompts == ["Today is 2024-01-01.", "Today is 2031-12-31."]


def test_a_redacted_log_replays_its_redacted_text(model, log):
    def chat(run):
        with run:
            return contents(user.initiate_chat(bot, message="Ann asks", max_turns=1).chat_history)

    user, bot, redact = chatty("user"), assistant("bot"), lambda text: text.replace("Ann", "X")
    model.script("Hello, Ann.", "live")
    chat(lamport.attach(user, bot, log=log, redact=redact))
    assert chat(lamport.replay(user, bot, log=log, redact=redact)) == ["Ann asks", "Hello, X."]
    with pytest.raises(lamport.ReplayDivergence, match="pass the same `redact`"):
        chat(lamport.replay(user, bot, log=log))
    with pytest.raises(lamport.LamportError, match="allow_redacted"):
        lamport.replay(user, bot, log=log, live_after=1)
    assert chat(lamport.replay(user, bot, log=log, live_after=1, allow_redacted=True))[-1] == "live"


def test_live_after_forks_a_run_without_paying_for_the_turns_before(model, log, tmp_path):
    def chat(begin):
        user, bot = chatty("user"), assistant("bot")
        with begin(user, bot) as run:
            result = user.initiate_chat(bot, message="go", max_turns=4)
        assert_clean(run, user, bot)
        return contents(result.chat_history)

    model.answer, out = at_random, tmp_path / "fork.jsonl"
    recorded = chat(lambda *team: lamport.attach(*team, log=log))
    at = events(log, "model")[2].seq - 1
    model.bodies.clear()
    forked = chat(lambda *team: lamport.replay(*team, log=log, live_after=at, out=out))
    assert (forked[:5], len(model.bodies)) == (recorded[:5], 2)
    assert forked[5] != recorded[5]
    parent = lamport.read(out).header["parent"]
    assert (parent["run_id"], parent["source"]) == (lamport.read(log).header["run_id"], "run.jsonl")
    assert parent["checkpoint"].startswith(f"{at}:")
    assert chat(lambda *team: lamport.replay(*team, log=out, out=tmp_path)) == forked
    assert "bot's result" in first_difference(log, out)[0]


def test_a_fork_at_any_event_of_a_rich_chat_keeps_what_came_before(model, log, tmp_path):
    chat = RichChat(model)
    with lamport.attach(chat.manager, log=log):
        chat.run()
    recorded = lamport.read(log)
    for at in range(1, recorded.events[-1].seq, 13):
        chat = RichChat(model)
        model.answer = lambda request: "coder"
        with lamport.replay(chat.manager, log=log, live_after=at, out=tmp_path) as run:
            chat.run()
        before = [event.message for event in recorded.events if event.kind == "send" and event.seq <= at]
        assert [event.message for event in events(run.path, "send")][: len(before)] == before
        assert lamport.check(run.path).ok


@pytest.mark.parametrize("limiter", [False, True])
def test_the_log_grows_linearly(model, tmp_path, limiter):
    def size(rounds):
        members = [assistant(name, max_consecutive_auto_reply=999) for name in "ab"]
        for member in members if limiter else []:
            member.register_hook("process_all_messages_before_reply", lambda messages: messages[-20:])
        manager = manager_of(members, rounds=rounds)
        with lamport.attach(manager, log=tmp_path) as run:
            members[0].initiate_chat(manager, message="go", silent=True)
        last = events(run.path, "model")[-1]
        sent = model.requests[-1]["messages"]
        assert lamport.read(run.path).request(last) == sent
        return run.path.stat().st_size

    model.answer = lambda request: at_random(request) * 15
    assert size(100) < 4.2 * size(25)


@classic_only
@pytest.mark.parametrize("in_async", [False, True])
def test_classics_handoffs_and_context_variables(model, log, in_async):
    from support.handoffs import handoff_pattern, handoff_script

    ran = []

    def scenario(begin):
        pattern = handoff_pattern(on_tool=lambda: ran.append(1))
        model.script(*handoff_script())
        with begin(pattern):
            if in_async:
                result, context, last = asyncio.run(
                    autogen.agentchat.a_initiate_group_chat(pattern, "My order?")
                )
            else:
                result, context, last = autogen.agentchat.initiate_group_chat(pattern, "My order?")
        return result.chat_history, context.to_dict(), last.name

    assert both_ways(model, log, scenario)[1:] == ({"order": "A-17"}, "billing")
    assert ran == [1]


def test_what_a_tool_spent_and_how_it_exited(model, log):
    def scenario(begin):
        def add(a, b):
            chatty("clerk").initiate_chat(expert, message="help", max_turns=1)
            raise SystemExit(3)

        expert, planner = assistant("expert"), scripted("planner", calls("c1"))
        runner = agent("runner", function_map={"add": add})
        with begin(runner, planner), pytest.raises(SystemExit) as caught:
            runner.initiate_chat(planner, message="go")
        return caught.value.code, expert.get_total_usage()["gpt-4o-mini"]["total_tokens"]

    assert both_ways(model, log, scenario) == (3, 100)


def test_the_log_grows_linearly_when_one_agent_is_given_two_histories_in_turn(model, tmp_path):
    def size(turns):
        bot, threads = assistant("bot"), [[], []]
        with lamport.attach(bot, log=tmp_path) as run:
            for turn in range(turns):
                threads[turn % 2].append({"role": "user", "content": f"question {turn}"})
                bot.generate_reply(threads[turn % 2])
        return run.path.stat().st_size

    assert size(80) < 4.1 * size(20)
