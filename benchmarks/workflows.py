"""What recording adds to Agent Framework: a group chat of four agents, with 400-byte messages.

The agents are the host's own, on a client that answers at once and so costs next to nothing.
"""

import asyncio
import contextlib
import itertools
import logging
import tempfile
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from agent_framework import (
    Agent,
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    FunctionInvocationLayer,
    Message,
)
from agent_framework.orchestrations import GroupChatBuilder
from measuring import Sample, interleaved, row

import autogen_lamport as lamport

AGENTS, TURNS = 4, (50, 400)
logging.disable(logging.WARNING)  # the host warns of each chat that reaches its last round


class Instant(FunctionInvocationLayer, ChatMiddlewareLayer, BaseChatClient):
    model, numbers = "instant", itertools.count()

    async def _inner_get_response(self, **_: Any) -> ChatResponse:
        return ChatResponse(messages=[Message("assistant", [f"{next(self.numbers)} ".ljust(400, "x")])])


def measure(turns: int, log: Path | None) -> Sample:
    names, sample = [f"agent_{number}" for number in range(AGENTS)], Sample()
    workflow = GroupChatBuilder(
        participants=[Agent(Instant(), name=name) for name in names],
        selection_func=lambda state: names[state.current_round % AGENTS],
        max_rounds=turns,
    ).build()
    workflow.max_iterations = workflow._runner._max_iterations = 10 * turns  # the builder has no such option

    async def run() -> None:
        await workflow.run("Go.")

    with sample.cpu(), lamport.attach(workflow, log=log, overwrite=True) if log else contextlib.nullcontext():
        asyncio.run(run())
    sample.log_bytes = log.stat().st_size if log else 0
    return sample


def main(folder: Path) -> None:
    cases = {f"ours {turns}": partial(measure, turns, folder / f"{turns}.jsonl") for turns in TURNS}
    cases |= {f"bare {turns}": partial(measure, turns, None) for turns in TURNS}
    samples, added = interleaved(cases, 7), []
    for turns in TURNS:
        count = sum(event.kind == "receive" for event in lamport.read(folder / f"{turns}.jsonl").events)
        ours, bare = (
            median([one.seconds for one in samples[f"{side} {turns}"]]) * 1e6 / count
            for side in ("ours", "bare")
        )
        added.append(ours - bare)
        what = f"Agent Framework, {turns} turns: added CPU vs the host's"
        row(what, f"{ours - bare:.0f} us", f"{bare:.0f} us", (ours - bare) / bare, 1)
        print(f"{count} deliveries, of {samples[f'ours {turns}'][0].log_bytes / count:,.0f} log bytes each")
    what = "Agent Framework, added CPU, 400 turns vs 50"
    row(what, f"{added[1]:.0f} us", f"{added[0]:.0f} us", added[1] / added[0], 1.2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
