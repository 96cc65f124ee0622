"""Lone agents, what cannot be attached, and runs that hold AutoGen's agents too."""

import asyncio
import warnings
from typing import Never

import pytest
from agent_framework import (
    Agent,
    BaseChatClient,
    ChatResponse,
    ChatResponseUpdate,
    Content,
    FunctionInvocationLayer,
    FunctionTool,
    Message,
    ResponseStream,
    WorkflowBuilder,
    WorkflowContext,
    executor,
)
from pydantic import BaseModel
from support.drivers import agentchat
from support.drivers.agent_framework import Helpdesk, ask, bot, expert, in_a_row, last_said
from support.logs import assert_clean, events
from support.messages import calls
from support.refunds import cut_after, finish
from support.teams import Custom

import autogen_lamport as lamport


def add(a: int, b: int) -> str:
    """Adds."""
    return str(a + b)


def calls_then_repeats(model, asking):
    model.answer = lambda asked: asking if len(asked["messages"]) < 3 else asked["messages"][-1]["content"]


def test_one_agent_with_open_calls_in_two_sessions_at_once(model, log):
    calls_then_repeats(model, calls("c1"))

    async def both(agent):
        runs = (agent.run(task, session=agent.create_session()) for task in ("One", "Two"))
        return [response.text for response in await asyncio.gather(*runs)]

    def new():
        barrier = asyncio.Barrier(2)

        async def add(a: int, b: int) -> str:
            """Adds."""
            await barrier.wait()
            return "3"

        return expert("bot", add)

    with lamport.attach(agent := new(), log=log) as run:
        assert asyncio.run(both(agent)) == ["3", "3"]
    assert_clean(run)
    with lamport.replay(agent := new(), log=log):
        assert asyncio.run(both(agent)) == ["3", "3"]


@pytest.mark.parametrize(
    "asking", [calls("c1", a="one"), calls("c1", tool="nonesuch")], ids=["bad", "unknown"]
)
def test_a_call_that_the_host_refuses_replays(model, log, asking):
    calls_then_repeats(model, asking)
    bare = ask(expert("bot", add), "Add")
    with lamport.attach(agent := expert("bot", add), log=log) as run:
        assert ask(agent, "Add") == bare
    assert_clean(run)
    with lamport.replay(agent := expert("bot", add), log=log):
        assert (ask(agent, "Add"), len(model.bodies)) == (bare, 4)


def test_structured_output_replays(model, log):
    class Verdict(BaseModel):
        ok: bool

    async def value(agent):
        return (await agent.run("Judge", options={"response_format": Verdict})).value

    model.script('{"ok": true}')
    for opened in (lamport.attach, lamport.replay):
        with opened(agent := bot(), log=log):
            assert asyncio.run(value(agent)) == Verdict(ok=True)


def test_one_agent_in_two_runs_has_two_logs(model):
    agent = bot()

    async def conversation(name):
        async with lamport.attach(agent, log=name):
            await asyncio.sleep(0)
            await agent.run(f"I am {name}", session=agent.create_session())

    async def both():
        await asyncio.gather(conversation("alice"), conversation("bob"))

    asyncio.run(both())
    assert [lamport.read(name).messages()[0]["content"] for name in ("alice", "bob")] == [
        "I am alice",
        "I am bob",
    ]
    assert [len(events(name, "model")) for name in ("alice", "bob")] == [1, 1]


def test_a_stop_has_its_closing_reply(model, log):
    with lamport.attach((desk := Helpdesk()).bot, log=log, stop_reply="Bye.") as run:
        assert (asyncio.run(desk.say("/stop")), model.bodies) == ("Bye.", [])
    assert_clean(run)
    with lamport.attach(workflow := in_a_row(bot()), log="row", stop_reply="Bye."):
        assert (last_said(asyncio.run(workflow.run("/stop"))), model.bodies) == ("Bye.", [])


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_of_the_programs_own_makes_one_call(log, stream):
    class Raw(BaseChatClient):
        async def _inner_get_response(self, *, stream, **_):
            async def updates():
                yield ChatResponseUpdate(contents=[Content.from_text(word)], role="assistant")

            whole = ChatResponse(messages=[Message("assistant", [word])])
            return ResponseStream(updates(), finalizer=ChatResponse.from_updates) if stream else whole

    class Derived(FunctionInvocationLayer, Raw):
        async def _inner_get_response(self, **arguments):
            return await super()._inner_get_response(**arguments)

    async def said(agent):
        given = agent.run("Hi", stream=stream)
        return (await (given.get_final_response() if stream else given)).text

    word = "recorded"
    for opened in (lamport.attach, lamport.replay):
        with opened(agent := Agent(Derived(), name="bot"), log=log):
            assert asyncio.run(said(agent)) == "recorded"
        word = "live"
    assert len(events(log, "model")) == 1


def mixed(outer):
    """Either host's agent has the other's in a tool."""
    makers = {"framework": expert, "agentchat": agentchat.expert}
    inner = makers[next(name for name in makers if name != outer)]("inner")

    async def consult() -> str:
        """Asks."""
        result = await (inner.run(task="Help") if outer == "framework" else inner.run("Help"))
        return result.messages[-1].content if outer == "framework" else result.text

    agent = makers[outer]("outer", consult)

    async def talk():
        result = await (agent.run("Go") if outer == "framework" else agent.run(task="Go"))
        return result.text if outer == "framework" else result.messages[-1].content

    return (agent, inner), lambda: asyncio.run(talk())


@pytest.mark.parametrize("outer", ["framework", "agentchat"])
def test_one_run_holds_agents_of_both(model, log, outer):
    def answer(asked):
        return calls("c1", tool="consult") if "tools" in asked and len(asked["messages"]) < 3 else "Helped"

    model.answer = answer
    agents, talk = mixed(outer)
    with lamport.attach(*agents, log=log) as run:
        assert talk() == "Helped"
    assert_clean(run)
    recorded, (first, second, *_) = lamport.read(log), events(log, "model")
    assert (first.agent, second.agent) == ("outer", "inner")
    assert (
        outer == "framework" or recorded.relation(first, second) == "before"
    )  # AgentChat's task is a user's
    assert outer == "framework" or recorded.relation(second, events(log, "send")[-1]) == "before"
    agents, talk = mixed(outer)
    model.bodies.clear()
    with lamport.replay(*agents, log=log):
        assert (talk(), model.bodies) == ("Helped", [])

    agents, talk = mixed(outer)
    with lamport.attach(*agents, log="stopped") as run:
        model.answer = lambda asked: ("tools" not in asked and run.stop(), answer(asked))[1]
        talk()
    assert (len(model.bodies), lamport.check("stopped").ok) == (2, True)


REPLIES = {
    "reasoning": lambda: [[Content.from_text_reasoning(text="Ann asks"), "For Ann"]],
    "bare reasoning": lambda: [[Content.from_text_reasoning(text=""), "For Ann"]],
    "two texts": lambda: [["For Ann", "and Bob"]],
    "two messages": lambda: [["For Ann"], ["and Bob"]],
    "no message": lambda: [],
    "an image": lambda: [["For Ann", Content.from_data(b"picture", "image/png")]],
    "a hosted tool": lambda: [
        [
            Content("function_call", call_id="h1", name="search", arguments="Ann", hosted=True),
            Content.from_function_result("h1", result="Ann is here"),
            Content.from_hosted_file("file-1"),
            "For Ann",
        ]
    ],
}


@pytest.mark.parametrize("reply", REPLIES.values(), ids=REPLIES)
def test_a_redacted_reply_that_is_more_than_a_text_replays(log, reply):
    class Client(BaseChatClient):
        async def _inner_get_response(self, **_):
            asked.append(1)
            return ChatResponse(messages=[Message("assistant", contents) for contents in reply()])

    def talk(begin):
        session = (agent := Agent(Client(), name="a")).create_session()
        with begin(agent, log=log, redact=lambda text: text.replace("Ann", "X")):
            return [asyncio.run(agent.run(task, session=session)).text for task in ("One", "Two")]

    asked = []
    assert [text.replace("Ann", "X") for text in talk(lamport.attach)] == talk(lamport.replay)
    assert (len(asked), "Ann" in log.read_text()) == (2, False)


def test_a_repaired_message_goes_out_without_parts_that_have_lost_their_ids(log):
    class Client(BaseChatClient):
        async def _inner_get_response(self, messages, **_):
            sent.extend(content.type for content in messages[0].contents)
            return ChatResponse(messages=[])

    twice = [Content.from_function_call("c1", "add", arguments="{}") for _ in range(2)]
    given, sent = (
        [
            Message("assistant", [Content.from_text_reasoning(id="rs_1", text="Hm"), *twice]),
            Message("tool", [Content.from_function_result("c1", result=text) for text in "12"]),
        ],
        [],
    )
    with lamport.attach(agent := Agent(Client(), name="a"), log=log, repair=True):
        asyncio.run(agent.run(given))
    assert sent == ["text", "function_call", "function_call"]


def test_only_the_order_of_handoffs_is_not_compared(model, log):
    def run(begin, *names):
        tools = [FunctionTool(name=name, description="A tool.", func=add) for name in names]
        with begin(agent := expert("a", *tools), log=log):
            return asyncio.run(agent.run("Go")).text

    said = run(lamport.attach, "add", "sum", "handoff_to_b", "handoff_to_c")
    assert run(lamport.replay, "add", "sum", "handoff_to_c", "handoff_to_b") == said
    with pytest.raises(lamport.ReplayDivergence, match="tools"):
        run(lamport.replay, "sum", "add", "handoff_to_b", "handoff_to_c")


def one_within_the_other(model):
    """Gives the outer agent, a way to ask it, and what the inner one's tool has done."""

    def pay() -> str:
        """Pays."""
        paid.append(1)
        return "paid"

    def answer(asked):
        last, name = asked["messages"][-1], asked.get("tools", [{}])[0].get("function", {}).get("name")
        return last["content"] if last["role"] == "tool" else calls(f"c{len(model.bodies)}", tool=name)

    paid, model.answer = [], answer
    inner = agentchat.Helpdesk(pay, name="inner", alone=True)

    async def delegate() -> str:
        """Delegates."""
        return await inner.say("Pay")

    return Helpdesk(delegate), paid


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_agentchat_agent_that_a_tool_runs_is_guarded(model, log):
    desk, paid = one_within_the_other(model)
    with lamport.attach(*desk.everyone, log=log, approve="pay", approver=lambda call: False) as run:
        said = asyncio.run(desk.say("Go"))
    assert (paid, "Denied" in said, run.usage.tokens) == ([], True, 400)
    assert_clean(run)
    desk, paid = one_within_the_other(model)
    with lamport.replay(*desk.everyone, log=log):
        assert (asyncio.run(desk.say("Go")), len(model.bodies)) == (said, 4)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_run_of_agentchat_alone_leaves_a_workflow_alone_and_replays(log):
    @executor(id="shout")
    async def shout(text: str, ctx: WorkflowContext[Never, str]) -> None:
        await ctx.yield_output(text.upper())

    async def answer(messages):
        return (await WorkflowBuilder(start_executor=shout).build().run("hello")).get_outputs()[0]

    for opened in (lamport.attach, lamport.replay):
        with opened(agent := Custom("own", answer), log=log):
            assert asyncio.run(agent.run(task="Go")).messages[-1].content == "HELLO"
    assert "shout" not in log.read_text()


class Office:
    """A workflow whose executor runs an AgentChat agent, which pays the amount in its task."""

    def __init__(self, model, log):
        def answer(asked):
            last, number = asked["messages"][-1], len(model.bodies)
            if last["role"] == "tool" or not last["content"].startswith("Pay"):
                return last["content"]
            return calls(f"c{number}", tool="pay", amount=int(last["content"][3:].strip() or number))

        self.paid, self.log, self.during, model.answer = [], log, lambda run: None, answer

    def request(self, *task, **options):
        def pay(amount: int) -> str:
            """Pays."""
            self.paid.append(amount)
            self.during(run)
            return "paid"

        async def ask(text: str, ctx: WorkflowContext[Never, str]) -> None:
            await ctx.yield_output(await inner.say(text))

        inner = agentchat.Helpdesk(pay, name="inner", alone=True)
        workflow = WorkflowBuilder(start_executor=executor(ask), name="office").build()
        options |= {"log": self.log, "resume": True, "approve": "pay", "approver": lambda call: True}
        with lamport.attach(workflow, inner.bot, **options) as run, warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            return finish(workflow.run(*task)).get_outputs()


def test_an_agentchat_agent_in_an_executor_gets_its_answers_after_a_crash_in_its_call(model, log):
    (office := Office(model, log)).request("Pay")
    cut_after(log, "tool")
    with pytest.warns(RuntimeWarning, match="pay was interrupted"):
        assert ("interrupted by a crash" in office.request()[0], office.paid) == (True, [1])


def test_its_result_lapses_once_the_workflow_has_had_another_task(model, log):
    (office := Office(model, log)).request("Pay 40")
    cut_after(log, "result", 2)
    office.request("Hello")
    office.request("Pay 40")
    assert office.paid == [40, 40]


def test_its_answers_outlast_the_chat_of_another_workflow_that_runs_it(model, log):
    def request(*chats):
        def pay(amount: int) -> str:
            """Pays."""
            office.paid.append(amount)
            return "paid"

        async def ask(text: str, ctx: WorkflowContext[Never, str]) -> None:
            await ctx.yield_output((await inner.run(text)).text)

        inner = expert("inner", pay)
        workflows = {name: WorkflowBuilder(start_executor=executor(ask), name=name).build() for name in "ab"}
        options = {"log": log, "resume": True, "approve": "pay", "approver": lambda call: True}
        with lamport.attach(*workflows.values(), inner, **options):
            for name, *task in chats:
                finish(workflows[name].run(*task))

    office = Office(model, log)
    for name in "ab":
        request((name, "Pay" + " " * (name == "b")))
        cut_after(log, "result", -2)
    request("b", "a")
    assert office.paid == [1, 3]


def test_the_executor_gets_the_closing_reply_of_a_stop(model, log):
    (office := Office(model, log)).during = lambda run: run.stop()
    assert office.request("Pay 40", stop_reply="Bye") == ["Bye"]


@pytest.mark.parametrize("redact", [None, str.strip])
@pytest.mark.parametrize("changes", ["picture", "metadata"])
def test_a_result_repeats_unless_the_model_sees_a_difference(model, changes, redact):
    def shoot() -> list:
        """Takes a screenshot."""
        number = len(model.bodies)
        picture = Content.from_data(bytes([number * (changes == "picture")]), "image/png")
        return [Content.from_text("The screen", additional_properties={"_meta": number}), picture]

    model.script(*(calls(f"c{number}", tool="shoot") for number in range(3)), "Done")
    with lamport.attach(agent := expert("bot", shoot), limits=lamport.Limits(tool_repeats=2), redact=redact):
        assert (finish(agent.run("Look")).text == "Done") == (changes == "picture")
