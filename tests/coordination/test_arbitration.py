import pytest
from support.logs import events

import autogen_lamport as lamport
from autogen_lamport.coordination import Candidate, arbitrate

CANDIDATES = [
    Candidate(by="a", result={"ship": True, "v": 2}, confidence=0.6, evidence=["x"]),
    Candidate(by="b", result="no", confidence=0.9),
    Candidate(by="c", result={"v": 2, "ship": True}, confidence=0.5),
    Candidate(by="d", result="wait", confidence=0.1, evidence=["x", "y"]),
]


def nobody(prompt):
    raise AssertionError("a person was asked")


@pytest.mark.parametrize(
    ("strategy", "winner"),
    [("confidence", "b"), ("evidence", "d"), ("vote", "a"), (lambda given: given[2], "c")],
)
def test_each_strategy_and_its_record(run, log, strategy, winner):
    verdict = arbitrate(run, CANDIDATES, strategy, name="ship it?", by="lead")
    assert (verdict.winner.by, verdict.tied) == (winner, ())
    (event,) = events(log, "arbitration")
    assert (event.agent, event.details["strategy"]) == ("lead", verdict.strategy)
    assert event.details["candidates"][event.details["best"][0]]["by"] == winner
    assert [said["result"] for said in event.data] == [candidate.result for candidate in CANDIDATES]


@pytest.mark.parametrize("strategy", ["confidence", "evidence", "vote", "person", lambda given: None])
def test_a_tie_is_explicit_and_agreement_is_none(run, strategy):
    def settle(*results):
        given = [
            {"by": f"agent {n}", "result": result, "confidence": 0.5} for n, result in enumerate(results)
        ]
        return arbitrate(run, given, strategy, ask=lambda prompt: "0")

    tie = settle("yes", "no")
    assert (tie.winner, [candidate.result for candidate in tie.tied]) == (None, ["yes", "no"])
    assert settle("yes", "yes").winner.result == "yes"


def test_a_persons_verdict_replays_and_is_not_asked_for_again_after_a_resume(log):
    prompts, typed = [], iter(["maybe", " 4 "])
    with lamport.attach(log=log) as run:
        verdict = arbitrate(
            run, CANDIDATES, "person", ask=lambda prompt: prompts.append(prompt) or next(typed)
        )
    assert verdict.winner is CANDIDATES[3]
    assert '4. "wait" (by "d", confidence 0.1)' in prompts[0]
    with lamport.replay(log=log) as run:
        assert arbitrate(run, CANDIDATES, "person", ask=nobody) == verdict
    with pytest.raises(lamport.ReplayDivergence), lamport.replay(log=log) as run:
        arbitrate(run, CANDIDATES[::-1], "person", ask=nobody)
    with lamport.attach(log=log, resume=True) as run:
        assert arbitrate(run, CANDIDATES, "person", ask=nobody) == verdict
        assert arbitrate(run, CANDIDATES, "person", ask=lambda prompt: "2").winner.by == "b"
        run.stop()
        with pytest.raises(lamport.LamportError, match="stopped"):
            arbitrate(run, CANDIDATES, "person", ask=nobody)
    assert lamport.check(log, strict=True).ok


@pytest.mark.parametrize(
    ("candidates", "strategy", "why"),
    [
        ([], "vote", "one or more"),
        (CANDIDATES, "loudest", "`strategy` must be"),
        ([{"by": "a", "result": 1}], "confidence", "there is none from a"),
        ([{"by": "a", "result": 1, "confidence": float("nan")}], "vote", "`confidence` is not valid"),
        ([CANDIDATES[0], CANDIDATES[0]], "vote", "only one candidate"),
        (CANDIDATES, lambda given: "no", "one of its candidates"),
    ],
)
def test_bad_input_gets_a_clear_error(run, log, candidates, strategy, why):
    with pytest.raises(lamport.LamportError, match=why):
        arbitrate(run, candidates, strategy)
    assert events(log, "arbitration") == []


def test_equal_results_agree_however_they_are_written(run):
    results = [7, 42, 42.0, {1: 1, 2: 2}, {2: 2, 1: 1}, 42]
    verdict = arbitrate(
        run, [{"by": f"agent {n}", "result": result} for n, result in enumerate(results)], "vote"
    )
    assert (verdict.winner.result, run.findings) == (42, [])
