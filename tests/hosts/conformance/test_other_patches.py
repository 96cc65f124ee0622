"""Tracing libraries patch the same methods, and later put back what they found."""

import functools
from contextlib import ExitStack
from unittest import mock

import pytest
from support.any_host import CONVERSABLE, FRAMEWORK, Team, bot, call, new_client, with_tool_calls
from support.logs import assert_clean

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
CREATE = "get_response" if FRAMEWORK else "create"


def methods():
    if CONVERSABLE:
        from autogen import ConversableAgent, GroupChatManager, OpenAIWrapper

        names = "__init__", "initiate_chat", "generate_reply", "execute_function", "_process_received_message"
        inherited = GroupChatManager, "initiate_chat"
        return [*((ConversableAgent, name) for name in names), (OpenAIWrapper, "create"), inherited]
    if FRAMEWORK:
        from agent_framework import Agent, ChatMiddlewareLayer, Executor, FunctionInvocationLayer, Workflow

        clients = [(kind, "get_response") for kind in (ChatMiddlewareLayer, FunctionInvocationLayer)]
        return [(Agent, "run"), (Workflow, "run"), (Executor, "execute"), *clients]
    from autogen_agentchat.agents import AssistantAgent, BaseChatAgent
    from autogen_agentchat.teams import BaseGroupChat, RoundRobinGroupChat
    from autogen_core.tools import StaticStreamWorkbench
    from autogen_ext.models.openai import BaseOpenAIChatCompletionClient

    return [
        (BaseChatAgent, "__init__"),
        (AssistantAgent, "on_messages_stream"),
        (RoundRobinGroupChat, "run_stream"),
        (BaseGroupChat, "run_stream"),
        (BaseOpenAIChatCompletionClient, "create"),
        (StaticStreamWorkbench, "call_tool_stream"),
    ]


def instrument():
    """Gives the function that undoes it."""
    undo = ExitStack()
    for kind, name in methods():
        found = getattr(kind, name)
        undo.callback(*((setattr, kind, name, found) if name in vars(kind) else (delattr, kind, name)))
        setattr(
            kind, name, functools.wraps(found)(lambda *args, _found=found, **kwargs: _found(*args, **kwargs))
        )
    return undo.close


def kinds(path):
    return [event.kind for event in lamport.read(path).events]


@pytest.fixture
def expected(model, tmp_path):
    model.answer = with_tool_calls
    before = [vars(kind).get(name) for kind, name in methods()]
    with lamport.attach((team := Team()).root, log=tmp_path / "plain.jsonl"):
        team.talk("go")
    model.bodies.clear()
    yield kinds(tmp_path / "plain.jsonl")
    assert [vars(kind).get(name) for kind, name in methods()] == before


@pytest.mark.parametrize("patched", ["before", "after"])
@pytest.mark.parametrize("undone", ["before the chat", "in a tool"])
def test_recording_goes_on(log, expected, patched, undone):
    undo = instrument() if patched == "before" else None
    team = Team(tool=lambda: undo() or "3")
    with lamport.attach(team.root, log=log) as run:
        undo = undo or instrument()
        if undone == "before the chat":
            undo()
        team.talk("go")
    assert kinds(log) == expected
    assert_clean(run)


def test_agents_that_are_made_afterwards_are_still_taken(log, expected):
    undo = instrument()
    with lamport.attach(log=log, all_agents=True):
        undo()
        Team().talk("go")
    assert kinds(log) == expected


def test_a_stop_holds_and_a_replay_stays_offline(model, log, expected):
    undo = instrument()
    with lamport.attach((team := Team()).root) as run, pytest.warns(RuntimeWarning, match="clear_stop"):
        undo()
        run.stop()
        team.talk("go")
    undo = instrument()
    with lamport.replay((team := Team(tool=lambda: 1 / 0)).root, log=log.with_name("plain.jsonl")):
        undo()
        team.talk("go")
    assert model.bodies == []


def test_a_stop_holds_for_a_direct_call_right_after_one_is_undone(model):
    undo, client = instrument(), new_client()
    with lamport.attach(_kept := bot(client=client)) as run:
        undo()
        run.stop()
        with pytest.raises(lamport.LamportError, match="stop"):
            call(client, "hi")
    assert model.bodies == []


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("held", [True, False])
def test_a_direct_call_right_after_one_is_undone_is_recorded_and_served(model, log, held):
    answers = []
    for opened in (lamport.attach, lamport.replay):
        undo, client = instrument(), new_client()
        with opened(_kept := bot(client=client if held else None), log=log, all_agents=not held):
            undo()
            answers.append(call(client, "hi"))
    assert (len(model.bodies), kinds(log).count("model"), answers[0]) == (1, 1, answers[1])
    assert type(client).__getattribute__ is object.__getattribute__


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_undoing_a_patch_of_one_client_by_assignment_leaves_it_recorded(model, log):
    original = getattr(client := new_client(), CREATE)
    with lamport.attach(_kept := bot(client=client), log=log):
        setattr(client, CREATE, original)
        call(client, "hi")
    assert kinds(log).count("model") == 1


def test_a_spy_with_an_autospec_keeps_its_count(model, log):
    client = new_client()
    kind = next(kind for kind in type(client).__mro__ if CREATE in vars(kind))
    with lamport.attach(_kept := bot(client=client), log=log):
        with mock.patch.object(kind, CREATE, autospec=True, side_effect=getattr(kind, CREATE)):
            call(client, "hi")
            assert getattr(kind, CREATE).call_count == 1
    assert kinds(log).count("model") == 1
