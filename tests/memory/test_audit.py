from pathlib import Path

import pytest
from support.logs import assert_clean, codes, command, events, python, rechain, records
from support.memories import by_topic, contents, everything, texts

import autogen_lamport as lamport
from autogen_lamport.memory import Memory


def test_a_recall_has_the_write_in_its_past(memory, log):
    item, other = memory.remember("cats purr", by="a"), memory.remember("dogs bark", by="b")
    memory.recall("cats", by="c")
    read, [recall] = lamport.read(log), events(log, "recall")
    assert [read.relation(each.source.event, recall) for each in (item, other)] == ["before", "concurrent"]


def test_a_replay_neither_needs_nor_changes_the_store(store, log):
    with lamport.attach(log=log) as run:
        live = everything(run, store, embed=by_topic)
    before = contents(store)
    for recording, elsewhere in (
        (log, store),
        (log, "missing.db"),
        ("1.jsonl", "postgresql://127.0.0.1:9/none"),
    ):
        out = "1.jsonl" if recording == log else None
        with lamport.replay(log=recording, out=out, overwrite=bool(out)) as again:
            assert everything(again, elsewhere, embed=lambda given: 1 / 0, now=lambda: 0) == live
        assert_clean(again)
    assert contents(store) == before and not Path("missing.db").exists()


def test_another_query_or_write_diverges(store, log):
    with lamport.attach(log=log) as run:
        Memory(run, store).recall("cats", by="a")
    for act in (lambda memory: memory.recall("dogs", by="a"), lambda memory: memory.remember("cats", by="a")):
        with pytest.raises(lamport.ReplayDivergence), lamport.replay(log=log) as run:
            act(Memory(run, store))
    assert b"cats" not in contents(store)


def test_a_look_at_an_item_changes_no_replay(store, log):
    with lamport.attach(log=log) as run:
        item = (memory := Memory(run, store)).remember("cats", by="a")
        assert memory[item] == item
    with lamport.replay(log=log) as run:
        assert (memory := Memory(run, store)).uses(memory.remember("cats", by="a")) == []


def test_a_fork_goes_on_with_the_store_and_with_its_recordings_notes(store, log):
    def program(run, query):
        (memory := Memory(run, store)).remember("cats purr", by="a", kind="working")
        return texts(memory.recall(query, by="a"))

    with lamport.attach(log=log) as run:
        assert program(run, "dogs") == []
    with lamport.replay(log=log, live_after=events(log, "memory_write")[0].seq) as run:
        assert program(run, "cats") == ["cats purr"]


def test_memory_works_after_a_stop(store, log):
    with lamport.attach(log=log) as run:
        run.stop("enough")
        everything(run, store)
    assert_clean(run)


def test_a_resumed_program_repeats_no_write_wherever_the_log_was_cut(store, log):
    def state(seen):
        with lamport.attach() as run:
            memory = Memory(run, store)
            return [
                (memory[item], [one.action for one in memory.history(item)]) for item in (seen[1], seen[8])
            ]

    with lamport.attach(log=log) as run:
        whole = state(everything(run, store))
    lines = log.read_bytes().splitlines(keepends=True)
    for cut in [*range(1, len(lines), 7), -1]:
        log.write_bytes(b"".join(lines[:cut]))
        with lamport.attach(log=log, resume=True) as run:
            assert state(everything(run, store)) == whole, cut
        assert lamport.check(log).ok


def test_a_resumed_run_that_goes_on_keeps_its_notes_and_loses_no_write(store, log):
    for day in ("Monday", "Friday", "Monday"):
        with lamport.attach(log=log, resume=True) as run:
            (memory := Memory(run, store)).remember(f"Deploys are on {day}", by="a", key="day")
            memory.remember(f"draft of {day}", by="a", kind="working")
            assert texts(memory.recall("deploys", by="a")) == [f"Deploys are on {day}"]
            found = memory.recall("draft", by="a")
    assert len(found) == 2


def test_after_a_run_that_completed_a_like_write_is_a_new_one(store):
    for conversation, city in (("ann", "Paris"), ("bob", "Rome"), ("ann", "Paris")):
        with lamport.attach(log=f"{conversation}.jsonl", resume=True) as run:
            (memory := Memory(run, store)).remember(f"The office is in {city}", by="a", key="office")
            assert texts(memory.recall("office", by="a")) == [f"The office is in {city}"]


@pytest.mark.parametrize(("end", "has_completed"), [("raise KeyError", False), ("pass", True)])
def test_only_a_script_that_failed_is_taken_to_repeat_its_writes(log, end, has_completed):
    Path("script.py").write_text(
        "import autogen_lamport as lamport, autogen_lamport.memory as memory\n"
        f"run = lamport.attach(log={str(log)!r}, resume=True)\n"
        f"memory.Memory(run, 'team.db').remember('cats purr', by='a')\n{end}"
    )
    python("script.py")
    command("record", "-o", "outer.jsonl", "script.py")
    python("script.py")
    repeats = [write.details.get("effect") == "resumed" for write in events(log, "memory_write")]
    assert repeats == [False, not has_completed, not has_completed]


def test_show_and_the_exports_have_it(store, log):
    with lamport.attach(log=log) as run:
        everything(run, store)
    shown = command("show", log, "--kind", "memory").stdout
    for text in (
        "(semantic, by lead): Deploys are on Friday",
        "it supersedes",
        'recalls 1 item(s) for "deploy"',
        "it becomes a rule, on the evidence of",
        "new to this agent",
        "that fails: this memory has no item",
    ):
        assert text in shown
    for format in ("messages", "csv", "shiviz", "mermaid", "otlp"):
        assert lamport.export(log, f"out.{format}", format).exists()


@pytest.mark.parametrize(
    ("having", "change", "code"),
    [
        ("now", lambda record: record["items"][0].update(readers=["lead"]), "not-owner"),
        ("now", lambda record: record["items"][0].update(status="unreliable"), "illegal-transition"),
        ("now", lambda record: record.update(after=[3]), "bad-stamp"),
        ("evidence", lambda record: record["evidence"].pop(), "wrong-verdict"),
        ("subject", lambda record: record.update(action="confirm", within=3), "not-owner"),
    ],
)
def test_check_judges_what_the_log_shows(log, having, change, code):
    with lamport.attach(log=log) as run:
        everything(run, "team.db")
    forged = records(log)
    change(next(record for record in forged if having in record))
    rechain(log, forged)
    assert code in codes(lamport.check(log))
