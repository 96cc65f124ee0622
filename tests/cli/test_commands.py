import json

import pytest
from support.logs import ROOT, command, python, rechain, records, sample_log
from support.messages import calls

import autogen_lamport as lamport


def test_check_prints_the_verdict_and_the_checkpoint(log):
    run = sample_log(log)
    done = command("check", log)
    assert done.returncode == 0
    assert f"checkpoint: {run.checkpoint}" in done.stdout
    report = json.loads(command("check", log, "--json", "--checkpoint", run.checkpoint).stdout)
    assert (report["ok"], report["integrity"]) == (True, "anchored")


def test_check_names_the_line_of_an_edit(log):
    sample_log(log)
    log.write_bytes(log.read_bytes().replace(b"prepare", b"pretend"))
    done = command("check", "run.jsonl")
    assert done.returncode == 1
    assert done.stdout.startswith("run.jsonl:4: broken-chain:")


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda log: None, "No such file"),
        (lambda log: log.mkdir(), "Is a directory"),
        (lambda log: log.touch(), "is empty"),
        (lambda log: log.write_text('{"hello": "world"}\n'), "is not an autogen-lamport log"),
        (lambda log: log.write_bytes(bytes(range(256))), "is not text"),
        (lambda log: rechain(log, [records(sample_log(log).path)[0] | {"version": 3}]), "upgrade"),
    ],
)
def test_a_file_that_cannot_be_read_gets_one_line(log, make, why):
    make(log)
    done = command("check", log)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert why in done.stderr
    with pytest.raises(lamport.LogError, match=why):
        lamport.read(log)


@pytest.mark.parametrize(
    "arguments", [["check"], ["nonsense"], ["keygen", "."], ["check", "run.jsonl", "--checkpoint", "abc"]]
)
def test_wrong_usage_exits_2(log, arguments):
    sample_log(log)
    done = command(*arguments)
    assert done.returncode == 2
    assert "Traceback" not in done.stderr


def test_names_in_a_log_cannot_steer_the_terminal(log):
    with lamport.attach(log=log) as run:
        run.send("[bold]\x1b[2J\nok: 名", "b", "lost")
    done = command("check", log, PYTHONIOENCODING="ascii")
    assert r"[bold]\x1b[2J\nok: \u540d sent" in done.stdout


def test_keygen_makes_a_pair_and_never_overwrites_it(log, tmp_path):
    assert command("keygen").returncode == 0
    private = (tmp_path / "lamport.key").read_bytes()
    sample_log(log, key="lamport.key")
    assert "integrity: signed" in command("check", log, "--key", "lamport.key.pub").stdout
    assert command("keygen").returncode == 2
    assert (tmp_path / "lamport.key").read_bytes() == private


def test_the_demo_runs_twice(tmp_path):
    for _ in range(2):
        done = command("demo")
        assert done.returncode == 0, done.stderr
    assert "scripted" in done.stdout
    assert "broken-chain" in done.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["lamport-demo.jsonl"]
    assert lamport.check("lamport-demo.jsonl", strict=True).ok
    speakers = [message["name"] for message in lamport.read("lamport-demo.jsonl").messages()]
    assert speakers == ["executor", "researcher", "executor", "researcher", "reviewer", "summariser"]


def test_the_demo_leaves_somebody_elses_file_alone(tmp_path):
    (tmp_path / "lamport-demo.jsonl").write_text("precious")
    assert command("demo").returncode == 2
    assert (tmp_path / "lamport-demo.jsonl").read_text() == "precious"


def test_the_group_chat_example(model_server):
    model_server.script(
        calls("call_1", tool="open_bugs", release="2.4"), "Two bugs.", "Fine.", "Ship. TERMINATE"
    )
    done = python(ROOT / "examples" / "group_chat.py", OPENAI_BASE_URL=model_server.base_url)
    assert done.returncode == 0, done.stderr
    assert "slow first start" in lamport.read("group-chat.jsonl").messages()[2]["content"]
