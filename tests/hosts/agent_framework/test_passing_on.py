"""What executors of the program's own add to the messages that they pass on."""

from typing import Any

import pytest
from agent_framework import (
    AgentExecutorRequest,
    AgentExecutorResponse,
    AgentResponse,
    Content,
    Executor,
    Message,
    WorkflowBuilder,
    WorkflowContext,
    executor,
    handler,
    response_handler,
)
from agent_framework.orchestrations import GroupChatBuilder
from agent_framework_orchestrations import (
    GroupChatParticipantMessage,
    GroupChatRequestMessage,
    GroupChatResponseMessage,
)
from support.drivers.agent_framework import expert, last_said
from support.logs import events
from support.messages import calls
from support.workflows import Zoo, finish

import autogen_lamport as lamport


def note(text="Be harsh"):
    return Message("user", [text])


def answer_with(*conversation):
    return AgentExecutorResponse("briefer", AgentResponse(messages=[note()]), list(conversation))


ADDITIONS = {
    "before": lambda answer: [note(), *answer.full_conversation],
    "between": lambda answer: [answer.full_conversation[0], note(), *answer.full_conversation[1:]],
    "after": lambda answer: [*answer.full_conversation, note()],
    "around": lambda answer: [note(), *answer.full_conversation, note("Go")],
    "in a request": lambda answer: AgentExecutorRequest([note(), *answer.full_conversation]),
    "as the answer": lambda answer: answer.with_text("Be harsh"),
    "as a copy": lambda answer: answer_with(*answer.full_conversation, note(), note("Go")),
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
    assert len(told) == len({text.partition(")")[0] for text in told}) > 1


def sending(name, make):
    @executor(id=name)
    async def send(given: Any, ctx: WorkflowContext[Any]) -> None:
        await ctx.send_message(make(given))

    return send


def chain(*members):
    return WorkflowBuilder(start_executor=members[0]).add_chain(list(members)).build()


def test_an_executors_stop_command_counts_each_time(model):
    said = [note("Publish"), note("/stop")]
    workflow = chain(sending("guard", lambda _: said), expert("publisher"))
    with lamport.attach(workflow) as run:
        for task in ("One", "Two"):
            finish(workflow.run(task))
            assert run.stopped.by == "workflow/guard"
            run.clear_stop()
    assert model.bodies == []


@pytest.mark.parametrize("old", ["/stop", "Say TERMINATE"])
def test_a_command_in_a_history_that_it_puts_in_front_stops_nothing(model, old):
    workflow = chain(sending("loader", lambda task: [note(old), note(task)]), expert("writer"))
    with lamport.attach(workflow, **{} if old == "/stop" else {"stop_on": lamport.TERMINATE}) as run:
        assert (last_said(finish(workflow.run("Write"))), run.stopped) == ("reply 1", None)


def test_the_same_words_in_new_messages_count_toward_a_limit():
    ping, pong = (sending(name, lambda _: note("ping")) for name in ("ping", "pong"))
    workflow = WorkflowBuilder(start_executor=ping).add_edge(ping, pong).add_edge(pong, ping).build()
    with lamport.attach(workflow, limits=lamport.Limits(repeats=3)) as run:
        finish(workflow.run("Go"))
    assert run.stopped.limit == "repeats"


@pytest.mark.parametrize("voter", [expert, lambda name: sending(name, lambda _: note("Yes"))])
@pytest.mark.parametrize("stream", [False, True])
def test_branches_that_say_the_same_each_pass_on_their_own(model, log, voter, stream):
    async def vote():
        given = workflow.run("Vote", stream=stream)
        await (given.get_final_response() if stream else given)

    model.answer = lambda request: "Yes"
    builder = WorkflowBuilder(start_executor=(start := sending("start", str)))
    for name in ("legal", "finance"):
        builder.add_chain([start, voter(name), sending(f"{name}_clerk", lambda given: given)])
    with lamport.attach(workflow := builder.build(), log=log):
        finish(vote())
    sends = {one.message_id: one for one in events(log, "send")}
    relays = [one for one in sends.values() if one.agent.endswith("_clerk")]
    assert len(relays) == 2
    assert all(sends[one.details["forwards"]].agent + "_clerk" == one.agent for one in relays)


def test_an_edit_keeps_what_a_message_has_beside_its_contents(log):
    def build():
        ticket = Message("user", ["Old"], message_id="m1", additional_properties={"ticket": 7})
        return chain(
            sending("briefer", lambda _: ticket), sending("reader", lambda got: str(seen.append(got)))
        )

    seen = []
    with lamport.attach(workflow := build(), log=log):
        finish(workflow.run("Go"))
    with lamport.replay(workflow := build(), log=log, edit={new_sends(log)[0].seq: "New"}):
        finish(workflow.run("Go"))
    kept = [(one.text, one.message_id, one.additional_properties) for one in seen]
    assert kept == [(text, "m1", {"ticket": 7}) for text in ("Old", "New")]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_message_that_an_executor_has_kept_is_no_command_when_it_passes_it_on(model, log, restarts):
    class Gate(Executor):
        @handler
        async def hold(self, answer: AgentExecutorResponse, ctx: WorkflowContext) -> None:
            ctx.set_state("held", answer.full_conversation)
            await ctx.request_info("Pass it on?", str, request_id="q")

        @response_handler
        async def release(self, request: str, answer: str, ctx: WorkflowContext[list[Message]]) -> None:
            await ctx.send_message(ctx.get_state("held"))

    model.script("Done. TERMINATE", "Fine")
    steps = [{"message": "Work"}, {}, {"responses": {"q": "yes"}}]
    for process in [steps[:2], steps[2:]] if restarts else [steps]:
        workflow = chain(expert("worker"), Gate("gate"), expert("critic"))
        with lamport.attach(workflow, log=log, resume=True, stop_on=lamport.TERMINATE) as run:
            for step in process:
                run.clear_stop()
                result = finish(workflow.run(**step))
    assert (last_said(result), run.stopped) == ("Fine", None)


def test_messages_that_it_takes_out_of_a_payload_are_no_words_of_its_own(model, log):
    pack = sending("packer", lambda answer: {"said": answer.full_conversation})
    workflow = chain(expert("author"), pack, sending("briefer", lambda box: box["said"]), expert("critic"))
    with lamport.attach(workflow, log=log):
        finish(workflow.run("Write"))
    assert (new_sends(log), len(model.bodies)) == ([], 2)


def test_words_that_an_executor_puts_in_place_are_its_own_each_time(model, log):
    def withhold(answer):
        answer.agent_response.messages[-1].contents = note("Withheld").contents
        return answer

    with lamport.attach(workflow := chain(expert("author"), sending("briefer", withhold)), log=log):
        finish(workflow.run("One"))
        finish(workflow.run("Two"))
    assert [one.message["content"] for one in new_sends(log)] == ["Withheld"] * 2


def plain(got):
    if isinstance(got, (list, tuple)):
        return type(got)(map(plain, got))
    return getattr(got, "text", got)


def read_by_an_executor(payload, how, **options):
    seen = []
    reader = sending("reader", lambda got: str(seen.append(plain(got))))
    with how(workflow := chain(sending("briefer", lambda _: payload), reader), **options):
        finish(workflow.run("Go"))
    return seen


PAYLOADS = {
    "a content": (Content.from_text("Old"), "New", "New"),
    "texts": (["Older", "Old"], "New", ["New"]),
    "a tuple of texts": (("Older", "Old"), "New", ("New",)),
    "a tuple of messages": ((note("Older"), note("Old")), "New", ("New",)),
    "contents": ([Content.from_text("Older"), Content.from_text("Old")], "New", ["New"]),
    "a response": (AgentResponse(messages=[note("Old")]), "New", "New"),
}


@pytest.mark.parametrize(("payload", "text", "read"), PAYLOADS.values(), ids=PAYLOADS)
def test_an_edit_reaches_the_reader_of_any_payload_with_a_text(log, payload, text, read):
    read_by_an_executor(payload, lamport.attach, log=log)
    edit = {new_sends(log)[0].seq: text}
    assert read_by_an_executor(payload, lamport.replay, log=log, edit=edit, out="fork") == [read]
    assert read_by_an_executor(payload, lamport.replay, log="fork") == [read]


def test_an_edit_of_a_payload_without_a_text_says_so(log):
    read_by_an_executor([1, 2], lamport.attach, log=log)
    with pytest.raises(lamport.LamportError, match="a list of the program's own data, with no place for"):
        read_by_an_executor([1, 2], lamport.replay, log=log, edit={new_sends(log)[0].seq: "New"})


@pytest.mark.parametrize("resumed", [False, True])
def test_a_canned_output_is_logged_once_for_each_task(model, log, resumed):
    def build():
        options = {"termination_condition": lambda said: said[-1].author_name == "bot"}
        return GroupChatBuilder(
            participants=[expert("bot")], selection_func=lambda _: "bot", **options
        ).build()

    for tasks in ["a", "b", "c"] if resumed else ["abc"]:
        with lamport.attach(workflow := build(), log=log, resume=True):
            outputs = [finish(workflow.run(task)).get_outputs()[-1].text for task in tasks]
    assert [said["content"] for said in lamport.read(log).messages()].count(outputs[-1]) == 3
    with lamport.replay(workflow := build(), log=log):
        assert [finish(workflow.run(task)).get_outputs()[-1].text for task in "abc"] == [outputs[-1]] * 3
