"""What `check` costs: its time beside the least that could verify a chain, its memory, and its start."""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from chats import Chat, deliveries, quietly
from measuring import Sample, interleaved, row

import autogen_lamport as lamport

COMMAND = Path(sys.executable).with_name("autogen-lamport")


def record(log: str, chats: int, rounds: int) -> int:
    with quietly(), lamport.attach(log=log) as run:
        chat = Chat(rounds, "scripted")
        run.note(chat.manager, "begin")
        for _ in range(chats):
            chat.run()
    return int(run.checkpoint.partition(":")[0])


def bare_loop(log: str) -> None:
    digest = b""
    with Path(log).open("rb") as file:
        for line in file:
            json.loads(line)
            digest = hashlib.sha256(digest + line).digest()


def check(log: str) -> None:
    if not lamport.check(log, strict=True).ok:
        raise RuntimeError(f"{log} does not pass")


def cpu_of(work: Callable[[], None]) -> float:
    with (sample := Sample()).cpu():
        work()
    return sample.seconds


def wall_time_of(*command: object) -> float:
    """With cached bytecode for both sides: pip compiles the peers, but not an editable install."""
    caching = {
        **os.environ,
        "PYTHONDONTWRITEBYTECODE": "",
        "PYTHONPYCACHEPREFIX": str(Path.cwd() / "bytecode"),
    }
    started = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, capture_output=True, env=caching)
    return time.perf_counter() - started


def least_cpu_per_delivery() -> float:
    Path("own.jsonl").unlink(missing_ok=True)
    record("own.jsonl", 2, 400)
    return min(cpu_of(lambda: check("own.jsonl")) for _ in range(9)) * 1e6 / deliveries(2 * 400)


def compare_with(earlier: str) -> None:
    """`earlier` is a PYTHONPATH with another release, which checks its own log of the same chat."""

    def in_a_process(*path: str) -> float:
        environment = os.environ | {"PYTHONPATH": os.pathsep.join([*path, str(Path(__file__).parent)])}
        program = "import checking; print(checking.least_cpu_per_delivery())"
        return float(subprocess.check_output([sys.executable, "-c", program], env=environment))

    times = interleaved({"ours": in_a_process, "theirs": lambda: in_a_process(earlier)}, 5)
    ours, theirs = (median(times[name]) for name in ("ours", "theirs"))
    row("check per delivery, vs the other release", f"{ours:.1f} us", f"{theirs:.1f} us", ours / theirs, 0.7)


def main() -> None:
    records = record("medium.jsonl", 5, 400)
    times = interleaved(
        {
            "ours": lambda: cpu_of(lambda: check("medium.jsonl")),
            "bare": lambda: cpu_of(lambda: bare_loop("medium.jsonl")),
        },
        21,
    )
    ours, bare = (median(times[name]) * 1e6 / deliveries(5 * 400) for name in ("ours", "bare"))
    row("check per delivery, vs json.loads and SHA-256", f"{ours:.1f} us", f"{bare:.1f} us", ours / bare)
    if earlier := os.environ.get("AGAINST"):
        compare_with(earlier)

    record("small.jsonl", 1, 10)
    imports = (sys.executable, "-c", "import pydantic, typer, rich")
    times = interleaved(
        {
            "ours": lambda: wall_time_of(COMMAND, "check", "small.jsonl"),
            "bare": lambda: wall_time_of(*imports),
        },
        21,
    )
    ours, bare = (median(times[name]) * 1e3 for name in ("ours", "bare"))
    row("The command on a small log, vs three imports", f"{ours:.0f} ms", f"{bare:.0f} ms", ours / bare, 2)

    if os.environ.get("QUICK"):
        return
    many = record("large.jsonl", 5 * 10**6 // records + 1, 400)
    peak = peak_megabytes(COMMAND, "check", "large.jsonl")
    row(f"Peak memory of check, {many:,} records, vs the limit", f"{peak:.0f} MB", "200 MB", peak / 200, 1)


def peak_megabytes(*command: object) -> float:
    """Through a small parent, since a child's peak includes what its parent had when it forked."""
    parent = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    peak = int(subprocess.check_output([sys.executable, "-c", parent, *map(str, command)]))
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
