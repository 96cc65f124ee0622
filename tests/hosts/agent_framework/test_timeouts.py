"""The program's own timeout, around a run or within one. A replay waits for it where it fell."""

import asyncio
from typing import Never

import pytest
from agent_framework import (
    Agent,
    AgentResponse,
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    FunctionInvocationLayer,
    Message,
    ResponseStream,
    WorkflowBuilder,
    WorkflowContext,
    WorkflowExecutor,
    agent_middleware,
    chat_middleware,
    executor,
    function_middleware,
)
from agent_framework.orchestrations import ConcurrentBuilder, GroupChatBuilder
from support.drivers.agent_framework import in_a_row
from support.logs import events
from support.workflows import finish

import autogen_lamport as lamport

SECONDS = 0.4


class Client(FunctionInvocationLayer, ChatMiddlewareLayer, BaseChatClient):
    def __init__(self, work, name):
        super().__init__()
        self.work, self.name = work, name

    def _inner_get_response(self, *, messages, options, stream=False, **_):
        async def answer():
            await self.work(self.name)
            if options.get("tools") and messages[-1].role != "tool":
                name, identity = options["tools"][0].name, f"{self.name}{len(messages)}"
                return Content.from_function_call(identity, name, arguments='{"task": "Look"}')
            return Content.from_text(f"{self.name} read {messages[-1].contents[0].result}")

        async def whole():
            return ChatResponse(messages=[Message("assistant", [await answer()])])

        async def updates():
            yield ChatResponseUpdate(contents=[await answer()], role="assistant")

        return ResponseStream(updates(), finalizer=ChatResponse.from_updates) if stream else whole()


class Program:
    """What is named in `hangs` does so once."""

    def __init__(self, *hangs):
        self.hangs, self.started = list(hangs), []

    async def work(self, name):
        self.started.append(name)
        if name in self.hangs:
            self.hangs.remove(name)
            await asyncio.sleep(20)

    def agent(self, name, *tools, **options):
        return Agent(Client(self.work, name), name=name, tools=list(tools), **options)

    def looker(self, name="looker", **options):
        async def look(task: str) -> str:
            """Looks."""
            await self.work("tool")
            return "found"

        return self.agent(name, look, **options)


async def or_late(work):
    try:
        return await asyncio.wait_for(work, SECONDS)
    except TimeoutError:
        return "late"


def said(result):
    outputs = result.get_outputs() if hasattr(result, "get_outputs") else [result]
    return [getattr(one, "text", one) for one in outputs]


def replays_alike(log, build, hangs, talk, may_find=()):
    async def main(begin, program):
        with begin(root := build(program), log=log):
            return said(await talk(root))

    recorded = finish(main(lamport.attach, first := Program(*hangs)))
    assert first.hangs == []
    assert finish(main(lamport.replay, second := Program())) == recorded
    assert set(second.started) <= {"own"}
    assert {finding.code for finding in lamport.check(log).findings} <= set(may_find)
    return recorded


def running(agent, limit=lambda work: work):
    @executor
    async def ask(text: str, ctx: WorkflowContext[Never, str]) -> None:
        await ctx.yield_output(said(await limit(agent.run(text)))[0])

    return WorkflowBuilder(start_executor=ask).build()


SHAPES = {
    "alone": lambda it: it.looker(),
    "as tool": lambda it: it.agent("boss", it.looker().as_tool()),
    "sequential": lambda it: in_a_row(it.agent("first"), it.looker()),
    "concurrent": lambda it: ConcurrentBuilder(participants=[it.agent("quick"), it.looker()]).build(),
    "group": lambda it: GroupChatBuilder(
        participants=[it.agent("first"), it.looker()],
        selection_func=lambda state: ["first", "looker"][state.current_round % 2],
        max_rounds=3,
    ).build(),
    "in an executor": lambda it: running(it.looker()),
    "nested": lambda it: WorkflowBuilder(
        start_executor=WorkflowExecutor(in_a_row(it.agent("first"), it.looker()), "inner")
    ).build(),
    "as agent": lambda it: in_a_row(it.agent("first"), it.looker()).as_agent(name="team"),
}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("hangs", ["looker", "tool"])
@pytest.mark.parametrize("shape", SHAPES)
def test_around_a_run(log, shape, hangs, stream):
    def talk(root):
        return or_late(root.run("Go", stream=True).get_final_response() if stream else root.run("Go"))

    assert replays_alike(log, SHAPES[shape], [hangs], talk) == ["late"]


@pytest.mark.parametrize("hangs", [["tool"], ["looker", "tool"], ["tool", "looker"], ["tool", "tool"]])
def test_around_several_runs(log, hangs):
    def talk(agent):
        return or_late(asyncio.gather(agent.run("Go"), agent.run("Go too")))

    # `gather` gives up with the first, so the log may be closed before the other has left its tool.
    assert replays_alike(log, SHAPES["alone"], hangs, talk, ["unanswered-tool-call"]) == ["late"]


@pytest.mark.parametrize("place", ["before a send", "before a call", "between two turns", "at the end"])
def test_one_that_fell_in_own_code_which_is_quicker_now(log, place):
    def build(it):
        async def pause(here):
            return await it.work("own") if here == place else None

        async def goes_on(_):
            return not await pause("between two turns")

        @executor
        async def one(text: str, ctx: WorkflowContext[str]) -> None:
            await pause("before a call")
            answer = await agent.run(text)
            await pause("before a send")
            await ctx.send_message(answer.text)

        @executor
        async def two(text: str, ctx: WorkflowContext) -> None:
            await pause("at the end")

        agent = it.agent("bot")
        return WorkflowBuilder(start_executor=one).add_edge(one, two, condition=goes_on).build()

    assert replays_alike(log, build, ["own"], lambda root: or_late(root.run("Go"))) == ["late"]


@pytest.mark.parametrize("hangs", ["looker", "tool"])
def test_an_executors_own(log, hangs):
    outputs = replays_alike(
        log, lambda it: running(it.looker(), or_late), [hangs], lambda root: root.run("Go")
    )
    assert outputs == ["late"]


@pytest.mark.parametrize("holder", [lambda agent: agent, in_a_row])
def test_a_middlewares_around_a_tool(log, holder):
    @function_middleware
    async def limit(context, call_next):
        if await or_late(call_next()):
            context.result = "late"

    outputs = replays_alike(
        log, lambda it: holder(it.looker(middleware=[limit])), ["tool"], lambda root: root.run("Go")
    )
    assert outputs == ["looker read late"]


@pytest.mark.parametrize("hangs", ["looker", "tool"])
@pytest.mark.parametrize("holder", [lambda agent: agent, in_a_row])
def test_a_middlewares_that_tries_again(log, holder, hangs):
    @agent_middleware
    async def retry(context, call_next):
        if await or_late(call_next()):
            await call_next()

    outputs = replays_alike(
        log, lambda it: holder(it.looker(middleware=[retry])), [hangs], lambda root: root.run("Go")
    )
    assert outputs == ["looker read found"]


@pytest.mark.parametrize("hangs", ["looker", "tool"])
def test_a_fork_may_put_an_answer_in_its_place(log, hangs):
    def talk(begin, program, **options):
        with begin(root := running(program.looker(), or_late), **options):
            return said(finish(root.run("Go")))

    talk(lamport.attach, Program(hangs), log=log)
    (cancelled,) = (one.seq for one in events(log, "result") if "error" in one.details)
    forked = talk(lamport.replay, Program(), log=log, edit={cancelled: "in time"}, out="fork.jsonl")
    assert forked == ["looker read in time" if hangs == "tool" else "in time"]
    assert talk(lamport.replay, Program(), log="fork.jsonl") == forked


def test_a_call_that_a_middleware_gave_up_after_its_tool_had_ended_is_no_finding(log):
    @chat_middleware
    async def throttle(context, call_next):
        await asyncio.sleep(20 if context.messages[-1].role == "tool" else 0)
        await call_next()

    @agent_middleware
    async def limit(context, call_next):
        if await or_late(call_next()):
            context.result = AgentResponse(messages=[Message("assistant", ["Gave up"])])

    answers = replays_alike(
        log, lambda it: it.looker(middleware=[limit, throttle]), [], lambda it: it.run("Go")
    )
    assert answers == ["Gave up"]
