"""What any host must do with a chat: log it, replay it, stop it and resume it."""

import functools

import pytest
from support.any_host import Team, with_tool_calls
from support.logs import assert_clean, codes, command, events

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def _random_model(model):
    model.answer = with_tool_calls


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


def test_a_closing_reply_comes_after_the_stop(log):
    with lamport.attach(
        (team := Team(tool=lambda: run.stop(by="boss") or "3")).root, log=log, stop_reply="Bye."
    ) as run:
        for _ in range(50):
            run.note("boss", "thinks")
        team.talk("go")
    assert_clean(run)
    closing = next(event for event in events(log, "send") if event.message["content"] == "Bye.")
    assert (lamport.read(log).relation(events(log, "stop")[0], closing), closing.clock) == ("before", 52)


def test_on_event_is_told_what_the_log_holds(log):
    told = []
    with lamport.attach((team := Team()).root, log=log, on_event=told.append):
        team.talk("go")

    def essence(event):
        return event.seq, event.kind, event.time, event.agent, event.clock, event.peer, event.message_id

    assert list(map(essence, told)) == list(map(essence, lamport.read(log).events))


def test_an_erased_text_is_nowhere_and_is_missed_by_a_replay_or_resume(log):
    with lamport.attach((team := Team(tool=lambda: "Frau Müller owes 3")).root, log=log):
        team.talk("Add 1 and 2.")
    before = [(event.seq, event.kind, event.clock) for event in lamport.read(log).events]
    lamport.erase(log, "Müller")
    assert b"ller" not in log.read_bytes().replace(b"caller", b"")
    assert (codes(report := lamport.check(log)), report.ok) == (["erased"], True)
    assert [(event.seq, event.kind, event.clock) for event in lamport.read(log).events][:-1] == before
    erased = log.read_bytes()
    for opened in (lamport.replay, functools.partial(lamport.attach, resume=True)):
        with pytest.raises(lamport.LogError, match=r"the text of event \d+ \(.*, line \d+\) was erased"):
            opened(Team().root, log=log)
    assert log.read_bytes() == erased


def test_nothing_of_ours_stays_on_an_agent():
    before = set(vars(root := Team().root))
    lamport.attach(root).close()
    assert set(vars(root)) == before


def test_a_members_own_name_will_do_for_its_path(model, log):
    with lamport.attach((team := Team()).root, log=log) as run:
        team.talk("Plan")
        assert run.clock("planner") == run.clock(team.planner) > 0
    assert "planner" in command("show", log, "--agent", "planner").stdout
