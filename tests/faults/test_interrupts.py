"""Ctrl-C at any instruction. A timer delivers a real `KeyboardInterrupt`."""

import itertools
import random
import signal
import sys
import threading
import traceback
import warnings
from contextlib import contextmanager, suppress

import pytest
from support.any_host import CONVERSABLE

import autogen_lamport as lamport
from autogen_lamport.coordination import SharedState, Tasks

pytestmark = [
    pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="there is no such timer here"),
    # Python drops one that falls into a finalizer.
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
]


@pytest.fixture(autouse=True)
def _timer_interrupts():
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)


def interrupt(step, within):
    """Gives the exception, as a notebook keeps it, with all the frames that it holds."""
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, within))
        for _ in range(50):
            step()
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt as error:
        return error
    return None


def from_another_thread(step):
    done = []
    (thread := threading.Thread(target=lambda: done.append(step()), daemon=True)).start()
    thread.join(20)
    assert done, "the other thread hangs, or has failed"


def texts():
    """Each comes twice, as when a cell is run again, and is long enough to be shared."""
    return map(lambda number: f"message {number // 2} " * 20, itertools.count())  # noqa: C417  (a generator would end)


def test_thousands_leave_the_log_sound_and_the_run_usable_from_any_thread(tmp_path):
    interrupts, said = 0, texts()
    for trial in range(600):
        path, told = tmp_path / f"{trial}.jsonl", []
        with lamport.attach(log=path, on_event=told.append) as run:
            state, tasks = SharedState(run), Tasks(run)

            def step(run=run, state=state, tasks=tasks):
                text = next(said)
                run.note("a", "step", {"text": text})
                run.receive("b", run.send("a", "b", text), text)
                state.write("key", text, by="a", base=state.read("key").version)
                tasks.assign(text, sender="a", assignee="b")
                run.stop(text, by="a")
                run.clear_stop()

            for _ in range(5):
                interrupts += (kept := interrupt(step, 1e-3)) is not None
                from_another_thread(step)
                assert told[-1].kind == "stop_cleared", kept
        report = lamport.check(path)
        assert report.ok and {found.code for found in report.findings} <= {"undelivered"}, report
        assert lamport.read(path).events
    assert interrupts > 2500


@pytest.mark.skipif(sys.version_info < (3, 11), reason="there a second one can keep `with` from its exit")
def test_one_that_falls_into_the_recovery_from_another(tmp_path):
    said, falls, armed = texts(), [], False

    def within_a_note(_, frame):
        # The timer is set anew only now, or on a busy machine this handler would interrupt itself for ever.
        callers = {each.f_code.co_name for each, _ in traceback.walk_stack(frame)}
        falls_here = "note" in callers and "unraisable_hook" not in callers
        if armed and len(falls) + falls_here < 2:
            signal.setitimer(signal.ITIMER_REAL, random.uniform(2e-5, 2e-4))
        if falls_here:
            falls.append(frame)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, within_a_note)
    twice = 0
    for trial in range(300):
        with lamport.attach(log=tmp_path / f"{trial}.jsonl") as run:
            falls.clear()
            armed = True
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 3e-4))
            with suppress(KeyboardInterrupt):
                for _ in range(200):
                    run.note("a", "step", next(said))
            armed = False  # a signal that is still pending must not set the timer again
            signal.setitimer(signal.ITIMER_REAL, 0)
            twice += len(falls) == 2
            from_another_thread(lambda run=run: run.note("a", "step", next(said)))
        assert lamport.check(run.path, strict=True).ok
    assert twice > 10


def test_one_that_falls_into_closing_leaves_a_run_that_closes(tmp_path):
    for trial in range(300):
        run = lamport.attach(log=tmp_path / f"{trial}.jsonl")
        interrupt(run.close, 2e-4)
        from_another_thread(run.close)
        assert lamport.check(run.path, strict=True).ok
        lamport.attach(log=run.path, resume=True).close()


class Echo:
    """A model client that is fast enough for most interrupts to fall into the plugin."""

    def __init__(self, *_, **__):
        self.requests = []

    def create(self, params):
        from types import SimpleNamespace

        self.requests.append([dict(message) for message in params["messages"]])
        return SimpleNamespace(model="echo", text=f"{random.random()}", message_retrieval_function=None)

    def message_retrieval(self, response):
        return [response.text]

    def cost(self, response):
        return 0

    def get_usage(self, response):
        return {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2, "cost": 0, "model": "echo"}


@contextmanager
def quietly():
    from support.agents import console

    with console(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


@pytest.mark.skipif(not CONVERSABLE, reason="asyncio turns Ctrl-C into a cancellation")
def test_in_a_chat_they_leave_histories_and_requests_as_they_really_are(tmp_path):
    from support.agents import agent, chatty, manager_of

    for trial in range(200):
        config = {"config_list": [{"model": "echo", "model_client_cls": "Echo"}], "cache_seed": None}
        user, bot = chatty("user"), agent("bot", llm_config=config)
        bot.register_model_client(Echo)
        manager = manager_of([user, bot, chatty("critic")], rounds=4)

        def talk(user=user, manager=manager):
            return user.initiate_chat(manager, message="go", clear_history=False, silent=True)

        with quietly(), lamport.attach(manager, log=tmp_path / f"{trial}.jsonl") as run:
            kept = [interrupt(talk, 3e-3) for _ in range(5)]
            from_another_thread(talk)
            talk()
        log = lamport.read(run.path)
        assert lamport.check(run.path).ok, kept
        assert "parent" not in [event for event in log.events if event.kind == "chat_start"][-1].details
        for member in manager.groupchat.agents:
            assert log.history(member, manager) == member.chat_messages[manager]
            assert log.history(manager, member) == manager.chat_messages[member]
        requests = [log.request(event) for event in log.events if event.kind == "model"]
        assert requests[-1] == bot.client._clients[0].requests[-1]
