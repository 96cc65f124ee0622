"""How a ConversableAgent answers a pattern."""

import asyncio

import autogen
import pytest
from support.agents import agent, assistant, manager_of
from support.logs import assert_clean
from support.patterns import after_a_tool, cast, critique

import autogen_lamport as lamport
from autogen_lamport.patterns import reflect, review


def drafted(log, author, task="Write."):
    with lamport.attach(log=log, overwrite=True) as run:
        best = reflect(run, task, author=author, verify=lambda draft: []).best
    assert_clean(run)
    return best


def test_what_would_end_a_chat_neither_silences_an_agent_nor_prompts_a_person(model, log):
    cast(model, writer="text")
    options = {"human_input_mode": "TERMINATE", "max_consecutive_auto_reply": 0}
    writer = assistant("writer", is_termination_msg=lambda message: True, **options)
    assert drafted(log, writer, "/stop") == "text"
    assert not writer.chat_messages and not writer._consecutive_auto_reply_counter


def test_a_person_can_be_a_reviewer(log, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda prompt="": critique(1))
    with lamport.attach(log=log) as run:
        assert review(run, "x", author="a", reviewers=[agent("person", human_input_mode="ALWAYS")]).approved
    assert_clean(run)


def test_the_hooks_before_a_send_apply_to_the_answer(model, log):
    cast(model, writer="the pin is 1234")
    writer = assistant("writer")
    writer.register_hook("process_message_before_send", lambda message, **_: message.replace("1234", "*"))
    assert drafted(log, writer) == "the pin is *"


def test_an_async_reply_function_finds_the_question_in_its_history(log):
    async def reply(recipient, messages, sender, config):
        await asyncio.sleep(0)
        return True, recipient.last_message(sender)["content"][:6].upper()

    (writer := agent("writer")).register_reply([autogen.Agent, None], reply)
    assert drafted(log, writer) == "WRITE."


def test_nested_chats_run_and_replay(model, log):
    cast(model, helper="inner text")

    def program(run):
        writer = agent("writer")
        writer.register_nested_chats(
            [{"recipient": assistant("helper"), "max_turns": 1}],
            trigger=lambda sender: sender.name != "helper",
        )
        return reflect(run, "Write.", author=writer, verify=lambda draft: []).best

    for opening in (lamport.attach, lamport.replay):
        with opening(log=log) as run:
            assert program(run) == "inner text"
    assert len(model.requests) == 1 and lamport.check(log, strict=True).ok


@pytest.mark.skipif(
    not hasattr(autogen.ConversableAgent, "tools"), reason="only AG2 classic has this feature"
)
def test_tools_that_an_agent_only_offers_are_run_as_its_own_run_would(model, log):
    looked = []

    def look(at: str) -> str:
        """Looks."""
        looked.append(at)
        return "seen"

    cast(model, writer=after_a_tool("text"))
    assert drafted(log, writer := assistant("writer", functions=[look])) == "text"
    assert model.requests[-1]["messages"][-1]["content"] == "seen" and not writer.function_map
    with lamport.replay(log=log) as run:
        reflect(run, "Write.", author=assistant("writer", functions=[look]), verify=list)
    assert looked == ["it"]


def test_a_manager_is_refused(log):
    with pytest.raises(lamport.LamportError, match="manages a group"):
        drafted(log, manager_of([agent("a"), agent("b")]))
