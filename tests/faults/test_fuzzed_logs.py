"""Anyone can recompute a chain, so a sound chain promises nothing about what its records hold."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.fuzzing import (
    STORED,
    forged,
    fuzzed,
    mangled,
    read_in_every_way,
    refusal_allowed,
    refusal_to_resume,
    reshaped,
)
from support.logs import rechain

from autogen_lamport.log.two_runs import first_difference

# Some recordings are long, and much alike.
LOGS = [path for path in sorted(STORED.rglob("*.jsonl")) if not path.match("patterns/*agentchat*")]
LOGS = [path for path in LOGS if not path.match("approvals/*0.2*")]
NEAR, FAR = STORED / "bus" / "v1-near.jsonl", STORED / "bus" / "v1-far.jsonl"


@pytest.mark.parametrize("stored", LOGS, ids=lambda path: path.stem)
@fuzzed(60)
@given(st.data())
def test_forged_records_cause_no_crash(log, stored, data):
    rechain(log, data.draw(forged(stored)))
    report = read_in_every_way(log)
    with refusal_allowed():
        first_difference(stored, log, ())
    refusal = refusal_to_resume(log)
    assert not (refusal and report and report.ok) or "is redacted" in refusal  # as a forged header may say


@pytest.mark.parametrize(("stored", "other"), [(NEAR, FAR), (FAR, NEAR)], ids=["near", "far"])
@fuzzed(150)
@given(st.data())
def test_a_forged_log_among_others_causes_no_crash(log, stored, other, data):
    rechain(log, data.draw(forged(stored)))
    report = read_in_every_way(log, other)
    assert report is None or report.integrity in ("self-consistent", "broken")


@fuzzed(150)
@given(st.sampled_from(LOGS), st.data())
def test_a_mangled_log_passes_only_if_no_record_has_changed(log, stored, data):
    log.write_bytes(data.draw(mangled(stored.read_text(encoding="utf-8"))))
    report = read_in_every_way(log)
    assert not (report and report.ok) or log.read_bytes().split() == stored.read_bytes().split()


@fuzzed(150)
@given(st.sampled_from(LOGS), st.data())
def test_a_log_with_lines_repeated_or_moved_fails_and_can_be_explained(log, stored, data):
    lines = stored.read_text(encoding="utf-8").splitlines()
    changed = data.draw(reshaped(lines))
    log.write_text("".join(f"{line}\n" for line in changed), encoding="utf-8")
    report = read_in_every_way(log)
    assert bool(report and report.ok) == (changed == lines)
