import pytest
from support.logs import ROOT, codes, events, python

import autogen_lamport as lamport

PRELUDE = """
import asyncio, faulthandler, os, sys, threading
from importlib.util import find_spec
import autogen_lamport as lamport

if find_spec("autogen"):
    from support.agents import chatty, manager_of
    members = [chatty("a"), chatty("b")]
    root = manager_of(members, rounds=3)
    talk = lambda task: members[0].initiate_chat(root, message=task)
else:
    from support.teams import round_robin, saying
    root = round_robin(saying("a", "one"), saying("b", "two"))
    loop = asyncio.new_event_loop()
    talk = lambda task: loop.run_until_complete(root.run(task=task))

def in_a_child(work):
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        return
    faulthandler.dump_traceback_later(30, exit=True)
    work()
    sys.exit()  # through every `with` block and exit handler that it has inherited
"""


def run_program(text):
    done = python("-c", PRELUDE + text, PYTHONPATH=str(ROOT / "tests"))
    assert done.returncode == 0, done.stderr


def tasks(log):
    return [message["content"] for message in lamport.read(log).messages() if "task" in message["content"]]


def test_a_child_chats_unrecorded_or_in_a_run_of_its_own_and_leaves_its_parents_log_alone(log):
    run_program("""
def work():
    talk("unrecorded task")
    with lamport.attach(root, log="child.jsonl"):
        talk("child's task")

with lamport.attach(root, log="run.jsonl"):
    in_a_child(work)
    talk("parent's task")
""")
    assert (tasks(log), tasks("child.jsonl")[-1]) == (["parent's task"], "child's task")
    assert codes(lamport.check(log)) == codes(lamport.check("child.jsonl")) == []


@pytest.mark.parametrize(
    ("attempt", "why"),
    [
        ("run.note('a', 'step')", "this run is closed"),
        ("lamport.attach(log='run.jsonl', resume=True)", "being written by another run"),
        ("lamport.attach(log='run.jsonl', overwrite=True)", "being written by another run"),
    ],
)
def test_a_child_cannot_write_to_its_parents_log(log, attempt, why):
    run_program(f"""
import pytest
with lamport.attach(log="run.jsonl") as run:
    in_a_child(lambda: pytest.raises(lamport.LamportError, lambda: {attempt}).match({why!r}))
    run.note("a", "step")
""")
    assert (codes(lamport.check(log)), len(events(log, "local"))) == ([], 1)


def test_a_child_forked_while_another_thread_writes_does_not_hang(log):
    run_program("""
writing, forked = threading.Event(), threading.Event()

def slowly(text):
    if text == "slow":
        writing.set()
        forked.wait()
    return text

with lamport.attach(root, log="run.jsonl", redact=slowly) as run:
    writer = threading.Thread(target=run.note, args=("a", "step", "slow"))
    writer.start()
    writing.wait()
    try:
        in_a_child(lambda: talk("unrecorded task"))
    finally:
        forked.set()
    writer.join()
""")
    assert (codes(lamport.check(log)), len(events(log, "local"))) == ([], 1)


def test_a_log_can_be_resumed_while_a_child_has_not_yet_let_go_of_it(log):
    run_program("""
import time
for _ in range(3):
    run = lamport.attach(log="run.jsonl", resume=True)
    run._leave_to_parent = lambda: time.sleep(1)  # a child that is slow to start
    os.fork() or os._exit(0)
    run.close()
""")
    assert (codes(lamport.check(log)), len(events(log, "resume"))) == ([], 2)


def test_a_child_forked_while_another_thread_is_in_on_event_gets_its_own_events():
    run_program("""
telling, forked, seen = threading.Event(), threading.Event(), []

def listen(event):
    seen.append(event.label)
    if event.label == "slow":
        telling.set()
        forked.wait()

def work():
    run.note("a", "child's")
    assert seen == ["slow", "child's"]

run = lamport.attach(on_event=listen)
threading.Thread(target=run.note, args=("a", "slow")).start()
telling.wait()
try:
    in_a_child(work)
finally:
    forked.set()
""")
