"""Patterns within patterns, participants that have helpers, and what a resume makes of a failure."""

import re
import time

import pytest
from support import any_host
from support.any_host import CONVERSABLE, expert
from support.logs import assert_clean
from support.messages import calls
from support.patterns import asked, cast, critique, plan, told

import autogen_lamport as lamport
from autogen_lamport.patterns import delegate, reflect, review


def reviewed_drafts(run, before=lambda: None):
    def verify(draft):
        before()
        return review(run, draft, author="writer", reviewers=[critic]).required_fixes

    critic = expert("critic")
    return reflect(run, "Write.", author=expert("writer"), verify=verify, rounds=1)


def test_a_review_that_a_stop_cuts_short_verifies_nothing(model, log):
    cast(model, writer="text", critic=critique(0, ("critical", "It is wrong.")))
    with lamport.attach(log=log) as run:
        assert reviewed_drafts(run, run.stop).cause == "stop"
    assert_clean(run)
    with lamport.attach(log=log, resume=True) as run:
        assert reviewed_drafts(run).drafts[0].failures == ["critical: It is wrong."]


def test_a_finished_call_of_an_inner_pattern_is_not_repeated(model, log):
    cast(model, writer="text", critic=critique(1))
    with lamport.attach(log=log) as run:
        reviewed_drafts(run)
    lines = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join(lines[: max(at for at, line in enumerate(lines, 1) if b'"usage"' in line)]))
    with lamport.attach(log=log, resume=True) as run:
        assert (reviewed_drafts(run).cause, len(model.requests)) == ("verified", 2)


@pytest.mark.parametrize("nothing", ["", "TERMINATE"])
def test_a_reflection_without_a_first_draft_begins_anew(model, log, nothing):
    cast(model, writer=[nothing] * 3 + ["text"], critic=critique(1))
    with pytest.raises(lamport.LamportError, match="it is blank"), lamport.attach(log=log) as run:
        reviewed_drafts(run)
    with lamport.attach(log=log, resume=True) as run:
        assert reviewed_drafts(run).best == "text"


def with_a_helper(helper):
    if not CONVERSABLE:
        return expert("worker", any_host.as_tool(helper))
    worker = expert("worker")
    worker.register_nested_chats([{"recipient": helper, "max_turns": 1}], lambda sender: sender is not helper)
    worker.initiate_chat(helper, message="Do z.", max_turns=1)
    return worker


def test_tasks_of_one_worker_do_not_meet_in_its_helper(model, log):
    def program(run):
        agent = with_a_helper(helper := expert("helper"))
        result = delegate(run, "Go.", lead=expert("lead"), workers={agent: "sql"})
        assert not CONVERSABLE or agent.chat_messages[helper][0]["content"] == "Do z."
        return [task.outputs[-5:] for task in result.tasks]

    def worker(request):
        last = request["messages"][-1]
        return last["content"] if last["role"] == "tool" else calls("c1", tool="helper", task=told(request))

    cast(
        model,
        lead=[plan(*((name, "sql") for name in "abc")), "done"],
        worker=worker,
        helper=lambda request: time.sleep(0.02) or "did " + "+".join(re.findall(r"Do (\w)", told(request))),
    )
    with lamport.attach(log=log, all_agents=True) as run:
        assert program(run) == ["did a", "did b", "did c"]
    with lamport.replay(log=log) as run:
        assert program(run) == ["did a", "did b", "did c"]


def test_the_ids_that_a_lead_chooses_are_redacted(model, log):
    def program(run):
        return delegate(run, "Go.", lead=expert("lead"), workers={expert("worker"): "sql"}).answer

    def redact(text):
        return text.replace("Alice", "[name]")

    cast(model, lead=[plan(("mail_Alice", "sql"), ("z", "sql", "mail_Alice")), "done"], worker="sent")
    with lamport.attach(log=log, redact=redact) as run:
        assert program(run) == "done" and len(asked(model, "worker")) == 2
    assert "Alice" not in log.read_text()
    with lamport.replay(log=log, redact=redact) as run:
        assert program(run) == "done"
