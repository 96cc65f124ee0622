"""What a call leaves in a model client, and later requests depend on. A served call must leave the same.

Only these attributes are ever logged or set, so that a log cannot point a client elsewhere.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from ..protocol.lists import same
from ..protocol.records.base import Record

_OF_THE_HOSTS = frozenset(
    {
        "_round_robin_index",
        "_tool_id",
        "tool_call_function_map",
        "tool_call_thought_signatures",
        *("image_costs", "_image_costs", "_token_costs", "_total_prompt_tokens", "_total_completion_tokens"),
    }
)
# Older logs have it. A shared client's may be another conversation's, so a call now sets it from its own.
_NO_LONGER_LOGGED = "_last_used_tools"
# By which a server knows a conversation, as in `previous_response_id`.
_CONVERSATION_IDS = ("response_id", "conversation_id", "thread_id", "session_id")


@lru_cache(maxsize=1024)
def _is_state(name: str) -> bool:
    return name in _OF_THE_HOSTS or name.endswith(_CONVERSATION_IDS)


def state_of(clients: Sequence[Any]) -> Record:
    """By `INDEX/ATTRIBUTE` or, for an entry of a dict, `INDEX/ATTRIBUTE/KEY`."""
    state: Record = {}
    for index, client in enumerate(clients):
        for name, value in list(getattr(client, "__dict__", {}).items()):
            if not _is_state(name):
                continue
            if isinstance(value, dict):
                state |= {f"{index}/{name}/{key}": part for key, part in value.items()}
            elif name in _OF_THE_HOSTS or value is None or isinstance(value, (str, int)):
                state[f"{index}/{name}"] = value
    return state


def changes(before: Record, after: Record) -> Record:
    return {key: value for key, value in after.items() if key not in before or not same(before[key], value)}


def apply(clients: Sequence[Any], changed: Record) -> None:
    for path, value in changed.items():
        index, name, *key = path.split("/", 2)
        attributes = getattr(clients[int(index)], "__dict__", {}) if int(index) < len(clients) else {}
        if not (_is_state(name) or name == _NO_LONGER_LOGGED):
            raise ValueError(f"{name} is no state of a client")
        if key:
            attributes.setdefault(name, {})[key[0]] = value
        elif name == "_tool_id" and isinstance(value, int):  # other conversations may have counted on
            attributes[name] = max(value, attributes.get(name, 0))
        else:
            attributes[name] = value
