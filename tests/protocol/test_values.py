"""Any content can be written, and what is written reads back."""

import dataclasses
import datetime
import math
from pathlib import Path

import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.logs import assert_clean, events

import autogen_lamport as lamport

TEXT = st.text(st.characters(), max_size=100) | st.sampled_from(["$", "\u2028", "\ud83d", "x" * 90])
ATOMS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | TEXT
    | st.binary()
    | st.datetimes()
)
KEYS = (
    TEXT | st.integers() | st.sampled_from(["value", "tool_calls", "tool_responses", "id", "role", "content"])
)
VALUES = st.recursive(ATOMS, lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner), max_leaves=12)


def read_back(folder, value):
    with lamport.attach(log=folder) as run:
        run.note("a", "first", value)
        run.note("a", "again", [value])
    assert_clean(run)
    return events(run.path, "local")[0].data


@settings(max_examples=300)
@given(VALUES)
def test_any_value_reads_back(tmp_path, value):
    assert read_back(tmp_path, value) == value


@settings(max_examples=300)
@given(VALUES)
def test_any_content_can_be_delivered_and_the_checker_agrees_with_the_guard(tmp_path, value):
    with lamport.attach(log=tmp_path, on_violation="record") as run:
        run.receive("b", run.send("a", "b", value), value)
    assert lamport.check(run.path).findings == run.findings
    assert len(lamport.read(run.path).messages()) == 1


class Ticket(pydantic.BaseModel):
    number: int


@dataclasses.dataclass
class Point:
    x: int


class Unprintable:
    def __str__(self):
        raise ValueError


@pytest.mark.parametrize(
    ("value", "stored"),
    [
        (math.inf, math.inf),
        pytest.param(10**5000, 10**5000, id="huge"),
        (Path("a/b"), Path("a/b")),
        (datetime.date(2024, 2, 29), datetime.date(2024, 2, 29)),
        ({(1, 2): {3}}, {(1, 2): [3]}),
        (Ticket(number=7), {"number": 7}),
        (Point(1), {"x": 1}),
        (object(), "<object>"),
        (Unprintable(), "<Unprintable: str() raised ValueError>"),
        ({"$": "text", "value": "not a reference"}, {"$": "text", "value": "not a reference"}),
    ],
)
def test_values_that_json_lacks(tmp_path, value, stored):
    assert read_back(tmp_path, value) == stored


def test_nan_stays_nan(tmp_path):
    assert math.isnan(read_back(tmp_path, math.nan))


def test_a_cycle_is_cut(tmp_path):
    cycle = ["start"]
    cycle.append(cycle)
    assert read_back(tmp_path, cycle) == ["start", "<cycle>"]


@pytest.mark.parametrize("wrap", [lambda inner: [inner], lambda inner: {1: inner}])
def test_deep_nesting_is_cut(tmp_path, wrap):
    value = "core"
    for _ in range(5000):
        value = wrap(value)
    assert "<nested too deeply>" in repr(read_back(tmp_path, value))


def test_a_large_image_is_stored_once(tmp_path):
    image = "A" * 20_000_000
    assert read_back(tmp_path, image) == image
    assert next(tmp_path.iterdir()).stat().st_size < len(image) + 2000


def test_a_record_past_the_limit_is_refused_and_the_run_goes_on(log):
    with lamport.attach(log=log) as run:
        with pytest.raises(lamport.LogError, match="limit of 128 MiB"):
            run.note("a", "too much", "A" * 2**27)
        assert run.note("a", "fine", "text") == 1
    assert_clean(run)
