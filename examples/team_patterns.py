"""The four team patterns, recorded and checked.

    python examples/team_patterns.py
    autogen-lamport show patterns.jsonl --kind pattern

The agents are scripted, so it needs no API key. Yours need only an `llm_config` and a system message.
"""

import json
from typing import Any

from autogen import Agent, ConversableAgent

import autogen_lamport as lamport
from autogen_lamport.patterns import delegate, market, reflect, review


def scripted(name: str, *replies: Any) -> ConversableAgent:
    agent = ConversableAgent(name, f"You are the {name}.", llm_config=False, human_input_mode="NEVER")
    texts = iter(reply if isinstance(reply, str) else json.dumps(reply) for reply in replies)
    agent.register_reply([Agent, None], lambda *_, **__: (True, next(texts, None)))
    return agent


def run_tests(query: str) -> list[str]:
    return [] if "WHERE" in query else ["test_one_month: it sums every month"]


def work(run: lamport.Run) -> None:
    coder = scripted(
        "coder", "SELECT sum(total) FROM sales", "SELECT sum(total) FROM sales WHERE month = {m}"
    )
    critic = scripted("critic", {"score": 1, "flaws": []}, {"score": 0.9, "flaws": []})  # too kind at first
    query = reflect(run, "Write SQL for one month's sales.", author=coder, critic=critic, verify=run_tests)
    print(f"reflect: {query.cause} after {query.rounds} drafts: {query.best}")

    injection = {"severity": "critical", "issue": "The month is pasted into the query."}
    security = scripted("security", {"score": 0.2, "flaws": [injection]})
    speed = scripted("speed", "Looks fine!", {"score": 0.9, "flaws": []})  # no JSON, so it is asked again
    verdict = review(
        run, query.best, author=coder, reviewers=[security, speed], self_assessment="It is perfect."
    )
    print(f"review: approved is {verdict.approved}, because of {verdict.required_fixes[0]}")

    tasks = [
        {"id": "sum", "task": "Sum May's sales.", "needs": "sql", "dependencies": []},
        {"id": "text", "task": "Put the sum in a sentence.", "needs": "prose", "dependencies": ["sum"]},
    ]
    lead = scripted("lead", {"tasks": tasks}, "Report: May brought 1,200 euros.")
    workers = {
        scripted("analyst", "1200"): ["sql"],
        scripted("writer", "May brought 1,200 euros."): ["prose"],
    }
    print("delegate:", delegate(run, "Report on May's sales.", lead=lead, workers=workers).answer)

    proposers = [scripted("bold", "Move all at once."), scripted("careful", "Move one table a week.")]
    judge = scripted("judge", {"scores": {"cost": 0.9, "risk": 0.2}}, {"scores": {"cost": 0.5, "risk": 0.9}})
    criteria = {"cost": 0.3, "risk": 0.7}
    winner = market(
        run, "Plan the migration.", proposers=proposers, evaluator=judge, criteria=criteria
    ).winner
    print(f"market: {winner.by} wins with {winner.score}: {winner.text}")


with lamport.attach(log="patterns.jsonl", overwrite=True) as run:
    work(run)
print(lamport.check("patterns.jsonl"))
