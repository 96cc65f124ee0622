"""One conversation's text stays out of another's log, and its stop out of another's way."""

import asyncio
import contextvars
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import any_host
from support.any_host import CONVERSABLE, a_call, ask, bot, call, custom, new_client
from support.messages import calls

import autogen_lamport as lamport
from autogen_lamport.hosts.port import scope_in, seat_of, unattached

pytestmark = pytest.mark.filterwarnings("ignore:.*is not recorded")


def holders(text, *logs):
    return [log.stem for log in logs if text in log.read_text()]


@pytest.fixture
def logs(tmp_path):
    return tmp_path / "alice.jsonl", tmp_path / "bob.jsonl"


def test_a_call_in_a_thread_after_its_own_run_goes_to_no_other(model, logs):
    client = new_client()

    async def alice():
        async with lamport.attach(bot(client=client), log=logs[0]):
            await asyncio.sleep(0)
        await asyncio.to_thread(call, client, "alice's words")

    async def main():
        task = asyncio.ensure_future(alice())
        async with lamport.attach(bot(client=client), log=logs[1]):
            await task

    asyncio.run(main())
    assert (len(model.bodies), holders("alice's words", *logs)) == (1, [])


@pytest.mark.parametrize("with_blocks", [True, False])
def test_a_shared_clients_call_goes_to_the_run_of_its_own_task(model, logs, with_blocks):
    client = new_client()
    agents = {log: bot(client=client) for log in logs}

    async def conversation(log, all_open, all_done):
        run = lamport.attach(agents[log], log=log)
        if with_blocks:
            run.__enter__()
        await all_open()
        if log.stem == "alice":
            await a_call(client, "alice's words")
            run.stop()
        await all_done()
        if log.stem == "bob":
            await a_call(client, "bob's words")
        await all_done()
        run.close()

    async def main():
        await asyncio.gather(*(conversation(log, pause, pause) for log in logs))

    async def pause():
        await asyncio.sleep(0.1)

    asyncio.run(main())
    assert (holders("alice's words", *logs), holders("bob's words", *logs)) == (["alice"], ["bob"])


def test_where_two_runs_could_own_it_neither_does_and_that_is_said(model, logs):
    client = new_client()
    hers, his = bot(client=client), bot(client=client)
    with lamport.attach(hers, log=logs[0]) as alice, lamport.attach(his, log=logs[1]):
        alice.stop()
        with pytest.warns(RuntimeWarning, match="several open runs share"):
            assert call(client, "whose words") == "reply 1"
    assert holders("whose words", *logs) == []


def test_an_unattached_agent_on_the_same_client_is_left_alone(model, log):
    client = new_client()
    with lamport.attach(_kept := bot(client=client), log=log) as run:
        run.stop()
        assert ask(bot("stranger", client), "a stranger's words") == "reply 1"
    assert holders("a stranger's words", log) == []


def test_a_conversation_whose_run_lacks_the_client_does_not_borrow_anothers(model, logs):
    client = new_client()
    alice = contextvars.copy_context().run(lamport.attach, bot(client=client), log=logs[0])
    alice.stop()
    with lamport.attach(log=logs[1]):
        assert call(client, "bob's words") == "reply 1"
    assert holders("bob's words", *logs) == []


@pytest.mark.skipif(CONVERSABLE, reason="there a client is one agent's own")
def test_a_servers_other_tasks_do_not_see_a_conversations_run(model, log):
    client = new_client()

    async def alice():
        async with lamport.attach(_kept := bot(client=client), log=log) as run:
            run.stop()
            await asyncio.sleep(0.1)

    async def main():
        return await asyncio.gather(alice(), a_call(client, "bob has no run"))

    assert (asyncio.run(main())[1], holders("bob has no run", log)) == ("reply 1", [])


@pytest.mark.skipif(not CONVERSABLE, reason="AgentChat's is in test_particulars")
def test_a_helper_that_one_run_has_met_does_not_log_anothers_words(model, logs):
    helper = bot("helper")
    asking = custom("bob", lambda: ask(helper, "bob's words"))
    with lamport.attach(alice := bot("alice"), log=logs[0]), lamport.attach(asking, log=logs[1]):
        alice.send("hello", helper, request_reply=False)
        assert ask(asking, "hi") == "reply 1"
    assert holders("bob's words", *logs) == ["bob"]


def test_one_supervisor_stops_many_runs_and_stays_free(model, logs):
    supervisor = bot("supervisor")
    with lamport.attach(supervisor), lamport.attach(bot("supervisor"), log=logs[0]) as namesakes:
        with lamport.attach(bot(), log=logs[1]) as other:
            for run in (namesakes, other):
                run.stop("closing", by=supervisor)
            assert ask(supervisor, "the supervisor's words") == "reply 1"
    assert (namesakes.stopped.by, other.stopped.by) == ("supervisor#2", "supervisor")
    assert holders("the supervisor's words", *logs) == []
    assert all(lamport.check(log, strict=True).ok for log in logs)


@pytest.mark.parametrize("by", [" ", 3, object()])
def test_a_stop_holds_even_if_it_is_by_nobody_known(by):
    with lamport.attach() as run:
        with pytest.raises(lamport.LamportError):
            run.stop("now", by=by)
        assert run.stopped.reason == "now"


def user_of(helper, name):
    """An agent that has `helper` in a tool, and calls that once."""
    if not CONVERSABLE:
        return any_host.expert(name, any_host.as_tool(helper), client=new_client())
    made, asker = bot(name), custom("asker", lambda: None)
    made.register_function({"helper": lambda task: asker.initiate_chat(helper, message=task).summary})
    return made


def use(agent, words, model):
    asking = calls("c1", tool="helper", task=words)
    if CONVERSABLE:
        return agent.generate_reply([asking])["content"]
    model.answer = lambda asked: asking if "tools" in asked and len(asked["messages"]) < 3 else "helped"
    return ask(agent, words)


def test_a_conversation_that_only_shares_a_tools_agent_is_left_alone(model, log):
    model.answer = lambda request: "helped"
    helper = bot("helper")
    hers, his = user_of(helper, "alice"), user_of(helper, "bob")

    def alice():
        run = lamport.attach(hers, log=log)
        assert use(hers, "alice's words", model).endswith("helped")
        run.stop()
        return run

    with ThreadPoolExecutor() as pool:
        run = pool.submit(alice).result()
    assert use(his, "bob's words", model).endswith("helped")
    run.close()
    assert (holders("alice's words", log), holders("bob's words", log)) == ([log.stem], [])


def test_another_threads_call_of_a_conversations_client_is_left_alone(model, log):
    client = new_client()
    hers = bot(client=client)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(lamport.attach, hers, log=log).result()
    run.stop()
    with pytest.warns(RuntimeWarning, match="is not recorded"):
        assert call(client, "bob's words") == "reply 1"
    run.close()
    assert holders("bob's words", log) == []


def test_a_coroutine_that_is_abandoned_in_a_scope_leaves_other_contexts_alone():
    async def wait_within(scope):
        with scope.inner(), scope.inner(), unattached(), unattached():
            await asyncio.sleep(0)

    with lamport.attach(agent := bot()):
        abandoned = wait_within(scope_in(seat_of(agent).host))
        contextvars.copy_context().run(abandoned.send, None)
        before = dict(contextvars.copy_context())
        abandoned.close()
        assert dict(contextvars.copy_context()) == before
