"""Who can reach a writer, how soon, and at what cost to it."""

import os
import pwd
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import pytest
from support.logs import ROOT, command, events

import autogen_lamport as lamport
from autogen_lamport.log.control import Request, ask, request_file


def stop(**fields):
    return Request(what="stop", account="alice", **fields)


@pytest.mark.parametrize("arguments", [["stop"], ["approve"], ["approve", "ID"], ["deny", "ID"]])
def test_without_a_writer_they_say_so(log, arguments):
    lamport.attach(log=log).close()
    done = command(arguments[0], log, *arguments[1:])
    assert (done.returncode, "no process is writing this log" in done.stderr) == (1, True)
    assert os.listdir() == [log.name]  # noqa: PTH208


def test_a_thousand_idle_runs_cost_one_thread_and_no_socket_and_each_answers_within_a_second():
    def sockets():
        return sum(path.is_socket() for path in Path("/dev/fd").iterdir())

    resource = pytest.importorskip("resource")
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 2048)), hard))
    threads, before = threading.active_count(), sockets()
    runs = [lamport.attach(log=f"{number}.jsonl") for number in range(1000)]
    assert (threading.active_count() - threads <= 1, sockets()) == (True, before)
    began = time.monotonic()
    assert ask("700.jsonl", stop(reason="enough")).is_done
    assert time.monotonic() - began < 1
    assert [(at, run.stopped) for at, run in enumerate(runs) if run.stopped] == [
        (700, lamport.Stop("enough", "alice"))
    ]


def test_the_log_has_who_asked_and_many_may_ask_at_once(log):
    Path("link").symlink_to(log)
    with lamport.attach(log=log):
        assert command("stop", "link").returncode == 0
        with ThreadPoolExecutor() as pool:
            assert {answer.text for answer in pool.map(lambda _: ask(log, stop()), range(4))} == {
                "it was stopped already: no reason given"
            }
    account = pwd.getpwuid(os.getuid()).pw_name
    assert [(event.agent, event.details["account"]) for event in events(log, "stop")] == [(account, account)]


def test_the_answer_does_not_wait_for_on_event(log):
    told = threading.Event()
    with lamport.attach(log=log, on_event=lambda event: told.wait(20)):
        assert ask(log, stop()).is_done
        told.set()


@pytest.mark.parametrize("flaw", [None, "expired", "another log's", "writable", "a link", "another's"])
def test_only_a_request_of_the_logs_owner_is_obeyed(log, flaw):
    if flaw == "another's" and os.getuid():
        pytest.skip("only root can make a file of another user's")
    with lamport.attach(log=log) as run:
        request = stop(
            inode=log.stat().st_ino + (flaw == "another log's"),
            until=time.time() + (-1 if flaw == "expired" else 9),
        )
        (draft := Path("draft")).write_bytes(msgspec.json.encode(request) + b"\n")
        draft.chmod(0o666 if flaw == "writable" else 0o600)
        os.chown(draft, 12345 if flaw == "another's" else -1, -1)
        request_file(log).symlink_to(draft) if flaw == "a link" else draft.rename(request_file(log))
        time.sleep(0.7)
        assert bool(run.stopped) == (flaw is None)


def test_a_request_that_a_killed_command_has_left_is_not_in_the_way(log):
    with lamport.attach(log=log):
        request_file(log).write_text("half")
        os.utime(request_file(log), (1, 1))
        assert ask(log, stop()).is_done


def test_show_follows_until_the_writer_dies(log):
    program = f"import autogen_lamport as l; l.attach(log={str(log)!r}).note('a', 'first'); input('\\n')"
    with subprocess.Popen(
        [sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as writer:
        writer.stdout.readline()
        with subprocess.Popen(
            [sys.executable, "-m", "autogen_lamport", "show", "-f", log], stdout=subprocess.PIPE
        ) as show:
            assert b"first" in show.stdout.readline()
            writer.kill()
            assert b"unclosed" in show.stdout.read()


def test_show_does_not_follow_into_the_run_that_overwrites_it(log):
    lamport.attach(log=log).note("a", "first")
    arguments = [sys.executable, "-m", "autogen_lamport", "show", "-f", log]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as show:
        assert b"first" in show.stdout.readline()
        with lamport.attach(log=log, overwrite=True) as run:
            for _ in range(9):
                run.note("a", "second")
            assert b"second" not in show.communicate(timeout=20)[0]


def test_a_question_at_the_console_is_withdrawn_and_a_late_answer_approves_nothing_else(log):
    program = f"""
import asyncio, autogen_lamport as lamport
from autogen_core import CancellationToken
from autogen_core.tools import FunctionTool
from support.teams import Custom

def refund(amount: int) -> str:
    return "refunded"

async def call_it(messages):
    return await FunctionTool(refund, "Refunds.").run_json({{"amount": 40}}, CancellationToken())

with lamport.attach(agent := Custom("own", call_it), log={str(log)!r}, approve="refund", approver="console"):
    for _ in range(2):
        print(asyncio.run(agent.run(task="go")).messages[-1].content, flush=True)
        asyncio.run(asyncio.sleep(1))
"""
    pipes = {
        "stdin": subprocess.PIPE,
        "stdout": subprocess.PIPE,
        "env": os.environ | {"PYTHONPATH": str(ROOT / "tests")},
    }
    with subprocess.Popen([sys.executable, "-c", program], text=True, **pipes) as process:
        for number in range(2):
            assert any("wants to run" in line for line in process.stdout)
            key = events(log, "approval_request")[number].details["approval_id"]
            assert ask(log, Request(what="deny", account="alice", approval=key)).is_done
            if not number:
                time.sleep(0.4)
                print("y", file=process.stdin, flush=True)
        assert process.wait(20) == 0
    assert ([event.details["by"] for event in events(log, "approval_decision")], lamport.check(log).ok) == (
        ["alice"] * 2,
        True,
    )
