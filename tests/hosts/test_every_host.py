"""The scenarios that all hosts share, on whichever is installed."""

import asyncio
import random
from importlib.util import find_spec

import pytest
from support.logs import assert_clean, codes, events
from support.messages import calls

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Team:
    """A planner with a tool, and a critic, who take turns. `talk` gives the last thing said."""

    def __init__(self, job="Plan.", tool=lambda: "3"):
        def add(a: int, b: int) -> str:
            """Adds."""
            return tool()

        self.talk = (self._conversable if find_spec("autogen") else self._agentchat)(job, add)

    def open_turns_answer(self):
        """As the manual has it. An AgentChat team begins such a turn anew by itself."""
        said = self.root.groupchat.messages if find_spec("autogen") else []
        if said and said[-1].get("tool_calls"):
            return self.root.groupchat.agent_by_name("user").generate_reply(sender=self.root)
        return None

    def _conversable(self, job, add):
        import autogen
        from support.agents import agent, assistant, manager_of

        planner, critic, user = assistant("planner", system_message=job), assistant("critic"), agent("user")
        autogen.register_function(add, caller=planner, executor=user, description="Adds.")
        after = {user: critic, planner: user, critic: planner}
        self.root = manager_of(
            [user, planner, critic],
            rounds=4,
            method=lambda last, group: (
                after[last] if group.messages[-1]["role"] == "tool" or last is not user else planner
            ),
        )
        return lambda task: user.initiate_chat(self.root, message=task, clear_history=False).chat_history[-1][
            "content"
        ]

    def _agentchat(self, job, add):
        from support.teams import assistant, round_robin

        self.root = round_robin(assistant("planner", system_message=job, tools=[add]), assistant("critic"))
        return lambda task: asyncio.run(self.root.run(task=task)).messages[-1].content


@pytest.fixture(autouse=True)
def _random_model(model):
    model.answer = lambda request: (
        calls(f"id{random.random()}") if request.get("tools") else f"{random.random()}"
    )


@pytest.fixture
def recorded(log):
    with lamport.attach((team := Team()).root, log=log) as run:
        last = team.talk("Add 1 and 2.")
    assert_clean(run)
    return last


def test_the_log_has_the_conversation_and_its_causes(log, recorded):
    read = lamport.read(log)
    task, call, result, *_, last = read.messages()
    assert (task["content"], last["name"], last["content"]) == ("Add 1 and 2.", "critic", recorded)
    assert result["tool_responses"][0]["tool_call_id"] == call["tool_calls"][0]["id"]
    assert read.relation(events(log, "tool")[0], events(log, "model")[-1]) == "before"


def test_an_edit_is_caught(log, recorded):
    log.write_text(log.read_text().replace(recorded, "forged"))
    assert lamport.check(log).integrity == "broken"


def test_a_replay_calls_nothing(model, log, recorded):
    with lamport.replay((team := Team(tool=lambda: 1 / 0)).root, log=log):
        assert team.talk("Add 1 and 2.") == recorded
    assert len(model.bodies) == 2


@pytest.mark.parametrize(
    ("change", "options"), [({"job": "Dream."}, {}), ({"tool": lambda: "4"}, {"run_tools": True})]
)
def test_a_change_diverges(model, log, recorded, change, options):
    team = Team(**change)
    with (
        pytest.raises(lamport.ReplayDivergence, match=r'Dream|"4"'),
        lamport.replay(team.root, log=log, **options),
    ):
        team.talk("Add 1 and 2.")
    assert len(model.bodies) == 2


def test_an_early_exit_diverges(log, recorded):
    with pytest.raises(lamport.ReplayDivergence, match="ended before"):
        lamport.replay(Team().root, log=log).close()


def test_a_resumed_team_remembers(model, log, recorded):
    with lamport.attach((team := Team()).root, log=log, resume=True) as run:
        team.talk("Once more.")
    assert recorded in str(model.requests[-1])
    assert_clean(run)


@pytest.mark.parametrize(
    ("task", "options", "requests", "cause"),
    [
        ("**Stop.**", {}, 0, "stop"),
        ("go", {"limits": lamport.Limits(tokens=100)}, 1, "limit"),
        ("go", {"limits": lamport.Limits(messages=3)}, 1, "limit"),
    ],
)
def test_commands_and_limits_stop_it(model, log, task, options, requests, cause):
    with lamport.attach((team := Team()).root, log=log, **options) as run:
        team.talk(task)
    assert (len(model.bodies), events(log, "chat_end")[-1].details["cause"]) == (requests, cause)
    assert_clean(run)


def test_a_tool_can_stop_it_and_a_new_chat_gets_a_warning(model, log):
    with lamport.attach((team := Team(tool=lambda: run.stop() or "3")).root, log=log) as run:
        team.talk("go")
    assert len(model.bodies) == 1
    with lamport.attach((team := Team()).root) as run, pytest.warns(RuntimeWarning, match="clear_stop"):
        run.stop()
        team.talk("go")
    assert len(model.bodies) == 1


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_crash_at_any_record_of_a_chat_with_a_tool_resumes_clean(model, log, recorded):
    lines = log.read_bytes().splitlines(keepends=True)
    for count in range(1, len(lines)):
        log.write_bytes(b"".join(lines[:count]))
        with lamport.attach((team := Team()).root, log=log, resume=True) as run:
            for call in run.interrupted_calls:
                run.allow_rerun(call)
            team.talk(team.open_turns_answer() or "Go on.")
        assert codes(lamport.check(log)) == [], count
