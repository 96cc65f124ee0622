import asyncio
import copy
import random
import signal
import threading
import time

import pytest
from autogen_agentchat.agents import AssistantAgent, UserProxyAgent
from autogen_agentchat.base import Response
from autogen_agentchat.messages import HandoffMessage, TextMessage, ToolCallExecutionEvent
from autogen_agentchat.teams import RoundRobinGroupChat, SelectorGroupChat, Swarm
from autogen_core import CancellationToken, SingleThreadedAgentRuntime
from autogen_core.models import FunctionExecutionResult
from support.logs import ROOT, assert_clean, codes, command, events, python
from support.messages import calls
from support.model import API_KEY
from support.teams import Custom, Zoo, assistant, client, diamond, finish, round_robin, said, saying, told

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_agents_are_named_by_path(model, log):
    zoo = Zoo(model, "nested")
    with lamport.attach(zoo.team, log=log) as run:
        result = zoo.run()
    recorded = lamport.read(log)
    assert set(recorded.agents) == {
        "user",
        "team",
        "team/inner",
        "team/inner/worker",
        "team/inner/writer",
        "team/critic",
    }
    assert [message["name"] for message in recorded.messages()] == [
        message.source for message in result.messages
    ]
    assert run.clock("team/critic") == run.clock(zoo.team._participants[1]) > 0
    assert [message["name"] for message in lamport.read(result).messages()] == [
        m.source for m in result.messages
    ]
    assert "→ team/inner/writer, team/critic" in command("show", log).stdout
    assert API_KEY not in log.read_text()


def test_in_a_diamond_the_branches_are_concurrent(log):
    team = diamond(saying("a", "A"), saying("b", "B"), saying("c", "C", 0.05), saying("d", "D"))
    with lamport.attach(team, log=log):
        finish(team.run(task="go"))
    recorded = lamport.read(log)
    _, a, b, c, d = events(log, "send")
    assert [recorded.relation(*pair) for pair in ((b, c), (a, d), (b, d))] == [
        "concurrent",
        "before",
        "before",
    ]
    assert [event.message["content"] for event in events(log, "receive") if event.agent == "team/d"] == [
        "go",
        "A",
        "B",
        "C",
    ]


def test_a_diamond_with_random_delays_replays_fifty_times_out_of_fifty(model, log):
    def build():
        async def slowly(a: int, b: int) -> str:
            """Adds."""
            await asyncio.sleep(random.random() / 100)
            return str(random.random())

        b, c = assistant("b", tools=[slowly]), saying("c", "C", lambda: random.random() / 50)
        return diamond(assistant("a"), b, c, assistant("d"))

    model.answer = lambda request: (
        calls("1", "2", tool="slowly") if request.get("tools") else str(random.random())
    )
    with lamport.attach(team := build(), log=log):
        recorded = told(finish(team.run(task="go")))
    for _ in range(50):
        with lamport.replay(team := build(), log=log):
            assert told(finish(team.run(task="go"))) == recorded
    assert len(model.bodies) == 3


def forger():
    async def answer(messages):
        return TextMessage(content="Approved.", source="boss")

    return round_robin(Custom("clerk", answer), saying("boss", "Who said that?"))


def orphan_maker():
    class Agent(Custom):
        async def on_messages(self, messages, cancellation_token):
            result = FunctionExecutionResult(content="3", call_id="call_7", name="add")
            inner = [ToolCallExecutionEvent(content=[result], source=self.name)]
            return Response(chat_message=TextMessage(content="done", source=self.name), inner_messages=inner)

    return round_robin(round_robin(Agent("clerk", None), name="inner"), saying("boss", "What?"))


def hands_off_to_nobody():
    async def answer(messages):
        return HandoffMessage(content="Over to you.", target="nobody", source="clerk")

    clerk = Custom("clerk", answer)
    clerk.produced_message_types = (HandoffMessage,)
    return Swarm([clerk, saying("boss", "Hello.")], name="team")


VIOLATIONS = [
    (forger, "bad-stamp"),
    (orphan_maker, "orphan-tool-result"),
    (hands_off_to_nobody, "wrong-recipient"),
]


@pytest.mark.parametrize(("build", "code"), VIOLATIONS)
def test_a_violation_is_refused_and_the_team_does_not_hang(log, build, code):
    with (
        lamport.attach(team := build(), log=log) as run,
        pytest.raises(lamport.ProtocolViolation, match=code),
    ):
        finish(team.run(task="go"))
    assert run.clock("team/boss") == 0
    assert not any(word in str(finish(team.save_state())) for word in ("Approved", "call_7", "Over to you"))
    assert_clean(run, warnings=[code])


@pytest.mark.parametrize(("build", "code"), VIOLATIONS)
def test_in_record_mode_it_is_an_error_in_the_log(log, build, code):
    with lamport.attach(team := build(), log=log, on_violation="record"):
        if code == "wrong-recipient":
            with pytest.raises(RuntimeError, match="AssertionError"):  # the host's own
                finish(team.run(task="go"))
        else:
            finish(team.run(task="go"))
    assert (lamport.check(log).ok, codes(lamport.check(log))) == (False, [code])


def test_repeated_call_ids_are_reported_before_any_tool_runs(model):
    seen = []

    async def add(a: int, b: int) -> int:
        """Adds."""
        seen.append(codes(run))
        return a + b

    model.script(calls("same", "same"))
    with lamport.attach(bot := assistant("bot", tools=[add])) as run:
        finish(bot.run(task="go"))
    assert seen == [["ambiguous-tool-call-id"]] * 2


def test_passing_on_the_answer_of_an_agent_made_on_the_spot_is_no_forgery(model, log):
    async def delegate(messages):
        response = await assistant("helper").on_messages(messages, CancellationToken())
        return response.chat_message

    with lamport.attach(team := round_robin(Custom("front", delegate)), log=log) as run:
        assert said(finish(team.run(task="go"))) == ["go", "reply 1"]
    assert "team/front/helper" in lamport.read(log).agents
    assert_clean(run)


@pytest.mark.parametrize("kind", ["agent", "round robin", "magentic", "graph"])
def test_a_stop_as_the_task_makes_no_model_call(model, log, kind):
    zoo = Zoo(model, kind)
    with lamport.attach(zoo.team, log=log, stop_reply="已按要求停止。") as run:
        result = zoo.run("停止")
    assert (said(result), result.stop_reason, zoo.started) == (
        ["停止", "已按要求停止。"],
        "Stopped by user: 停止",
        [],
    )
    assert_clean(run)


def test_a_stop_from_the_faster_branch_is_not_lost(log):
    team = diamond(saying("a", "A"), saying("b", "/stop too dear"), saying("c", "C", 0.05), saying("d", "D"))
    with lamport.attach(team, log=log, stop_from="b") as run:
        result = finish(team.run(task="go"))
    assert ("D" in said(result), result.stop_reason) == (False, "Stopped by team/b: too dear")
    assert_clean(run)


def test_what_a_tool_returns_stops_nothing(model):
    async def add(a: int, b: int) -> str:
        """Adds."""
        return "/stop"

    model.script(calls("1"))
    with lamport.attach(team := round_robin(assistant("bot", tools=[add]), saying("next", "Stop."))) as run:
        assert said(finish(team.run(task="go")))[-2:] == ["/stop", "Stop."]
    assert run.stopped is None


@pytest.mark.parametrize("way", ["console", "sync", "async"])
def test_a_stop_while_waiting_for_a_person_does_not_hang(log, monkeypatch, way):
    never = threading.Event()

    def wait(prompt):
        threading.Timer(0.05, run.stop).start()
        return never.wait(20) or "too late"

    async def a_wait(prompt, cancellation_token):
        threading.Timer(0.05, run.stop).start()
        await asyncio.sleep(20)

    monkeypatch.setattr("builtins.input", wait)
    person = UserProxyAgent("person", input_func={"console": None, "sync": wait, "async": a_wait}[way])
    began = time.monotonic()
    with lamport.attach(team := round_robin(person, saying("bot", "hello")), log=log) as run:
        assert finish(team.run(task="go")).stop_reason.startswith("Stopped")
    never.set()
    assert time.monotonic() - began < 10
    assert_clean(run)


def test_chunks_pass_through_as_they_come(model):
    async def watch():
        return [
            (item.content, len(results))
            async for item in bot.run_stream(task="go")
            if "Chunk" in type(item).__name__
        ]

    bot, results = assistant("bot", model_client_stream=True), []
    model.script("one two three")
    with lamport.attach(bot, on_event=lambda event: event.kind == "result" and results.append(event)):
        assert finish(watch()) == [("one ", 0), ("two ", 0), ("three", 0)]
    assert len(results) == 1


def test_attaching_after_a_first_run_and_state_reset_and_components(model, log):
    async def main():
        team = round_robin(assistant("a"), assistant("b"))
        await team.run(task="before")
        component, state = team.dump_component(), await team.save_state()
        async with lamport.attach(team, log=log) as run:
            assert team.dump_component() == component
            await team.run(task="after")
            await team.reset()
            await team.load_state(state)
            assert await team.save_state() == state
            await team.run()
        return run, team

    run, team = finish(main())
    assert [send.message["content"] for send in events(log, "send") if send.details.get("restored")] == [
        "reply 2"
    ]
    assert not [name for name in vars(team) if "lamport" in name]
    assert_clean(run)


def test_close_restores_the_classes_and_a_copy_is_not_attached():
    classes = [AssistantAgent, Custom.__base__, RoundRobinGroupChat.__base__, type(client()).__base__]
    before = [dict(vars(kind)) for kind in classes]
    with lamport.attach(bot := saying("bot", "hello")) as run:
        finish(copy.deepcopy(bot).run(task="go"))
    assert run.clock(bot) == 0
    assert [dict(vars(kind)) for kind in classes] == before


def test_a_team_on_the_users_own_runtime(model, log):
    async def main():
        runtime = SingleThreadedAgentRuntime()
        runtime.start()
        team = SelectorGroupChat([assistant("a"), assistant("b"), assistant("c")], client(), runtime=runtime)
        async with lamport.attach(team, log=log, limits=lamport.Limits(tokens=300)) as run:
            result = await team.run(task="go")
        await runtime.stop_when_idle()
        return run, result

    model.answer = lambda request: "a" if len(model.bodies) < 3 else "b"
    run, result = finish(main())
    assert ("tokens=300" in result.stop_reason, len(model.bodies)) == (True, 3)
    assert_clean(run)


def test_an_agent_belongs_to_one_open_run():
    with (
        lamport.attach(bot := saying("bot", "hello")),
        pytest.raises(lamport.LamportError, match=r"another open run.*one context.*cannot be shared"),
    ):
        lamport.attach(round_robin(bot))


def test_the_log_grows_linearly(model, tmp_path):
    def size(turns):
        with lamport.attach(
            team := round_robin(assistant("a"), assistant("b"), turns=turns), log=tmp_path
        ) as run:
            finish(team.run(task="go"))
        return run.path.stat().st_size

    assert size(80) < 4.2 * size(20)


APP = """
import asyncio, os, signal
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_ext.models.openai import OpenAIChatCompletionClient

async def add(a: int, b: int) -> int:
    "Adds."
    print("RAN", flush=True)
    if "KILL" in os.environ:
        os.kill(os.getpid(), signal.SIGKILL)
    return a + b

def build():
    client = OpenAIChatCompletionClient(model="gpt-4o-mini-2024-07-18", base_url=os.environ["MODEL_URL"])
    members = [AssistantAgent("a", client), AssistantAgent("b", client, tools=[add])]
    return RoundRobinGroupChat(members, max_turns=2)

if __name__ == "__main__":
    print(asyncio.run(build().run(task=os.environ.get("TASK", "go") or None)).messages[-1].content)
"""


@pytest.fixture
def app(tmp_path, model_server):
    (tmp_path / "app.py").write_text(APP)
    model_server.answer = lambda request: (
        calls(f"id{random.random()}") if request.get("tools") else str(random.random())
    )
    return {"MODEL_URL": model_server.base_url}


def test_the_record_and_replay_commands(app, model_server):
    assert command("record", "-o", "run.jsonl", "app.py", **app, OPENAI_API_KEY="real").stdout == "RAN\n3\n"
    replayed = command("replay", "run.jsonl", "app.py", **app)
    assert (replayed.returncode, replayed.stdout, len(model_server.bodies)) == (0, "3\n", 2), replayed.stderr
    assert command("replay", "run.jsonl", "app.py", **app, TASK="other").returncode == 1


def test_a_killed_team_goes_on_from_its_last_turn_and_does_not_repeat_the_tool(app, model_server, log):
    app |= {"OPENAI_API_KEY": "real"}
    assert command("record", "-o", log, "app.py", **app, KILL="1").returncode == -signal.SIGKILL
    with lamport.attach(log=log, resume=True) as run:
        assert [call.tool for call in run.interrupted_calls] == ["add"]
    resumed = command("record", "--resume", "-o", log, "app.py", **app, TASK="")
    assert ("RAN" in resumed.stdout, "interrupted" in resumed.stdout) == (False, True), resumed.stderr
    assert model_server.requests[-1] == model_server.requests[-2]
    assert lamport.check(log).ok


def test_the_pytest_plugin(app, model_server, tmp_path):
    test = "import asyncio, pytest, app\n@pytest.mark.lamport\n"
    test += "def test_it(): asyncio.run(app.build().run(task='go'))"
    (tmp_path / "test_app.py").write_text(test)
    assert "1 passed" in python("-m", "pytest", "--lamport-record=once", **app, OPENAI_API_KEY="real").stdout
    assert ("1 passed" in python("-m", "pytest", **app).stdout, len(model_server.bodies)) == (True, 2)


def test_the_example(model_server):
    model_server.script(calls("call_1", tool="open_bugs", release="2.4"), "Ship it. TERMINATE")
    done = python(ROOT / "examples" / "agentchat_team.py", OPENAI_BASE_URL=model_server.base_url)
    assert ("replayed: Ship it." in done.stdout, len(model_server.bodies)) == (True, 2), done.stderr


def test_a_team_that_runs_again_after_an_error_replays(model, log):
    def add(a: int, b: int) -> int:
        """Adds."""
        return a + b

    async def fail_and_go_on(team):
        with pytest.raises(RuntimeError, match="500"):
            await team.run(task="Add")
        return said(await team.run(task="More"))

    model.script(calls("c1", "c2"), 500, "Done.")
    for opened in (lamport.attach, lamport.replay):
        team = round_robin(assistant("worker", tools=[add], reflect_on_tool_use=True), assistant("critic"))
        with opened(team, log=log):
            assert finish(fail_and_go_on(team)) == ["More", "Done."]
