"""Tools' changes to their session's state, as they are logged and repeated."""

import copy
import datetime
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from autogen_lamport.run.state_changes import StateChanges

KEYS = st.sampled_from("abc")
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | KEYS,
    lambda parts: st.lists(parts, max_size=3) | st.dictionaries(KEYS, parts),
    max_leaves=8,
)
STATES = st.dictionaries(KEYS, VALUES)
DAY = datetime.date(2020, 1, 1)


def watching(state):
    changes = StateChanges()
    changes.state = state
    return changes


def run_together(changes, *tools, has_middleware=False):
    """All begin, and then they finish in this order."""
    with changes.batch(len(tools)):
        for tool in tools:
            changes.watch(tool)
        return [(tool(changes.state), changes.effects(tool, has_middleware))[1] for tool in tools]


def repeated(changes, *effects):
    with changes.batch(len(effects)):
        for one in effects:
            changes.repeat(one)
    return changes.state


def becomes(new):
    return lambda state: state.clear() or state.update(copy.deepcopy(new))


@given(STATES, st.lists(STATES, min_size=1, max_size=4), st.randoms())
def test_parallel_results_in_any_order_give_the_last_state(before, later, random):
    effects = run_together(watching(copy.deepcopy(before)), *map(becomes, later))
    random.shuffle(effects)
    state = repeated(watching(before), *effects)
    assert repr(sorted(state.items())) == repr(sorted(later[-1].items()))


def test_only_what_has_changed_is_logged():
    state = {"todo": {"token": "secret", "items": ["old"]}}
    (effects,) = run_together(watching(state), lambda state: state["todo"]["items"].append("new"))
    assert effects["state"]["changes"] == [{"at": ["todo", "items", 1], "to": "new"}]


@pytest.mark.parametrize("cart", [0, [], None, [DAY]])
def test_none_is_repeated_if_one_has_no_place(cart):
    (effects,) = run_together(watching({"total": 1, "cart": [1]}), becomes({"total": 3, "cart": [1, 2]}))
    with pytest.warns(RuntimeWarning, match="no such place"):
        assert repeated(watching({"total": 0, "cart": cart}), effects) == {"total": 0, "cart": cart}


def test_a_result_that_is_left_out_does_not_hold_back_the_others():
    _, second = run_together(watching({}), lambda state: state.update(a=1), lambda state: state.update(b=2))
    assert repeated(watching({}), second) == {"b": 2}


def test_a_value_that_the_program_holds_elsewhere_is_not_edited():
    defaults = {"language": "en"}
    (effects,) = run_together(watching({"settings": defaults}), becomes({"settings": {"language": "de"}}))
    assert repeated(watching({"settings": defaults}), effects) == {"settings": {"language": "de"}}
    assert defaults == {"language": "en"}


def test_a_value_that_was_edited_in_place_stays_the_same_object():
    (effects,) = run_together(watching({"notes": {}}), lambda state: state["notes"].update(a=1))
    held = {}
    assert repeated(watching({"notes": held}), effects)["notes"] is held
    assert held == {"a": 1}


def test_an_earlier_change_does_not_undo_a_later_one():
    live = watching({})
    first, second = (run_together(live, becomes({"spent": spent}))[0] for spent in (5, 12))
    repeated(changes := watching({}), second)
    with pytest.warns(RuntimeWarning, match="changed the order"):
        assert repeated(changes, first) == {"spent": 12}


def test_what_a_tool_has_really_written_stays():
    (effects,) = run_together(watching({"cart": []}), lambda state: state["cart"].append("book"))
    run_together(changes := watching({"cart": []}), lambda state: state["cart"].append("lamp"))
    with pytest.warns(RuntimeWarning, match="another tool has written"):
        assert repeated(changes, effects) == {"cart": ["lamp"]}


def test_a_running_tool_is_not_credited_with_what_was_repeated():
    (effects,) = run_together(watching({"old": 1}), becomes({"new": 1}))
    (changes := watching({"old": 1})).watch("slow")
    changes.repeat(effects)
    assert (changes.state, changes.effects("slow", False)) == ({"new": 1}, {})


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ({"a": [DAY, "b"]}, {"a": ["a"]}, {"a": ["a"]}),
        ({"a": DAY}, {}, {}),
        ({"a": ["old"]}, {"a": [(1, 2), "x"]}, {"a": ["old"]}),
    ],
)
def test_a_key_is_repeated_whole_or_not_at_all(before, after, expected):
    effects = run_together(watching(copy.deepcopy(before)), becomes(after))
    assert repeated(watching(before), *effects) == expected


def test_cycles_are_not_followed():
    people = [{"number": number} for number in range(30)]
    for person in people:
        person["knows"] = people.copy()
    assert run_together(watching({"people": people}), lambda _: people[0].update(seen=True)) == [{}]


def test_a_parallel_tool_may_write_meanwhile():
    state = {"cache": {str(number): [number] for number in range(5000)}}
    writer = threading.Thread(target=lambda: [state["cache"].update({f"n{n}": n}) for n in range(50_000)])
    (changes := watching(state)).watch("writer")
    again, effects = copy.deepcopy(state), []
    writer.start()
    while writer.is_alive():
        changes.watch("reader")
        effects.append(changes.effects("reader", False))
    assert repeated(watching(again), *effects, changes.effects("writer", False)) == state
