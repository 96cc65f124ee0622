import re

import autogen
import pytest
from support.agents import (
    agent,
    agents,
    assistant,
    chatty,
    contents,
    executor,
    manager_of,
    scripted,
    talk,
)
from support.logs import ROOT, assert_clean, events, python
from support.messages import calls

import autogen_lamport as lamport


@pytest.mark.parametrize("in_async", [False, True])
@pytest.mark.parametrize("max_turns", [None, 5])
def test_an_opener_that_says_stop_gets_only_the_closing_reply(model, log, in_async, max_turns):
    user, bot = assistant("user"), assistant("bot")
    with lamport.attach(user, bot, log=log, stop_reply="已按要求停止。") as run:
        result = talk(user, bot, "停止", in_async, max_turns=max_turns, summary_method="reflection_with_llm")
    assert contents(result.chat_history) == ["停止", "已按要求停止。"]
    assert (result.summary, model.bodies, run.stopped.by) == ("", [], "user")
    assert_clean(run, user, bot)


@pytest.mark.parametrize("in_async", [False, True])
def test_a_slash_command_stops_a_group_and_the_log_says_who_why_and_when(log, in_async):
    members = [chatty("a"), scripted("b", "/stop over budget"), chatty("c")]
    manager = manager_of(members)
    with lamport.attach(manager, log=log, stop_reply="Stopped.") as run:
        result = talk(members[0], manager, "go", in_async)
    assert contents(manager.groupchat.messages) == ["go", "/stop over budget"]
    assert contents(result.chat_history) == ["go", "/stop over budget", "Stopped."]
    (stop,) = events(log, "stop")
    assert (stop.agent, stop.data, stop.clock) == ("b", "over budget", run.clock("b"))
    assert (run.stopped.by, run.stopped.reason) == ("b", "over budget")
    assert_clean(run, manager, *members)


def test_a_person_can_say_stop_even_over_a_tool_call(log):
    person, bot = executor("person", human_input_mode="ALWAYS"), scripted("bot", calls("call_1"), "more")
    person.get_human_input = lambda *_, **__: " **Stop.** "
    with lamport.attach(person, bot, log=log) as run:
        result = talk(person, bot, "go")
    assert (len(result.chat_history), run.stopped.by) == (3, "person")
    assert_clean(run, person, bot)


def test_a_model_that_answers_stop_stops_nothing(model):
    user, bot = scripted("user", "And at green?"), assistant("bot")
    model.script("Stop.", "Go.")
    with lamport.attach(user, bot) as run:
        assert talk(user, bot, "What do I do at a red light?").summary == "Go."
    assert run.stopped is None


@pytest.mark.parametrize("stop_on", [None, re.compile("/stop")])
def test_what_a_tool_or_code_returned_stops_nothing_wherever_it_is_passed(tmp_path, stop_on):
    config = {"use_docker": False, "work_dir": str(tmp_path)}
    runner = agent("runner", function_map={"add": lambda a, b: "/stop"}, code_execution_config=config)
    front, inner = agent("front"), scripted("inner", calls("call_2"))
    front.register_nested_chats([{"sender": runner, "recipient": inner}], trigger=autogen.GroupChatManager)
    members = [scripted("planner", calls("call_1"), "```sh\necho /sto''p\n```"), runner, front]
    order = iter([members[0], runner, front, members[0], runner])
    manager = manager_of(members, rounds=6, method=lambda *_: next(order))
    with lamport.attach(manager, stop_on=stop_on) as run:
        talk(runner, manager, "go")
    assert ["/stop" in str(text) for text in contents(manager.groupchat.messages)] == [0, 0, 1, 1, 0, 1]
    assert run.stopped is None


@pytest.mark.parametrize("position", [0, 1])
def test_a_command_in_resumed_history_stops_nothing(position):
    members = [chatty("a"), chatty("b")]
    manager = manager_of(members, rounds=3)
    old = [{"role": "user", "name": name, "content": "old"} for name in "ab"]
    old[position]["content"] = "/stop"
    with lamport.attach(manager) as run:
        speaker, opener = manager.resume(old)
        talk(speaker, manager, opener, clear_history=False)
    assert (run.stopped, len(manager.groupchat.messages)) == (None, 4)


@pytest.mark.parametrize("name_it", [lambda boss: boss, lambda boss: ["boss"]])
def test_stop_from_says_whose_commands_count(name_it):
    members = [scripted("clerk", "halt"), scripted("boss", "not yet", "halt")]
    manager = manager_of(members)
    with lamport.attach(manager, stop_on="halt", stop_from=name_it(members[1])) as run:
        talk(members[0], manager, "halt")
    assert (len(manager.groupchat.messages), run.stopped.by) == (4, "boss")


def test_the_gate_intercepts_a_command_handed_straight_to_it(model):
    bot = assistant("bot")
    with lamport.attach(bot, stop_reply="Stopped."):
        replies = [bot.generate_reply([{"role": "user", "content": text}]) for text in ("/stop", "hello")]
    assert (replies, model.bodies) == (["Stopped.", None], [])


@pytest.mark.parametrize(
    "options",
    [{"stop_on": [""]}, {"stop_on": 7}, {"stop_on": [re.compile(b"x")]}, {"stop_from": [7]}, {"limits": 7}],
)
def test_a_bad_stop_option_is_named(options):
    with pytest.raises(lamport.LamportError, match=next(iter(options))):
        lamport.attach(*agents("a"), **options)


def test_the_example():
    done = python(ROOT / "examples" / "stop_command.py")
    assert done.returncode == 0, done.stderr
    assert "stopped by auditor: over budget" in done.stdout
    assert "repeats=3" in done.stdout


def test_an_opener_that_stops_a_group_still_reaches_its_members(log):
    members = [chatty(name) for name in "abc"]
    manager = manager_of(members)
    with lamport.attach(manager, log=log) as run:
        talk(members[0], manager, "/stop")
    assert contents(manager.groupchat.messages) == contents(members[2].chat_messages[manager]) == ["/stop"]
    assert manager.last_speaker is members[0]
    assert_clean(run, manager, *members)


def test_output_that_is_carried_over_or_handed_on_stops_nothing():
    runner = agent("runner", function_map={"add": lambda a, b: "FATAL"})
    front, planner = agent("front"), scripted("planner", calls("c1"))
    front.register_reply(
        [autogen.Agent], lambda _, messages, **__: (True, runner.generate_reply(messages)["content"])
    )
    queue = [{"recipient": planner, "message": "one"}, {"recipient": scripted("next"), "message": "two"}]
    with lamport.attach(front, runner, stop_on=re.compile("FATAL")) as run:
        assert "FATAL" in front.initiate_chats(queue)[1].summary
    assert run.stopped is None


def test_a_resumed_opener_given_as_text_is_no_persons_word():
    manager = manager_of([chatty("a"), chatty("b")], rounds=2)
    with lamport.attach(manager) as run:
        speaker, opener = manager.resume([{"role": "user", "name": "b", "content": "Stop."}])
        talk(speaker, manager, opener["content"], clear_history=False)
    assert run.stopped is None


def test_a_name_in_stop_from_that_no_agent_has_is_pointed_out():
    with pytest.warns(RuntimeWarning, match="bos"):
        lamport.attach(agent("boss"), stop_from="bos").close()
