"""`overlaps`: agents that only repeat each other's work."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import Any

from ..hosts.adapters import adapter_of
from ..hosts.detect import generation_of
from ..protocol.errors import LamportError
from ..protocol.lists import same
from ..run.host import Profile


def overlaps(agents: Iterable[Any]) -> list[tuple[Any, Any]]:
    """The pairs of agents that have the same instructions, description, tools and model."""
    if isinstance(agents, str) or not isinstance(agents, Iterable):
        raise LamportError(f"expected a list of agents, not {type(agents).__name__}")
    pairs = itertools.combinations([(agent, _profile(agent)) for agent in agents], 2)
    return [(one, other) for (one, its), (other, theirs) in pairs if its and same(its, theirs)]


def _profile(agent: Any) -> Profile | None:
    generation = generation_of(agent) if hasattr(agent, "description") else None
    if generation is None:
        raise LamportError(f"expected an AutoGen agent, not {type(agent).__name__}")
    return adapter_of(generation).profile_of(agent)
