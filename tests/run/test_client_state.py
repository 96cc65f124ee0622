"""What a served or resumed call puts back into a model client."""

from types import SimpleNamespace

from autogen_lamport.run import client_state


def test_a_shared_clients_counter_of_call_ids_never_goes_back():
    fresh, shared = SimpleNamespace(_tool_id=0), SimpleNamespace(_tool_id=7)
    client_state.apply([fresh, shared], {"0/_tool_id": 3, "1/_tool_id": 3})
    assert (fresh._tool_id, shared._tool_id) == (3, 7)
