"""Damaged and forged files, and every way to read one. `FUZZ=50` runs fifty times as long, unseeded."""

import contextlib
import copy
import io
import os
import re
import warnings
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st

import autogen_lamport as lamport
from autogen_lamport.audit.export import FORMATS, rendered
from autogen_lamport.audit.viewer import page
from autogen_lamport.audit.viewer.reading import read_for_a_page
from autogen_lamport.cli.explain import why
from autogen_lamport.cli.show import show

from .logs import ROOT, records

STORED = ROOT / "tests" / "stored_logs"

_ODD = [
    None,
    True,
    0,
    1,
    2,
    -1,
    2**53,
    10**30,
    0.5,
    1e300,
    "",
    "x",
    "\x1b[2J",
    "1",
    [],
    [[]],
    [0, 99],
    [{}],
    {},
]
_ODD += [[[0, 99]], [None], {"1": 1}, {"content": 7}, {"tool_calls": [7]}, {"tool_responses": "x"}]
_ODD += [{"$": kind, "value": value} for kind in ("text", "int", "dict", "bytes", "?") for value in ("z", 7)]
_SCRAPS = [
    "",
    "null",
    "7",
    "1e999",
    "[]",
    "{}",
    '"x"',
    "[7]",
    "\n",
    "\ud800",
    "\0",
    "-" * 80,
    '"tool"',
    "(",
    ",",
]
_INDEX = st.integers(0, 9999)


def fuzzed(examples):
    times = int(os.environ.get("FUZZ", "1"))
    return settings(max_examples=examples * times, derandomize=times == 1)


def _places(value):
    """Every container within, with each of its keys."""
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _places(value[key])


@st.composite
def reshaped(draw, items):
    """A copy of a list of JSON values with a few items or parts dropped, repeated, moved or replaced."""
    items, dice = copy.deepcopy(items), draw(st.randoms(use_true_random=True))
    for _ in range(dice.randint(1, 3)):
        places = list(_places(items))
        if not places:
            break
        change = dice.choice(["drop", "repeat", "move", "omit", "odd", "odd", "borrow", "borrow", "lend"])
        index, (holder, key) = dice.randrange(len(items)), dice.choice(places)
        if change == "drop":
            del items[index]
        elif change in ("repeat", "move"):
            item = items.pop(index) if change == "move" else copy.deepcopy(items[index])
            items.insert(dice.randint(0, len(items)), item)
        elif change == "omit":
            del holder[key]
        elif change == "odd":
            holder[key] = copy.deepcopy(dice.choice(_ODD))
        elif change == "borrow":  # a value that is right for this field elsewhere gets past the schema
            holder[key] = copy.deepcopy(dice.choice([other[k] for other, k in places if k == key]))
        elif isinstance(items[index], dict) and isinstance(key, str):
            items[index][key] = copy.deepcopy(holder[key])
    return items


def forged(path):
    """Records to `rechain`."""
    return reshaped(records(path)).map(lambda items: [item for item in items if isinstance(item, dict)])


@st.composite
def mangled(draw, text):
    tokens = re.findall(r'"(?:[^"\\\n]|\\.)*"|\w+|.', text, re.DOTALL)
    for position, scrap in draw(st.lists(st.tuples(_INDEX, st.sampled_from(_SCRAPS + tokens)), max_size=4)):
        tokens[position % len(tokens)] = scrap
    return "".join(tokens).encode(errors="backslashreplace")


@contextlib.contextmanager
def quietly():
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


@contextlib.contextmanager
def refusal_allowed():
    """The only error that a file may cause is one of ours."""
    with contextlib.suppress(lamport.LamportError), quietly():
        yield


def read_in_every_way(*paths):
    """Gives the checker's report, or None if it refuses the file."""
    report = None
    with refusal_allowed():
        report = lamport.check(*paths)
        assert str(report) and report.model_dump_json()
    try:
        with quietly():
            log = lamport.read(*paths)
    except lamport.LamportError:
        assert not (report and report.ok), "it passes, and cannot be read"
        return report
    names = [str(path) for path in paths]
    with quietly():
        log.messages()
        for event in log.events[:: len(log.events) // 8 + 1]:
            assert log.relation(log.events[0], event) != "after"
            assert len(log.why(event) + log.path(event, log.events[-1])) <= 2 * len(log.events)
        if report:
            show(names)
            page(read_for_a_page(names), report, has_an_anchor=False)
        if log.events:
            why(names[0], log.events[-1].seq, names[1:])
        for form in FORMATS:
            try:
                rendered(log, form)
            except lamport.LamportError as error:
                assert re.search("several (histories|logs)|names no agent", str(error))
    return report


def refusal_to_resume(path, *agents):
    """None if the log was taken up. Nothing of a refused log is lost."""
    before = Path(path).read_bytes()
    try:
        with quietly():
            lamport.attach(*agents, log=path, resume=True).close()
    except lamport.LamportError as error:
        assert Path(path).read_bytes().startswith(before)
        return str(error)
    return None
