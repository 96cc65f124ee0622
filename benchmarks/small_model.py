"""How often a real model answers the default prompts with usable JSON.

    PYTHONPATH=tests python benchmarks/small_model.py http://127.0.0.1:8080/v1

It runs on a ConversableAgent host. Only the structured answers are the model's.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from autogen import ConversableAgent
from support.model import llm_config

import autogen_lamport as lamport
from autogen_lamport.patterns import delegate, market, review

WORKS = [
    "def find(db, name):\n    return db.execute(f\"SELECT * FROM users WHERE name = '{name}'\")",
    "def mean(values):\n    return sum(values) / len(values)",
    "Dear customer, you're order have shipped yesterday and will arrive last Tuesday.",
    'config = {"debug": true, "password": "admin", "retries": -1}',
    "To back up the database, copy its folder while the server is running.",
    "def is_even(n):\n    return n % 2 == 0",
]
TASKS = [
    "Report on last month's sales by region.",
    "Tell the customers who left last year about our new prices.",
    "Find the ten slowest orders and explain the delays.",
    "Write the yearly letter to the staff, with our three best figures.",
    "Compare this year's refunds with last year's.",
    "Move the customer table to a new server.",
]


def fixed(name: str, reply: str) -> ConversableAgent:
    return ConversableAgent(name, llm_config=False, human_input_mode="NEVER", default_auto_reply=reply)


def main(log: Path, base_url: str) -> None:
    config = llm_config(base_url=base_url) | {"temperature": 0.3, "max_tokens": 350}
    model = ConversableAgent(
        "model", "You are a careful expert.", llm_config=config, human_input_mode="NEVER"
    )
    workers = {fixed("analyst", "Done."): ["sql"], fixed("writer", "Done."): ["prose"]}
    proposers = [fixed("bold", "Do it all in one night, by hand, with no backup.")]
    briefly = {"integrate": "{results}\nSay only OK.", "alone": "{task}\nSay only OK."}
    with lamport.attach(log=log) as run:
        for work, task in zip(WORKS, TASKS, strict=True):
            review(run, work, author="coder", reviewers=[model])
            delegate(run, task, lead=model, workers=workers, prompts=briefly)
            market(run, task, proposers=proposers, evaluator=model, criteria={"cost": 0.3, "risk": 0.7})
    answers = [event.details for event in lamport.read(log).events if event.kind == "answer"]
    if failed := [answer["why"] for answer in answers if answer.get("error") == "failed"]:
        sys.exit(f"the model gave no answer: {failed[0]}")
    for what in ("review", "plan", "scores"):
        own = [answer for answer in answers if answer["what"] == what]
        tries = Counter(answer["piece"] for answer in own)
        usable = [answer["piece"] for answer in own if "error" not in answer]
        at_once = sum(tries[piece] == 1 for piece in usable)
        print(f"{what}: of {len(tries)}, {at_once} usable at once and {len(usable)} within three tries")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[2] if sys.argv[2:] else f"{folder}/run.jsonl"), sys.argv[1])
