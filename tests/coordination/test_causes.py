import pytest
from support.causes import coordinate
from support.fuzzing import STORED
from support.logs import codes, events, rechain, records

import autogen_lamport as lamport


def clocks(path):
    return [(event.kind, event.agent, event.clock) for event in lamport.read(path).events]


def test_a_start_comes_after_its_dependencies_and_a_verdict_after_its_candidates(log):
    with lamport.attach(log=log) as run:
        coordinate(run)
    _, completed, started, verdict = events(log, "task_move", "arbitration")
    read = lamport.read(log)
    assert {
        read.relation(*pair) for pair in [(completed, started), (completed, verdict), (started, verdict)]
    } == {"before"}
    assert completed.clock < started.clock < verdict.clock
    assert lamport.check(log, strict=True).ok


def test_a_cause_that_is_made_up_fails(log):
    with lamport.attach(log=log) as run:
        coordinate(run)
    forged = records(log)
    forged[-2]["after"] = [forged[-2]["after"][0] - 1]
    rechain(log, forged)
    assert codes(lamport.check(log)) == ["bad-stamp"]


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_log_replays_with_its_recorded_clocks(log, version):
    stored = STORED / "coordination" / f"v{version}-causes.jsonl"
    with lamport.replay(log=stored, out=log) as run:
        coordinate(run)
    assert clocks(log) == clocks(stored)
    assert lamport.check(stored, strict=True).ok and lamport.check(log, strict=True).ok
