import sqlite3
from contextlib import closing
from datetime import datetime, timedelta, timezone

import pytest
from support.logs import events
from support.memories import DAY, contents, texts

import autogen_lamport as lamport
from autogen_lamport.memory import Memory

TUESDAY, WEDNESDAY = "Deploys are on Tuesdays", "Deploys are on Wednesdays"


def test_an_item_knows_where_it_came_from_and_outlives_its_run(memory, opened, log, clock):
    item = memory.remember(TUESDAY, by="lead", key="deploy-day")
    assert (item.kind, item.key, item.by, item.confidence) == ("semantic", "deploy-day", "lead", 1)
    assert (item.status, item.tier, item.when.timestamp()) == ("active", None, clock())
    read = lamport.read(log)
    assert (item.source.run, read.event(item.source.event).kind) == (read.header["run_id"], "memory_write")
    with opened("later.jsonl") as later:
        assert later.recall("when do we deploy?", by="coder") == [item] == [later[item.id]]
    [use] = later.uses(item)
    assert (use.by, use.log.name, use.event) == (
        "coder",
        "later.jsonl",
        events("later.jsonl", "recall")[0].seq,
    )


@pytest.mark.parametrize(
    "when", [datetime(2023, 5, 8, 13), datetime(1950, 1, 2, tzinfo=timezone(timedelta(hours=8)))]
)
def test_when_it_happened_is_kept_as_given_and_does_not_age_it_away(memory, when):
    item = memory.remember("We met.", by="a", kind="episodic", when=when)
    assert item.when.isoformat() == when.isoformat() and memory.recall("met", by="a") == [item]


def test_working_memory_ends_with_its_run(memory, opened):
    item = memory.remember("the draft is in x.py", by="a", kind="working")
    with opened() as other:
        assert other.recall("draft", by="a") == []
        assert other.remember(item.text, by="a", kind="working").id != item.id
    assert memory.recall("draft", by="b") == [item]


def test_the_same_text_is_the_same_item_and_any_other_difference_is_another(memory):
    first = memory.remember(TUESDAY, by="a")
    assert memory.remember(f" {TUESDAY}\n", by="b") == first
    episodes = [{"kind": "episodic", "by": by, "episode": episode} for by in "ab" for episode in (1, "2")]
    others = [{"kind": "procedural"}, {"key": "k"}, {"private": True}, {"shared_with": ["c"]}, *episodes]
    ids = [[memory.remember(TUESDAY, **{"by": "a"} | given).id for given in others] for _ in range(2)]
    assert ids[0] == ids[1] and len({first.id, *ids[0]}) == len(others) + 1


def test_a_new_value_supersedes_the_old_whose_history_is_kept(memory):
    old, new = (memory.remember(text, by="a", key="day") for text in (TUESDAY, WEDNESDAY))
    assert memory.recall("deploys", by="b") == [new]
    assert (memory[old].status, memory[old].text) == ("superseded", TUESDAY)
    assert memory.remember(TUESDAY, by="a", key="day") == old
    assert [(each.action, each.item) for each in memory.history(new)] == [
        ("remember", old.id),
        ("remember", new.id),
        ("supersede", old.id),
        ("repeat", old.id),
        ("supersede", new.id),
    ]


def test_a_value_for_one_run_takes_nothing_from_the_others(memory, opened):
    memory.remember(TUESDAY, by="a", key="day")
    memory.remember(WEDNESDAY, by="a", key="day", kind="working")
    with opened() as other:
        assert texts(other.recall("deploys", by="a")) == [TUESDAY]
    assert texts(memory.recall("deploys", by="a")) == [WEDNESDAY]


def test_repeating_what_was_recalled_is_no_evidence(memory, clock):
    item = memory.remember(TUESDAY, by="lead", key="day", ttl=10 * DAY)
    memory.recall("deploys", by="coder")
    clock.wait(9)
    assert memory.remember(TUESDAY, by="coder", key="day") == memory.remember(TUESDAY, by="coder") == item
    clock.wait(2)
    assert memory[item].status == "expired"
    memory.remember(WEDNESDAY, by="lead", key="day")
    assert memory.remember(TUESDAY, by="coder", key="day").status == "superseded"
    assert texts(memory.recall("deploys", by="coder")) == [WEDNESDAY]
    assert memory.remember(TUESDAY, by="coder", key="day").status == "active"  # now it knows what it replaces


@pytest.mark.parametrize(
    ("kind", "days"), [("working", 1), ("episodic", 90), ("semantic", 365), ("procedural", 365)]
)
def test_each_kind_has_a_lifetime_from_its_last_confirmation(memory, clock, kind, days):
    item = memory.remember(TUESDAY, by="a", kind=kind)
    for confirm in (
        lambda: memory.remember(TUESDAY, by="a", kind=kind),
        lambda: memory.feedback(item, correct=True, by="a"),
    ):
        clock.wait(days * 0.9)
        confirm()
    clock.wait(days * 0.9)
    assert memory.recall("deploys", by="b") == [item] and memory.sweep() == 0
    clock.wait(days * 0.2)
    assert memory.recall("deploys", by="b") == []
    assert (memory.sweep(), memory[item].status, memory[item].text) == (1, "archived", TUESDAY)
    memory.remember(TUESDAY, by="a", kind=kind)
    assert len(memory.recall("deploys", by="b")) == 1


def test_a_sweep_archives_the_least_used_beyond_the_size_and_nothing_permanent(opened):
    with opened(max_items=3) as memory:
        items = [memory.remember(word, by="a") for word in ("one", "two", "three", "four", "five")]
        memory.confirm(items[0], by="alice")
        memory.recall("two", by="a")
        assert memory.sweep() == 2
        assert [item.text for item in items if memory[item].status == "archived"] == ["three", "four"]


def test_doubt_and_feedback(memory):
    item = memory.remember(TUESDAY, by="a", confidence=0.8)
    assert [
        (one.status, one.confidence)
        for one in (memory.doubt(item, by="b"), *memory.recall("deploys", by="b"))
    ] == [("needs_review", 0.4)] * 2
    assert memory.remember(TUESDAY, by="a").status == "needs_review"
    seen = [memory.feedback(item, correct=right, by="b").status for right in (True, False, False)]
    assert seen == ["needs_review", "needs_review", "unreliable"]
    memory.remember(TUESDAY, by="a")
    assert memory.recall("deploys", by="b") == []
    assert memory.confirm(item, by="alice").status == "active"


def test_only_readers_learn_anything_of_an_item(memory):
    own = memory.remember("the code is 4711", by="a", private=True, key="code")
    shared = memory.remember("the code is 0815", by="a", shared_with=["b"], key="code")
    assert [{item.id for item in memory.recall("code", by=by)} for by in "abc"] == [
        {own.id, shared.id},
        {shared.id},
        set(),
    ]
    for act in (
        memory.doubt,
        memory.forget,
        memory.revoke,
        memory.confirm,
        lambda item, by: memory.feedback(item, correct=False, by=by),
    ):
        for id_ in (own.id, "0" * 12):
            with pytest.raises(lamport.LamportError, match=f"^this memory has no item '{id_}'$"):
                act(id_, by="c")
    assert memory.remember(own.text, by="c", key="code").id != own.id
    assert (memory[own], memory[shared]) == (own, shared)


def test_what_cannot_be_read_takes_no_place_and_is_no_neighbour(memory, opened):
    with opened(namespace="other") as other:
        for number in range(120):
            other.remember(f"deploy deploy {number}", by="b")
            memory.remember(f"deploy deploy {number}", by="a", private=True, kind="episodic", episode="e")
    item = memory.remember(
        "a long remark that has the word deploy in it", by="a", kind="episodic", episode="e"
    )
    assert memory.recall("deploy", by="b") == [item]


def test_namespaces_never_meet(memory, opened):
    item = memory.remember(TUESDAY, by="a", key="day")
    with opened(namespace="acme", max_items=1) as other:
        assert (
            other.recall("deploys", by="a") == [] and other.remember(TUESDAY, by="a", key="day").id != item.id
        )
        other.remember(WEDNESDAY, by="a", key="day")
        assert other.sweep() == 0
        for act in (other.__getitem__, other.uses, lambda item: other.forget(item, by="a")):
            with pytest.raises(lamport.LamportError, match="no item"):
                act(item)
    assert memory[item] == item


def test_forgetting_erases_the_text_and_names_the_logs(opened, store, tmp_path):
    secret, logs = "zyxwvut lives at 秘密地点", [tmp_path / f"{number}.jsonl" for number in range(4)]
    with opened(logs[0]) as memory:
        for number in range(300):
            memory.remember(f"filler {number} " * (number % 40 + 1), by="a")
            if number == 100:
                item = memory.remember(secret, by="a", key="qponml", kind="episodic", episode="kjihgf")
    with (
        opened(logs[1], embed=lambda texts: [[len(text), 1] for text in texts]) as memory,
        opened(logs[2]) as looker,
    ):
        assert memory.recall("zyxwvut", by="b")[0] == looker[item.id] and b"xwvut" in contents(store)
        with opened(logs[3]) as last:
            assert last.forget(item, by="a") == last.forget(item, by="a") == logs[:3]
            assert (last[item].status, last[item].text, last.recall(secret, by="a")) == ("forgotten", "", [])
        assert not [word for word in ("xwvut", "秘密", "ponml", "jihgf") if word.encode() in contents(store)]
    for path in logs:
        lamport.erase(path, secret)
        assert "zyxwvut lives" not in path.read_text() and lamport.check(path).ok
    with opened() as memory, pytest.raises(lamport.LamportError, match="has been forgotten"):
        memory.confirm(item, by="alice")


def test_redact_applies_to_the_store(store, log):
    def program(run):
        memory = Memory(run, store)
        for number in (4711, 4712):
            memory.remember(
                f"pin {number} of {(number % 2 and 'Al') or 'Bo'}",
                by="a",
                key=f"pin-{number}",
                episode=f"e{number}",
            )
        memory.learn("never say 4711", by="a", task="task 4711")
        return memory.recall("pin", by="a")

    def redact(text):
        return text.replace("4711", "#").replace("4712", "#")

    with lamport.attach(log=log, redact=redact) as run:
        assert sorted(texts(found := program(run))) == ["pin # of Al", "pin # of Bo"]
    assert not [
        text
        for text in (b"pin 471", b"pin-471", b"e4711 ", b"say 471", b"task 471")
        if text in contents(store) + log.read_bytes()
    ]
    with lamport.replay(log=log, redact=redact) as run:
        assert program(run) == found


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"text": " "}, "`text`.*blank"),
        ({"text": 7}, "`text`"),
        ({"text": "a\0b"}, "NUL"),
        ({"text": "\ud800"}, "surrogate"),
        ({"kind": "fact"}, "`kind`.*episodic"),
        ({"ttl": 0}, "`ttl`"),
        ({"ttl": float("nan")}, "`ttl`"),
        ({"confidence": 2}, "`confidence`"),
        ({"when": "2023-01-01"}, "`when`"),
        ({"key": ""}, "`key`"),
        ({"by": None}, "`by`"),
        ({"by": ""}, "`by`"),
        ({"by": 7}, "not an agent"),
        ({"private": True, "shared_with": ["b"]}, "not both"),
    ],
)
def test_bad_input_is_named_and_stores_nothing(given, named, tmp_path):
    with lamport.attach() as run:
        memory = Memory(run, tmp_path / "team.db")
        with pytest.raises(lamport.LamportError, match=named):
            memory.remember(**{"text": "word", "by": "a"} | given)
        assert memory.recall("word", by="a") == []


def test_a_working_item_expires_when_its_run_closes_and_is_swept_first(opened, store):
    with opened() as memory:
        draft = memory.remember("a draft", by="a", kind="working")
        fact = memory.remember(TUESDAY, by="a")
        memory.learn("a note", by="a", task="x")
    with opened(max_items=1) as memory:
        assert (memory[draft].status, memory.sweep(), memory[fact].status) == ("expired", 2, "active")


def test_the_store_keeps_no_checksum_of_what_was_redacted(tmp_path):
    def requests(pin):
        with lamport.attach(redact=lambda text: text.replace(pin, "#")) as run:
            Memory(run, tmp_path / pin).remember(f"the pin is {pin}", by="a")
        with closing(sqlite3.connect(tmp_path / pin)) as store:
            return store.execute("SELECT request, identity FROM lamport_entries, lamport_items").fetchall()

    assert requests("4711") == requests("4712")
