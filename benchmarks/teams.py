"""What recording adds to an AgentChat team: four scripted agents in a round robin, with 400-byte messages."""

import asyncio
import contextlib
import itertools
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from autogen_agentchat.agents import BaseChatAgent
from autogen_agentchat.base import Response
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.teams import RoundRobinGroupChat
from measuring import Sample, interleaved, row

import autogen_lamport as lamport

AGENTS = 4


class Scripted(BaseChatAgent):
    produced_message_types = (TextMessage,)

    def __init__(self, name: str, said: Iterator[str]) -> None:
        super().__init__(name, "A scripted agent.")
        self._said = said

    async def on_messages(self, messages: Sequence[Any], cancellation_token: Any) -> Response:
        return Response(chat_message=TextMessage(content=next(self._said), source=self.name))

    async def on_reset(self, cancellation_token: Any) -> None:
        """It keeps nothing."""


def measure(turns: int, log: Path | None) -> Sample:
    said = (f"message {number} ".ljust(400, "x") for number in itertools.count())
    team, sample = (
        RoundRobinGroupChat([Scripted(f"agent_{n}", said) for n in range(AGENTS)], max_turns=turns),
        Sample(),
    )
    with sample.cpu(), lamport.attach(team, log=log, overwrite=True) if log else contextlib.nullcontext():
        asyncio.run(team.run(task=next(said)))
    sample.log_bytes = log.stat().st_size if log else 0
    return sample


def main(log: Path) -> None:
    sides = {"ours": log, "bare": None}
    cases = {
        f"{side} {turns}": partial(measure, turns, to) for side, to in sides.items() for turns in (50, 400)
    }
    samples, added = interleaved(cases, 11), {}
    for turns, target in ((50, None), (400, 1)):
        count = turns * (AGENTS - 1)
        ours, bare = (
            median([one.seconds for one in samples[f"{side} {turns}"]]) * 1e6 / count for side in sides
        )
        added[turns] = ours - bare
        what = f"AgentChat, {turns} turns: added CPU per delivery, vs the host's"
        row(what, f"{ours - bare:.0f} us", f"{bare:.0f} us", (ours - bare) / bare, target)
        size = samples[f"ours {turns}"][0].log_bytes
        print(f"AgentChat, {turns} turns: {size / count:,.0f} log bytes per delivery")
    what = "AgentChat, added CPU per delivery, 400 turns vs 50"
    row(what, f"{added[400]:.0f} us", f"{added[50]:.0f} us", added[400] / added[50], 1.2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder) / "team.jsonl")
