"""Tells Agent Framework's sessions and checkpoints. A checkpoint's pickles are counted, and never decoded."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

EXECUTORS = "_executor_state"
_PICKLE = "__pickled__"
# An executor's record of what has been said, which the agents' sessions hold too.
_COPIES = ("full_conversation", "conversation")
_PENDING = ("cache", "pending_agent_requests", "pending_responses_to_agent")


class Pickles(NamedTuple):
    copies: int = 0
    others: int = 0


def is_a_session(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") == "session" and "session_id" in value


def is_an_empty_session(value: Any) -> bool:
    """Not one whose messages were only not understood."""
    return is_a_session(value) and not any(part.get("messages") for _, part in _dicts_in(value))


def is_kept_by_a_server(value: Any) -> bool:
    return is_an_empty_session(value) and bool(value.get("service_session_id"))


def is_a_checkpoint(value: Any) -> bool:
    return isinstance(value, dict) and {"checkpoint_id", "graph_signature_hash"} <= value.keys()


def has_pending_messages(executor: Any) -> bool:
    return isinstance(executor, dict) and any(executor.get(key) for key in _PENDING)


def checkpoints_in(value: Any) -> Iterator[dict[str, Any]]:
    return (part for _, part in _dicts_in(value) if is_a_checkpoint(part))


def pickles_in(checkpoints: list[dict[str, Any]]) -> Pickles:
    states = (checkpoint.get("state") for checkpoint in checkpoints)
    executors = [state.get(EXECUTORS) for state in states if isinstance(state, dict)]
    copies = sum(key in _COPIES and _PICKLE in part for key, part in _dicts_in(executors))
    return Pickles(copies, sum(_PICKLE in part for _, part in _dicts_in(checkpoints)) - copies)


def _dicts_in(value: Any) -> Iterator[tuple[Any, dict[Any, Any]]]:
    """Each with the nearest key above it. A value in memory may be deep, or hold itself."""
    stack: list[tuple[Any, Any]] = [(None, value)]
    seen: set[int] = set()
    while stack:
        key, part = stack.pop()
        if isinstance(part, dict) and _PICKLE in part:
            yield key, part
        elif isinstance(part, (dict, list, tuple)) and id(part) not in seen:
            seen.add(id(part))
            if not isinstance(part, dict):
                stack += ((key, item) for item in part)
            elif "role" not in part:  # what a message holds is only its content
                yield key, part
                stack += part.items()
