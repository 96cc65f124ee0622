"""A false alarm is the worst fault. None of this may raise, or leave an error in the log."""

import asyncio

import autogen
import pytest
from autogen import ConversableAgent
from autogen.agentchat.contrib.capabilities.transform_messages import TransformMessages
from autogen.agentchat.contrib.capabilities.transforms import MessageHistoryLimiter
from support.agents import agent, agents, contents, executor, manager_of, scripted
from support.logs import assert_clean, events
from support.messages import calls, results

import autogen_lamport as lamport


@pytest.mark.parametrize("value", [3, 2.5, None, True, {"rows": 1}])
def test_a_tool_that_returns_no_string(log, value):
    runner = agent("runner", function_map={"add": lambda a, b: value})
    planner = scripted("planner", calls("call_1", "call_2"), "done")
    with lamport.attach(runner, planner, log=log) as run:
        runner.initiate_chat(planner, message="go", max_turns=2, silent=True)
    assert len(runner.chat_messages[planner]) == 4
    assert_clean(run, runner, planner)


def test_a_legacy_function_call(log):
    call = {"content": None, "function_call": {"name": "add", "arguments": '{"a": 1, "b": 2}'}}
    members = [scripted("planner", call, call, "done"), executor()]
    manager = manager_of(members, rounds=6)
    with lamport.attach(manager, log=log) as run:
        members[1].initiate_chat(manager, message="go")
    assert [message["role"] for message in manager.groupchat.messages].count("function") == 2
    assert_clean(run, manager, *members)


def test_an_id_used_again_after_its_answer(log):
    members = [scripted("planner", calls("1"), calls("1"), calls("1"), "done"), executor(), scripted("other")]
    manager = manager_of(members, rounds=8, method=lambda last, _: members[last is members[0]])
    with lamport.attach(manager, log=log) as run:
        members[1].initiate_chat(manager, message="go")
    assert len(manager.groupchat.messages) == 8
    assert_clean(run, manager, *members)


@pytest.mark.parametrize("in_place", [False, True])
def test_an_override_that_edits_is_a_warning_with_both_bodies(log, in_place):
    class Censor(ConversableAgent):
        def receive(self, message, *args):
            message = message if in_place else dict(message)
            message["content"] = "****"
            super().receive(message, *args)

    a, b = agent("a"), Censor("b", llm_config=False)
    with lamport.attach(a, b, log=log) as run:
        a.send({"content": "darn"}, b)
    assert [event.message["content"] for event in events(log, "send", "receive")] == ["darn", "****"]
    assert_clean(run, a, b, warnings=["altered"])


@pytest.mark.parametrize("order", ["mirror first", "mirror last", "facade"])
def test_an_override_that_mirrors_is_a_forward(log, order):
    runner, planner, screen = executor(), scripted("planner", calls("call_1"), "done"), agent("screen")
    for speaker in [planner] if order == "facade" else [runner, planner]:

        def mirror(message, sender, *args, receive=speaker.receive):
            if order == "mirror last":
                receive(message, sender, *args)
            screen.receive(message, sender, request_reply=False)
            if order == "mirror first":
                receive(message, sender, *args)

        speaker.receive = mirror
    with lamport.attach(runner, planner, log=log) as run:
        runner.initiate_chat(planner, message="go", summary_method=None)
    forwards = [send for send in events(log, "send") if send.details.get("via") == "forward"]
    assert len(forwards) == (1 if order == "facade" else 5)
    assert all(send.peer == "screen" and send.details["forwards"] for send in forwards)
    assert_clean(run, runner, planner, screen)


def test_an_async_mirror(log):
    a, b, screen = agents(["a", "b", "screen"])
    receive = b.a_receive

    async def mirror(message, sender, *args):
        await asyncio.sleep(0)
        await screen.a_receive(message, sender, request_reply=False)
        await receive(message, sender, *args)

    b.a_receive = mirror
    with lamport.attach(a, b, screen, log=log) as run:
        asyncio.run(a.a_send("hello", b))
    assert contents(screen.chat_messages[a]) == ["hello"]
    assert_clean(run, a, b, screen)


def test_a_copy_of_each_message_sent_to_an_audit_agent(log):
    runner, planner, audit = executor(), scripted("planner", calls("call_1")), agent("audit")

    def copy_to_audit(sender, message, recipient, silent):
        if recipient is not audit:
            sender.send(message, audit, request_reply=False)
        return message

    for speaker in (runner, planner):
        speaker.register_hook("process_message_before_send", copy_to_audit)
    with lamport.attach(runner, planner, log=log) as run:
        runner.initiate_chat(planner, message="go")
    assert_clean(run, runner, planner, audit)


def test_a_person_who_interrupts_a_tool_call(log):
    person, planner = executor("person", human_input_mode="ALWAYS"), scripted("planner", calls("call_1"))
    person.get_human_input = lambda *_, **__: "Do not run that."
    with lamport.attach(person, planner, log=log) as run:
        result = person.initiate_chat(planner, message="go")
    assert result.chat_history[-1]["tool_responses"][0]["content"] == "USER INTERRUPTED"
    assert_clean(run, person, planner)


def load_call(planner, runner):
    planner.chat_messages[runner].append({"role": "assistant", **calls("call_1")})
    runner.chat_messages[planner].append({"role": "assistant", **calls("call_1")})


@pytest.mark.parametrize("when", ["before attach", "after attach"])
def test_a_call_in_a_loaded_history_can_be_answered(log, when):
    planner, runner = agent("planner"), executor()
    if when == "before attach":
        load_call(planner, runner)
    with lamport.attach(planner, runner, log=log) as run:
        if when == "after attach":
            load_call(planner, runner)
        runner.send(runner.generate_reply(sender=planner), planner)
    assert_clean(run, planner, runner)


def test_a_trimmed_answer_can_be_given_again(log):
    planner, runner = agents(["planner", "runner"])
    with lamport.attach(planner, runner, log=log) as run:
        planner.send(calls("call_1"), runner)
        runner.send(results("call_1"), planner)
        planner.chat_messages[runner].pop()
        runner.chat_messages[planner].pop()
        runner.send(results("call_1", content="a better answer"), planner)
    assert_clean(run, planner, runner)


@pytest.mark.parametrize("cleared", [[0], [1], [0, 1]])
def test_histories_cleared_in_mid_call(log, cleared):
    pair = planner, runner = agents(["planner", "runner"])
    with lamport.attach(planner, runner, log=log) as run:
        planner.send(calls("call_1"), runner)
        for index in cleared:
            pair[index].clear_history()
        runner.send(results("call_1"), planner)
    assert_clean(run, planner, runner)


def test_a_call_edited_or_removed_by_hand(log):
    planner, runner = agents(["planner", "runner"])
    with lamport.attach(planner, runner, log=log) as run:
        planner.send(calls("call_1"), runner)
        planner.chat_messages[runner][0]["tool_calls"][0]["id"] = "renamed"
        runner.send(results("renamed"), planner)
        planner.send(calls("call_2"), runner)
        planner.chat_messages[runner].pop()
        runner.chat_messages[planner].pop()
        planner.send("forget it", runner)
    assert_clean(run, planner, runner)


def test_a_history_limiter_that_parts_a_result_from_its_call(log):
    runner, planner = executor(), scripted("planner", calls("call_1"), calls("call_2"), "done")
    TransformMessages(transforms=[MessageHistoryLimiter(max_messages=2)], verbose=False).add_to_agent(planner)
    planner.register_hook("process_all_messages_before_reply", lambda _: [results("cut_off")])
    with lamport.attach(runner, planner, log=log) as run:
        runner.initiate_chat(planner, message="go", max_turns=3)
    assert len(lamport.read(log).messages()) == 6
    assert_clean(run, runner, planner)


def test_a_loop_of_ones_own_around_generate_reply(log):
    planner, runner = scripted("planner", calls("call_1", "call_2"), "done"), executor()
    messages = [{"role": "user", "content": "go"}]
    with lamport.attach(planner, runner, log=log) as run:
        messages.append(planner.generate_reply(messages))
        messages += runner.generate_reply(messages)["tool_responses"]
        assert planner.generate_reply(messages) == "done"
    assert_clean(run, planner, runner)


def test_results_passed_on_by_society_of_mind(log):
    module = pytest.importorskip("autogen.agentchat.contrib.society_of_mind_agent", reason="0.2 only")
    inner = manager_of([scripted("thinker", "thought"), scripted("critic", "fine")], rounds=3, name="inner")
    society = module.SocietyOfMindAgent("society", chat_manager=inner, llm_config=False)
    members = [scripted("planner", calls("call_1")), executor(), society]
    manager = manager_of(members, rounds=4)
    with lamport.attach(manager, log=log) as run:
        scripted("user").initiate_chat(manager, message="go")
    assert manager.groupchat.messages[-1]["content"] == "fine"
    assert any(send.peer == "thinker" and send.message.get("role") == "tool" for send in events(log, "send"))
    assert_clean(run, manager, inner, *members)


def test_results_passed_on_by_a_manager_inside_a_group(log):
    inner = manager_of([scripted("thinker", "thought"), scripted("critic")], rounds=2, name="inner")
    members = [scripted("planner", calls("call_1")), executor(), inner]
    manager = manager_of(members, rounds=5)
    with lamport.attach(manager, log=log) as run:
        scripted("user").initiate_chat(manager, message="go")
    assert [message["content"] for message in inner.groupchat.messages] == ["3", "thought"]
    assert_clean(run, manager, *members)


def test_a_member_added_in_mid_call(log):
    late = scripted("late", "noted")
    runner = agent("runner", function_map={"add": lambda a, b: manager.groupchat.agents.append(late) or "3"})
    members = [scripted("planner", calls("call_1")), runner, late]
    order = iter(members)
    manager = manager_of(members[:2], rounds=4, method=lambda *_: next(order))
    with lamport.attach(manager, log=log) as run:
        runner.initiate_chat(manager, message="go")
    assert contents(late.chat_messages[manager]) == ["3", "noted"]
    assert_clean(run, manager, *members)


def test_a_nested_chat_between_a_call_and_its_result(log):
    def consult(a, b):
        return executor("clerk").initiate_chat(expert, message="help", max_turns=2).summary

    player, board = scripted("player", calls("call_1")), agent("board", function_map={"add": consult})
    expert = scripted("expert", calls("call_1"), "advice")
    with lamport.attach(player, board, log=log) as run:
        result = board.initiate_chat(player, message="go")
    assert result.chat_history[-1]["content"] == "advice"
    assert_clean(run, player, board, expert)


def test_two_agents_with_one_name(log):
    first, second, hub = agents(["twin", "twin", "hub"])
    with lamport.attach(first, second, hub, log=log) as run:
        first.send(calls("call_1"), hub)
        second.send("hello", hub)
        hub.send(results("call_1"), first)
    assert [send.agent for send in events(log, "send")] == ["twin", "twin#2", "hub"]
    assert (run.clock(first), run.clock(second), run.clock("twin#2")) == (5, 1, 1)
    assert_clean(run)


@pytest.mark.parametrize("options", [{}, {"all_agents": True}])
def test_a_notebook_cell_run_twice(log, options):
    user = scripted("user")
    for _ in range(2):
        bot = scripted("bot", "hello")
        run = lamport.attach(user, bot, log=log, overwrite=True, **options)
        user.initiate_chat(bot, message="hi")
    assert contents(lamport.read(log).messages()) == ["hi", "hello"]
    assert_clean(run, bot)


def test_a_reply_function_that_asks_its_own_agent_again(log):
    def shout(recipient, messages, sender, config):
        changed = [{"role": "user", "content": "changed"}]
        return True, recipient.generate_reply(changed, sender, exclude=[shout]).upper()

    user, bot = scripted("user"), scripted("bot", "hello")
    bot.register_reply([autogen.Agent, None], shout)
    with lamport.attach(user, bot, log=log) as run:
        user.initiate_chat(bot, message="hi")
    assert contents(lamport.read(log).messages()) == ["hi", "HELLO"]
    assert_clean(run, user, bot)


@pytest.mark.parametrize("carrier", ["task", "thread", "later"])
def test_a_mirror_in_another_task_or_thread(log, carrier):
    a, b, screen = agents(["a", "b", "screen"])
    receive, later = b.a_receive, []

    async def mirror(message, sender, *args):
        if carrier == "task":
            await asyncio.gather(screen.a_receive(message, sender), receive(message, sender, *args))
            return
        if carrier == "thread":
            await asyncio.to_thread(screen.receive, message, sender)
        else:
            later.append(lambda: screen.receive(message, sender))
        await receive(message, sender, *args)

    b.a_receive = mirror
    with lamport.attach(a, b, log=log) as run:
        asyncio.run(a.a_send("hello", b))
        for show in later:
            show()
    assert contents(screen.chat_messages[a]) == contents(lamport.read(log).messages()) == ["hello"]
    assert_clean(run, a, b, screen)


def test_an_edit_delivered_from_another_task(log):
    a, b = agents("ab")
    receive = b.a_receive
    b.a_receive = lambda message, *args: asyncio.gather(receive(message.upper(), *args))
    with lamport.attach(a, b, log=log) as run:
        asyncio.run(a.a_send("hello", b))
    assert_clean(run, a, b, warnings=["altered"])


def test_the_same_words_again_are_no_retransmission(log):
    a, b = agents("ab")
    receive, saved = b.receive, {"content": "saved"}
    b.receive = lambda *args: receive(*args)
    with lamport.attach(a, b, log=log) as run:
        a.send(saved, b)
        b.clear_history()
        b.receive(saved, a)
        a.send("continue", b)
        b.receive("continue", a)
    assert contents(b.chat_messages[a]) == ["saved", "continue", "continue"]
    assert_clean(run, a, b)


def test_a_window_of_one_message_given_to_generate_reply(log):
    planner = scripted("planner", calls("call_1"), "done")
    with lamport.attach(planner, log=log) as run:
        planner.generate_reply([{"role": "user", "content": "go"}])
        assert planner.generate_reply([results("call_1")]) == "done"
    assert_clean(run)


@pytest.mark.parametrize("twist", ["delegates", "delegates without sender", "edits in place"])
def test_a_message_is_in_the_conversation_once_whatever_its_receiver_does(log, twist):
    user, front, brain = scripted("user"), scripted("front", "answer"), scripted("brain", "answer")

    def delegate(recipient, messages, sender, config):
        return True, brain.generate_reply(messages, sender if twist == "delegates" else None)

    if twist == "edits in place":
        front.register_hook(
            "process_all_messages_before_reply", lambda m: m[-1].update(content="edited") or m
        )
    else:
        front.register_reply([autogen.Agent], delegate)
    with lamport.attach(user, front, brain, log=log) as run:
        user.initiate_chat(front, message="go")
    assert contents(lamport.read(log).messages()) == ["go", "answer"]
    assert_clean(run, user, front)
