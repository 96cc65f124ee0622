"""`ls`, `stats`, `check` and `erase` over a folder that holds all sorts of file."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
from support.any_host import Helpdesk
from support.fuzzing import STORED
from support.logs import codes, command, events, rechain, records
from support.refunds import Shop, answer, finish

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def folder(model):
    def talk(name, text, desk=None, then=lambda run: None, **options):
        desk = desk or Shop()
        with lamport.attach(
            *desk.everyone, log=f"logs/{name}.jsonl", prices={"*": (10, 100)}, **options
        ) as run:
            finish(desk.say(text))
            then(run)

    Path("logs/deep/er").mkdir(parents=True)
    model.answer = answer
    talk("plain", "Hello Müller", Helpdesk(name="greeter"), metadata={"user": 42, "vip": True})
    talk("deep/er/refund", "Refund 40", metadata={"user": 7})
    talk("stopped", "Hello", then=lambda run: run.stop(by="alice"))
    model.answer = lambda request: 500
    with pytest.raises(Exception, match="500"):
        talk("failed", "Hello")
    lines = Path("logs/stopped.jsonl").read_bytes().splitlines(keepends=True)
    Path("logs/crashed.jsonl").write_bytes(b"".join(lines[:6]))
    Path("logs/edited.jsonl").write_bytes(b"".join(lines).replace(b'"clock":1', b'"clock":2', 1))
    Path("logs/newer.jsonl").write_text("")
    rechain("logs/newer.jsonl", [records("logs/plain.jsonl")[0] | {"version": 99}])
    Path("logs/notes.txt").write_text("no log")
    Path("logs/empty.jsonl").touch()
    Path("logs/picture.png").write_bytes(bytes(range(256)))
    os.mkfifo("logs/pipe")
    Path("logs/loop").symlink_to(".")
    Path("logs/twin.jsonl").symlink_to("plain.jsonl")
    with lamport.attach(log="logs/open.jsonl") as run:
        run.note("worker", "begins")
        yield Path("logs")


def as_json(*arguments):
    done = command(*arguments, "--json")
    assert "Traceback" not in done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def listed(folder, **conditions):
    return sorted(Path(row.path).stem for row in lamport.ls(folder, **conditions))


def test_ls_gives_each_logs_row_and_notes_the_rest(folder):
    rows = {Path(row["path"]).stem: row for row in as_json("ls", folder)}
    outcomes = {"plain": "ok", "refund": "ok", "newer": "damaged", "edited": "stopped"}
    outcomes |= {name: name for name in ("stopped", "failed", "crashed", "open")}
    assert {name: row["outcome"] for name, row in rows.items()} == outcomes
    refund, log = rows["refund"], lamport.read("logs/deep/er/refund.jsonl")
    assert (refund["messages"], refund["tokens"], refund["cost"]) == (len(log.messages()), 200, 0.0074)
    assert (refund["tools"], refund["metadata"], 0 < refund["seconds"] < 30) == (
        ["refund"],
        {"user": 7},
        True,
    )
    assert ("team/bot" in refund["agents"], "alice" in rows["stopped"]["agents"]) == (True, False)
    done = command("ls", folder)
    assert (done.returncode, len(done.stdout.splitlines()), "0.0074" in done.stdout) == (0, 9, True)
    assert all(name in done.stderr for name in ("notes.txt", "picture.png", "pipe", "empty.jsonl"))
    with pytest.warns(UserWarning, match="5 file.s. were passed over"):
        assert [row.path for row in lamport.ls(folder)] == [row["path"] for row in rows.values()]


def test_each_condition(folder):
    assert listed(folder, failed=True) == ["crashed", "edited", "failed", "newer"]
    assert (listed(folder, stopped=True), listed(folder, open=True)) == (["edited", "stopped"], ["open"])
    assert (listed(folder, tool="ref*"), listed(folder, agent="greeter")) == (["refund"], ["plain"])
    assert listed(folder, meta={"user": 42, "vip": "true"}) == listed(folder, grep="MÜLLER") == ["plain"]
    assert (len(listed(folder, since="1h")), listed(folder, since=timedelta(seconds=-5))) == (7, [])
    assert listed(folder, failed=True, stopped=True) == listed(folder, grep="content") == []
    assert [row["path"] for row in as_json("ls", folder, "--meta", "user=7", "--since", "2020-01-01")] == [
        "logs/deep/er/refund.jsonl"
    ]
    for bad in (["--since", "soon"], ["--meta", "user"], ["nowhere"]):
        assert command("ls", folder, *bad).returncode == 2


def test_a_log_without_a_summary_gives_the_same_row(folder):
    *rest, seal = records(path := folder / "deep/er/refund.jsonl")
    (before,) = lamport.ls(path)
    rechain(path, [*rest, {key: value for key, value in seal.items() if key != "summary"}])
    assert lamport.ls(path) == [before]
    assert {row.outcome for row in lamport.ls(STORED)} <= {"ok", "stopped", "failed"}


@pytest.mark.parametrize(
    "lie",
    [
        {"tokens": 1},
        {"cost": None},
        {"messages": 0},
        {"agents": []},
        {"tools": []},
        {"stops": 1},
        {"exceptions": 1},
        {"has_errors": True},
    ],
    ids=lambda lie: next(iter(lie)),
)
def test_check_verifies_the_summary(model, log, lie):
    model.answer = answer
    with lamport.attach(*(shop := Shop()).everyone, log=log, prices={"*": (1, 1)}):
        finish(shop.say("Refund 40"))
    *rest, seal = records(log)
    rechain(log, [*rest, seal | {"summary": seal["summary"] | lie}])
    assert (codes(lamport.check(log)), len(lamport.ls(log, failed=True))) == (["wrong-summary"], 1)


def test_stats_add_up_the_calls(folder):
    (model,) = as_json("stats", folder, "--by", "model")
    assert (model["model"], model["calls"], model["errors"]) == ("gpt-4o-mini-2024-07-18", 5, 1)
    assert (model["tokens"], model["cost"]) == (400, 0.0148)
    assert [(row["tool"], row["calls"]) for row in as_json("stats", folder, "--by", "tool")] == [
        ("refund", 1)
    ]
    assert {row["agent"]: row["tokens"] for row in as_json("stats", folder)} == {
        "team/bot": 300,
        "team/greeter": 100,
    }
    assert sum(row["calls"] for row in as_json("stats", folder, "--by", "day")) == 6
    done = command("stats", folder)
    assert (done.returncode, "edited.jsonl" in done.stderr, "newer.jsonl" in done.stderr) == (0, True, True)


def test_stats_give_percentiles_and_never_an_unknown_cost_as_0(model, log):
    with lamport.attach(*(desk := Helpdesk()).everyone, log=log):

        async def talk():
            for _ in range(20):
                await desk.say("Hello")

        finish(talk())
    asked = [event.seq for event in events(log, "model")]
    rechain(
        log,
        [one | {"time": 1 + (asked.index(one["of"]) + 1 if "of" in one else 0) / 10} for one in records(log)],
    )
    (row,) = as_json("stats", log)
    assert (row["median_seconds"], row["p95_seconds"], row["cost"]) == (1.05, 1.9, None)
    assert command("stats", log).stdout.splitlines()[1].split()[4] == "?"


def test_stats_agree_with_the_usage_of_each_stored_log():
    tokens = sum(lamport.read(path).usage.tokens for path in STORED.rglob("*.jsonl"))
    rows = as_json("stats", STORED, "--by", "model")
    assert (sum(row["tokens"] for row in rows), "(unknown)" in [row["model"] for row in rows]) == (
        tokens,
        False,
    )


def test_check_takes_each_log_by_itself(folder):
    failing = sorted(Path(row["path"]).stem for row in as_json("check", folder) if not row["ok"])
    assert failing == ["crashed", "edited", "newer", "open"]
    done = command("check", folder)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (
        1,
        "FAILED: 4 log(s) pass, 4 fail; 5 other file(s) or folder(s) were not read",
    )
    shutil.copy(folder / "deep/er/refund.jsonl", folder / "deep/copy.jsonl")
    assert command("check", folder / "deep", "--strict").stdout.endswith("ok: 2 log(s) pass, 0 fail\n")
    Path("nothing").mkdir()
    assert (
        command("check", "nothing").returncode,
        "`autogen-lamport ls`" in command("show", folder).stderr,
    ) == (2, True)


def test_erase_goes_on_past_the_logs_that_refuse(folder):
    done = command("erase", folder, "--match", "Müller")
    assert (done.returncode, "1 of 8 log(s) were erased from; 4 could not be" in done.stdout) == (1, True)
    assert (listed(folder, grep="Müller"), lamport.check(folder / "plain.jsonl").ok) == ([], True)
    assert lamport.ls(folder / "plain.jsonl")[0].tokens == 100


def test_a_compressed_log_is_not_passed_for_erased_and_no_depth_is_too_much():
    deep = Path("logs")
    for _ in range(1100):
        (deep := deep / "d").mkdir(parents=True)
    shutil.copy(STORED / "approvals" / "v2-autogen-0.14.jsonl", deep / "odd.request")
    assert (len(lamport.ls("logs")), command("erase", "logs", "--match", "Refund 900").returncode) == (1, 0)
    Path("logs/old.jsonl.1.gz").write_bytes(b"\x1f\x8b")
    assert command("erase", "logs", "--match", "Refund 900").returncode == 1
    subprocess.run(["rm", "-r", "logs"], check=True)  # pytest's own removal recurses


def test_the_workers_end_with_the_command(tmp_path):
    for number in range(300):
        shutil.copy(STORED / "patterns" / "v2-autogen-0.14.jsonl", tmp_path / f"{number}.jsonl")
    with subprocess.Popen(
        [sys.executable, "-m", "autogen_lamport", "check", tmp_path], stdout=subprocess.PIPE
    ) as check:
        check.stdout.readline()
        check.kill()
        assert b"log(s) pass" not in check.communicate(timeout=10)[0]  # a worker would keep the pipe open


@pytest.mark.parametrize("name", ["ls", "stats", "check"])
def test_a_closed_pipe_is_no_traceback(name):
    read, write = os.pipe()
    os.close(read)
    done = subprocess.run(
        [sys.executable, "-m", "autogen_lamport", name, STORED / "bus"], stdout=write, stderr=subprocess.PIPE
    )
    os.close(write)
    assert (done.returncode, done.stderr) == (1, b"")


def test_long_work_shows_progress_on_a_terminal(tmp_path):
    for number in range(150):
        shutil.copy(STORED / "patterns" / "v2-autogen-0.14.jsonl", tmp_path / f"{number}.jsonl")
    ours, theirs = os.openpty()
    arguments = [sys.executable, "-m", "autogen_lamport", "ls", "--failed", tmp_path]
    with subprocess.Popen(
        arguments, stdout=subprocess.DEVNULL, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # at its end
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    assert b"%" in shown


def test_show_gives_times_usage_and_prompts(folder):
    path = folder / "deep/er/refund.jsonl"
    first, second = events(path, "model")
    shown = command("show", path, "--times", "--usage").stdout
    assert re.search(
        rf"\d\d:\d\d:\d\d\.\d{{3}} team/bot model call #{first.seq}: [\d.]+m?s, 100 tokens, cost 0.0037",
        shown,
    )
    assert ("refund call #" in shown, "in all: 200 tokens, cost 0.0074" in shown) == (True, True)
    prompt = command("show", path, "--prompt", second.seq).stdout
    assert all(text in prompt for text in ("system", "Help.", "Refund 40", "amount", "refunded 40"))
    assert command("show", path, "--prompt", events(path, "send")[-1].seq).stdout == prompt
    assert command("show", path, "--prompt", events(path, "chat_start")[0].seq).returncode == 2
