import json

from support.logs import ROOT, python


def test_200_random_kills_lose_no_delivery_and_every_log_resumes():
    done = python("-m", "support.killed_writers", 200, PYTHONPATH=str(ROOT / "tests"), seconds=900)
    assert done.returncode == 0, done.stderr
    outcomes = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(outcomes) == 200
    assert sum(outcome.pop("delivered") > 0 for outcome in outcomes) > 150
    sound = {"lost": [], "passes_unresumed": False, "findings_once_resumed": []}
    assert [outcome for outcome in outcomes if outcome != sound] == []
