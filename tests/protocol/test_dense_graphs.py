"""A value whose parts all point at each other has more paths than could ever be followed."""

import json

from autogen_lamport.protocol.lists import snapshot
from autogen_lamport.protocol.values import decode, encode


def test_it_is_stored_in_bounded_space_and_what_stands_beside_it_is_kept():
    nodes = [{} for _ in range(14)]
    for node in nodes:
        node["near"] = nodes.copy()
    message = {"context": nodes[0], "tool_calls": [{"id": "c1", "function": {"name": "add"}}]}
    stored = encode(snapshot(message))
    assert len(json.dumps(stored)) < 2_000_000
    assert decode(stored)["tool_calls"] == message["tool_calls"]
