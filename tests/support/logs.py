"""Reading, forging and judging logs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import autogen_lamport as lamport
from autogen_lamport.log.chain import GENESIS, link
from autogen_lamport.log.lines import numbered
from autogen_lamport.log.scan import Scan
from autogen_lamport.log.v2 import lines_of

from .messages import calls, results

ROOT = Path(__file__).parents[2]


def published_history(name):
    path = ROOT.parent / "shared" / "histories" / name
    if not path.exists():
        pytest.skip("the folder of published histories is not beside this checkout")
    return path.read_text()


def sample_log(path, **options):
    with lamport.attach(log=path, **options) as run:
        run.note("planner", "prepare", {"step": 1})
        for sender, recipient, content in [
            ("planner", "executor", calls("call_1")),
            ("executor", "planner", results("call_1")),
            ("planner", "user", "The sum is 3. 完成"),
        ]:
            run.receive(recipient, run.send(sender, recipient, content), content)
    return run


def lines(path):
    return [json.loads(line) for line in Path(path).read_bytes().splitlines()]


def records(path):
    """Each with its new bodies, and with broadcasts expanded."""
    return list(Scan(str(path), numbered(Path(path).read_bytes().splitlines(keepends=True))))


def line_of(path, seq):
    return max(number for number, line in enumerate(lines(path), 1) if line.get("seq", seq + 1) <= seq)


def rechain(path, forged):
    """Writes records under a valid chain, as anybody can, in the format that the header names."""
    head, written = GENESIS, []
    for seq, record in enumerate(forged, 1):
        record = {key: value for key, value in (record | {"seq": seq}).items() if key != "hash"}
        bodies = record.get("bodies", {})
        fits_format_2 = type(bodies) is dict and all(type(body) is dict for body in bodies.values())
        is_format_2 = forged[0].get("version") != 1 and fits_format_2
        line, head = lines_of(record, head) if is_format_2 else link(record, head, b"\n")
        written.append(line)
    Path(path).write_bytes(b"".join(written))


def events(path, *kinds):
    return [event for event in lamport.read(path).events if event.kind in kinds]


def codes(report_or_run):
    return [found.code for found in report_or_run.findings]


def assert_clean(run, *owners, warnings=()):
    """The guard and the checker agree that all is well, and the log knows these agents' histories."""
    run.close()
    report = lamport.check(run.path) if run.path else run.check()
    assert codes(report) == codes(run) == list(warnings), str(report)
    assert report.ok
    for owner in owners:
        log = lamport.read(run.path)
        for peer, history in owner.chat_messages.items():
            assert log.history(owner, peer) == history, (owner.name, peer.name)


def python(*arguments, seconds=120, **environment):
    """It imports this checkout's package, whichever is installed."""
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), environment.get("PYTHONPATH")]))
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=seconds,
        stdin=subprocess.DEVNULL,
        env=os.environ | environment,
    )


def command(*arguments, **environment):
    return python("-m", "autogen_lamport", *arguments, **environment)


def published_path(name):
    published_history(name)
    return ROOT.parent / "shared" / "histories" / name
