import random

import pytest
from support.logs import ROOT, python

TESTS = """
import os, pytest
from autogen import ConversableAgent

OLD = ConversableAgent("made_on_import", llm_config=False, human_input_mode="NEVER")

@pytest.fixture
def bot():
    model = {"model": "gpt-4o-mini", "base_url": os.environ["MODEL_URL"]}
    config = {"config_list": [model], "cache_seed": None}
    return ConversableAgent("bot", llm_config=config, human_input_mode="NEVER")

@pytest.mark.lamport
@pytest.mark.parametrize("task", ["a/b", "a:b"])
def test_chat(bot, task):
    if "SKIP_CHAT" not in os.environ:
        assert OLD.initiate_chat(bot, message=task, max_turns=1).summary.startswith("answer")

def test_unmarked():
    assert "placeholder" not in os.environ.get("OPENAI_API_KEY", "")
"""


@pytest.fixture
def run_tests(tmp_path, model_server):
    (tmp_path / "test_app.py").write_text(TESTS)
    model_server.answer = lambda request: f"answer {random.random()}"

    def run(*arguments, **environment):
        model_server.bodies.clear()
        done = python(
            "-m",
            "pytest",
            "-q",
            "--strict-markers",
            *arguments,
            MODEL_URL=model_server.base_url,
            **environment,
        )
        return done.stdout, len(model_server.bodies)

    return run


def test_the_three_modes(run_tests, tmp_path, model_server):
    def stored():
        return {path.name: path.read_bytes() for path in tmp_path.glob("recordings/test_app/*")}

    output, requests = run_tests()
    assert ("2 failed, 1 passed" in output, "--lamport-record=once" in output, requests) == (True, True, 0), (
        output
    )

    output, requests = run_tests("--lamport-record=once", OPENAI_API_KEY="real")
    assert ("3 passed" in output, requests, len(first := stored())) == (True, 2, 2), output
    for mode in ("none", "once"):
        output, requests = run_tests(f"--lamport-record={mode}")
        assert ("3 passed" in output, requests, stored()) == (True, 0, first), output

    output, requests = run_tests(SKIP_CHAT="1")
    assert ("2 failed, 1 passed" in output, "ended before" in output) == (True, True), output

    output, requests = run_tests("--lamport-record=all", OPENAI_API_KEY="real")
    assert (requests, stored().keys(), stored() != first) == (2, first.keys(), True)

    good, model_server.answer = stored(), lambda request: "wrong"
    run_tests("--lamport-record=all", OPENAI_API_KEY="real")
    assert {name: data for name, data in stored().items() if ".failed." not in name} == good
    assert len(stored()) == 4


def test_it_loads_nothing_until_a_test_is_marked(tmp_path):
    loaded = "sorted(name for name in sys.modules if name.startswith('autogen'))"
    (tmp_path / "test_app.py").write_text(f"import sys\ndef test_it(): print({loaded})")
    output = python("-m", "pytest", "-q", "-s").stdout
    assert "['autogen_lamport', 'autogen_lamport.pytest_plugin', 'autogen_lamport.version']" in output


def test_the_example_passes_offline():
    example = ROOT / "examples" / "test_with_replay.py"
    assert "1 passed" in python("-m", "pytest", "-p", "no:cacheprovider", example).stdout


def test_nothing_goes_live_in_a_teardown(run_tests, tmp_path):
    teardown = """
@pytest.fixture(autouse=True)
def afterwards(bot):
    yield
    bot.generate_reply([{"role": "user", "content": "bye"}])
"""
    (tmp_path / "test_app.py").write_text(TESTS + teardown)
    run_tests("-k", "a/b", "--lamport-record=once", OPENAI_API_KEY="real")
    output, requests = run_tests("-k", "a/b")
    assert ("1 passed" in output, "1 error" in output, requests) == (True, True, 0), output


CHANGING = """
import os, pytest, autogen

user = autogen.ConversableAgent("user", llm_config=False, human_input_mode="NEVER")

def talk(task):
    model = {"model": "gpt-4o-mini", "base_url": os.environ["MODEL_URL"]}
    config = {"config_list": [model], "cache_seed": None}
    bot = autogen.ConversableAgent("bot", llm_config=config, human_input_mode="NEVER")
    return user.initiate_chat(bot, message=task, max_turns=1).summary

USED = []

@pytest.mark.lamport
@pytest.mark.parametrize("name", ["same", "changed", "new", "damaged", "wrong", "worse"])
def test_chat(name):
    USED.append(name)  # the replay that finds a divergence must leave nothing behind
    later = "LATER" in os.environ
    talk("Subtract." if later and name in ("changed", "worse") else "Add.")
    assert USED.count(name) == 1 and not (later and name in ("wrong", "worse"))
"""


@pytest.mark.parametrize("workers", [(), ("-n", "1")])
def test_diverged_records_only_what_no_longer_replays_and_says_why(run_tests, tmp_path, workers):
    def stored():
        return {path.name[10:]: path.read_bytes() for path in tmp_path.glob("recordings/test_app/*")}

    (tmp_path / "test_app.py").write_text(CHANGING)
    run_tests("--lamport-record=all", "-k", "not new", OPENAI_API_KEY="real")
    (tmp_path / "recordings/test_app/test_chat[damaged].jsonl").write_bytes(stored()["same].jsonl"][1:])
    before = stored()
    output, requests = run_tests("--lamport-record=diverged", *workers, OPENAI_API_KEY="real", LATER="1")
    assert ("2 failed, 4 passed" in output, requests) == (True, 4), output
    changed = {name for name, content in stored().items() if before.get(name) != content}
    assert changed == {"changed].jsonl", "new].jsonl", "damaged].jsonl", "worse].failed.jsonl"}
    summary = output.partition("lamport: what changed")[2].partition("short test summary")[0]
    assert 'recorded: "Add."\n    actual:   "Subtract."' in summary
    assert "[new]: recorded\n  it had no recording" in summary
    assert "[damaged]: recorded\n  cannot replay a damaged log" in summary
    assert "[worse]: NOT recorded" in summary
    assert ("[same]" in summary, "[wrong]" in summary) == (False, False)

    output, requests = run_tests("--lamport-record=diverged", "-k", "not wrong and not worse", LATER="1")
    assert ("4 passed" in output, "no test was recorded again" in output, requests) == (True, True, 0), output
