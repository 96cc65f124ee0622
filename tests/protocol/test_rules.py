"""Logs whose chain is valid and whose records break a rule."""

import json

import jsonschema
import pydantic
import pytest
from support.logs import ROOT, codes, line_of, rechain, records, sample_log
from support.messages import calls, results

import autogen_lamport as lamport
from autogen_lamport.protocol.records.kinds import json_schema


def nth(forged, kind, index):
    return [record for record in forged if record["kind"] == kind][index]


@pytest.mark.parametrize(
    ("code", "kind", "index", "change"),
    [
        ("wrong-recipient", "receive", -1, {"agent": "stranger"}),
        ("clock-order", "receive", -1, {"clock": 2}),
        ("clock-order", "local", 0, {"clock": 2}),
        ("bad-stamp", "receive", -1, {"stamp": 1}),
        ("bad-stamp", "receive", -1, {"stamp": True}),
        ("bad-stamp", "receive", -1, {"peer": "executor"}),
        ("bad-stamp", "receive", -1, {"message_id": "never-sent"}),
        ("bad-stamp", "receive", -1, {"tampered": True}),
        ("bad-stamp", "local", 0, {"clock": True}),
        ("bad-stamp", "send", -1, {"clock": 0}),
        ("bad-stamp", "send", -1, {"clock": 7.0}),
        ("bad-stamp", "send", -1, {"clock": "7"}),
        ("orphan-tool-result", "send", 1, {"bodies": {"3": results("call_7")}}),
        ("broken-chain", "send", -1, {"body": 99}),
        ("broken-chain", "send", -1, {"peer": 5}),
    ],
)
def test_a_broken_rule_fails_at_its_line(log, code, kind, index, change):
    sample_log(log)
    forged = records(log)
    target = nth(forged, kind, index)
    target.update(change)
    rechain(log, forged)
    report = lamport.check(log)
    assert not report.ok
    assert (code, line_of(log, target["seq"])) in [(found.code, found.line) for found in report.findings]


def test_a_malformed_value_fails_at_the_line_of_its_body(log):
    sample_log(log)
    forged = records(log)
    nth(forged, "local", 0)["bodies"] = {"1": {"content": {"$": "int"}}}
    rechain(log, forged)
    assert [(found.code, found.line) for found in lamport.check(log).findings] == [("broken-chain", 3)]


def test_a_second_answer_that_was_let_through_fails(log):
    with lamport.attach(log=log, on_violation="record") as run:
        for sender, recipient, content in [("a", "b", calls("1")), *[("b", "a", results("1"))] * 2]:
            run.receive(recipient, run.send(sender, recipient, content), content)
    assert codes(lamport.check(log)) == codes(run) == ["duplicate-tool-result"]
    assert not lamport.check(log).ok


def test_a_record_after_the_seal_fails(log):
    sample_log(log)
    rechain(log, [*records(log), nth(records(log), "local", 0)])
    assert "after the seal" in lamport.check(log).findings[0].message


def test_a_warning_fails_only_a_strict_check(log):
    with lamport.attach(log=log) as run:
        run.send("a", "b", "never received")
    assert codes(lamport.check(log)) == ["undelivered"]
    assert (lamport.check(log).ok, lamport.check(log, strict=True).ok) == (True, False)


def test_a_kind_of_a_later_release_is_read_and_said_to_be_unchecked(log):
    sample_log(log)
    *body, seal = records(log)
    rechain(log, [*body, {"seq": 0, "kind": "future", "time": 0, "agent": "new", "clock": 1}, seal])
    assert lamport.check(log).ok
    assert "future" in lamport.check(log).notes[0]
    assert lamport.read(log).events[-1].kind == "future"


@pytest.fixture
def published():
    return json.loads((ROOT / "docs" / "log-record.schema.json").read_text())


@pytest.mark.skipif(pydantic.VERSION.startswith(("2.9.", "2.10.")), reason="this pydantic words it otherwise")
def test_the_published_schema_is_current(published):
    assert published == json_schema(), "run `make schema`"


def test_the_published_schema_describes_real_records(log, published):
    sample_log(log)
    validator = jsonschema.Draft202012Validator(published)
    assert all(validator.is_valid(record) for record in records(log))
    assert not validator.is_valid(nth(records(log), "send", 0) | {"clock": 0})
