"""All the pieces, as `check`, `resume=True`, `show` and `view` know them from the log alone."""

import json
from pathlib import Path

import jsonschema
import pytest
from support.logs import ROOT, codes, command, rechain, records

import autogen_lamport as lamport
from autogen_lamport.coordination import SharedState, Tasks, Workflow, arbitrate

CANDIDATES = [{"by": "a", "result": 1, "confidence": 0.2}, {"by": "b", "result": 2, "confidence": 0.7}]


def figures(**of_the_second):
    first = {"by": "a", "confidence": 0.2, "evidence": 0, "agrees_with": 0}
    return [first, first | {"by": "b", "agrees_with": 1} | of_the_second]


def pieces(run):
    table = {"draft": ["review"], "review": ["done"]}
    flow = Workflow(run, "note", start="draft", transitions=table, movers={"review": "a"})
    return flow, Tasks(run), SharedState(run, owners={"auth/*": "a"})


@pytest.fixture
def used(log):
    with lamport.attach(log=log) as run:
        flow, tasks, state = pieces(run)
        flow.move("review", by="a")
        tasks.assign("first", sender="a", assignee="b", inputs={"n": 1})
        tasks.assign("second", sender="a", assignee="b", dependencies="task-1")
        tasks.complete(tasks.start("task-1", by="b"), by="b", outputs=[1])
        state.write("auth/key", "one \x1b[2J<script>", by="a", base=0, shared_with="b")
        state.read("auth/key", by="b")
        state.approve("auth/key", "b", by="a")
        state.write("auth/key", "two", by="b", base=1)
        arbitrate(run, CANDIDATES)
        arbitrate(run, CANDIDATES, "person", ask=lambda prompt: "1")
        state.claim("left", by="a").__enter__()
    return log


@pytest.mark.parametrize("crashed", [False, True])
def test_everything_comes_back_with_resume(used, crashed):
    if crashed:
        used.write_bytes(used.read_bytes()[:-20])
    with lamport.attach(log=used, resume=True) as run:
        flow, tasks, state = pieces(run)
        assert (flow.state, tasks["task-1"].inputs, tasks["task-1"].outputs) == ("review", {"n": 1}, [1])
        assert [task.task for task in tasks.ready()] == ["second"]
        assert (state.read("auth/key", by="b").value, state.keys(by="c")) == ("two", [])
        with state.claim("left", by="b", timeout=0):
            assert state.write("auth/key", "three", by="a", base=2).version == 3
        with pytest.raises(lamport.LamportError, match="with another `owners`"):
            SharedState(run)
    assert codes(lamport.check(used)) == []


@pytest.mark.parametrize(
    ("kind", "change", "code"),
    [
        ("move", {"to": "done"}, "illegal-transition"),
        ("move", {"was": "review", "to": "done"}, "illegal-transition"),
        ("move", {"piece": "other"}, "illegal-transition"),
        ("workflow", {"table": {"draft": {"review": ["b"]}, "review": {}}}, "illegal-transition"),
        ("task", {"dependencies": ["task-2"]}, "illegal-transition"),
        ("task", {"peer": "c"}, "illegal-transition"),
        ("task_move", {"to": "completed"}, "illegal-transition"),
        ("write", {"based_on": 1}, "stale-write"),
        ("write", {"readers": []}, "not-owner"),
        ("approval", {"peer": "c"}, "not-owner"),
        ("read", {"version": 7}, "bad-stamp"),
        ("read", {"follows": 2}, "bad-stamp"),
        ("claim", {"subjects": ["auth/key"], "agent": "c", "clock": 1}, "not-owner"),
        ("arbitration", {"best": [0]}, "wrong-verdict"),
        ("arbitration", {"best": [9]}, "wrong-verdict"),
        ("arbitration", {"candidates": []}, "wrong-verdict"),
        ("arbitration", {"strategy": "Confidence", "best": [0]}, "wrong-verdict"),
        ("arbitration", {"strategy": "evidence", "candidates": figures(evidence=9)}, "wrong-verdict"),
        (
            "arbitration",
            {"strategy": "vote", "best": [0], "candidates": figures(agrees_with=0)},
            "wrong-verdict",
        ),
        ("arbitration", {"strategy": "vote", "best": [0, 1], "candidates": figures(by="a")}, "wrong-verdict"),
        ("write", {"deletes": True}, "stale-write"),
        ("result", {"choice": 1}, "wrong-verdict"),
    ],
)
def test_check_judges_a_rewritten_step_again(used, kind, change, code):
    forged = records(used)
    next(record for record in forged if record["kind"] == kind).update(change)
    rechain(used, forged)
    report = lamport.check(used)
    assert (report.ok, codes(report)[0]) == (False, code)
    assert lamport.export(used, "diagram.txt", format="mermaid").exists()


def test_a_run_that_only_records_lets_a_violation_through_as_an_error(log):
    with lamport.attach(log=log, on_violation="record") as run:
        flow, _, state = pieces(run)
        flow.move("done", by="b")
        state.write("auth/key", 1, by="b", base=0)
        state.write("auth/key", 2, by="a", base=0)
        with pytest.raises(lamport.ProtocolViolation):
            flow.move("nowhere", by="b")
    found = [(found.code, found.severity) for found in lamport.check(log).findings]
    assert found[:3] == [("illegal-transition", "error"), ("not-owner", "error"), ("stale-write", "error")]
    assert (flow.state, state.read("auth/key").value) == ("done", 2)


def test_redaction_reaches_the_log_and_not_the_live_value(log):
    with lamport.attach(log=log, redact=lambda text: text.replace("1234", "####")) as run:
        assert SharedState(run).write("pin", "1234", by="a", base=0).value == "1234"
    assert '"1234"' not in log.read_text()


def test_the_steps_appear_in_show_and_view_and_fit_the_schema(used):
    shown = command("show", used).stdout
    assert command("view", used, "-o", "page.html").returncode == 0
    for text in (
        'moves "note" from draft to review',
        'gives b the task "task-2", after task-1: second',
        'makes the task "task-1" completed: [1]',
        'writes "auth/key" (version 2, shared with b): two',
        'reads "auth/key" (version 1)',
        'settles "arbitration" by confidence: b wins',
        "claims left",
    ):
        assert text in shown
        assert json.dumps(text)[:-1] in Path("page.html").read_text()
    assert "\x1b" not in shown
    assert command("show", used, "--kind", "workflow").stdout.count("#") == 1
    validator = jsonschema.Draft202012Validator(
        json.loads((ROOT / "docs/log-record.schema.json").read_text())
    )
    assert all(map(validator.is_valid, records(used)))
