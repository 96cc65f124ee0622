"""A log that several processes have written, one after the other, replays whole."""

import asyncio

import pytest
from support.any_host import CONVERSABLE, Helpdesk, Team, with_tool_calls
from support.logs import ROOT, codes, command, events, line_of
from support.refunds import answer, finish, until

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:add was interrupted")
TASKS = ["one", "two", "three"]


@pytest.fixture(autouse=True)
def _random_model(model):
    model.answer = with_tool_calls


def request(log, task, **options):
    with lamport.attach((team := Team()).root, log=log, resume=True, **options):
        return team.talk(team.open_turns_answer() or task)


def ticks(path):
    return [(event.agent, event.kind, event.clock) for event in lamport.read(path).events if event.clock]


@pytest.mark.parametrize("agents", ["the same", "new ones"])
def test_it_gives_every_answer_and_clock(model, log, tmp_path, agents):
    recorded = [request(log, task) for task in TASKS]
    lamport.attach(log=log, resume=True).close()  # a process that did nothing
    model.bodies.clear()
    with lamport.replay(log=log, all_agents=True, out=tmp_path / "out.jsonl"):
        team = Team() if agents == "the same" else None
        assert [(team or Team()).talk(task) for task in TASKS] == recorded
    assert (model.bodies, ticks(tmp_path / "out.jsonl")) == ([], ticks(log))
    assert command("diff", log, tmp_path / "out.jsonl").returncode == 0
    assert lamport.check(tmp_path / "out.jsonl", strict=True).ok


def test_each_part_has_its_own_options_and_no_earlier_stop(log):
    limits = [lamport.Limits(messages=1), None, lamport.Limits(messages=3)]
    recorded = [request(log, task, limits=each) for task, each in zip(TASKS, limits, strict=True)]
    with lamport.replay((team := Team()).root, log=log) as run:
        assert [team.talk(task) for task in TASKS] == recorded
    assert run.stopped.limit == "messages"


def test_a_change_or_an_early_end_in_a_later_part_diverges(log):
    for task in TASKS[:2]:
        request(log, task)
    for tasks, why in [(["one", "other"], "other"), (["one"], "ended before")]:
        with pytest.raises(lamport.ReplayDivergence, match=why):
            with lamport.replay((team := Team()).root, log=log):
                for task in tasks:
                    team.talk(task)


def test_a_fork_in_a_later_part_sends_the_recorded_request(model, log):
    for task in TASKS[:2]:
        request(log, task)
    last = model.requests[-1]
    model.bodies.clear()
    with lamport.replay((team := Team()).root, log=log, live_after=events(log, "model")[-1].seq - 1):
        for task in TASKS[:2]:
            team.talk(task)
    assert model.requests == [last]


@pytest.mark.parametrize("agents", ["the same", "new ones"])
def test_a_crash_at_any_record_is_repeated_and_the_rest_follows(model, log, tmp_path, agents, caplog):
    request(log, "one")
    lines, start = log.read_bytes().splitlines(keepends=True), line_of(log, events(log, "chat_start")[0].seq)
    for count in range(start, len(lines)):
        log.write_bytes(b"".join(lines[:count]))
        recorded = request(log, "Go on.")
        model.bodies.clear()
        with lamport.replay(log=log, all_agents=True, out=(out := tmp_path / f"{count}.jsonl")):
            (team := Team()).talk("one")
            team = team if agents == "the same" else Team()
            assert team.talk(team.open_turns_answer() or "Go on.") == recorded, count
        assert (model.bodies, ticks(out)) == ([], ticks(log)), count
        assert codes(lamport.check(out)) == codes(lamport.check(log)), count
    assert "Traceback" not in caplog.text


SCRIPT = """
import os, sys
from support import model
model.BASE_URL = sys.argv[1]
from support import any_host
team = any_host.Team(tool=lambda: os._exit(9) if os.environ.get("DIE") else "3")
print("said", team.talk(team.open_turns_answer() or "go"))
"""


def test_the_command_runs_the_script_once_for_each_process(model_server, tmp_path):
    model_server.answer = with_tool_calls
    (tmp_path / "app.py").write_text(SCRIPT)
    arguments, tests = ("app.py", model_server.base_url), str(ROOT / "tests")

    def said(done):
        return [line for line in done.stdout.splitlines() if line.startswith("said")]

    recorded = [
        line
        for dies in ("", "yes", "")
        for line in said(
            command("record", "--resume", "-o", "run.jsonl", *arguments, PYTHONPATH=tests, DIE=dies)
        )
    ]
    model_server.bodies.clear()
    replayed = command("replay", "run.jsonl", *arguments, PYTHONPATH=tests)
    assert (replayed.returncode, said(replayed), model_server.bodies) == (0, recorded, []), replayed.stderr
    assert len(recorded) == 2


def test_a_tool_that_a_crash_interrupted_is_a_finding(log):
    request(log, "one")
    tool = line_of(log, events(log, "tool")[0].seq)
    log.write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[:tool]))
    assert codes(lamport.check(log, allow_unclosed=True)) == ["unanswered-tool-call"]
    request(log, "Go on.")
    (found,) = lamport.check(log).findings
    assert (found.code, found.line, "may have taken effect" in found.message) == (
        "unanswered-tool-call",
        tool,
        True,
    )


def test_a_tool_that_is_still_running_is_none(log):
    reports = []
    with lamport.attach((team := Team(tool=lambda: str(reports.append(run.check())))).root, log=log) as run:
        team.talk("one")
    assert [codes(report) for report in reports] == [[]]


def test_each_process_finds_its_folder_and_modules_anew_and_waits_for_its_threads(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "app.py").write_text("import os, chatting\nos.chdir('elsewhere')")
    (tmp_path / "chatting.py").write_text(
        "import threading\nfrom support.any_host import ask, custom\n"
        "agent = custom('own', lambda: print('answered') or 'yes')\n"
        "threading.Timer(0.3, ask, (agent, 'hi')).start()"
    )
    tests = str(ROOT / "tests")
    for _ in range(2):
        command("record", "--resume", "-o", "run.jsonl", "app.py", PYTHONPATH=tests)
    replayed = command("replay", "run.jsonl", "app.py", PYTHONPATH=tests)
    assert (replayed.returncode, replayed.stdout.count("answered")) == (0, 2), replayed.stderr


def cuts(log, first, last):
    """Leaves the log as a kill after each of these records would."""
    lines = log.read_bytes().splitlines(keepends=True)
    for count in range(first, last):
        log.write_bytes(b"".join(lines[:count]))
        yield count


def histories(log):
    read = lamport.read(log)
    return [read.history(name, "manager") for name in ("user", "planner", "critic")]


@pytest.mark.skipif(not CONVERSABLE, reason="there a resume has no delivery to complete")
def test_a_second_crash_while_deliveries_are_completed_loses_none(model, log, tmp_path):
    request(log, "one")
    for crash in cuts(log, *(line_of(log, events(log, kind)[0].seq) for kind in ("send", "model"))):
        lamport.attach(Team().root, log=log, resume=True).close()
        completed = histories(log)
        assert [len(history) for history in completed] == [1, 1, 1]
        for again in cuts(log, crash + 1, len(log.read_bytes().splitlines())):
            lamport.attach((team := Team()).root, log=log, resume=True).close()
            assert (histories(log), codes(lamport.check(log))) == (completed, []), (crash, again)
            assert len(team.root.groupchat.messages) == 1
            recorded = request(log, "Go on.")
            with lamport.replay((team := Team()).root, log=log, out=tmp_path / "out", overwrite=True):
                team.talk("one")
                assert team.talk("Go on.") == recorded, (crash, again)
            assert ticks(tmp_path / "out") == ticks(log), (crash, again)


WITH_EXIT_HANDLERS = """
import atexit, os
from support.any_host import ask, custom

def answer():
    if os.environ.get("DIE") == when:
        os._exit(9)
    return "yes"

def leave(how):
    global when
    when = how
    print("said", ask(agent, how), how, flush=True)

agent = custom("own", answer)
atexit.register(leave, "last")
atexit.register(leave, how="first")
atexit.register(print, "said never")
atexit.unregister(print)
leave("main")
"""


def test_each_process_runs_the_exit_handlers_that_it_lived_to_run(tmp_path):
    (tmp_path / "app.py").write_text(WITH_EXIT_HANDLERS)
    tests = str(ROOT / "tests")
    recorded = "".join(
        command("record", "--resume", "-o", "run.jsonl", "app.py", PYTHONPATH=tests, DIE=when).stdout
        for when in ("", "main", "first", "")
    )
    assert recorded.split()[2::3] == ["main", "first", "last", "main", "main", "first", "last"]
    replayed = command("replay", "run.jsonl", "app.py", PYTHONPATH=tests)
    assert (replayed.returncode, replayed.stdout) == (0, recorded), replayed.stderr


def test_so_it_does_those_of_a_module_deep_in_the_project_and_its_finalizers(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "helper.py").write_text("import atexit\natexit.register(print, 'helper')")
    (tmp_path / "app.py").write_text(
        "import sys, weakref\nsys.path.append(sys.path[0] + '/src')\nimport helper, autogen_lamport.bus\n"
        "weakref.finalize(helper, print, 'finalizer')\n"
        "from support.any_host import ask, custom\nprint(ask(custom('own', lambda: 'main'), 'hi'))"
    )
    tests = str(ROOT / "tests")
    arguments = "record", "--resume", "-o", "run.jsonl", "app.py"
    recorded = "".join(command(*arguments, PYTHONPATH=tests).stdout for _ in range(2)).split()
    replayed = command("replay", "run.jsonl", "app.py", PYTHONPATH=tests).stdout.split()
    assert sorted(recorded[:3]) == sorted(replayed[:3]) == ["finalizer", "helper", "main"]
    assert sorted(recorded) == sorted(replayed)


@pytest.mark.parametrize("during", ["the model", "the tool"])
def test_a_chat_that_was_closed_in_mid_call_is_cut_off_there(model, log, during):
    begun = []

    async def hang():
        begun.append(True)
        await asyncio.sleep(30)

    async def refund(amount: int) -> str:
        """Refunds."""
        await hang()

    async def first(desk):
        with lamport.attach(*desk.everyone, log=log):
            chat = asyncio.create_task(desk.say("Refund 40"))
            await until(lambda: begun)
        chat.cancel()

    def closing(request):
        run.close()
        return answer(request)

    model.answer = answer
    if during == "the tool":
        finish(first(Helpdesk(refund)))
    else:
        model.answer = closing
        with lamport.attach(*(desk := Helpdesk(refund)).everyone, log=log) as run:
            finish(desk.say("Hello"))
        model.answer = answer
    with lamport.attach(*(desk := Helpdesk(refund)).everyone, log=log, resume=True, repair=True):
        said = finish(desk.say("Anybody there?"))
    model.bodies.clear()
    with lamport.replay(*(desk := Helpdesk(refund)).everyone, log=log):
        finish(desk.say("Refund 40" if begun else "Hello"))
        assert (finish(desk.say("Anybody there?")), model.bodies, len(begun) < 2) == (said, [], True)
