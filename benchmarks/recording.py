"""What recording and replaying cost, beside `runtime_logging`'s file logger and AG2's OpenTelemetry."""

import contextlib
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from chats import Chat, deliveries, file_logger, open_telemetry, quietly
from measuring import Sample, interleaved, row, typical

import autogen_lamport as lamport

ROUNDS = 400
TIMES = int(os.environ.get("TIMES", 21))
RECORDERS: dict[str, Callable[[Chat, Path], Any]] = {
    "bare": lambda chat, log: contextlib.nullcontext(),
    "ours": lambda chat, log: lamport.attach(chat.manager, log=log),
    "file logger": file_logger,
    "OpenTelemetry": open_telemetry,
}


def measure(recorder: Callable[[Chat, Path], Any], with_model: bool, rounds: int = ROUNDS) -> Sample:
    """Attaching and closing count too."""
    sample, log = Sample(), Path("measured.jsonl").absolute()
    log.unlink(missing_ok=True)
    with quietly():
        chat = Chat(rounds, with_model)
        with sample.cpu(), recorder(chat, log):
            chat.run()
    sample.log_bytes = log.stat().st_size if log.exists() else 0
    return sample


def compare(what: str, with_model: bool, cpu_target: float, bytes_target: float) -> None:
    cases = {name: partial(measure, recorder, with_model) for name, recorder in RECORDERS.items()}
    if with_model:
        measure(RECORDERS["ours"], with_model)
        recording = Path("measured.jsonl").rename("recording.jsonl")
        cases["replay"] = partial(
            measure, lambda chat, log: lamport.replay(chat.manager, log=recording), with_model
        )
    samples, count = interleaved(cases, TIMES), deliveries(ROUNDS)
    cpu = {name: typical([one.seconds for one in each]) * 1e6 / count for name, each in samples.items()}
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
    for peer, target in (("bare", 1.5), ("ours", None)) if with_model else ():
        times = f"{cpu['replay']:.0f} us", f"{cpu[peer]:.0f} us"
        label = "the bare chat" if peer == "bare" else "the recorded chat"
        row(f"Replay per delivery, vs {label}", *times, cpu["replay"] / cpu[peer], target)


def main() -> None:
    compare("scripted", False, 0.5, 1)
    compare("with a model", True, 0.25, 1 / 20)
    short, long = (
        measure(RECORDERS["ours"], True, rounds).log_bytes / deliveries(rounds) for rounds in (200, 2000)
    )
    row("Log bytes per delivery, 2,000 rounds vs 200", f"{long:,.0f} B", f"{short:,.0f} B", long / short, 1.1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
