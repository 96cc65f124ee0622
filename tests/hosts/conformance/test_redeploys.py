"""A conversation outlives changes to its agents, and has one worker at a time."""

import asyncio
import threading
from contextlib import nullcontext

import pytest
from support.any_host import Helpdesk, Roundtable
from support.logs import events, python
from support.refunds import Shop, answer, cut_after, finish, pending

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error:.*matches no agent")


def request(log, names, text, **options):
    with lamport.attach((team := Roundtable(names)).root, log=log, resume=True, **options):
        return finish(team.say(text))


def heard_by(model, name):
    return str([one for one in model.requests if one["messages"][0]["content"] == f"You are {name}."][-1])


def assert_replays(log, *requests):
    teams = [(Roundtable(names), text) for names, text in requests]  # the earlier ones stay alive
    with lamport.replay(log=log) as run:
        for team, text in teams:
            run._adapters.attach(team.root)
            finish(team.say(text))
    assert lamport.check(log, strict=True).ok


@pytest.mark.parametrize("names", ["abc", "cab", "acb"])
def test_an_agent_is_added(model, log, names):
    request(log, "ab", "first words")
    assert sorted(request(log, names, "second words")) == ["a", "b", "c"]
    assert ("first words" in heard_by(model, "b"), "second words" in heard_by(model, "c")) == (True, True)
    assert_replays(log, ("ab", "first words"), (names, "second words"))


@pytest.mark.parametrize("names", ["ab", "bc", "ac"])
def test_an_agent_is_removed_and_its_state_is_reported_and_kept(model, log, names):
    (gone,) = set("abc") - set(names)
    request(log, "abc", "first words")
    with pytest.warns(RuntimeWarning, match=rf'matches no agent: pass renamed=."{gone}": "its new name"'):
        assert request(log, names, "second words") == list(names)
    assert "first words" in heard_by(model, names[0])
    request(log, names, "third words", renamed={gone: None})
    request(log, "abc", "fourth words")
    assert "first words" in heard_by(model, gone)
    assert lamport.check(log, strict=True).ok


@pytest.mark.parametrize("forgotten_once", [False, True])
def test_a_renamed_agent_goes_on_with_its_state_and_clock(model, log, forgotten_once):
    model.answer = lambda request: f"{request['messages'][0]['content']} {len(model.bodies)}"
    requests = [
        ("ab", "first words"),
        *[("az", "lost words")] * forgotten_once,
        ("az", "new"),
        ("az", "newer"),
    ]
    request(log, *requests[0])
    if forgotten_once:
        with pytest.warns(RuntimeWarning, match='renamed=."b"'):
            request(log, *requests[1])
    with pytest.warns(RuntimeWarning, match="without what it has had") if forgotten_once else nullcontext():
        request(log, *requests[-2], renamed={"b": "z"})
    request(log, *requests[-1])
    said = [one["content"] for one in model.requests[-1]["messages"] if one["role"] == "assistant"]
    said = [text for text in said if not text.startswith("You are a.")]  # some hosts keep others' roles
    assert (said[0], len(said)) == ("You are b. 2", 2)
    assert events(log, "model")[-1].agent.rpartition("/")[2] == "b"
    assert_replays(log, *requests)


def test_a_call_that_waits_survives_its_agents_new_name(model, log):
    async def talk(shop, text, **options):
        async with lamport.attach(*shop.everyone, log=log, resume=True, approve="refund", **options) as run:
            chat = asyncio.ensure_future(shop.say(text) if text else shop.go_on())
            run.approve((await pending(run)).id, by="alice")
            await chat
        return shop.refunds

    model.answer = answer
    finish(talk(Shop(), "Refund 40"))
    cut_after(log, "approval_request")
    assert finish(talk(Shop(name="clerk"), None, renamed={"bot": "clerk"})) == [40]


def test_a_rename_in_a_chat_of_two_is_reported(model, log):
    with lamport.attach((desk := Helpdesk()).bot, log=log):
        finish(desk.say("hello"))
    with pytest.warns(RuntimeWarning, match="matches no agent"):
        with lamport.attach(*(desk := Helpdesk(name="clerk")).everyone, log=log, resume=True):
            finish(desk.say("hello"))


@pytest.mark.parametrize("renamed", [{"a": "b", "b": "a"}, {"a": "c"}, ["a"], {"a": 1}, {"a": "team/a"}])
def test_a_mapping_that_cannot_hold_is_refused(log, renamed):
    lamport.attach(log=log).close()
    with pytest.raises(lamport.LamportError, match="`renamed`"):
        lamport.attach(Roundtable("ab").root, log=log, resume=True, renamed=renamed)
    assert lamport.check(log).ok


def test_a_second_worker_gets_an_error_or_waits(log):
    first = lamport.attach(log=log, resume=True)
    first.note("a", "first")
    second = python("-c", f"import autogen_lamport as l; l.attach(log={str(log)!r}, resume=True, wait=0.1)")
    assert "LogInUse" in second.stderr
    assert "pass wait=SECONDS" in second.stderr

    async def on_the_loop():
        lamport.attach(log=log, resume=True, wait=5)

    with pytest.raises(lamport.LogInUse, match="would block this event loop"):
        asyncio.run(on_the_loop())
    threading.Timer(0.2, first.close).start()
    with lamport.attach(log=log, resume=True, wait=20) as run:
        assert run.note("a", "second") == 2
    assert lamport.check(log, strict=True).ok


def test_a_log_grows_linearly_with_its_resumes(model, log):
    sizes = []
    for number in range(12):
        request(log, "ab", f"words {number}")
        sizes.append(log.stat().st_size)
    assert sizes[11] - sizes[10] < 1.1 * (sizes[2] - sizes[1])
    last = lamport.read(log).request(events(log, "model")[-1])
    assert [one["content"] for one in last] == [one["content"] for one in model.requests[-1]["messages"]]
