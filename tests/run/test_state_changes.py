"""A tool's changes to its session's state, as they are logged and repeated."""

import copy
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


def effects_of(state, change):
    (changes := StateChanges(state)).watch()
    change(state)
    return changes.effects()


@given(st.dictionaries(KEYS, VALUES), st.dictionaries(KEYS, VALUES))
def test_repeating_them_gives_the_same_state(before, after):
    effects = effects_of(copy.deepcopy(before), lambda state: state.clear() or state.update(after))
    StateChanges(before).repeat(effects)
    assert before == after


def test_only_what_has_changed_is_logged():
    state = {"todo": {"token": "secret", "items": ["old"]}}
    effects = effects_of(state, lambda state: state["todo"]["items"].append("new"))
    assert effects == {"state": [{"at": ["todo", "items", 1], "to": "new"}]}
    with pytest.warns(RuntimeWarning, match="no such place"):
        StateChanges({"todo": 0}).repeat(effects)


def test_parallel_tools_that_fill_one_new_list_may_be_repeated_in_any_order():
    fast = effects_of({}, lambda state: state.update(cart=["fast"]))
    slow = effects_of({}, lambda state: state.update(cart=["fast", "slow"]))
    changes = StateChanges(state := {})
    for effects in (slow, fast):
        changes.repeat(effects)
    assert state == {"cart": ["fast", "slow"]}


def test_a_parallel_tool_may_write_meanwhile():
    state = {"cache": {str(number): [number] for number in range(5000)}}
    writer = threading.Thread(target=lambda: [state["cache"].update({f"n{n}": n}) for n in range(200_000)])
    (changes := StateChanges(state)).watch()
    writer.start()
    while writer.is_alive():
        changes.effects()
    assert len(changes.effects()["state"]) == 200_000
