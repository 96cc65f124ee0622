import os
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.fuzzing import fuzzed
from support.memories import by_topic, texts

import autogen_lamport as lamport
from autogen_lamport.memory import OnnxEmbedder

SENTENCES = [
    "用户住在北京",
    "我家的猫叫小白",
    "东北，京剧",
    "数据库用Docker运行",
    "She runs a Café",
    "IT is on call",
    "मुझे किताब चाहिए",
]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("北京", 0),
        ("用户住在哪里", 0),
        ("猫", 1),
        ("他养猫吗", 1),
        ("猫呢？", 1),
        ("京剧", 2),
        ("ｄｏｃｋｅｒ", 3),
        ("数据库", 3),
        ("running", 4),
        ("cafe", 4),
        ("IT", 5),
        ("किताब", 6),
    ],
)
def test_words_match_in_any_script(memory, query, expected):
    for sentence in SENTENCES:
        memory.remember(sentence, by="a")
    found = texts(memory.recall(query, by="a"))
    assert found[0] == SENTENCES[expected] and (len(found) == 1 or len(query) > 3)


def test_any_query_is_only_text(memory):
    item = memory.remember("what's up with a-b, near 100%?", by="a")
    for query in (
        "a-b",
        'NEAR("x" y) AND *',
        "100%",
        "b:* | !c & 'up",
        "up\0\ud800",
        "up " + " ".join(map(str, range(50_000))),
    ):
        assert memory.recall(query, by="a") == [item]
    for query in ("", " ", '"', "*", "'; DROP TABLE lamport_items; --", "x" * 100_000):
        assert memory.recall(query, by="a") == []

    @fuzzed(60)
    @given(st.text(), st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0")))
    def any_text(query, text):
        assert memory.remember(f"zq {text}", by="a").text.startswith("zq") and memory.recall(
            f"{query} zq", by="a"
        )

    any_text()


def test_a_rare_word_counts_for_more_and_k_holds(memory):
    for number in range(9):
        memory.remember(f"server number {number} is fine", by="a")
    memory.remember("the disk of one is full", by="a")
    assert texts(memory.recall("server disk", by="a", k=1)) == ["the disk of one is full"]
    assert [len(memory.recall("server", by="a", **k)) for k in ({}, {"k": 0}, {"k": 99})] == [5, 0, 9]


def test_old_unused_and_doubted_items_sink(memory, clock):
    def order():
        return "".join(item.text[-1] for item in memory.recall("backup", by="b"))

    memory.remember("backup x", by="a")
    clock.wait(60)
    doubted = memory.remember("backup y", by="a")
    memory.remember("backup z", by="a")
    memory.recall("y", by="b")
    assert order() == "yzx"
    memory.doubt(doubted, by="a")
    assert order() == "zxy"


def test_of_many_equal_matches_the_newest_is_found(memory):
    items = [memory.remember(f"status report {number}", by="a") for number in range(250)]
    assert memory.recall("status", by="a", k=1) == items[-1:]


def test_an_episode_is_found_by_its_neighbours_speaker_and_date(memory):
    def say(by, text, episode, month):
        return memory.remember(text, by=by, kind="episodic", episode=episode, when=datetime(2023, month, 8))

    say("Al", "Where did you hike?", 1, 5)
    answer = say("Bo", "Up Ben Nevis.", 1, 5)
    may, june = say("Bo", "I bought shoes", 2, 5), say("Al", "I bought socks", 3, 6)
    assert memory.recall("Where did Bo hike?", by="c")[0] == answer
    for query, item in [
        ("bought in May", may),
        ("bought on 8 June", june),
        ("bought 2023-06", june),
        ("5月 bought", may),
        ("Al bought", june),
    ]:
        assert memory.recall(query, by="c")[0] == item, query


@pytest.mark.parametrize(
    ("asked", "date"),
    [
        ("in 2022", (2022, 5, 8)),
        ("in May 2022", (2022, 5, 8)),
        ("on 8 May, 2023", (2023, 5, 8)),
        ("2023年5月9日", (2023, 5, 9)),
        ("2023-05-08", (2023, 5, 8)),
    ],
)
def test_a_date_is_matched_as_exactly_as_it_is_asked(memory, asked, date):
    for episode, day in enumerate([(2022, 5, 8), (2023, 5, 8), (2023, 5, 9), (2023, 6, 8)]):
        memory.remember("I bought shoes", by="Bo", kind="episodic", episode=episode, when=datetime(*day))
    assert memory.recall(f"bought {asked}", by="c")[0].when.timetuple()[:3] == date


def test_embed_finds_by_meaning_whoever_wrote_the_item(memory, opened):
    cat = memory.remember("The cat sleeps", by="a")
    memory.remember("The kitten is mine", by="a", private=True)
    assert memory.recall("pet", by="b") == []
    with opened(embed=by_topic) as clever:
        assert clever.recall("pet", by="b") == [cat]
        deploys = memory.remember("Deploys are on Tuesdays", by="a")
        assert clever.recall("release", by="b") == [deploys] and clever.recall("weather", by="b") == []


def test_each_model_has_its_own_vectors_and_makes_them_once(opened):
    def mirrored(given):
        seen.extend(given)
        return [vector[::-1] for vector in by_topic(given)]

    with opened(embed=by_topic) as memory:
        cat, *_ = (memory.remember(text, by="a") for text in ("cat", "deploy", "ship"))
        memory.recall("pet", by="a")
    for _ in range(2):
        seen = []
        with opened(embed=mirrored) as memory:
            assert memory.recall("pet", by="a") == [cat]
    assert "ship" not in seen


@pytest.mark.parametrize(
    "embed", [lambda given: [], lambda given: [1.0], lambda given: [[float("nan")]], lambda given: 1 / 0]
)
def test_an_embed_that_does_not_work_is_named(opened, embed):
    with opened(embed=embed) as memory, pytest.raises(lamport.LamportError, match="`embed`"):
        memory.remember("cat", by="a")
        memory.recall("cat", by="a")


@pytest.mark.skipif(not find_spec("onnxruntime") and not os.environ.get("CI"), reason="needs the embed extra")
@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_the_onnx_model_loads_by_name_or_from_a_folder(opened):
    from huggingface_hub import hf_hub_download

    try:
        folder = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json")).parent
    except OSError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the hub cannot be reached: {error}")
    for embed in (OnnxEmbedder(), OnnxEmbedder(folder)):
        with opened(embed=embed) as memory:
            for text in ("Carla has a dog", "Invoices go out monthly"):
                memory.remember(text, by="a")
            assert texts(memory.recall("who owns a puppy?", by="a")) == ["Carla has a dog"]
    with pytest.raises(lamport.LamportError, match=r"cannot load.*tokenizer\.json"):
        OnnxEmbedder(".")(["text"])
