"""An answer at the console is for the question that was shown, on a real terminal and on a pipe."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

pty = pytest.importorskip("pty", reason="only on POSIX can a question be withdrawn")

PROGRAM = """
import os, sys
from autogen_lamport.run.console import ask

def is_taken():
    if os.path.exists("prompt"):
        os.remove("prompt")
        print(f"prompt={input('prompt?' + chr(10))}", flush=True)
        return True

for name in sys.argv[1:]:
    try:
        answer = input() if name == "own" else ask(f"{name}?\\n", lambda: not os.path.exists(name), is_taken)
    except EOFError:
        answer = "EOF"
    print(f"{name}={answer and answer.strip()}", flush=True)
"""


@contextmanager
def questions(is_a_terminal, *names):
    """Gives a way to type, and one to read up to the line that begins so."""
    ours, theirs = pty.openpty() if is_a_terminal else reversed(os.pipe())
    arguments = [sys.executable, "-c", PROGRAM, *names]
    with subprocess.Popen(arguments, stdin=theirs, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield (
                lambda text: os.write(ours, text.encode()),
                lambda start: next(line for line in process.stdout if line.startswith(start)).strip(),
            )
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


@pytest.mark.parametrize("is_a_terminal", [True, False])
def test_half_an_answer_to_a_withdrawn_question_is_dropped(tmp_path, is_a_terminal):
    with questions(is_a_terminal, "small", "big") as (type_in, read):
        read("small?")
        type_in("y")
        time.sleep(0.2)
        (tmp_path / "small").touch()
        assert (read("small="), read("big?")) == ("small=None", "big?")
        type_in("\n")
        assert read("big=") == "big="


def test_what_is_typed_ahead_at_a_terminal_answers_nothing():
    with questions(True, "small", "big") as (type_in, read):
        read("small?")
        type_in("y\ny\n")
        assert (read("small="), read("big?")) == ("small=y", "big?")
        type_in("n\n")
        assert read("big=") == "big=n"


def test_each_line_of_a_pipe_answers_its_own_question_beside_the_programs():
    with questions(False, "own", "a", "b", "c") as (type_in, read):
        type_in("task\nn\ny\nto")
        assert [read(f"{name}=") for name in ("own", "a", "b")] == ["own=task", "a=n", "b=y"]
        time.sleep(0.2)
        type_in("o much\n")
        assert read("c=") == "c=too much"


def test_a_question_gives_way_and_is_shown_anew(tmp_path):
    with questions(False, "a") as (type_in, read):
        read("a?")
        (tmp_path / "prompt").touch()
        read("prompt?")
        type_in("y\nn\n")
        assert (read("prompt="), read("a?"), read("a=")) == ("prompt=y", "a?", "a=n")


def test_a_pipes_last_line_needs_no_end():
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM, "a", "b"], input="y", capture_output=True, text=True
    )
    assert done.stdout.split() == ["a?", "a=y", "b?", "b=EOF"]


IN_THE_BACKGROUND = """
import os, pty
from autogen_lamport.run.console import ask

shell, terminal = pty.fork()
if shell:
    os._exit(os.waitstatus_to_exitcode(os.waitpid(shell, 0)[1]))
if not (job := os.fork()):
    os.setpgid(0, 0)
    os._exit(ask("a?", iter([True, False, False]).__next__) is not None)
if os.WIFSTOPPED(status := os.waitpid(job, os.WUNTRACED)[1]):
    os.kill(job, 9)
os._exit(status != 0)
"""


def test_a_question_does_not_suspend_a_job_in_the_background():
    assert subprocess.run([sys.executable, "-c", IN_THE_BACKGROUND], timeout=30).returncode == 0
