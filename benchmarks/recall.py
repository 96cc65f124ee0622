"""How well and how fast a memory recalls.

    python benchmarks/recall.py [LOCOMO.json] [--embed]

The file is a list of conversations, each with `turns` (id, by, text, episode, when) and `questions`
(question, evidence). Without it, only the project's own facts are scored.
"""

import json
import random
import sqlite3
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from statistics import mean, median
from typing import Any

from measuring import interleaved, row

import autogen_lamport as lamport
from autogen_lamport.memory import Memory, OnnxEmbedder
from autogen_lamport.memory.words import telling_words

FACTS = Path(__file__).with_name("facts.json")


def evidence_found(folder: Path, conversation: dict[str, Any], embed: Any) -> list[float]:
    with lamport.attach() as run:
        memory = Memory(run, folder / f"{run.checkpoint[-12:]}.db", embed=embed)
        turns: dict[str, set[str]] = {}
        for turn in conversation["turns"]:
            given = {
                "by": turn["by"],
                "when": datetime.fromisoformat(turn["when"]),
                "episode": turn["episode"],
            }
            turns.setdefault(memory.remember(turn["text"], kind="episodic", **given).id, set()).add(
                turn["id"]
            )
        shares = []
        for question in conversation["questions"]:
            found = {
                turn
                for item in memory.recall(question["question"], by="asker", k=10)
                for turn in turns[item.id]
            }
            shares.append(len(found & set(question["evidence"])) / len(set(question["evidence"])))
    return shares


def facts_found(folder: Path, embed: Any) -> None:
    for language, pairs in json.loads(FACTS.read_text(encoding="utf-8")).items():
        with lamport.attach() as run:
            memory = Memory(run, folder / "facts.db", language, embed)
            items = [memory.remember(fact, by="lead") for fact, _ in pairs]
            found = [[each.id for each in memory.recall(question, by="coder")] for _, question in pairs]
        first = sum(ids[:1] == [item.id] for item, ids in zip(items, found, strict=True))
        among = sum(item.id in ids for item, ids in zip(items, found, strict=True))
        print(f"{language}: of {len(pairs)} facts, {first} come first and {among} among the first five")


def speed(folder: Path, conversations: list[dict[str, Any]], size: int = 100_000) -> None:
    """The bare index has only the texts, and its query has no stop words."""
    turns = [turn for conversation in conversations for turn in conversation["turns"]]
    questions = [each["question"] for conversation in conversations for each in conversation["questions"]]
    bare = sqlite3.connect(folder / "bare.db")
    bare.execute("CREATE VIRTUAL TABLE texts USING fts5(text, tokenize='porter unicode61')")
    with lamport.attach(log=folder / "speed.jsonl") as run:
        memory, started = Memory(run, folder / "speed.db"), time.perf_counter()
        for number in range(size):
            turn, episode = (
                turns[number % len(turns)],
                f"{number // len(turns)}/{turns[number % len(turns)]['episode']}",
            )
            when = datetime.fromisoformat(turn["when"])
            memory.remember(turn["text"], by=turn["by"], kind="episodic", when=when, episode=episode)
        print(f"remember: {(time.perf_counter() - started) / size * 1e3:.2f} ms an item")
        with bare:
            bare.executemany(
                "INSERT INTO texts VALUES (?)", ([turns[n % len(turns)]["text"]] for n in range(size))
            )
        questions = random.Random(0).sample(questions, 100)

        def ours() -> float:
            started = time.perf_counter()
            for question in questions:
                memory.recall(question, by="asker", k=10)
            return (time.perf_counter() - started) / len(questions)

        def theirs() -> float:
            started = time.perf_counter()
            for question in questions:
                words = " OR ".join(f'"{word}"' for word in telling_words(question))
                bare.execute(
                    "SELECT text FROM texts WHERE texts MATCH ? ORDER BY rank LIMIT 50", [words]
                ).fetchall()
            return (time.perf_counter() - started) / len(questions)

        one, other = map(median, interleaved({"ours": ours, "bare": theirs}, 3).values())
    row(
        f"recall at {size:,} items, beside bare FTS5",
        f"{one * 1e3:.1f} ms",
        f"{other * 1e3:.1f} ms",
        one / other,
        2,
    )


def main(folder: Path, arguments: list[str]) -> None:
    embed = OnnxEmbedder() if "--embed" in arguments else None
    facts_found(folder, embed)
    for path in (argument for argument in arguments if argument != "--embed"):
        conversations = json.loads(Path(path).read_text(encoding="utf-8"))
        shares = [evidence_found(folder, conversation, embed) for conversation in conversations]
        each = ", ".join(f"{mean(some):.3f}" for some in shares)
        print(
            f"evidence recall@10: {mean(share for some in shares for share in some):.3f} ({each})", flush=True
        )
        if embed is None:
            speed(folder, conversations)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:])
