"""What Mermaid and ShiViz can take."""

import itertools
import json
import re
import warnings

import pytest
from support.logs import command, sample_log

import autogen_lamport as lamport

INHERITED = ["constructor", "hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable", "toLocaleString"]
INHERITED += ["toString", "valueOf", "__proto__", "__defineGetter__", "__defineSetter__"]
INHERITED += ["__lookupGetter__", "__lookupSetter__"]


def chat(log, texts, names=("ann", "bob")):
    with lamport.attach(log=log) as run:
        for text, (sender, recipient) in zip(texts, itertools.pairwise(itertools.cycle(names)), strict=False):
            run.receive(recipient, run.send(sender, recipient, text), text)


def exported(log, form, **options):
    return lamport.export(log, "out", form, overwrite=True, **options).read_text("utf-8")


def arrows(diagram):
    return re.findall(r"^    P\d+->>P\d+: .*", diagram, re.MULTILINE)


@pytest.mark.parametrize(
    ("letter", "count", "names"),
    [("x", 1200, "ab"), ("𠀀", 400, "ab"), ("?", 500, [f"{n}-" * 30 for n in range(300)])],
    ids=["plain", "two units to a letter", "many long names"],
)
def test_a_diagram_past_mermaids_limit_warns_and_its_parts_fit(log, letter, count, names):
    chat(log, (f"{n} {letter * 70}" for n in range(count)), names)
    with pytest.warns(UserWarning, match="maxTextSize") as caught:
        whole = exported(log, "mermaid")
    last = int(re.search(r"part=1 to part=(\d+)", str(caught[0].message))[1])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        parts = [exported(log, "mermaid", part=number) for number in range(1, last + 1)]
    assert [arrow for part in parts for arrow in arrows(part)] == arrows(whole) != []
    for part in parts:
        assert part.startswith("sequenceDiagram\n") and len(part.encode("utf-16-le")) <= 2 * 50_000
        assert set(re.findall(r"\bP\d+", part)) == set(re.findall(r"participant (P\d+)", part))


def test_no_name_is_too_long_for_a_part(log):
    with lamport.attach(log=log) as run:
        run.note("-" * 60_000, "note")
    assert len(exported(log, "mermaid", part=1)) < 50_000


def test_the_command_names_its_own_option(log):
    chat(log, (f"{n} {'x' * 70}" for n in range(600)))
    done = command("export", log, "-f", "mermaid")
    assert (done.returncode, len(arrows(done.stdout))) == (0, 600)
    assert "--part 1 to --part 2" in done.stderr
    done = command("export", log, "-f", "mermaid", "--part", 2)
    assert (done.returncode, done.stderr) == (0, "")
    assert 0 < len(arrows(done.stdout)) < 600


@pytest.mark.parametrize(("form", "part"), [("mermaid", 0), ("mermaid", 2), ("mermaid", "1"), ("csv", 1)])
def test_a_part_that_is_not_there_is_refused(log, form, part):
    sample_log(log)
    with pytest.raises(lamport.LamportError, match="part"):
        exported(log, form, part=part)


def test_any_name_is_a_host_of_its_own_in_shiviz(log):
    odd = ["a b", "a\tb", "a\u2028b", "a\ufeffb", 'a"b', "a{b}", "a\\b", "  proto  x", "__proto_ ", "完成"]
    plain = ["a_b", "a_b_1", "constructor_1"]
    names = [*INHERITED, *odd, *plain]
    chat(log, ['x\nghost {"ghost":1}\ny\u2028z {"z":1}\u2029'] * len(names), names)
    _, delimiter, *lines = exported(log, "shiviz").splitlines()
    assert (delimiter, len(lines)) == ("", 4 * len(names))
    assert not re.search("[{}]", "".join(lines[1::2]))
    counts = {}
    for line in lines[::2]:
        host, clock = re.fullmatch(r"([^\s\ufeff]+) (\{.*\})", line).groups()
        counts[host] = counts.get(host, 0) + 1
        assert json.loads(clock)[host] == counts[host]
    assert len(counts) == len(names) and not counts.keys() & set(INHERITED)
    assert list(counts)[-3:] == plain
