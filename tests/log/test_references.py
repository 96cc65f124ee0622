"""What a record refers to must be in the log, though the chain be recomputed."""

import hashlib
import tracemalloc

import pytest
from support.fuzzing import STORED
from support.logs import rechain, records

import autogen_lamport as lamport

TEXT = "A long text that is stored once. 完成 " * 3
DIGEST = hashlib.sha256(TEXT.encode()).hexdigest()[:32]


def notes(log, *values):
    with lamport.attach(log=log) as run:
        for value in values:
            run.note("a", "note", value)
    return records(log)


def as_format_1(log, *values):
    """There a later body refers to a text by its digest, wherever in an earlier one that stood."""
    forged = notes(log, *range(len(values)))
    forged[0]["version"] = 1
    for number, value in enumerate(values, 1):
        forged[number + 1]["bodies"] = {str(number): {"content": value}}
    rechain(log, forged)


@pytest.mark.parametrize("first", [TEXT, {"deep": [{"er": TEXT}]}, [TEXT, TEXT]])
def test_a_missing_shared_text_of_format_1_fails_where_it_is_first_needed(log, first):
    as_format_1(log, first, {"again": [{"$": "text", "value": DIGEST}]})
    assert lamport.check(log, strict=True).ok
    assert lamport.read(log).events[1].data == {"again": [TEXT]}
    log.write_text(log.read_text("utf-8").replace("stored once", "stored ONCE"), "utf-8")
    rechain(log, records(log))
    report = lamport.check(log)
    assert (report.integrity, report.findings[0].line) == ("broken", 4)
    assert "refers to a text" in report.findings[0].message


@pytest.mark.parametrize("first", [TEXT, {"deep": [{"er": TEXT}]}, [TEXT, TEXT], {1: TEXT}])
def test_a_long_text_is_stored_once_and_must_be_there(log, first):
    notes(log, first, {"again": [TEXT]})
    assert lamport.check(log, strict=True).ok
    assert [event.data for event in lamport.read(log).events] == [first, {"again": [TEXT]}]
    lines = log.read_bytes().splitlines(keepends=True)
    (holder,) = [line for line in lines if b"stored once" in line]
    log.write_bytes(b"".join(line for line in lines if line is not holder))
    assert "the line of body 1 is missing" in lamport.check(log).findings[0].message


@pytest.mark.parametrize("value", [DIGEST.upper(), DIGEST[:16], "", None, 7, [DIGEST]])
def test_a_reference_that_cannot_be_read_fails(log, value):
    forged = notes(log, TEXT, "short")
    forged[-2]["bodies"]["2"] = {"content": {"$": "text", "value": value}}
    rechain(log, forged)
    assert lamport.check(log).integrity == "broken"


def test_a_text_that_comes_only_later_is_missing(log):
    forged = notes(log, "short", TEXT)
    forged[-3]["bodies"]["1"] = {"content": {"$": "text", "value": 2}}
    rechain(log, forged)
    assert lamport.check(log).findings[0].line == 3


def test_a_text_costs_the_checker_few_bytes(tmp_path):
    def peak(count):
        path = tmp_path / str(count)
        notes(path, *([f"{n} {m} {TEXT}" for m in range(100)] for n in range(count // 100)))
        tracemalloc.start()
        try:
            assert lamport.check(path).ok
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    fewer = peak(10_000)
    assert (peak(20_000) - fewer) / 10_000 < 40


@pytest.mark.parametrize(("effects", "ok"), [(1, True), (999, False)])
def test_the_effects_of_a_result_are_a_body(log, effects, ok):
    forged = records(STORED / "v1-autogen-0.14.jsonl")
    next(record for record in forged if record["kind"] == "result")["effects"] = effects
    rechain(log, forged)
    report = lamport.check(log)
    assert (report.ok, "refers to body 999" in str(report)) == (ok, not ok)


@pytest.mark.parametrize("first", [TEXT, {"deep": [TEXT]}])
def test_a_later_part_may_repeat_a_long_text_of_format_1(log, first):
    as_format_1(log, first, {"again": {"$": "text", "value": DIGEST}})
    later = [{"new": TEXT}, TEXT, first, {"again": TEXT}]
    for _ in range(2):
        with lamport.attach(log=log, resume=True) as run:
            for value in later:
                run.note("a", "note", value)
    assert lamport.check(log, strict=True).ok
    assert [event.data for event in lamport.read(log).events[-4:]] == later
