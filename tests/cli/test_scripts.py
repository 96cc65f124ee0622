import random

import pytest
from support.logs import ROOT, command, events, line_of, python

import autogen_lamport as lamport

APP = """
import datetime, os, sys
from autogen import ConversableAgent
from neighbour import TURNS

model = {"model": "gpt-4o-mini", "base_url": os.environ["MODEL_URL"], "api_key": os.environ["OPENAI_API_KEY"]}
config = {"config_list": [model], "cache_seed": None}
today = f"It is {datetime.datetime.now()}."
bot = ConversableAgent("bot", today, llm_config=config, human_input_mode="NEVER")
user = ConversableAgent("user", llm_config=False, human_input_mode="NEVER", default_auto_reply="More.")
if __name__ == "__main__":
    print(user.initiate_chat(bot, message=" ".join(sys.argv[1:]), max_turns=TURNS, silent=True).summary)
    sys.exit(3)
"""
ANY_TIME = ["--ignore", r"\d{4}-.*\d"]


@pytest.fixture
def run_app(tmp_path, model_server):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "app.py").write_text(APP)
    (tmp_path / "src" / "neighbour.py").write_text("TURNS = 3")
    model_server.answer = lambda request: f"answer {random.random()}"
    return lambda *arguments, **more: command(*arguments, MODEL_URL=model_server.base_url, **more)


def test_an_unchanged_script_is_recorded_and_replayed_without_a_key(run_app, model_server):
    recorded = run_app("record", "-o", "run.jsonl", "src/app.py", "--help", "-o", OPENAI_API_KEY="real")
    assert (recorded.returncode, len(model_server.bodies)) == (3, 3), recorded.stderr
    assert lamport.read("run.jsonl").messages()[0]["content"] == "--help -o"
    assert lamport.check("run.jsonl", strict=True).ok

    replayed = run_app("replay", *ANY_TIME, "-o", "again.jsonl", "run.jsonl", "src/app.py", "--help", "-o")
    assert replayed.returncode == 3, replayed.stderr
    assert replayed.stdout.splitlines()[-1] == recorded.stdout.splitlines()[-1]
    changed = run_app("replay", *ANY_TIME, "run.jsonl", "src/app.py", "another task")
    assert (changed.returncode, len(model_server.bodies)) == (1, 3)
    assert 'actual:   "another task"' in changed.stderr
    assert "Traceback" not in changed.stderr

    assert command("diff", *ANY_TIME, "run.jsonl", "again.jsonl").returncode == 0
    parted = command("diff", "run.jsonl", "again.jsonl")
    assert parted.returncode == 1
    assert f"run.jsonl:{line_of('run.jsonl', events('run.jsonl', 'model')[0].seq)}:" in parted.stdout


def test_stop_words_and_limits(run_app, model_server):
    run_app("record", "-o", "a.jsonl", "--limit", "messages=2", "src/app.py", "go", OPENAI_API_KEY="real")
    run_app("record", "-o", "b.jsonl", "--stop-on", "more", "src/app.py", "go", OPENAI_API_KEY="real")
    assert [events(name, "stop")[0].details["source"] for name in ("a.jsonl", "b.jsonl")] == [
        "limit",
        "command",
    ]
    assert len(model_server.bodies) == 2


def test_a_script_that_fails_shows_its_traceback_and_leaves_a_sealed_log(tmp_path):
    (tmp_path / "app.py").write_text("1 / 0")
    done = command("record", "-o", "run.jsonl", "app.py")
    assert (done.returncode, "ZeroDivisionError" in done.stderr, lamport.check("run.jsonl").ok) == (
        1,
        True,
        True,
    )


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (["record", "-o", "new.jsonl", "absent.py"], "cannot read the script"),
        (["record", "-o", "new.jsonl", "--limit", "messages", "app.py"], "NAME=NUMBER"),
        (["record", "-o", "new.jsonl", "--limit", "turns=3", "app.py"], "turns"),
        (["record", "-o", "app.py", "--overwrite", "app.py"], "is the script"),
        (["replay", "absent.jsonl", "app.py"], "No such file"),
        (["replay", "absent.jsonl", "--run-tools", "app.py"], "options before"),
        (["diff", "--ignore", "(", "app.py", "app.py"], "regular expression"),
        (["diff", "app.py", "app.py"], "is not an autogen-lamport log"),
    ],
)
def test_a_mistake_gets_one_message_and_runs_nothing(tmp_path, arguments, why):
    (tmp_path / "app.py").write_text("print('ran')")
    done = command(*arguments)
    assert (done.returncode, done.stdout, why in done.stderr) == (2, "", True), done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["print('ran')"]


def test_the_replay_example(model_server):
    done = python(ROOT / "examples" / "replay.py", OPENAI_BASE_URL=model_server.base_url)
    assert "recorded: reply 3" in done.stdout, done.stderr
    assert all(part in done.stdout for part in ("replayed: reply 3", "Praise the slogan.", "forked: reply 5"))


IN_A_POOL = """
import atexit, pickle, time
from concurrent.futures import ThreadPoolExecutor
from autogen import ConversableAgent

class Own: ...

def chat():
    time.sleep(0.5)
    ConversableAgent("a", llm_config=False).send("late", ConversableAgent("b", llm_config=False))

atexit.register(lambda: print(len(pickle.dumps(Own())) > 0))
ThreadPoolExecutor().submit(chat)
"""


def test_a_script_ends_as_under_python_with_its_pools_and_exit_handlers(tmp_path):
    (tmp_path / "app.py").write_text(IN_A_POOL)
    done = command("record", "-o", "run.jsonl", "app.py")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "True"), done.stderr
    assert lamport.read("run.jsonl").messages()[0]["content"] == "late"


def test_an_edit_takes_the_number_that_show_prints(run_app, model_server):
    run_app("record", "-o", "run.jsonl", "src/app.py", "Hi", OPENAI_API_KEY="real")
    number = [
        line.split()[0] for line in command("show", "run.jsonl").stdout.splitlines() if "[model]" in line
    ][1]
    model_server.bodies.clear()
    edit = ["--edit", f"{number[1:]}=a=b\nc", "-o", "fork.jsonl"]
    forked = run_app("replay", *ANY_TIME, *edit, "run.jsonl", "src/app.py", "Hi", OPENAI_API_KEY="real")
    assert (forked.returncode, f"up to the edit of {number[1:]}" in forked.stderr) == (3, True), forked.stderr
    assert [request["messages"][-2]["content"] for request in model_server.requests] == ["a=b\nc"]
    assert "[model, edited]" in command("show", "fork.jsonl").stdout


@pytest.mark.parametrize(
    ("options", "why"),
    [
        (["--edit", "text"], "takes SEQ=TEXT"),
        (["--edit", "5=a", "--edit", "9=b"], "give --edit once"),
        (["--edit", "5=a", "--live-after", "5"], "either `edit` or `live_after`"),
        (["--edit", "1=a"], "the header is no new message"),
    ],
)
def test_a_wrong_edit_is_refused_before_the_script_runs(run_app, log, options, why):
    lamport.attach(log=log).close()
    refused = run_app("replay", *options, log, "src/app.py")
    assert (refused.returncode, why in refused.stderr) == (2, True), refused.stderr


@pytest.mark.parametrize("option", ["overwrite", "resume"])
def test_a_script_that_attaches_by_itself_leaves_its_recording_whole(tmp_path, log, option):
    script = tmp_path / "own.py"
    script.write_text(
        f"import autogen_lamport\nautogen_lamport.attach(log={log.name!r}, {option}=True).close()"
    )
    assert python(script).returncode == 0
    recorded = log.read_bytes()
    ran = command("replay", log, script)
    assert (ran.returncode, "take `attach` out of the script" in ran.stderr) == (1, True), ran.stderr
    assert log.read_bytes() == recorded
