import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import autogen
import pytest
from support.agents import (
    add,
    agent,
    assistant,
    chatty,
    classic_only,
    contents,
    executor,
    manager_of,
    scripted,
)
from support.logs import assert_clean, events, published_history
from support.messages import calls, results

import autogen_lamport as lamport


@pytest.mark.parametrize(
    "method", ["auto", "manual", "random", "round_robin", lambda last, group: group.agents[1]]
)
def test_each_way_of_selecting_a_speaker(model, log, monkeypatch, method):
    monkeypatch.setattr("builtins.input", lambda *_: "2")
    model.answer = lambda request: "b"
    members = [chatty(name) for name in "abc"]
    manager = manager_of(members, rounds=4, method=method, llm=True, send_introductions=True)
    with lamport.attach(log=log, all_agents=True) as run:
        run.note(manager, "start")
        members[0].initiate_chat(manager, message="go")
    assert len(model.bodies) == (3 if method == "auto" else 0)
    assert set(lamport.read(log).agents) == {"manager", "a", "b", "c"}
    opener, introductions, *rest = lamport.read(log).messages()
    assert introductions["name"] == "manager"
    assert [opener, *rest] == manager.groupchat.messages
    assert_clean(run, manager, *members)


def test_a_nested_chat_between_agents_never_named(log):
    user, front, asker, expert = scripted("user"), agent("front"), agent("asker"), scripted("expert", "42")
    front.register_nested_chats([{"sender": asker, "recipient": expert, "max_turns": 1}], trigger=user)
    with lamport.attach(user, log=log) as run:
        user.initiate_chat(front, message="question")
    outer, inner = events(log, "chat_start")
    assert inner.details == {"sender": "asker", "recipient": "expert", "parent": outer.chat_id}
    assert [(m["name"], m["content"]) for m in lamport.read(log).messages(inner.chat_id)] == [
        ("asker", "question"),
        ("expert", "42"),
    ]
    assert_clean(run, user, front, asker, expert)


@pytest.mark.parametrize("in_async", [False, True])
def test_sequential_chats(log, in_async):
    user, first, second = agent("user"), scripted("first", "one"), scripted("second", "two")
    queue = [
        {"chat_id": 1, "recipient": first, "message": "a", "max_turns": 1},
        {"chat_id": 2, "recipient": second, "message": "b", "max_turns": 1, "prerequisites": [1]},
    ]
    with lamport.attach(user, log=log) as run:
        asyncio.run(user.a_initiate_chats(queue)) if in_async else user.initiate_chats(queue)
    assert [len(lamport.read(log).messages(chat.chat_id)) for chat in events(log, "chat_start")] == [2, 2]
    assert_clean(run, user, first, second)


@pytest.mark.parametrize("at_once", ["threads", "tasks"])
def test_several_chats_at_once_with_a_shared_agent_and_equal_ids(log, at_once):
    async def slow_add(a, b):
        await asyncio.sleep(0)
        return a + b

    runner = executor() if at_once == "threads" else agent("executor", function_map={"add": slow_add})
    planners = [scripted(f"planner_{index}", *[calls("call_1")] * 20) for index in range(8)]

    async def in_tasks():
        await asyncio.gather(*(runner.a_initiate_chat(p, message="go", silent=True) for p in planners))

    with lamport.attach(runner, log=log) as run:
        if at_once == "tasks":
            asyncio.run(in_tasks())
        else:
            with ThreadPoolExecutor(8) as pool:
                list(pool.map(lambda p: runner.initiate_chat(p, message="go", silent=True), planners))
    recorded = lamport.read(log)
    for chat in events(log, "chat_start"):
        said = recorded.messages(chat.chat_id)
        assert len(said) == 41
        assert {message["name"] for message in said} == {"executor", chat.details["recipient"]}
    assert_clean(run, runner, *planners)


def resume_and_go_on(log, messages):
    names = dict.fromkeys(message["name"] for message in messages)
    members = [chatty(name, function_map={"add": add}) for name in names]
    manager = manager_of(members, rounds=3)
    with lamport.attach(manager, log=log) as run:
        speaker, opener = manager.resume(json.dumps(messages), remove_termination_string="TERMINATE")
        speaker.initiate_chat(manager, message=opener, clear_history=False)
    assert_clean(run, manager, *members)
    return lamport.read(log).messages()


def test_a_published_history_resumed_through_a_manager(log):
    messages = json.loads(published_history("messages_to_string_terminate.json"))
    said = resume_and_go_on(log, messages)
    assert len(messages) == 4
    assert [m["name"] for m in said[:4]] == [m["name"] for m in messages]
    assert len(said) == 6


@pytest.mark.parametrize("kept", [slice(0, 4), slice(0, 3), slice(0, 2), slice(2, 4), slice(2, 5)])
def test_a_history_with_tool_calls_resumed_from_any_cut(log, kept):
    messages = [
        {"role": "user", "name": "user", "content": "Add 1 and 2."},
        {"role": "assistant", "name": "planner", **calls("call_1"), "content": ""},
        {"name": "runner", **results("call_1")},
        {"role": "user", "name": "planner", "content": "It is 3."},
        {"role": "user", "name": "user", "content": "Thanks."},
    ][kept]
    assert contents(resume_and_go_on(log, messages))[: len(messages)] == contents(messages)


@classic_only
@pytest.mark.parametrize("way", ["run", "a_run", "run_iter"])
def test_classics_run(log, way):
    user, bot = scripted("user", "more"), scripted("bot", "one", "two")

    async def a_run():
        await (await user.a_run(bot, message="go", max_turns=2)).process()

    with lamport.attach(bot, log=log) as run:
        if way == "run":
            user.run(bot, message="go", max_turns=2).process()
        elif way == "a_run":
            asyncio.run(a_run())
        else:
            list(user.run_iter(bot, message="go", max_turns=2))
    assert contents(lamport.read(log).messages()) == ["go", "one", "more", "two"]
    assert_clean(run, user, bot)


@classic_only
def test_classics_run_with_its_hidden_executor(model, log):
    bot = assistant("bot")
    model.script(calls("call_1"), "It is 3.")
    with lamport.attach(bot, log=log) as run:
        bot.run(
            message="go", tools=[autogen.tools.Tool(func_or_tool=add, description="Adds.")], max_turns=2
        ).process()
    assert contents(lamport.read(log).messages()) == ["go", None, "3", "It is 3."]
    assert_clean(run, bot)


@classic_only
@pytest.mark.parametrize("named", ["one agent", "pattern"])
def test_classics_handoff_pattern(model, log, named):
    from support.handoffs import handoff_pattern, handoff_script

    pattern = handoff_pattern()
    model.script(*handoff_script())
    with lamport.attach(pattern if named == "pattern" else pattern.agents[1], log=log) as run:
        _, context, last = autogen.agentchat.initiate_group_chat(pattern, "Where is my order?", max_rounds=10)
    assert (last.name, context["order"]) == ("billing", "A-17")
    assert {"_Group_Tool_Executor", "_User", "triage", "orders", "billing"} <= set(lamport.read(log).agents)
    assert len(lamport.read(log).messages()) == 6
    assert_clean(run)
