"""A store and a log of a released format open for ever. Never edit them."""

import shutil

from hypothesis import given
from support.fuzzing import STORED, forged, fuzzed, refusal_allowed
from support.logs import rechain
from support.memories import Clock, by_topic, everything, texts

import autogen_lamport as lamport
from autogen_lamport.memory import Memory

STORE, RECORDING = STORED / "memory" / "v1.db", STORED / "memory" / "v2-memory.jsonl"


def test_the_store_opens_whole():
    with lamport.attach() as run:
        memory = Memory(run, shutil.copy(STORE, "team.db"), embed=by_topic, now=Clock())
        [friday] = memory.recall("release", by="coder")
        assert (friday.text, friday.status, friday.confidence) == (
            "Deploys are on Friday",
            "needs_review",
            0.5,
        )
        assert memory.remember("Deploys are on Monday", by="lead", key="day").source.run == friday.source.run
        assert (memory[friday].status, len(memory.uses(friday))) == ("superseded", 2)
        assert [(item.text, item.tier) for item in memory.recall("testing", by="a")] == [
            ("Test first", "rule")
        ]
        for by, found in (("a", ["我家的猫叫小白"]), ("b", [])):
            assert texts(Memory(run, "team.db", "acme", now=Clock()).recall("小白 in May", by=by)) == found


def test_the_log_replays_without_a_store():
    with lamport.replay(log=RECORDING) as run:
        assert everything(run, "missing.db")[3].confidence == 0.5
    assert lamport.check(RECORDING, strict=True).ok


@fuzzed(100)
@given(forged(RECORDING))
def test_a_forgery_of_it_crashes_no_replay(log, forgery):
    rechain(log, forgery)
    with refusal_allowed(), lamport.replay(log=log) as run:
        memory = Memory(run, "missing.db")
        items = [
            memory.remember(f"Deploys are on {day}", by="lead", key="day") for day in ("Monday", "Friday")
        ]
        memory.recall("deploy", by="coder")
        memory.history(memory[memory.doubt(items[1], by="coder")])
