"""Timing that survives a noisy machine: all cases in turn, many times over."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass
class Sample:
    seconds: float = 0
    log_bytes: int = 0

    @contextmanager
    def cpu(self) -> Iterator[None]:
        gc.collect()
        started = time.process_time()
        yield
        self.seconds = time.process_time() - started


def interleaved(cases: dict[str, Callable[[], T]], times: int) -> dict[str, list[T]]:
    """The first round only warms up. Each later one starts with another case."""
    names, results = list(cases), {name: [] for name in cases}
    for number in range(times + 1):
        for name in names[number % len(names) :] + names[: number % len(names)]:
            results[name].append(cases[name]())
    return {name: samples[1:] for name, samples in results.items()}


def row(measure: str, ours: str, peer: str, ratio: float, must: float | None = None) -> None:
    verdict = "" if must is None else f"{'holds' if ratio <= must else 'MISSES'} {must:.3g}"
    print(f"{measure:58}{ours:>12}{peer:>12}{ratio:9.3f}  {verdict}", flush=True)
