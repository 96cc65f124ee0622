import enum
from concurrent.futures import ThreadPoolExecutor

import pytest

import autogen_lamport as lamport
from autogen_lamport.coordination import Workflow

TABLE = {"draft": ["review"], "review": ["draft", "published"]}


class Step(enum.Enum):
    DRAFT = enum.auto()
    DONE = enum.auto()


def test_it_moves_only_along_its_table_and_by_its_movers(run, refused):
    movers = {"published": ["editor", "boss"], ("review", "draft"): "editor"}
    flow = Workflow(run, "note", start="draft", transitions=TABLE, movers=movers)
    with refused("illegal-transition", "goes only to review"):
        flow.move("published", by="editor")
    with refused("illegal-transition", "no such state"):
        flow.move("reveiw", by="writer")
    flow.move("review", by="writer")
    for to in flow.next_states:
        with refused("illegal-transition", "only .*editor may"):
            flow.move(to, by="writer")
    assert (flow.state, flow.done) == ("review", False)
    flow.move("published", by="boss", reason="fine")
    with refused("illegal-transition", "has ended"):
        flow.move("draft", by="boss")
    assert (flow.state, flow.done, run.clock("writer")) == ("published", True, 1)
    assert run.check().ok


def test_enum_states_come_back_as_members(run):
    flow = Workflow(run, "note", start=Step.DRAFT, transitions={Step.DRAFT: Step.DONE})
    flow.move("DONE", by="a")
    assert flow.state is Step.DONE


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"start": "idle"}, 'its start "idle" has no transitions'),
        ({"transitions": {}}, "must map each state"),
        ({"transitions": TABLE | {"orphan": ["draft"]}}, "no moves lead from .* to orphan"),
        ({"transitions": {"draft": [3]}}, "a state must be a text"),
        ({"movers": {"publish": "a"}}, "no transition fits"),
        ({"movers": {("draft", "published"): "a"}}, "no transition fits"),
        ({"movers": {"review": []}}, "lets nobody"),
    ],
)
def test_an_invalid_table_is_refused_when_built(run, options, why):
    with pytest.raises(lamport.LamportError, match=why):
        Workflow(run, "note", **{"start": "draft", "transitions": TABLE} | options)
    assert run.check().records == 1


def test_of_many_threads_one_makes_the_move(run):
    flow = Workflow(run, "note", start="draft", transitions=TABLE)
    with ThreadPoolExecutor(8) as pool:
        tries = [pool.submit(flow.move, "review", by=f"agent {number}") for number in range(40)]
    assert sum(attempt.exception() is None for attempt in tries) == 1


def test_it_draws_itself_with_names_kept_as_text(run):
    flow = Workflow(run, "note", start='a"\n%%', transitions={'a"\n%%': ["end"]}, movers={"end": "<b>"})
    assert flow.mermaid().splitlines()[:6] == [
        "stateDiagram-v2",
        '    state "a#34;#10;#37;#37;" as S0',
        '    state "end" as S1',
        "    [*] --> S0",
        "    S0 --> S1: #60;b#62;",
        "    S1 --> [*]",
    ]
