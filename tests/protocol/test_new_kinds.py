"""A new kind of record is one class. It runs in a process of its own, since the class would stay."""

from support.logs import python

PROGRAM = """
import autogen_lamport as lamport
from autogen_lamport.cli import main
from autogen_lamport.protocol.records.base import Tick

class Remembered(Tick, tag="remembered"):
    fact: str
    weight: int

def remember(run, fact="Ann is 41", weight=1):
    with run, run._journal as journal, journal.lock:
        journal.append(journal.draft_tick("remembered", "a", None, {"fact": fact, "weight": weight}))

remember(lamport.attach(log="run.jsonl"))
assert lamport.check("run.jsonl", strict=True).notes == []
remember(lamport.replay(log="run.jsonl"))
for change in ({"fact": "Ann is 42"}, {"weight": 2}):
    try:
        remember(lamport.replay(log="run.jsonl"), **change)
    except lamport.ReplayDivergence:
        print("diverged")

remember(lamport.attach(log="redacted.jsonl", redact=lambda text: text.replace("41", "xx")))
print(lamport.read("redacted.jsonl").events[0].details["fact"])
remember(lamport.attach(log="erased.jsonl"))
lamport.erase("erased.jsonl", "Ann")
print(lamport.read("erased.jsonl").events[0].details["fact"], lamport.check("erased.jsonl").ok)

import sys
sys.argv = ["autogen-lamport", "show", "run.jsonl"]
main()
"""


def test_its_fields_are_compared_redacted_erasable_and_shown():
    done = python("-c", PROGRAM)
    assert done.stdout.splitlines()[:4] == ["diverged", "diverged", "Ann is xx", "[erased] True"], done.stderr
    assert "fact=Ann is 41" in done.stdout
    assert "weight=1" in done.stdout
