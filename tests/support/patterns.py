"""A fake model that answers as each participant, and one scene of each pattern."""

import itertools
import json
import random
import re
import time

from autogen_lamport import patterns

from .any_host import expert
from .messages import calls


def critique(score, *flaws):
    return json.dumps(
        {"score": score, "flaws": [{"severity": kind, "issue": issue} for kind, issue in flaws]}
    )


def plan(*tasks):
    """Each is its ID, its need and its dependencies."""
    return json.dumps(
        {
            "tasks": [
                {"id": id_, "task": f"Do {id_}.", "needs": needs, "dependencies": rest}
                for id_, needs, *rest in tasks
            ]
        }
    )


def scores(**given):
    return json.dumps({"scores": given, "reasons": {name: f"the {name} is so" for name in given}})


def speaker(request):
    return re.match(r"You are (\w+)", request["messages"][0]["content"])[1]


def told(request):
    return "\n".join(str(message.get("content")) for message in request["messages"][1:])


def cast(model, **parts):
    """A part is a function of the request, or its replies in turn, of which the last is repeated."""

    def player(part):
        if callable(part):
            return part
        replies = part if isinstance(part, list) else [part]
        remaining = itertools.chain(replies, itertools.repeat(replies[-1]))
        return lambda request: next(remaining)

    players = {name: player(part) for name, part in parts.items()}
    model.answer = lambda request: players[speaker(request)](request)


def asked(model, name):
    return [told(request) for request in model.requests if speaker(request) == name]


def after_a_tool(answer, tool="look", **arguments):
    def part(request):
        return (
            answer
            if request["messages"][-1]["role"] == "tool"
            else calls("c1", tool=tool, **arguments or {"at": "it"})
        )

    return part


def second_time(answer):
    return lambda request: answer if "Your last answer" in told(request) else "Let me think."


class Scene:
    """Its answers depend only on the requests, so that any part of it can be made again."""

    def __init__(self, name, model, jitter=0):
        self.name, self.effects = name, []
        cast(
            model,
            writer=lambda request: "good draft" if "too short" in told(request) else "bad draft",
            critic=after_a_tool(critique(0.95)),
            security=after_a_tool(critique(0.2, ("critical", "The query is open to injection."))),
            speed=second_time(critique(0.8, ("minor", "The loop copies the list each time."))),
            lead=lambda request: (
                "all done"
                if "final answer" in told(request)
                else plan(("a", "sql"), ("b", "sql"), ("c", "prose", "a"), ("d", "prose"), ("e", "sql", "d"))
            ),
            analyst=after_a_tool("rows"),
            poet=lambda request: 500 if "Do d." in told(request) else "verse",
            bold="leap",
            careful="step",
            judge=lambda request: (
                "leap, then step"
                if "Merge" in told(request)
                else scores(cost=0.5, risk=0.75 if "step" in told(request) else 0.7)
            ),
        )
        if jitter:
            answer = model.answer
            model.answer = lambda request: time.sleep(random.random() * jitter) or answer(request)

    def play(self, run):
        def look(at: str) -> str:
            """Looks."""
            self.effects.append("look")
            return f"seen {at}"

        def verify(draft):
            self.effects.append("verify")
            return [] if "good" in draft else ["too short"]

        def evidence(draft):
            self.effects.append("evidence")
            return ["the sky is blue"]

        if self.name == "reflect":
            author, critic = expert("writer"), expert("critic", look)
            return lambda: patterns.reflect(
                run, "Write.", author=author, critic=critic, verify=verify, evidence=evidence
            )
        if self.name == "review":
            team = [expert("security", look), expert("speed")]
            return lambda: patterns.review(
                run, "code", author="coder", reviewers=team, self_assessment="I find it flawless."
            )
        if self.name == "delegate":
            lead, workers = expert("lead"), {expert("analyst", look): ["sql"], expert("poet"): ["prose"]}
            return lambda: patterns.delegate(run, "Report.", lead=lead, workers=workers, parallel=2)
        team, judge = [expert("bold"), expert("careful")], expert("judge")
        return lambda: patterns.market(
            run, "Go.", proposers=team, evaluator=judge, criteria={"cost": 0.3, "risk": 0.7}
        )


SCENES = ["reflect", "review", "delegate", "market"]
