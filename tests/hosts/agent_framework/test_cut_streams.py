"""Of a stream that a stop cuts short only the text is kept, and a replay gives what the run gave."""

import asyncio
import copy
from typing import Never

import pytest
from agent_framework import (
    Agent,
    AgentSession,
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponseUpdate,
    Content,
    FunctionInvocationLayer,
    ToolApprovalMiddleware,
    WorkflowBuilder,
    WorkflowContext,
    chat_middleware,
    executor,
    tool,
)
from agent_framework.orchestrations import (
    ConcurrentBuilder,
    GroupChatBuilder,
    HandoffBuilder,
    SequentialBuilder,
)
from support.drivers.agent_framework import expert, in_a_row, shared_client
from support.messages import calls
from support.workflows import finish, responses_client

import autogen_lamport as lamport


class Scripted(FunctionInvocationLayer, ChatMiddlewareLayer, BaseChatClient):
    """Each reply is a list of texts, contents and pairs of a message's ID and one, or a function to call."""

    def __init__(self, *replies):
        super().__init__()
        self._replies, self.requests = iter(replies), []

    def _inner_get_response(self, *, messages, **_):
        async def updates():
            self.requests.append(in_short(messages))
            for part in next(self._replies):
                if callable(part):
                    part()
                    await asyncio.sleep(30)
                identity, part = part if isinstance(part, tuple) else (None, part)
                content = Content.from_text(part) if isinstance(part, str) else part
                yield ChatResponseUpdate(contents=[content], role="assistant", message_id=identity)

        return self._build_response_stream(updates())


def in_short(messages):
    return [[one.text if one.type == "text" else one.type for one in each.contents] for each in messages]


def thinking():
    return Content.from_text_reasoning(id="r1", text="Hm")


def call(arguments="{}"):
    return Content.from_function_call("c1", "look", arguments=arguments)


def look() -> str:
    """Looks."""
    return "seen"


@chat_middleware
async def copies_updates(context, call_next):
    context.stream_update_transforms.append(copy.deepcopy)
    await call_next()


@chat_middleware
async def buffers_updates(context, call_next):
    context.stream_buffer_updates = True
    await call_next()


@pytest.mark.parametrize(
    ("streamed", "options", "kept"),
    [
        (lambda: [thinking()], {}, []),
        (lambda: [call('{"a": ')], {}, []),
        (lambda: [thinking(), "I ", "look.", call()], {}, [["I look."]]),
        (lambda: [("m1", "One. "), ("m2", "Two")], {}, [["One. Two"]]),
        (lambda: [" "], {}, []),
        (lambda: ['{"a": '], {"response_format": {"type": "json_object"}}, []),
    ],
    ids=["thinking", "half a call", "all", "two messages", "blank", "structured"],
)
@pytest.mark.parametrize(
    "middleware", [[], [copies_updates], [buffers_updates, copies_updates]], ids=["", "copied", "buffered"]
)
def test_a_session_keeps_only_the_text(log, streamed, options, kept, middleware):
    def talk(opened):
        client = Scripted([*streamed(), lambda: run.stop(cancel=True)], ["Done"])
        agent, session = Agent(client, name="bot", tools=[look], middleware=middleware), AgentSession()
        with opened(agent, log=log) as run:
            cut = finish(agent.run("Go", session=session, stream=True, options=options).get_final_response())
            run.clear_stop()
            finish(agent.run("Next", session=session, stream=True).get_final_response())
        history = session.state["in_memory"]["messages"]
        return [list(filter(None, in_short(each))) for each in (cut.messages, history)]

    assert talk(lamport.attach) == talk(lamport.replay) == [kept, [["Go"], *kept, ["Next"], ["Done"]]]
    assert lamport.check(log).findings == []


def test_an_agent_that_goes_on_after_half_an_answer_is_given_no_call_twice(log):
    def talk(opened):
        second = Scripted(["Half", lambda: run.stop(cancel=True)], ["Whole"])
        first = Agent(Scripted([thinking(), call()], ["Found"]), name="first", tools=[look])
        with opened(workflow := in_a_row(first, Agent(second, name="second")), log=log) as run:
            finish(workflow.run("Go", stream=True).get_final_response())
            run.clear_stop()
            finish(workflow.run(stream=True).get_final_response())
        return second.requests

    before, after = talk(lamport.attach)
    assert (len(before), after) == (4, [*before, ["Half"], ["Go"], ["Found"]])
    assert talk(lamport.replay) == []


@pytest.mark.parametrize("stops_twice", [False, True])
@pytest.mark.parametrize("resumes", [False, True])
@pytest.mark.parametrize("kind", ["group", "handoff"])
def test_a_new_task_after_half_an_answer_does_not_bring_the_old_one_again(log, kind, resumes, stops_twice):
    def stop():
        run.stop(cancel=True)

    def build():
        first = Agent(client, name="first", require_per_service_call_history_persistence=True)
        if kind == "group":
            return GroupChatBuilder(
                participants=[first], selection_func=lambda _: "first", max_rounds=2
            ).build()
        other = Agent(client, name="other", require_per_service_call_history_persistence=True)
        return HandoffBuilder(participants=[first, other]).with_start_agent(first).build()

    client = Scripted(["Half", stop], *[[stop, "Late"]] * stops_twice, ["Whole"], ["More"])
    run = lamport.attach(workflow := build(), log=log)
    for task in ("One", *[None] * stops_twice, "Two"):
        finish(workflow.run(task, stream=True).get_final_response())
        run.clear_stop()
        if resumes:
            run.close()
            run = lamport.attach(workflow := build(), log=log, resume=True)
    assert client.requests[1 + stops_twice] == [["One"], ["Half"], ["Two"]]


@pytest.mark.parametrize("options", [{}, {"redact": str}], ids=["whole", "redacted"])
def test_a_replay_gives_the_usage_that_the_host_counted(model, log, options):
    def talk(opened):
        agent = expert("bot", tool(look, approval_mode="always_require"))
        agent.middleware = [ToolApprovalMiddleware(auto_approval_rules=[lambda call: True])]
        with opened(agent, log=log, **options):
            return finish(
                agent.run("Go", session=AgentSession(), stream=True).get_final_response()
            ).usage_details

    model.script(calls("c1", tool="look"), "Done")
    counted = talk(lamport.attach)
    assert (counted["total_token_count"] > 0, talk(lamport.replay)) == (True, counted)


def in_a_group(bot, other):
    return GroupChatBuilder(participants=[bot, other], selection_func=lambda _: "bot", max_rounds=1).build()


def by_an_executor(bot, other):
    async def ask(task: str, ctx: WorkflowContext[Never, str]) -> None:
        await bot.run(task, session=session, stream=True).get_final_response()

    session = bot.create_session()
    return WorkflowBuilder(start_executor=executor(ask)).build()


WORKFLOWS = {
    "sequential": lambda bot, other: SequentialBuilder(participants=[bot]).build(),
    "concurrent": lambda *both: ConcurrentBuilder(participants=both).build(),
    "group": in_a_group,
    "handoff": lambda *both: HandoffBuilder(participants=both).with_start_agent(both[0]).build(),
    "an executor": by_an_executor,
}


@pytest.mark.parametrize(
    "tasks", [["Cut", "New"], ["Hi", "Cut", "New"], ["Cut", None], ["Hi", "Cut", None, "New"]], ids=str
)
@pytest.mark.parametrize("resumes", [False, True])
@pytest.mark.parametrize("kind", WORKFLOWS)
def test_a_server_that_keeps_the_conversation_hears_of_half_an_answer_too(
    model, tmp_path, kind, resumes, tasks
):
    def answer(request):
        is_cut = request["messages"][0]["content"] == "bot" and not was_cut and "Cut" in str(request)
        return "Half of it" if is_cut else "Whole"

    @chat_middleware
    async def stops(context, call_next):
        def at_half(update):
            if "Half" in update.text:
                was_cut.append(run.stop(cancel=True))
            return update

        context.stream_update_transforms.append(at_half)
        await call_next()

    def build(client):
        options = {"require_per_service_call_history_persistence": kind == "handoff", "middleware": [stops]}
        return WORKFLOWS[kind](*(Agent(client, name, name=name, **options) for name in ("bot", "other")))

    async def talk(client, log):
        nonlocal run
        run = lamport.attach(workflow := build(client), log=log)
        for task in tasks:
            await workflow.run(task, stream=True).get_final_response()
            run.clear_stop()
            if resumes:
                run.close()
                run = lamport.attach(workflow := build(client), log=log, resume=True)
        run.close()
        assert lamport.check(log).ok
        last = [one["messages"] for one in model.requests if one["messages"][0]["content"] == "bot"][-1]
        return [one["content"].strip() for one in last[1:]]

    model.serve_responses()
    model.answer, heard, run = answer, [], None
    for client in (shared_client(), responses_client()):
        was_cut = []
        heard.append(finish(talk(client, tmp_path / f"{len(heard)}.jsonl")))
    assert heard[0] == heard[1]
    assert "Half" in heard[1] or (resumes and kind == "an executor")
