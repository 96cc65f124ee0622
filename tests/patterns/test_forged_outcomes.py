"""Anybody can rewrite a chain. `check` works each figure out again."""

import pytest
from support.logs import codes, rechain, records
from support.patterns import Scene

import autogen_lamport as lamport


def heavier(record):
    record["settings"]["criteria"]["cost"] = 0.9


def more_confident(record):
    record["candidates"][1]["confidence"] = 0.9


@pytest.mark.parametrize(
    ("name", "kind", "having", "change", "code"),
    [
        ("reflect", "outcome", "best", {"best": 1}, "wrong-verdict"),
        ("reflect", "outcome", "cause", {"cause": "stop"}, "wrong-verdict"),
        ("reflect", "answer", "count", {"count": 0}, "wrong-verdict"),
        ("reflect", "answer", "score", {"score": 0.1}, "wrong-verdict"),
        (
            "reflect",
            "pattern",
            "settings",
            {"settings": {"threshold": 0.9, "rounds": 1}},
            "illegal-transition",
        ),
        ("review", "outcome", "approved", {"approved": True}, "wrong-verdict"),
        ("review", "answer", "critical", {"critical": 7}, "wrong-verdict"),
        (
            "review",
            "pattern",
            "roles",
            lambda record: record["roles"].update(author=["speed"]),
            "not-independent",
        ),
        (
            "review",
            "pattern",
            "roles",
            lambda record: record["roles"]["reviewers"].append("x"),
            "wrong-verdict",
        ),
        (
            "delegate",
            "pattern",
            "roles",
            lambda record: record["settings"].update(parallel=1),
            "illegal-transition",
        ),
        ("delegate", "task", "peer", {"subject": "z"}, "illegal-transition"),
        ("market", "outcome", "totals", {"totals": [0.9, 0.675]}, "wrong-verdict"),
        ("market", "answer", "scores", {"scores": {"cost": 1, "risk": 1}}, "wrong-verdict"),
        ("market", "pattern", "settings", heavier, "wrong-verdict"),
        ("market", "arbitration", "best", more_confident, "wrong-verdict"),
    ],
)
def test_a_forged_figure_is_found(model, log, name, kind, having, change, code):
    with lamport.attach(log=log) as run:
        Scene(name, model).play(run)()
    forged = records(log)
    rechain(log, forged)
    assert code not in codes(lamport.check(log))
    record = next(record for record in forged if record["kind"] == kind and having in record)
    change(record) if callable(change) else record.update(change)
    rechain(log, forged)
    assert code in codes(report := lamport.check(log)) and not report.ok
