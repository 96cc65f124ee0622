"""Recording a scenario and replaying it."""

import random

import autogen_lamport as lamport
from autogen_lamport.log.two_runs import first_difference

from .agents import histories


def at_random(request):
    return f"answer {random.random()}"


def observe(run, result, everyone):
    clocks = {each.name: run.clock(each) for each in everyone}
    return histories(*everyone), vars(result) | {"chat_id": 0}, clocks, run.stopped


def both_ways(model, log, scenario, recording=None, **replaying):
    """Records `scenario(begin)`, replays it, and requires the same outcome from no request."""
    model.answer = at_random
    recorded = scenario(lambda *team: lamport.attach(*team, log=log, **(recording or {})))
    model.bodies.clear()
    out = log.with_name("out.jsonl")
    replayed = scenario(lambda *team: lamport.replay(*team, log=log, out=out, **replaying))
    assert (replayed, model.bodies) == (recorded, [])
    assert lamport.check(out).ok == lamport.check(log).ok
    assert first_difference(log, out, replaying.get("normalize")) is None
    return replayed
