"""A request ends while a call waits, or by a crash, and a later one goes on as if nothing had happened."""

import asyncio
import itertools

import pytest
from autogen_agentchat.agents import AssistantAgent, CodeExecutorAgent
from autogen_agentchat.conditions import ExternalTermination, MaxMessageTermination
from autogen_agentchat.messages import MultiModalMessage, ToolCallRequestEvent
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow, RoundRobinGroupChat, SelectorGroupChat
from autogen_agentchat.tools import AgentTool
from autogen_core import CancellationToken, Image
from autogen_core.models import UserMessage
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
from PIL.Image import new as new_picture
from support.drivers.agentchat import new_client
from support.logs import events
from support.messages import calls
from support.refunds import cut_after, finish, pending, until
from support.teams import Custom

import autogen_lamport as lamport
from autogen_lamport.memory import Memory

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def done(model):
    """The tools that have run. The model never says the same twice."""

    def answer(request):
        if not request.get("tools"):
            return f"Said {next(numbers)}"
        return calls(
            f"c{next(numbers)}", tool=request["tools"][0]["function"]["name"], text=str(next(numbers))
        )

    model.answer, numbers = answer, itertools.count()
    return []


def clerk(name, done):
    async def act(text: str) -> str:
        """Acts."""
        done.append(name)
        return "done"

    act.__name__ = name
    return AssistantAgent(name, new_client(), tools=[act])


def leave_waiting(root, log, task, is_time=lambda: True):
    async def main():
        with lamport.attach(root, log=log, resume=True, approve="refund") as run:
            chat = asyncio.ensure_future(root.run(task=task))
            await pending(run)
            await until(is_time)
        await asyncio.gather(chat, return_exceptions=True)

    finish(main())


def approve_and_go_on(root, log, task=None):
    with lamport.attach(root, log=log, resume=True, approver=lambda call: False) as run:
        run.approve(run.pending_approvals[0].id, by="alice")
        return [message.to_text() for message in finish(root.run(task=task)).messages]


def assert_replays(root, log, said, *tasks):
    async def main():
        return [await root.run(task=task) for task in tasks]

    with lamport.replay(root, log=log):
        results = finish(main())
    assert ([message.to_text() for message in results[-1].messages], lamport.check(log).ok) == (said, True)


@pytest.mark.parametrize(("task", "speakers"), [(None, ["refund"]), ("Anew", ["refund", "desk"])])
def test_a_termination_condition_counts_on_unless_there_is_a_new_task(log, done, task, speakers):
    def team():
        members = [AssistantAgent("desk", new_client()), clerk("refund", done)]
        return RoundRobinGroupChat(members, termination_condition=MaxMessageTermination(3))

    leave_waiting(team(), log, "Refund")
    before = len(events(log, "speaker"))
    said = approve_and_go_on(team(), log, task)
    assert [one.peer.rpartition("/")[2] for one in events(log, "speaker")[before:]] == speakers
    assert_replays(team(), log, said, "Refund", task)


@pytest.mark.parametrize("kind", ["model", "nested", "function"])
def test_a_selector_is_not_asked_again(model, log, done, kind):
    def team():
        members = [clerk("refund", done), AssistantAgent("desk", new_client())]
        choose = (lambda thread: next(choices)) if kind == "function" else None
        made = SelectorGroupChat(members, new_client(), max_turns=1, selector_func=choose)
        return RoundRobinGroupChat([made], max_turns=1) if kind == "nested" else made

    choices = iter([None, "desk"])
    model.script("refund", calls("c1", tool="refund", text="17"))
    leave_waiting(team(), log, "Refund")
    said = approve_and_go_on(team(), log)
    assert (done, len(model.bodies)) == (["refund"], 2)
    choices = itertools.repeat(None)
    assert_replays(team(), log, said, "Refund", None)


@pytest.mark.parametrize("requests", [1, 2])
def test_a_parallel_turn_that_had_ended_runs_no_tool_again(model, log, done, requests):
    def team():
        members = [clerk("refund", done), clerk("mail", done)]
        return GraphFlow(members, in_parallel(*members).build())

    def mails():
        return sum(one.agent.endswith("mail") for one in events(log, "send"))

    for number in range(1, requests + 1):
        leave_waiting(team(), log, None if number > 1 else "Go", lambda number=number: mails() == 3 * number)
    said = approve_and_go_on(team(), log)
    assert (done, len(model.bodies)) == (["mail", "refund"], 2)
    assert_replays(team(), log, said, "Go", *[None] * requests)


def test_a_lone_agent_gets_back_the_text_beside_a_picture(model, log, done):
    def agent():
        (made := clerk("refund", done))._reflect_on_tool_use = True
        return made

    task = MultiModalMessage(source="user", content=["Refund", Image(new_picture("RGB", (1, 1)))])
    leave_waiting(agent(), log, task)
    approve_and_go_on(agent(), log)
    assert (done, model.requests[-1]["messages"][1]["content"]) == (["refund"], "Refund")


@pytest.mark.parametrize(("crash", "asked"), [("model", ["Hi"]), ("saved_state", ["Hi", "reply 1"])])
def test_a_lone_agent_gets_a_task_that_a_crash_cut_off_once(model, log, crash, asked):
    with lamport.attach(agent := AssistantAgent("bot", new_client()), log=log):
        finish(agent.run(task="Hi"))
    cut_after(log, crash)
    with lamport.attach(agent := AssistantAgent("bot", new_client()), log=log, resume=True):
        said = [message.to_text() for message in finish(agent.run()).messages]
    assert [message["content"] for message in model.requests[-1]["messages"][1:]] == asked
    assert_replays(AssistantAgent("bot", new_client()), log, said, "Hi", None)


@pytest.mark.parametrize("in_a_team", [False, True])
def test_a_code_executor_with_a_model_remembers_the_conversation(model, log, in_a_team):
    def root():
        agent = CodeExecutorAgent(
            "coder", LocalCommandLineCodeExecutor(work_dir="."), model_client=new_client()
        )
        return RoundRobinGroupChat([agent], max_turns=1) if in_a_team else agent

    for task in ("I am Ann", "Who am I?"):
        with lamport.attach(made := root(), log=log, resume=True):
            said = [message.to_text() for message in finish(made.run(task=task)).messages]
    assert [one["content"] for one in model.requests[-1]["messages"][1:]] == [
        "I am Ann",
        "reply 1",
        "Who am I?",
    ]
    assert_replays(root(), log, said, "I am Ann", "Who am I?")


def in_parallel(*members):
    graph = DiGraphBuilder()
    for one in members:
        graph.add_node(one)
    return graph


def test_an_approved_call_runs_in_a_nested_team_in_which_another_spoke_first(model, log, done):
    def team():
        inner = RoundRobinGroupChat([clerk("mail", done), clerk("refund", done)], max_turns=2, name="inner")
        return RoundRobinGroupChat([inner], max_turns=1)

    leave_waiting(team(), log, "Go")
    said = approve_and_go_on(team(), log)
    assert (done, len(model.bodies)) == (["mail", "refund"], 2)
    assert_replays(team(), log, said, "Go", None)


def test_each_of_a_parallel_turns_questions_gets_its_own_answer(model, log, done):
    async def ask(text, seconds):
        await asyncio.sleep(seconds)
        return (await new_client().create([UserMessage(content=text, source="user")])).content

    def team(*seconds):
        async def translate(messages):
            heard.append(await asyncio.gather(*map(ask, ("French", "German"), seconds)))
            return "Translated"

        members = [clerk("refund", done), Custom("translator", translate)]
        return GraphFlow(members, in_parallel(*members).build())

    heard = []
    leave_waiting(team(0, 0.05), log, "Go", lambda: heard)
    approve_and_go_on(team(0.05, 0), log)
    assert (heard[1], len(model.bodies)) == (heard[0], 3)


def test_a_condition_is_not_given_the_parallel_turns_that_the_host_kept_from_it(log, done):
    def team():
        members = [*(AssistantAgent(name, new_client()) for name in "xyz"), clerk("refund", done)]
        graph = in_parallel(*members).add_edge("x", "refund").add_edge("y", "refund").add_edge("refund", "z")
        return GraphFlow(members, graph.build(), termination_condition=MaxMessageTermination(4))

    leave_waiting(team(), log, "Go")
    approve_and_go_on(team(), log)
    assert events(log, "speaker")[-1].peer.endswith("/z")


@pytest.mark.parametrize("in_a_team", [False, True])
def test_a_crash_after_the_approved_call_asks_for_no_other(model, log, done, in_a_team):
    def root():
        return (
            RoundRobinGroupChat([clerk("refund", done)], max_turns=1) if in_a_team else clerk("refund", done)
        )

    with lamport.attach(made := root(), log=log, approve="refund", approver=lambda call: True):
        finish(made.run(task="Go"))
    cut_after(log, "result", 2)
    with lamport.attach(made := root(), log=log, resume=True, approver=lambda call: True):
        said = [message.to_text() for message in finish(made.run()).messages]
    assert (done, len(model.bodies), said[-1]) == (["refund"], 1, "done")
    assert_replays(root(), log, said, "Go", None)


def test_the_answers_of_a_step_that_has_ended_are_not_given_again(model, log, done):
    async def afresh(team):
        await team.reset()
        await team.run(task="Go")

    for _ in range(2):
        team = RoundRobinGroupChat([clerk("refund", done)], max_turns=1)
        with lamport.attach(team, log=log, resume=True, approve="refund", approver=lambda call: True):
            finish(afresh(team))
    assert (done, len(model.bodies)) == (["refund"] * 2, 2)


def test_a_crash_early_in_the_request_that_goes_on_loses_no_answer(model, log, done):
    def team():
        members = [clerk("mail", done), clerk("refund", done)]
        inner = RoundRobinGroupChat(members, max_turns=2, name="inner")
        return RoundRobinGroupChat([inner], termination_condition=MaxMessageTermination(2))

    leave_waiting(team(), log, "Go")
    leave_waiting(team(), log, None, lambda: len(events(log, "approval_request")) == 2)
    cut_after(log, "chat_start", 3)
    approve_and_go_on(team(), log)
    assert (done, len(model.bodies)) == (["mail", "refund"], 2)


def test_a_reset_drops_a_task_that_was_cut_off(model, log):
    with lamport.attach(agent := AssistantAgent("bot", new_client()), log=log):
        finish(agent.run(task="Hi"))
    cut_after(log, "model")
    with lamport.attach(agent := AssistantAgent("bot", new_client()), log=log, resume=True):
        finish(agent.on_reset(CancellationToken()))
        finish(agent.run())
    assert model.requests[-1]["messages"][1:] == []


def test_a_new_task_gets_no_old_answer_of_an_agent_that_is_a_tool(model, log, done):
    def boss():
        tools = [AgentTool(AssistantAgent("teller", new_client())), *clerk("refund", done)._tools]
        return AssistantAgent("boss", new_client(), tools=tools, max_tool_iterations=2)

    ask = calls("c1", tool="teller", task="Balance?")
    model.script(ask, "100", calls("c2", tool="refund", text="17"), ask, "5", "Told")
    leave_waiting(boss(), log, "Refund")
    with lamport.attach(agent := boss(), log=log, resume=True):
        assert finish(agent.run(task="Never mind")).messages[-1].content == "Told"
    assert model.requests[-1]["messages"][-1]["content"] == "teller: 5"


def nested(done):
    members = [clerk("mail", done), clerk("refund", done)]
    return RoundRobinGroupChat(
        [RoundRobinGroupChat(members, max_turns=2, name="inner")], max_turns=1
    ), members


def test_what_a_memory_adds_to_a_prompt_does_not_make_it_another_question(model, log, done):
    async def request(task, now):
        team, (mail, _) = nested(done)
        with lamport.attach(team, log=log, resume=True, approve="refund") as run:
            memory = Memory(run, "memory.db", now=lambda: now)
            memory.remember("Refunds take a week", by="ops")
            memory.equip(mail)
            chat = asyncio.ensure_future(team.run(task=task))
            call = await pending(run)
            if not task:
                run.approve(call.id, by="alice")
                await chat
        await asyncio.gather(chat, return_exceptions=True)

    finish(request("Refunds, please", 1000))
    finish(request(None, 5000))
    assert (done, len(model.bodies), "a week" in str(model.requests[0])) == (["mail", "refund"], 2, True)


def test_a_state_that_the_program_saves_and_loads_again_keeps_the_steps_answers(model, log, done):
    leave_waiting(nested(done)[0], log, "Go")

    async def go_on(team):
        await team.load_state(await team.save_state())
        await team.run()

    with lamport.attach(team := nested(done)[0], log=log, resume=True, approver=lambda call: False) as run:
        run.approve(run.pending_approvals[0].id, by="alice")
        finish(go_on(team))
    assert (done, len(model.bodies)) == (["mail", "refund"], 2)


def test_a_team_that_was_cut_off_and_then_reset_replays(log, done):
    async def anew(team):
        await team.reset()
        return [message.to_text() for message in (await team.run(task="Anew")).messages]

    async def both(team):
        await team.run(task="Go")
        return await anew(team)

    leave_waiting(nested(done)[0], log, "Go")
    with lamport.attach(team := nested(done)[0], log=log, resume=True, approver=lambda call: True):
        said = finish(anew(team))
    with lamport.replay(team := nested(done)[0], log=log):
        assert finish(both(team)) == said


def test_an_external_termination_that_is_set_before_going_on_holds(log, done):
    def team(external):
        members = [clerk("refund", done), AssistantAgent("desk", new_client())]
        return RoundRobinGroupChat(members, termination_condition=MaxMessageTermination(9) | external)

    leave_waiting(team(ExternalTermination()), log, "Go")
    (external := ExternalTermination()).set()
    assert approve_and_go_on(team(external), log)[-1] == "done"


def test_one_that_was_set_in_a_process_that_ended_is_gone_in_a_replay_too(log, done):
    def new():
        members, external = (
            [clerk("refund", done), AssistantAgent("desk", new_client())],
            ExternalTermination(),
        )
        return RoundRobinGroupChat(members, termination_condition=external, max_turns=2), external

    async def both(team, external):
        async for item in team.run_stream(task="Go"):
            if isinstance(item, ToolCallRequestEvent):
                external.set()
        return [message.to_text() for message in (await team.run()).messages]

    leave_waiting(new()[0], log, "Go")
    said = approve_and_go_on(new()[0], log)
    team, external = new()
    with lamport.replay(team, log=log):
        assert finish(both(team, external)) == said


@pytest.mark.filterwarnings("ignore:ask was interrupted")
def test_a_call_that_a_close_left_open_does_not_make_its_own_id_ambiguous(log, done):
    def new():
        async def ask(text: str) -> str:
            """Asks."""
            return (await inner.run(task=text)).messages[-1].to_text()

        inner = clerk("refund", done)
        return AssistantAgent("desk", new_client(), tools=[ask])

    leave_waiting(new(), log, "Go")
    approve_and_go_on(new(), log)
    assert "ambiguous-tool-call-id" not in [found.code for found in lamport.check(log).findings]
