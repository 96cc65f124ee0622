"""`ls` and `stats` on 10,000 sealed logs of 50 messages, beside plain loops. Each side is a whole process."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

from chats import Chat, quietly
from measuring import interleaved, row

import autogen_lamport as lamport

LOGS = int(os.environ.get("LOGS", 10_000))
EACH = (
    "import json, os, sys\nfor entry in os.scandir(sys.argv[1]):\n with open(entry.path, 'rb') as file:\n  "
)
BOTH_ENDS = (
    EACH + "json.loads(file.readline()); file.seek(-4096, 2); json.loads(file.read().splitlines()[-1])"
)
ALL_LINES = EACH + "for line in file: json.loads(line)"


def timed(*arguments: object) -> tuple[float, float]:
    """Its wall time, and the megabytes of its largest process."""
    began = time.perf_counter()
    # A child's peak would start from this process's own, but for a small one between the two.
    measure = "import resource, subprocess as s, sys; s.run(sys.argv[1:], stdout=s.DEVNULL, check=True); "
    measure += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    done = subprocess.run(
        [sys.executable, "-S", "-c", measure, sys.executable, *map(str, arguments)],
        capture_output=True,
        check=True,
    )
    return time.perf_counter() - began, float(done.stdout)


def main(folder: Path) -> None:
    with quietly(), lamport.attach((chat := Chat(50, "model")).manager, log=folder / "0.jsonl"):
        chat.run()
    assert lamport.ls(folder)[0].messages == 50
    for number in range(1, LOGS):
        shutil.copy(folder / "0.jsonl", folder / f"{number}.jsonl")
    print(f"{LOGS:,} logs of {(folder / '0.jsonl').stat().st_size:,} bytes")
    for name, loop, target, times in (("ls", BOTH_ENDS, 5, 7), ("stats", ALL_LINES, 2, 1)):
        cases = {
            "ours": partial(timed, "-m", "autogen_lamport", name, folder),
            "loop": partial(timed, "-c", loop, folder),
        }
        samples = interleaved(cases, times)
        ours, plain = (median(seconds for seconds, _ in samples[side]) for side in cases)
        row(f"{name}, vs the loop", f"{ours:.2f} s", f"{plain:.2f} s", ours / plain, target)
        print(f"{name}: {max(size for _, size in samples['ours']):.0f} MB in its largest process")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
