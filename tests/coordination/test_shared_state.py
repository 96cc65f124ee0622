import asyncio
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

import autogen_lamport as lamport
from autogen_lamport.coordination import ClaimTimeout, SharedState


def test_a_late_older_draft_is_stale_whatever_its_clock(run, refused):
    state = SharedState(run)
    state.write("draft", "one", by="a", base=0)
    before = time.time() - 0.01
    state.write("draft", "two", by="b", base=1)
    for _ in range(50):
        run.note("a", "busy")
    for base in (0, 1, 3):
        with refused("stale-write", "b has made version 2"):
            state.write("draft", "older", by="a", base=base)
    found = state.read("draft")
    assert (found.value, found.version, found.by, found.clock) == ("two", 2, "b", 1)
    assert before <= found.time <= time.time() + 0.01


def test_reading_puts_the_write_in_the_readers_past(run, log):
    state = SharedState(run)
    run.note("writer", "think")
    state.write("draft", "text", by="writer", base=0)
    run.note("reader", "before")
    state.read("draft", by="reader")
    assert run.note("reader", "after") == 4
    read = lamport.read(log)
    think, write, before, reading, after = read.events
    assert (read.relation(write, before), read.relation(think, after)) == ("concurrent", "before")
    assert read.path(write, after) == [write, reading, after]
    assert [read.send_of(event) for event in read.why(after)] == [write]


def test_a_value_is_a_copy_and_must_be_data(run):
    state, value = SharedState(run), {"rows": [1], 2: b"x"}
    state.write("k", value, by="a", base=0)
    value["rows"].append(2)
    state.read("k").value["rows"].append(3)
    assert state.read("k").value == {"rows": [1], 2: b"x"}
    with pytest.raises(lamport.LamportError, match="must be data"):
        state.write("k", [threading.Lock()], by="a", base=1)
    with pytest.raises(lamport.LamportError, match="`base` must be"):
        state.write("k", 1, by="a", base=True)


def test_private_values_and_those_shared_with_some(run, refused):
    state = SharedState(run)
    state.write("mine", 1, by="a", base=0, private=True)
    state.write("ours", 2, by="a", base=0, shared_with=["b"])
    state.write("all", 3, by="a", base=0)
    assert [state.keys(by=agent) for agent in "abc"] == [["all", "mine", "ours"], ["all", "ours"], ["all"]]
    state.write("ours", 4, by="b", base=1)
    for attempt in (
        lambda: state.read("mine", by="b"),
        lambda: state.read("ours", by="c"),
        lambda: state.write("mine", 0, by="b", base=1),
        lambda: state.delete("mine", by="b", base=1),
        lambda: state.write("ours", 0, by="b", base=2, private=False),
        lambda: state.write("all", 0, by="b", base=1, private=True),
    ):
        with refused("not-owner", "cannot"):
            attempt()
    state.write("mine", 5, by="a", base=1, private=False)
    assert state.read("mine", by="c").value == 5


def test_ownership_by_pattern_and_an_approval_that_serves_once(run, refused):
    state = SharedState(run, owners={"auth/*": "auth", "auth/public/*": "web"}, unowned="refuse")
    state.write("auth/key", 1, by="auth", base=0)
    state.write("auth/public/page", 1, by="web", base=0)
    with refused("not-owner", "belongs to auth"):
        state.write("auth/key", 2, by="web", base=1)
    with refused("not-owner", "cannot approve"):
        state.approve("auth/key", "web", by="web")
    with refused("not-owner", "closed"):
        state.write("other", 1, by="auth", base=0)
    state.approve("auth/key", "web", by="auth")
    with refused("not-owner", "belongs to auth"):
        state.write("auth/key", 2, by="third", base=1)
    assert state.write("auth/key", 2, by="web", base=1).clock > run.clock("auth")
    with refused("not-owner", "belongs to auth"):
        state.write("auth/key", 3, by="web", base=2)


def test_keys_are_listed_and_deleted_and_versions_never_repeat(run, refused):
    state = SharedState(run)
    for key in ("a/1", "a/2", "b/1"):
        state.write(key, None, by="x", base=0)
    state.delete("a/1", by="y", base=1)
    gone = state.read("a/1", by="x")
    assert (state.keys("a/*"), gone.exists, gone.version, gone.by) == (["a/2"], False, 2, "y")
    assert (state.read("a/2").exists, state.read("new", by="x").version) == (True, 0)
    assert state.write("a/1", "again", by="y", base=0).version == 3
    with refused("stale-write", "version 3"):
        state.write("a/1", "from before the deletion", by="x", base=1)


def test_a_claim_keeps_others_out_until_its_block_ends_however_it_ends(run, refused):
    state = SharedState(run)
    with pytest.raises(KeyError), state.claim("a", "b", by="x"):
        with state.claim(["b", "c"], by="x"):
            state.write("b", 1, by="x", base=0)
        with refused("not-owner", "x has claimed it"):
            state.write("b", 2, by="y", base=1)
        with (
            ThreadPoolExecutor(1) as pool,
            pytest.raises(ClaimTimeout, match=r"waited 0\.05 s for b, c, behind x"),
        ):
            pool.submit(state.claim("b", "c", by="y", timeout=0.05).__enter__).result()
        with pytest.raises(ClaimTimeout, match="async with"), state.claim("a", by="y", timeout=60):
            pass
        raise KeyError
    with state.claim("a", "b", "c", by="y", timeout=0):
        assert state.write("b", 2, by="y", base=1).version == 2


def test_rivals_get_their_turn_by_priority_and_then_arrival(run):
    state, order = SharedState(run), []

    async def rival(name, priority, *keys):
        async with state.claim(*keys, by=name, priority=priority):
            order.append(name)
            await asyncio.sleep(0.01)

    async def contend():
        rivals = [
            ("first", 0, "k"),
            ("low", 0, "j", "k"),
            ("gone", 9, "k"),
            ("high", 5, "k"),
            ("as high", 5, "k"),
        ]
        tasks = [
            asyncio.ensure_future(rival(*each))
            for each in [*rivals, ("no overtaking", 0, "j"), ("free", 0, "z")]
        ]
        await asyncio.sleep(0)
        tasks.pop(2).cancel()
        await asyncio.gather(*tasks)

    asyncio.run(contend())
    assert order == ["first", "free", "high", "as high", "low", "no overtaking"]


def test_threads_and_tasks_lose_no_update_and_a_replay_keeps_their_order(log):
    def program(run):
        state = SharedState(run)

        def append(name):
            found = state.read("trail", by=name)
            state.write("trail", (found.value or "") + name, by=name, base=found.version)

        def in_a_thread(name, *keys):
            for _ in range(15):
                with state.claim(*keys, by=name, timeout=30):
                    append(name)

        async def in_a_task(name):
            for _ in range(15):
                async with state.claim("trail", by=name, timeout=30):
                    append(name)

        async def everyone():
            threads = [
                asyncio.to_thread(in_a_thread, *each) for each in (("a", "trail", "x"), ("b", "x", "trail"))
            ]
            await asyncio.gather(*threads, in_a_task("c"), in_a_task("d"))

        asyncio.run(everyone())
        return state.read("trail").value

    with lamport.attach(log=log) as run:
        trail = program(run)
    assert sorted(trail) == sorted("abcd" * 15)
    assert lamport.check(log, strict=True).ok
    with lamport.replay(log=log) as run:
        assert program(run) == trail


def test_a_stop_releases_a_waiting_claim(run):
    state = SharedState(run)
    with state.claim("k", by="a"), ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(state.claim("k", by="b", timeout=60).__enter__)
        run.stop()
        assert "stopped" in str(waiting.exception(10))


def test_a_reader_cannot_delete_a_private_key_and_its_owner_is_never_locked_out(run, refused):
    state = SharedState(run, owners={"auth/*": "owner"})
    state.write("ours", 1, by="a", base=0, shared_with="b")
    with refused("not-owner", "only a may"):
        state.delete("ours", by="b", base=1)
    state.approve("auth/x", "guest", by="owner")
    state.write("auth/x", uuid.UUID(int=0), by="guest", base=0, private=True)
    assert state.read("auth/x", by="owner").value == str(uuid.UUID(int=0))


def test_a_task_made_within_a_claim_waits_for_one_of_its_own(run):
    state = SharedState(run)

    async def child():
        async with state.claim("k", by="a"):
            await asyncio.sleep(0.01)
            return state._rules.claims["k"].agent

    async def parent():
        async with state.claim("k", by="a"):
            task = asyncio.ensure_future(child())
            await asyncio.sleep(0)
        return await task

    assert asyncio.run(parent()) == "a"
