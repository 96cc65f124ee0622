"""What recording adds to Agent Framework: a group chat of four agents, with 400-byte messages.

The agents are the host's own: on its OpenAI client with a mocked model, and on a client that costs nothing.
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
from support.drivers.agent_framework import new_client
from support.model import mocked_model

import autogen_lamport as lamport

AGENTS, TURNS = 4, 400
TEXTS = (f"message {number} ".ljust(400, "x") for number in itertools.count())
logging.disable(logging.WARNING)  # the host warns of each chat that reaches its last round


class Instant(FunctionInvocationLayer, ChatMiddlewareLayer, BaseChatClient):
    model = "instant"

    async def _inner_get_response(self, **_: Any) -> ChatResponse:
        return ChatResponse(messages=[Message("assistant", [next(TEXTS)])])


def group_chat(turns: int, client: Any) -> Any:
    names = [f"agent_{number}" for number in range(AGENTS)]
    workflow = GroupChatBuilder(
        participants=[Agent(client, name=name) for name in names],
        selection_func=lambda state: names[state.current_round % AGENTS],
        max_rounds=turns,
    ).build()
    workflow.max_iterations = workflow._runner._max_iterations = 10 * turns  # the builder has no such option
    return workflow


def measure(turns: int, client: Any, log: Path | None) -> Sample:
    """Always as many turns, or a short chat would end before the garbage collector had charged it."""
    workflows, sample = [group_chat(turns, client) for _ in range(TURNS // turns)], Sample()

    async def run(workflow: Any) -> None:
        with lamport.attach(workflow, log=log, overwrite=True) if log else contextlib.nullcontext():
            await workflow.run("Go.")

    with sample.cpu():
        while workflows:
            asyncio.run(run(workflows.pop()))
    sample.log_bytes = log.stat().st_size if log else 0
    return sample


def compare(cases: dict[str, tuple[int, Any]], folder: Path) -> dict[str, float]:
    sides = {
        f"{side} {name}": partial(measure, *case, folder / name if side == "ours" else None)
        for name, case in cases.items()
        for side in ("ours", "bare")
    }
    samples, added = interleaved(sides, 11), {}
    for name, (turns, _) in cases.items():
        count = sum(event.kind == "receive" for event in lamport.read(folder / name).events)
        ours, bare = (
            median([one.seconds for one in samples[f"{side} {name}"]]) * 1e6 / (count * TURNS / turns)
            for side in ("ours", "bare")
        )
        added[name] = ours - bare
        row(f"{name}: added CPU vs the host's", f"{ours - bare:.0f} us", f"{bare:.0f} us", ours / bare - 1, 1)
        print(f"{count} deliveries, of {samples[f'ours {name}'][0].log_bytes / count:,.0f} log bytes each")
    return added


def main(folder: Path) -> None:
    with mocked_model() as model:
        model.answer = lambda request: (model.forget(), next(TEXTS))[1]
        compare({"OpenAI client, 50 turns": (50, new_client())}, folder)
    short, long = compare(
        {f"Instant, {turns} turns": (turns, Instant()) for turns in (50, TURNS)}, folder
    ).values()
    row("Added CPU, 400 turns vs 50", f"{long:.0f} us", f"{short:.0f} us", long / short, 1.2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
