"""What only the garbage collector can free costs a busy server a third more CPU."""

import gc
import weakref

import pytest
from support.any_host import Team, with_tool_calls

import autogen_lamport as lamport
from autogen_lamport.run.place import Turn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True)
def _no_collector(model):
    model.answer = with_tool_calls
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def turns():
    return [each for each in gc.get_objects() if issubclass(type(each), Turn)]


def test_a_turn_is_freed_when_it_is_over(log):
    with lamport.attach((team := Team()).root, log=log):
        team.talk("Add 1 and 2.")
        at_first = len(turns())
        for _ in range(3):
            team.talk("And again.")
        assert len(turns()) <= at_first


@pytest.mark.parametrize("options", [{}, {"approve": ["refund"], "limits": lamport.Limits(tokens=10**6)}])
def test_a_closed_run_is_freed_with_the_last_reference_to_it(log, options):
    team = Team()
    for task in ("Add 1 and 2.", "And again."):
        with lamport.attach(team.root, log=log, resume=True, **options) as run:
            team.talk(task)
        parts = [weakref.ref(part) for part in (run, run._recorder, run._journal, run._journal.rules)]
        del run
        assert [part() for part in parts] == [None] * 4
