"""The plugin never changes a healthy chat."""

import asyncio
import contextlib
import copy
import inspect
import pickle
import re
from unittest import mock

import autogen
import pytest
from autogen import ConversableAgent, GroupChatManager
from support.agents import (
    add,
    agent,
    agents,
    assistant,
    chatty,
    console,
    contents,
    histories,
    manager_of,
    scripted,
)
from support.logs import assert_clean, events
from support.messages import calls

import autogen_lamport as lamport


def tool_group(model):
    planner, critic, runner = assistant("planner"), assistant("critic"), agent("runner")
    autogen.register_function(add, caller=planner, executor=runner, description="Adds.")
    model.script("planner", calls("c1", "c2"), "planner", "It is 3.", "critic", "Right. DONE", "A summary.")
    return runner, manager_of([runner, planner, critic], method="auto", llm=True, ends_on="DONE")


@pytest.mark.parametrize("in_async", [False, True])
def test_requests_histories_result_and_console_are_the_same(model, log, in_async):
    def observe(attached):
        model.bodies.clear()
        runner, manager = tool_group(model)
        chat = {"recipient": manager, "message": "Add 1 and 2.", "summary_method": "reflection_with_llm"}
        with (
            lamport.attach(runner, manager, log=log) if attached else contextlib.nullcontext(),
            console() as output,
        ):
            result = asyncio.run(runner.a_initiate_chat(**chat)) if in_async else runner.initiate_chat(**chat)
        printed = re.sub(r"[0-9a-f-]{36}", "", output.getvalue())
        everyone = [manager, *manager.groupchat.agents]
        return list(model.bodies), histories(*everyone), vars(result) | {"chat_id": 0}, printed

    plain, recorded = observe(False), observe(True)
    assert len(plain[0]) == 7
    assert "It is 3." in plain[-1]
    assert recorded == plain
    assert lamport.check(log, strict=True).ok


def names(speaker):
    return [entry["reply_func"].__name__ for entry in speaker._reply_func_list]


@pytest.mark.parametrize(
    "options", [{}, {"position": 1}, {"position": 3}, {"position": -1}, {"remove_other_reply_funcs": True}]
)
def test_the_gate_stays_first_and_positions_count_without_it(options):
    def mine(*_, **__):
        return True, "mine"

    plain, attached = agents("ab")
    with lamport.attach(attached):
        for speaker in (plain, attached):
            speaker.register_reply([autogen.Agent, None], mine, **options)
        assert names(attached) == ["lamport_gate", *names(plain)]
    assert names(attached) == names(plain)


def test_a_nested_chat_registered_after_attach_still_follows_the_termination_check():
    def converse(attached):
        user, helper = scripted("user", "TERMINATE"), scripted("helper", "inner answer", "must not be asked")
        front = agent("front")
        with lamport.attach(user, front) if attached else contextlib.nullcontext():
            front.register_nested_chats([{"recipient": helper, "max_turns": 1}], trigger=user)
            user.initiate_chat(front, message="question")
        return histories(user, front, helper)

    assert converse(True) == converse(False)
    assert contents(converse(True)["user", "front"]) == ["question", "inner answer", "TERMINATE"]


def test_a_function_put_into_the_list_by_hand_goes_behind_the_gate(log):
    a, b = agents("ab")
    with lamport.attach(a, b, log=log):
        b._reply_func_list.insert(0, b._reply_func_list[0] | {"reply_func": lambda *_, **__: (True, None)})
        a.send("hello", b, request_reply=True)
        assert names(b)[:2] == ["lamport_gate", "<lambda>"]
    assert len(events(log, "local")) == 1


def test_close_restores_agents_and_classes():
    members = agents("ab")
    manager = manager_of(members)
    things = [manager, *members, manager.groupchat, ConversableAgent, GroupChatManager, autogen.GroupChat]
    things += [autogen.OpenAIWrapper, *(entry["config"] for entry in manager._reply_func_list[:2])]
    before = [dict(vars(thing)) for thing in things]
    functions = [list(speaker._reply_func_list) for speaker in things[:3]]
    lamport.attach(manager).close()
    assert [dict(vars(thing)) for thing in things] == before
    for speaker, entries in zip(things, functions, strict=False):
        assert [id(entry) for entry in speaker._reply_func_list] == [id(entry) for entry in entries]


def test_methods_keep_their_signatures():
    plain, attached = agents("ab")
    with lamport.attach(attached):
        assert inspect.iscoroutinefunction(attached.a_generate_reply)
        assert inspect.iscoroutinefunction(attached.a_initiate_chat)
        assert inspect.signature(attached.generate_reply) == inspect.signature(plain.generate_reply)


def test_a_patch_of_the_class_still_works(log):
    a, b = scripted("a"), agent("b")
    with lamport.attach(a, b, log=log) as run, mock.patch.object(ConversableAgent, "generate_reply") as reply:
        reply.side_effect = ["patched", None]
        result = a.initiate_chat(b, message="hello")
    assert contents(result.chat_history) == ["hello", "patched"]
    assert_clean(run, a, b)


def test_a_receive_tap_replaced_by_the_user_is_renewed(log):
    a, b = agents("ab")
    shown = []

    def show(message, sender, silent):
        shown.append(message)
        ConversableAgent._process_received_message(b, message, sender, silent)

    with lamport.attach(a, b, log=log) as run:
        with mock.patch.object(b, "_process_received_message", show):
            a.send("one", b)
        a.send("two", b)
    assert shown == ["one"]
    assert len(events(log, "receive")) == 2
    assert "_process_received_message" not in vars(b)
    assert_clean(run, a, b)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_of_an_attached_agent_is_an_agent_of_its_own(log, duplicate):
    a, b = agents("ab")
    with lamport.attach(a, b, log=log) as run:
        twin = duplicate(a)
        assert "lamport_gate" not in names(twin)
        twin.send("from the twin", b)
    assert [send.agent for send in events(log, "send")] == ["a#2"]
    assert_clean(run)


def test_a_violation_survives_pickling():
    finding = lamport.Finding(code="bad-stamp", severity="warning", message="why")
    assert pickle.loads(pickle.dumps(lamport.ProtocolViolation(finding))).finding == finding


def test_the_longest_two_agent_chat_is_nearly_as_long():
    def longest(attached):
        a, b = (chatty(name, max_consecutive_auto_reply=10_000) for name in "ab")
        with lamport.attach(a, b) if attached else contextlib.nullcontext(), pytest.raises(RecursionError):
            a.initiate_chat(b, message="go", silent=True)
        return len(a.chat_messages[b])

    assert longest(True) >= longest(False) - 12


def test_a_message_that_the_host_rejects_gets_the_hosts_error(log):
    a, b = agents("ab")
    with lamport.attach(a, b, log=log) as run, pytest.raises(ValueError, match="valid ChatCompletion"):
        a.send({"role": "user"}, b)
    assert run.clock(a) == 0
    assert_clean(run, a, b)
