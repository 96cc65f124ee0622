import itertools
import os
import threading

import autogen
import openai
import pytest
from support.agents import (
    agent,
    assistant,
    chatty,
    classic_only,
    executor,
    manager_of,
    scripted,
)
from support.logs import events, line_of
from support.messages import calls
from support.model import BASE_URL, llm_config

import autogen_lamport as lamport


class Team:
    """One small chat, of which each argument changes one thing."""

    def __init__(
        self, system="Add.", model="gpt-4o-mini", about="Adds.", order=1, thanks="Thanks.", tool=None
    ):
        def add(a: int, b: int) -> str:
            return tool() if tool else "3"

        self.planner = assistant("planner", system_message=system, llm_config=llm_config(model))
        self.runner, self.critic = agent("runner"), scripted("critic", thanks)
        autogen.register_function(add, caller=self.planner, executor=self.runner, description=about)
        members = [self.runner, self.planner, self.critic]
        speakers = itertools.cycle([self.planner, self.runner, self.planner, self.critic][::order])
        self.manager = manager_of(members, rounds=5, method=lambda *_: next(speakers))

    def chat(self, task="Add 1 and 2."):
        return self.runner.initiate_chat(self.manager, message=task)


@pytest.fixture
def recording(model, log):
    model.script(calls("c1"), "It is 3.")
    team = Team()
    with lamport.attach(team.manager, log=log):
        team.chat()
    model.bodies.clear()
    yield log
    assert model.bodies == []


@pytest.mark.parametrize(
    ("change", "kind", "who", "shown"),
    [
        (
            {"system": "Subtract."},
            "model",
            "planner",
            ["messages[0].content", '"Add."', '"Subtract."', "system message has changed"],
        ),
        ({"model": "gpt-4o"}, "model", "planner", ["parameters[0].model", '"gpt-4o"', "setting `model`"]),
        ({"about": "Sums."}, "model", "planner", ["function.description", '"Sums."', "of the tool add"]),
        ({"order": -1}, "speaker", "manager", ["manager picks planner to speak", "picks critic"]),
        ({"thanks": "No."}, "reply", "critic", ['"Thanks."', '"No."']),
        ({"task": "Add 2 and 2."}, "send", "runner", ['"Add 1 and 2."', '"Add 2 and 2."']),
    ],
)
def test_a_change_diverges_at_its_first_event(recording, change, kind, who, shown):
    task = {"task": change["task"]} if "task" in change else {}
    team = Team(**{} if task else change)
    with pytest.raises(lamport.ReplayDivergence) as caught, lamport.replay(team.manager, log=recording):
        team.chat(**task)
    divergence = caught.value
    first = next(event for event in events(recording, kind) if event.agent == who)
    assert (divergence.line, divergence.recorded.seq) == (line_of(recording, first.seq), first.seq)
    assert (divergence.actual.kind, divergence.actual.agent) == (kind, who)
    assert all(part in str(divergence) for part in [f"run.jsonl:{divergence.line}:", who, *shown])


def test_an_extra_message_diverges(recording):
    team = Team()
    with pytest.raises(lamport.ReplayDivergence, match="not in the recording") as caught:
        with lamport.replay(team.manager, log=recording):
            team.chat()
            team.runner.send("one more", team.planner, request_reply=True)
    assert (caught.value.recorded, caught.value.actual.message) == (None, {"content": "one more"})


def test_an_early_exit_diverges_and_restores_the_agents(recording):
    team = Team()
    with pytest.raises(lamport.ReplayDivergence, match="ended before") as caught:
        lamport.replay(team.manager, log=recording).close()
    assert (caught.value.recorded.kind, caught.value.actual) == ("chat_start", None)
    assert "generate_reply" not in vars(team.planner)


def test_the_programs_own_error_is_not_hidden_by_the_early_exit(recording):
    with pytest.raises(KeyError), lamport.replay(Team().manager, log=recording):
        raise KeyError


def test_chats_in_another_order_diverge(log):
    user, bots = chatty("user"), [chatty("a"), chatty("b")]
    with lamport.attach(user, *bots, log=log):
        user.initiate_chats([{"recipient": bot, "message": "go", "max_turns": 1} for bot in bots[:1]])
        user.initiate_chat(bots[1], message="go", max_turns=1)
    with pytest.raises(lamport.ReplayDivergence), lamport.replay(user, *bots, log=log):
        user.initiate_chat(bots[1], message="go", max_turns=1)


def test_run_tools_runs_them_and_compares(recording):
    ran = []
    team = Team(tool=lambda: ran.append(1) or "3")
    with lamport.replay(team.manager, log=recording, run_tools=True):
        team.chat()
    assert ran == [1]
    team = Team(tool=lambda: "4")
    with (
        pytest.raises(lamport.ReplayDivergence, match='"4"'),
        lamport.replay(team.manager, log=recording, run_tools=True),
    ):
        team.chat()


def test_a_tools_side_effect_needs_run_tools_and_the_message_says_so(log):
    def chat(begin):
        done = []
        runner = agent("runner", function_map={"add": lambda a, b: done.append(1) or "3"})
        planner = agent("planner", default_auto_reply=calls("c1"), is_termination_msg=lambda _: bool(done))
        with begin(runner, planner):
            return runner.initiate_chat(planner, message="go").summary

    chat(lambda *team: lamport.attach(*team, log=log))
    with pytest.raises(lamport.ReplayDivergence, match="run_tools=True"):
        chat(lambda *team: lamport.replay(*team, log=log))
    assert chat(lambda *team: lamport.replay(*team, log=log, run_tools=True)) == "3"


def test_a_tool_cannot_swallow_a_divergence(model, recording):
    stranger = assistant("stranger")
    team = Team(tool=lambda: stranger.client.create(messages=[{"role": "user", "content": "hi"}]) and "3")
    with pytest.raises(lamport.ReplayDivergence), lamport.replay(team.manager, log=recording, run_tools=True):
        with pytest.raises(lamport.ReplayDivergence):
            team.chat()


@pytest.mark.parametrize("way", ["another agent", "the SDK", "the SDK in a thread"])
def test_a_call_that_the_log_does_not_cover_never_goes_out(recording, way):
    def ask_the_sdk():
        with pytest.raises(lamport.ReplayDivergence):
            openai.OpenAI(base_url=BASE_URL, api_key="x").chat.completions.create(model="m", messages=[])

    team, stranger = Team(), assistant("stranger")
    with pytest.raises(lamport.ReplayDivergence), lamport.replay(team.manager, log=recording):
        team.chat()
        if way == "another agent":
            stranger.generate_reply([{"role": "user", "content": "hi"}])
        elif way == "the SDK":
            ask_the_sdk()
        else:
            (thread := threading.Thread(target=ask_the_sdk)).start()
            thread.join()


@classic_only
def test_classics_run_thread_cannot_swallow_a_divergence(recording):
    team = Team(system="Subtract.")
    with (
        pytest.raises(lamport.ReplayDivergence, match="Subtract"),
        lamport.replay(team.manager, log=recording),
    ):
        with pytest.raises(lamport.ReplayDivergence):
            team.runner.run(team.manager, message="Add 1 and 2.").process()


def test_a_recording_that_was_cut_off_replays_as_far_as_it_goes(recording):
    lines = recording.read_bytes().splitlines(keepends=True)
    recording.write_bytes(
        b"".join(lines[: line_of(recording, events(recording, "model")[1].seq)]) + b'{"seq":'
    )
    team = Team()
    with (
        pytest.raises(lamport.ReplayDivergence, match="no outcome"),
        lamport.replay(team.manager, log=recording),
    ):
        team.chat()
    assert len(team.manager.groupchat.messages) == 3


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"log": "absent.jsonl"}, "No such file"),
        ({"out": "run.jsonl", "overwrite": True}, "another file"),
        ({"live_after": 10**6}, "ends at"),
        ({"live_after": True}, "live_after"),
        ({"normalize": "x"}, "normalize"),
        ({"resume": True}, "no option `resume`"),
        ({"log": "edited.jsonl"}, "cannot replay a damaged log: edited.jsonl:[0-9]+: broken-chain"),
    ],
)
def test_bad_input_is_named_and_the_recording_is_kept(recording, options, why):
    before = recording.read_bytes()
    recording.with_name("edited.jsonl").write_bytes(before.replace(b"It is 3", b"It is 4"))
    with pytest.raises(lamport.LamportError, match=why):
        lamport.replay(executor(), **{"log": recording, **options})
    assert recording.read_bytes() == before


@pytest.mark.parametrize("setting", [{"temperature": 0.5}, {"stop": ["."]}, {"extra_body": {"top_k": 5}}])
def test_a_changed_sampling_setting_diverges(model, log, setting):
    bot, question = assistant("bot"), [{"role": "user", "content": "hi"}]
    with lamport.attach(bot, log=log):
        bot.generate_reply(question)
    bot = assistant("bot", llm_config=llm_config(**setting))
    with pytest.raises(lamport.ReplayDivergence, match=next(iter(setting))), lamport.replay(bot, log=log):
        bot.generate_reply(question)


def test_a_tool_that_is_no_longer_registered_diverges(recording):
    team = Team()
    team.runner.function_map.clear()
    with (
        pytest.raises(
            lamport.ReplayDivergence,
            match=r"has a tool named add\n.*has no tool named add\nWas the tool renamed",
        ),
        lamport.replay(team.manager, log=recording),
    ):
        team.chat()


def test_a_tool_that_the_model_knows_by_another_name_is_named(recording):
    team = Team()
    planner = team.manager.groupchat.agent_by_name("planner")
    tool = planner.llm_config["tools"][0]
    planner.update_tool_signature(tool | {"function": tool["function"] | {"name": "plus"}}, is_remove=False)
    planner.update_tool_signature("add", is_remove=True)
    with (
        pytest.raises(lamport.ReplayDivergence, match="offered the tool plus in the place of add"),
        lamport.replay(team.manager, log=recording),
    ):
        team.chat()


def test_another_kind_of_event_is_told_in_words(recording):
    team = Team()
    for entry in team.manager._reply_func_list:
        if hasattr(entry["config"], "max_round"):
            entry["config"].max_round = 2
    with pytest.raises(lamport.ReplayDivergence) as caught, lamport.replay(team.manager, log=recording):
        team.chat()
    assert "recorded: manager picks runner to speak\n  actual:   manager gives no reply" in str(caught.value)
    assert str(caught.value).split("\n")[3].startswith("Has a termination condition, a limit on turns")
    assert "{" not in str(caught.value)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_child_does_not_go_live(model, recording):
    team = Team()
    with lamport.replay(team.manager, log=recording):
        if not (child := os.fork()):
            status = 1
            try:
                team.planner.generate_reply([{"role": "user", "content": "hi"}])
            except lamport.LogError:
                status = len(model.bodies)
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0
        team.chat()
