"""Each kind of team: recorded unchanged, stopped anywhere, replayed, forked and resumed."""

import asyncio
import contextlib
import json
import re

import pytest
from autogen_agentchat.messages import HandoffMessage
from support.logs import assert_clean, events
from support.teams import KINDS, Zoo, told, without_ids

import autogen_lamport as lamport
from autogen_lamport.log.two_runs import first_difference

pytestmark = [pytest.mark.parametrize("kind", KINDS), pytest.mark.filterwarnings("ignore::UserWarning")]


def state_of(team):
    return without_ids(asyncio.run(team.save_state()))


def test_requests_result_and_state_are_the_same_with_the_plugin(model, log, kind):
    def observe(attached):
        model.bodies.clear()
        zoo = Zoo(model, kind, dice=lambda: 4)
        parallel = kind in ("graph", "as tools")
        with lamport.attach(zoo.team, log=log) if attached else contextlib.nullcontext():
            result = zoo.run()
        seen = [model.requests, told(result)[0], state_of(zoo.team)]
        if not parallel:
            return seen, result.stop_reason
        # Parallel branches finish in any order, plugin or not, and the next agent sees that order.
        return [
            sorted(re.findall(r"\w+", re.sub(r"call_\d+", "", json.dumps(part)))) for part in seen
        ], result.stop_reason

    assert observe(True) == observe(False)
    assert lamport.check(log, strict=True).ok
    assert len(events(log, "model")) == len(model.bodies) > 0


def test_after_a_stop_at_any_point_nothing_starts_and_the_team_can_run_again(model, tmp_path, kind):
    whole = Zoo(model, kind)
    whole.run()
    for count in range(1, len(whole.started) + 1):
        zoo = Zoo(model, kind)

        async def stop_then_go_on(zoo=zoo, count=count):
            zoo.on_work = lambda: len(zoo.started) == count and run.stop("enough", by="operator")
            result = await zoo.team.run(task="Plan the release")
            assert result.stop_reason == "Stopped by operator: enough"
            assert not any(message.type == "StopMessage" for message in result.messages)
            stop = events(run.path, "stop")[0]
            assert all(work.seq < stop.seq for work in events(run.path, "model", "tool", "code", "human"))
            assert len(zoo.started) <= count + 1  # a parallel tool or branch may be under way
            run.clear_stop()  # the fake model rejects a context with an open call
            task = (
                HandoffMessage(source="user", target="triage", content="Go on")
                if kind == "swarm"
                else "Go on"
            )
            assert "Stopped" not in str((await zoo.team.run(task=task)).stop_reason)

        with lamport.attach(zoo.team, log=tmp_path) as run:
            asyncio.run(asyncio.wait_for(stop_then_go_on(), 60))
        assert_clean(run)


def test_it_replays_with_nothing_called(model, log, tmp_path, kind):
    def observe(begin):
        zoo = Zoo(model, kind)
        with begin(zoo.team) as run:
            result = zoo.run()
        assert_clean(run)
        ticks = [
            (event.agent, event.kind, event.clock) for event in lamport.read(run.path).events if event.clock
        ]
        return zoo.started, (told(result), state_of(zoo.team), ticks)

    _, recorded = observe(lambda team: lamport.attach(team, log=log))
    assert observe(lambda team: lamport.replay(team, log=log, out=tmp_path)) == ([], recorded)

    assert first_difference(log, next(path for path in tmp_path.glob("*.jsonl") if path != log)) is None

    changed = Zoo(model, kind)
    with pytest.raises(lamport.ReplayDivergence, match="Another task"), lamport.replay(changed.team, log=log):
        changed.run("Another task")

    forked, last = Zoo(model, kind), events(log, "model")[-1]
    forked._ledgers = 9
    with lamport.replay(forked.team, log=log, live_after=last.seq - 1):
        forked.run()
    assert forked.started == ["model"]


def test_a_stopped_run_replays(model, log, kind):
    def observe(begin):
        zoo = Zoo(model, kind)
        with begin(zoo.team) as run:
            zoo.on_work = lambda: len(zoo.started) == 2 and run.stop("enough")
            return told(zoo.run())

    assert observe(lambda team: lamport.attach(team, log=log)) == observe(
        lambda team: lamport.replay(team, log=log)
    )


def test_it_resumes_with_its_whole_state(model, log, kind):
    old = Zoo(model, kind)
    with lamport.attach(old.team, log=log):
        old.run()
    new = Zoo(model, kind)

    async def go_on():
        assert await new.team.save_state() == saved
        await new.team.run(
            task=HandoffMessage(source="user", target="triage", content="More") if kind == "swarm" else "More"
        )

    saved = asyncio.run(old.team.save_state())
    with lamport.attach(new.team, log=log, resume=True) as run:
        asyncio.run(go_on())
    assert not any(event.details.get("restored") for event in events(log, "send")) or kind == "society"
    assert_clean(run)
