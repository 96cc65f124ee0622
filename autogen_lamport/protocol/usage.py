"""What the model calls of a log have used."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .records.base import Record

TOKENS = ("prompt_tokens", "completion_tokens", "total_tokens")


@dataclass(frozen=True)
class Usage:
    """`cost` is None if the price of any call is unknown. `by_agent` has the same for each log name."""

    tokens: int = 0
    cost: float | None = 0.0
    by_agent: Mapping[str, Usage] = field(default_factory=dict)


def is_priced(usage: Record) -> bool:
    """The hosts give 0 for a model whose price they lack."""
    return bool(usage["cost"] or "host_cost" in usage or (usage.get("cached") and not usage["total_tokens"]))


def as_its_host_counted(usage: Record) -> Record:
    tokens = dict(zip(TOKENS, usage.get("host_tokens", ()), strict=False))
    return usage | tokens | {"cost": usage.get("host_cost", usage["cost"])}


def cost_of(usages: Sequence[Record], has_failed: bool = False) -> float | None:
    """Of one model call, or None if that is unknown. One that failed and reports nothing is free."""
    is_known = all(map(is_priced, usages)) and bool(usages or has_failed)
    return float(sum(usage["cost"] for usage in usages)) if is_known else None


class Spending:
    def __init__(self) -> None:
        self.tokens: Counter[str] = Counter()
        self.known_cost: dict[str, float] = {}
        self._unpriced: set[str] = set()
        self._under_way: set[int] = set()

    def asked(self, seq: int) -> None:
        self._under_way.add(seq)

    def ended(self, agent: str, result: Mapping[str, Any]) -> None:
        """Takes the result of any call."""
        if result["of"] not in self._under_way:
            return
        self._under_way.remove(result["of"])
        usages = result.get("usage", ())
        self.tokens[agent] += sum(int(usage["total_tokens"]) for usage in usages)
        self.known_cost[agent] = self.known_cost.get(agent, 0.0) + sum(usage["cost"] for usage in usages)
        if cost_of(usages, "error" in result) is None:
            self._unpriced.add(agent)

    def usage(self) -> Usage:
        by_agent = {
            agent: Usage(self.tokens[agent], None if agent in self._unpriced else round(cost, 12))
            for agent, cost in self.known_cost.items()
        }
        cost = None if self._unpriced else round(float(sum(self.known_cost.values())), 12)
        return Usage(self.tokens.total(), cost, by_agent)
