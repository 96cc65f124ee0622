"""What executors of the program's own add to the messages that they pass on."""

from typing import Any

import pytest
from agent_framework import (
    AgentExecutorRequest,
    AgentExecutorResponse,
    Executor,
    Message,
    WorkflowBuilder,
    WorkflowContext,
    executor,
    handler,
)
from agent_framework.orchestrations import GroupChatBuilder
from agent_framework_orchestrations import (
    GroupChatParticipantMessage,
    GroupChatRequestMessage,
    GroupChatResponseMessage,
)
from support.drivers.agent_framework import expert
from support.logs import events
from support.messages import calls
from support.workflows import Zoo, finish

import autogen_lamport as lamport


def note(text="Be harsh"):
    return Message("user", [text])


ADDITIONS = {
    "before": lambda answer: [note(), *answer.full_conversation],
    "between": lambda answer: [answer.full_conversation[0], note(), *answer.full_conversation[1:]],
    "after": lambda answer: [*answer.full_conversation, note()],
    "around": lambda answer: [note(), *answer.full_conversation, note("Go")],
    "in a request": lambda answer: AgentExecutorRequest([note(), *answer.full_conversation]),
    "as the answer": lambda answer: answer.with_text("Be harsh"),
}


def look_up() -> str:
    """Looks."""
    return "Found"


def briefed(model, addition):
    @executor(id="briefer")
    async def briefer(answer: AgentExecutorResponse, ctx: WorkflowContext[Any]) -> None:
        await ctx.send_message(ADDITIONS[addition](answer))

    model.script(calls("c1", tool="look_up") | {"content": "Let me look"}, "A draft", "A review")
    (author := expert("author")).default_options["tools"] = [look_up]
    return WorkflowBuilder(start_executor=author).add_chain([author, briefer, expert("critic")]).build()


class Member(Executor):
    @handler
    async def hear(self, said: GroupChatParticipantMessage, ctx: WorkflowContext) -> None:
        """It has no use for the others' words."""

    @handler
    async def speak(
        self, asked: GroupChatRequestMessage, ctx: WorkflowContext[GroupChatResponseMessage]
    ) -> None:
        await ctx.send_message(GroupChatResponseMessage(Message("assistant", ["Be harsh"])))


def with_a_member(model):
    model.script("A review")
    return GroupChatBuilder(
        participants=[Member("briefer"), expert("critic")],
        selection_func=lambda state: ["briefer", "critic"][state.current_round],
        max_rounds=2,
    ).build()


def new_sends(log):
    return [
        one for one in events(log, "send") if one.agent.endswith("/briefer") and "relay" not in one.details
    ]


@pytest.mark.parametrize("addition", ADDITIONS)
def test_an_added_message_is_delivered_once_wherever_it_stands(model, log, addition):
    with lamport.attach(workflow := briefed(model, addition), log=log):
        finish(workflow.run("Write"))
    sends, recorded = new_sends(log), lamport.read(log)
    assert [one.message["content"] for one in sends] == ["Be harsh", "Go"][: 1 + (addition == "around")]
    assert {recorded.relation(one, events(log, "model")[-1]) for one in sends} == {"before"}
    assert lamport.check(log).findings == []


@pytest.mark.parametrize("addition", [*ADDITIONS, "by a group's member"])
def test_an_edit_replaces_just_that_message(model, log, addition):
    def run(how, **options):
        workflow = briefed(model, addition) if addition in ADDITIONS else with_a_member(model)
        if how is lamport.replay:
            model.script("Another review")
        with how(workflow, **options):
            finish(workflow.run("Write"))
        return model.bodies[-1].decode()

    asked = run(lamport.attach, log=log)
    edited = run(lamport.replay, log=log, edit={new_sends(log)[0].seq: "Be kind"}, out="fork")
    assert "Be kind" in edited and edited == asked.replace("Be harsh", "Be kind")
    model.bodies[:] = [b"nothing"]
    assert run(lamport.replay, log="fork") == "nothing"


def test_what_an_agent_says_beside_its_calls_is_passed_on_as_no_news(model, log):
    zoo, answer = Zoo(model, "handoff"), model.answer

    def talks(request):
        said = answer(request)
        return said if isinstance(said, str) else said | {"content": f"One moment ({len(model.bodies)})"}

    model.answer = talks
    with lamport.attach(zoo.root, log=log):
        zoo.run()
    told = [one["content"] for one in lamport.read(log).messages() if "One moment" in str(one["content"])]
    assert len(told) == len(set(told)) > 1
