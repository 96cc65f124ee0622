import time

import pytest

from autogen_lamport.patterns.prompts import CRITIQUE_FORMAT, PLAN_FORMAT, scores_format
from autogen_lamport.protocol.answers import Unusable, read_answer

GOOD = '{"score": 0.5, "flaws": [{"severity": "Critical", "issue": "a } and a\nnew line"}]}'


@pytest.mark.parametrize(
    "text",
    [
        GOOD,
        f"```json\n{GOOD}\n```",
        f'The dict {{"a": 1}} in f(x) {{ is odd, as is {{"b": x}}.\n{GOOD} Thanks! {{',
        f"{GOOD}\nIn short: {GOOD}",
        f'<think>{{"score": 1, "flaws": []}}? No.</think>{GOOD}',
        f"\ufeff[{GOOD}]\r\n\r\nTERMINATE",
        GOOD.replace("0.5", '"0.5"'),
    ],
)
def test_a_critique_is_found_in_fences_and_prose(text):
    assert read_answer("review", text, {})[1] == {"score": 0.5, "critical": 1}


@pytest.mark.parametrize(
    "text",
    [
        " ",
        "Looks good to me.",
        '{"score": 1}',
        '{"score": true, "flaws": []}',
        '{"score": NaN, "flaws": []}',
        '{"score": 8, "flaws": []}',
        GOOD.replace("Critical", "blocker"),
        GOOD[:-1] + ', "flaws": []}',
        f'It says {{"score": 1, "flaws": []}}, but I say {GOOD}',
        f'It says {{"score": 1, "flaws": []}}, but I say {GOOD[:-3]}',
        '{"quoted": {"score": 1, "flaws": []}, "score": 0, "flaws": [',
        '{"a":' * 100_000,
        '{"a" ' * 100_000,
        '{"score": ' + "9" * 5000 + ', "flaws": []}',
    ],
    ids=lambda text: text[:30],
)
def test_what_is_not_plainly_one_critique_is_unusable(text):
    started = time.process_time()
    with pytest.raises(Unusable):
        read_answer("review", text, {})
    assert time.process_time() - started < 5


@pytest.mark.parametrize(
    ("what", "form"),
    [("review", CRITIQUE_FORMAT), ("plan", PLAN_FORMAT), ("scores", scores_format(["cost"]))],
)
def test_a_repeated_format_is_no_answer(what, form):
    with pytest.raises(Unusable):
        read_answer(what, form, {})
