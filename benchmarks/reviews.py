"""How long eight reviewers take beside one, with a model on loopback that takes 200 ms."""

import asyncio
import tempfile
import time
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from typing import Any

from measuring import interleaved, row
from support.any_host import expert, new_client
from support.model import served_model
from support.patterns import critique

import autogen_lamport as lamport
from autogen_lamport.patterns import a_review, review

HOST = "ConversableAgent" if find_spec("autogen") else "AgentChat"


def main(log: Path, base_url: str) -> None:
    loop = asyncio.new_event_loop()
    forms = {
        "sync": review,
        "async": lambda *args, **given: loop.run_until_complete(a_review(*args, **given)),
    }

    def measure(call: Any, reviewers: list[Any]) -> float:
        with lamport.attach(log=log, overwrite=True) as run:
            started = time.perf_counter()
            assert call(run, "print(1)", author="coder", reviewers=reviewers).approved
            return time.perf_counter() - started

    for form, call in forms.items():
        team = [expert(f"reviewer_{number}", client=new_client(base_url)) for number in range(8)]
        seconds = interleaved({str(size): partial(measure, call, team[:size]) for size in (8, 1)}, 11)
        eight, one = median(seconds["8"]), median(seconds["1"])
        title = f"eight reviewers beside one, {form}, {HOST}"
        row(title, f"{eight * 1e3:.0f} ms", f"{one * 1e3:.0f} ms", eight / one, 1.5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, served_model() as model:
        model.answer = lambda request: time.sleep(0.2) or critique(1)
        main(Path(folder) / "run.jsonl", model.base_url)
