"""What recording and replaying cost, beside `runtime_logging`'s file logger and AG2's OpenTelemetry."""

import contextlib
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from chats import AGENTS, Chat, Speakers, deliveries, file_logger, open_telemetry, quietly, texts
from measuring import Sample, interleaved, row
from support.model import mocked_model

import autogen_lamport as lamport

ROUNDS = 400
TIMES = int(os.environ.get("TIMES", 21))
RECORDERS: dict[str, Callable[[Chat, Path], Any]] = {
    "bare": lambda chat, log: contextlib.nullcontext(),
    "ours": lambda chat, log: lamport.attach(chat.manager, log=log),
    "file logger": file_logger,
    "OpenTelemetry": open_telemetry,
}


def measure(
    recorder: Callable[[Chat, Path], Any], speakers: Speakers, rounds: int = ROUNDS, agents: int = AGENTS
) -> Sample:
    """Attaching and closing count too."""
    sample, log = Sample(), Path("measured.jsonl").absolute()
    log.unlink(missing_ok=True)
    with quietly():
        chat = Chat(rounds, speakers, agents)
        with sample.cpu(), recorder(chat, log):
            chat.run()
    sample.log_bytes = log.stat().st_size if log.exists() else 0
    return sample


def compare(
    what: str, speakers: Speakers, cpu_target: float | None, bytes_target: float | None, agents: int = AGENTS
) -> None:
    rounds = ROUNDS * AGENTS // agents
    cases = {
        name: partial(measure, recorder, speakers, rounds, agents) for name, recorder in RECORDERS.items()
    }
    samples, count = interleaved(cases, TIMES), deliveries(rounds, agents)
    cpu = {name: median([one.seconds for one in each]) * 1e6 / count for name, each in samples.items()}
    size = {name: each[0].log_bytes / count for name, each in samples.items()}
    for peer, targets in (("file logger", (cpu_target, bytes_target)), ("OpenTelemetry", (None, None))):
        ours, theirs = cpu["ours"] - cpu["bare"], cpu[peer] - cpu["bare"]
        row(
            f"Added CPU per delivery, {what}, vs {peer}",
            f"{ours:.0f} us",
            f"{theirs:.0f} us",
            ours / theirs,
            targets[0],
        )
        sizes = f"{size['ours']:,.0f} B", f"{size[peer]:,.0f} B"
        row(f"Log bytes per delivery, {what}, vs {peer}", *sizes, size["ours"] / size[peer], targets[1])


def compare_replay(what: str, speakers: Speakers, times: int, target: float | None) -> None:
    with mocked_model() as model:
        said = texts()
        model.answer = lambda request: model.forget() and next(said)
        measure(RECORDERS["ours"], speakers)
        recording = Path("measured.jsonl").replace("recording.jsonl")
        cases = {
            "bare": partial(measure, RECORDERS["bare"], speakers),
            "ours": partial(measure, lambda chat, log: lamport.replay(chat.manager, log=recording), speakers),
        }
        samples = interleaved(cases, times)
    ours, bare = (median([one.seconds for one in samples[name]]) * 1e3 for name in ("ours", "bare"))
    row(f"Replay, vs the chat on {what}", f"{ours:,.0f} ms", f"{bare:,.0f} ms", ours / bare, target)


def main() -> None:
    compare("scripted", "scripted", 0.5, 0.6)
    compare("with a model", "model", 0.2, 1 / 20)
    compare("50 agents", "scripted", None, None, agents=50)
    compare_replay("an instant model client", "model", TIMES, 2.5)
    compare_replay("the OpenAI SDK, mocked", "sdk", 3, None)
    short, long = (
        measure(RECORDERS["ours"], "model", rounds).log_bytes / deliveries(rounds) for rounds in (200, 2000)
    )
    spread = max(long, short) / min(long, short)
    row("Log bytes per delivery, 2,000 rounds vs 200", f"{long:,.0f} B", f"{short:,.0f} B", spread, 1.1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
