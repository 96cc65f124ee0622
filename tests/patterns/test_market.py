import pytest
from support.any_host import expert
from support.logs import assert_clean, events
from support.patterns import asked, cast, scores

import autogen_lamport as lamport
from autogen_lamport.patterns import market

CRITERIA = {"cost": 0.3, "risk": 0.7}


def marketed(log, model, *judged, **options):
    cast(model, bold="leap", careful="step", lazy="wait", judge=list(judged))
    team = [expert(name) for name in ("bold", "careful", "lazy")]
    with lamport.attach(log=log) as run:
        result = market(
            run, "Go.", proposers=team, evaluator=expert("judge"), **{"criteria": CRITERIA} | options
        )
    assert_clean(run)
    return result


@pytest.mark.parametrize("criteria", [CRITERIA, {"cost": 3, "risk": 7}])
def test_the_weighted_total_decides_and_the_evaluator_sees_one_nameless_proposal(model, log, criteria):
    judged = scores(cost=1, risk=0.2, total=1), scores(cost=0.2, risk=0.9), scores(cost=0, risk=0)
    result = marketed(log, model, *judged, criteria=criteria)
    assert [(one.by, one.text, one.score) for one in result.proposals] == [
        ("bold", "leap", 0.44),
        ("careful", "step", 0.69),
        ("lazy", "wait", 0),
    ]
    assert result.winner is result.proposals[1] and result.combined is None
    assert result.winner.reasons["risk"] == "the risk is so"
    words = ("leap", "step", "wait", "bold", "careful", "lazy")
    seen = [[word for word in words if word in str(request)] for request in model.requests[3:]]
    assert seen == [["leap"], ["step"], ["wait"]]
    assert events(log, "arbitration")[0].details["best"] == [1]


def test_those_exactly_within_the_margin_are_merged(model, log):
    judged = scores(cost=0.8, risk=0.8), scores(cost=0.69, risk=0.69), scores(cost=0.7, risk=0.7)
    assert marketed(log, model, *judged, "leap or wait").combined == "leap or wait"
    merging = asked(model, "judge")[-1]
    assert "leap" in merging and "wait" in merging and "step" not in merging


def test_a_proposal_without_usable_scores_cannot_win(model, log):
    result = marketed(log, model, *[scores(cost=1)] * 3, scores(cost=0, risk=0.2), 500)
    assert [one.score for one in result.proposals] == [None, 0.14, None]
    assert result.winner.by == "careful" and "there is none for risk" in result.errors[0]


def test_without_any_scores_there_is_no_winner(model, log):
    result = marketed(log, model, "No.")
    assert (result.winner, result.combined, len(result.errors)) == (None, None, 3)


def test_the_evaluator_may_not_propose(model):
    judge = expert("judge")
    with lamport.attach() as run, pytest.raises(lamport.ProtocolViolation, match="judge is the evaluator"):
        market(run, "Go.", proposers=[expert("bold"), judge], evaluator=judge, criteria=CRITERIA)


@pytest.mark.parametrize(
    "criteria", [{}, ["cost"], {"cost": -1}, {"cost": "high"}, {"cost": float("inf")}, {"": 1}]
)
def test_criteria_need_weights(criteria):
    with lamport.attach() as run, pytest.raises(lamport.LamportError, match="`criteria`"):
        market(run, "Go.", proposers=[expert("bold")], evaluator=expert("judge"), criteria=criteria)
