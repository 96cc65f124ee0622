"""A team that stops repeating a mistake.

    python examples/learning_team.py
    autogen-lamport memory list lessons.db

The coder is scripted, so it needs no API key: it gets a thing right once its prompt mentions it.
"""

from pathlib import Path
from typing import Any

from autogen import Agent, ConversableAgent

import autogen_lamport as lamport
from autogen_lamport.memory import Memory
from autogen_lamport.patterns import reflect


def write_sql(coder: Any, messages: Any, **_: Any) -> tuple[bool, str]:
    was_warned = "deleted rows" in messages[-1]["content"]
    return True, "SELECT count(*) FROM orders" + (" WHERE NOT deleted" if was_warned else "")


def run_tests(query: str) -> list[str]:
    return [] if "NOT deleted" in query else ["the query counts deleted rows"]


Path("lessons.db").unlink(missing_ok=True)
for day, task in enumerate(
    ["Count orders by month.", "Count orders by region.", "Count late orders.", "Count refunds."], 1
):
    coder = ConversableAgent("coder", llm_config=False, human_input_mode="NEVER")
    coder.register_reply([Agent, None], write_sql)
    with lamport.attach(log=f"day-{day}.jsonl", overwrite=True) as run:  # each day is a new run
        memory = Memory(run, "lessons.db")
        result = reflect(run, task, author=coder, verify=run_tests, memory=memory)
        [lesson] = memory.recall("deleted rows", by="you")
        print(f"Day {day}: {result.rounds} draft(s). The {lesson.tier}: {lesson.text}")

print()
for entry in memory.history(lesson):
    if entry.by != "you":
        print(f"{entry.log.name} #{entry.event}: {entry.action} by {entry.by}: {entry.detail}")
