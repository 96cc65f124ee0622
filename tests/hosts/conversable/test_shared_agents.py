"""One agent in many open runs. Each sees nothing of another's."""

import asyncio
import contextvars
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import autogen
import pytest
from autogen.coding import LocalCommandLineCodeExecutor
from support.agents import agent, assistant, classic_only, manager_of
from support.logs import assert_clean, events
from support.messages import calls
from support.refunds import until

import autogen_lamport as lamport

QUIET = {"max_turns": 1, "silent": True}


@pytest.fixture(autouse=True)
def _echo(model):
    model.answer = lambda request: f"re {request['messages'][-1]['content']}"


def secrets_in(log):
    return set(re.findall(r"secret\d+", Path(log).read_text()))


def elsewhere(*agents, **options):
    """As another of a server's threads would."""
    with ThreadPoolExecutor() as pool:
        return pool.submit(lamport.attach, *agents, **options).result()


def asked(text):
    return [{"role": "user", "content": text}]


@pytest.mark.parametrize("given", ["both", "bot", "user"])
@pytest.mark.parametrize("in_threads", [False, True])
def test_each_run_has_its_own_log_clocks_limits_and_stop(model, given, in_threads):
    bot, count = assistant("bot"), 20

    def opened(number):
        user, limits = agent("user"), lamport.Limits(tokens=100 * (number % 3 + 1))
        agents = {"both": [user, bot], "bot": [bot], "user": [user]}[given]
        return user, lamport.attach(*agents, log=f"{number}.jsonl", limits=limits)

    def in_a_thread(number):
        user, run = opened(number)
        with run:
            all_open.wait()
            while not run.stopped:
                user.initiate_chat(bot, message=f"secret{number}", clear_history=False, **QUIET)
        return run

    async def in_a_task(number):
        user, run = opened(number)
        async with run:
            await asyncio.sleep(0)
            while not run.stopped:
                await user.a_initiate_chat(bot, message=f"secret{number}", clear_history=False, **QUIET)
        return run

    async def tasks():
        return await asyncio.gather(*map(in_a_task, range(count)))

    all_open = threading.Barrier(count)
    with ThreadPoolExecutor(count) as pool:
        runs = list(pool.map(in_a_thread, range(count))) if in_threads else asyncio.run(tasks())
    for number, run in enumerate(runs):
        turns = number % 3 + 1
        assert (secrets_in(run.path), run.usage.tokens, run.clock(bot)) == (
            {f"secret{number}"},
            100 * turns,
            5 * turns - 1,
        )
        assert sum(function.answered for function in run.reply_chain(bot)) == turns
        assert_clean(run)
    assert not [name for name in vars(bot) if "lamport" in name]
    with lamport.replay(user := agent("user"), bot, log="3.jsonl"):
        user.initiate_chat(bot, message="secret3", **QUIET)


def test_a_bare_reply_or_send_goes_by_its_peer_and_then_by_the_block():
    bot, alice, bob = assistant("bot"), agent("alice"), agent("bob")
    with lamport.attach(alice, bot, log="1.jsonl"), lamport.attach(bob, bot, log="2.jsonl"):
        alice.send("secret1", bot, request_reply=False)
        assert bot.generate_reply(sender=alice) == "re secret1"
        assert asyncio.run(bot.a_generate_reply(asked("secret2"))) == "re secret2"
    assert (secrets_in("1.jsonl"), secrets_in("2.jsonl")) == ({"secret1"}, {"secret2"})


def test_where_two_runs_could_own_a_use_it_is_refused(model):
    bot = assistant("bot")
    runs = elsewhere(bot, log="1.jsonl"), elsewhere(bot, log="2.jsonl")
    for use in (
        lambda: bot.generate_reply(asked("secret")),
        lambda: agent("user").initiate_chat(bot, message="secret"),
    ):
        with pytest.raises(lamport.LamportError, match="is in several open runs"):
            use()
    assert (model.bodies, [run.clock(bot) for run in runs]) == ([], [0, 0])


@pytest.mark.parametrize("how", ["directly", "in a tool"])
def test_an_agent_that_only_another_conversation_was_given_joins_the_callers_run(how):
    expert = assistant("expert")
    user = agent("user", function_map={"add": lambda a, b: expert.generate_reply(asked("secret2"))})
    other = elsewhere(expert, log="1.jsonl")
    other.stop()
    with lamport.attach(user, log="2.jsonl"):
        said = (
            expert.generate_reply(asked("secret2"))
            if how == "directly"
            else user.generate_reply([calls("c")])
        )
    assert ("re secret2" in str(said), secrets_in("1.jsonl"), len(events("2.jsonl", "model"))) == (
        True,
        set(),
        1,
    )


@pytest.mark.parametrize("is_async", [False, True])
def test_the_rest_of_a_chat_whose_run_is_closed_goes_into_no_other(model, is_async):
    bot, user = assistant("bot"), agent("user", default_auto_reply="secret1")
    other, run = elsewhere(bot, log="2.jsonl"), contextvars.copy_context().run(lamport.attach, user, bot)
    model.answer = lambda request: run.close() or "fine"
    chat = (user.a_initiate_chat if is_async else user.initiate_chat)(bot, message="secret1", max_turns=3)
    assert len((asyncio.run(chat) if is_async else chat).chat_history) == 6
    other.close()
    assert (secrets_in("2.jsonl"), lamport.read("2.jsonl").events) == (set(), [])


def test_instructions_that_another_conversation_sets_during_a_call_stay_out_of_the_log(model):
    bot, ann = assistant("bot"), agent("ann")
    model.answer = lambda request: bot.update_system_message("You serve Bob") or "Hello"
    with lamport.attach(bot, log="bob.jsonl"), lamport.attach(ann, bot, log="ann.jsonl"):
        ann.initiate_chat(bot, message="Hi", max_turns=1)
    assert len(model.requests) == 1 and "Bob" not in Path("ann.jsonl").read_text()


def test_guarded_code_of_two_conversations_does_not_overlap_in_one_folder():
    runner = agent("runner", code_execution_config={"executor": LocalCommandLineCodeExecutor(work_dir=".")})

    async def talk(number):
        user, code = agent("user"), f"```sh\necho secret{number} > note; sleep 0.2; cat note\n```"
        with lamport.attach(user, runner, log=f"{number}.jsonl", approve="code", approver=lambda call: True):
            await user.a_initiate_chat(runner, message=code, **QUIET)

    async def main():
        await asyncio.gather(talk(1), talk(2))

    asyncio.run(main())
    assert [secrets_in(f"{number}.jsonl") for number in (1, 2)] == [{"secret1"}, {"secret2"}]


@pytest.mark.parametrize("cancel", [False, True])
@pytest.mark.parametrize("is_cleared", [False, True])
def test_a_stop_ends_the_wait_for_anothers_code(cancel, is_cleared):
    def stop(run):
        run.stop(cancel=cancel)
        if is_cleared:
            run.clear_stop()

    def pair():
        executor = LocalCommandLineCodeExecutor(work_dir=".")
        return agent("user"), agent("runner", code_execution_config={"executor": executor})

    async def talk(opened, name, code, meanwhile=None):
        user, runner = pair()
        with opened(user, runner, log=f"{name}.jsonl", approve="code", approver=lambda call: True) as run:
            chat = asyncio.ensure_future(user.a_initiate_chat(runner, message=f"```sh\n{code}\n```", **QUIET))
            if meanwhile:
                await until(lambda: events(f"{name}.jsonl", "code"))
                meanwhile(run)
            return (await chat).chat_history

    async def main():
        slow = "touch begun; until [ -e stopped ]; do sleep 0.05; done"
        first = asyncio.ensure_future(talk(lamport.attach, "ann", slow))
        await until(Path("begun").exists)
        try:
            said = await asyncio.wait_for(talk(lamport.attach, "bob", "touch ran", stop), 10)
        finally:
            Path("stopped").touch()
        await first
        assert "may have taken effect" not in Path("bob.jsonl").read_text()
        if not is_cleared:
            assert await talk(lamport.replay, "bob", "touch ran") == said

    asyncio.run(main())
    assert not Path("ran").exists() and lamport.check("bob.jsonl").ok


def test_a_guard_is_its_own_runs(model):
    ran = []
    runner = agent("runner", function_map={"add": lambda a, b: ran.append(a) or "3"})
    with lamport.attach(runner, approve="add", approval_timeout=0.01):
        with lamport.attach(runner):
            runner.generate_reply([calls("c", a=1, b=1)])
        runner.generate_reply([calls("c", a=2, b=2)])
    assert ran == [1]


def test_members_are_shared_between_groups_but_no_manager_or_group_is():
    bot, users = assistant("bot"), [agent("user"), agent("user")]
    managers = [manager_of([user, bot], rounds=2) for user in users]
    runs = [lamport.attach(manager, log=f"{at}.jsonl") for at, manager in enumerate(managers)]
    for at in (0, 1, 0):
        users[at].initiate_chat(managers[at], message=f"secret{at}", clear_history=False)
    for twin in (managers[0], autogen.GroupChatManager(managers[0].groupchat, llm_config=False)):
        with pytest.raises(lamport.LamportError, match=r"a group's manager .* cannot be shared"):
            lamport.attach(twin)
    for at, run in enumerate(runs):
        assert_clean(run)
        assert secrets_in(run.path) == {f"secret{at}"}


def with_a_nested_chat():
    bot, writer = agent("bot"), assistant("writer")
    bot.register_nested_chats([{"recipient": writer, **QUIET}], trigger=lambda sender: sender is not writer)
    return bot, writer


def test_two_shared_agents_have_their_history_in_one_run_at_a_time():
    bot, writer = with_a_nested_chat()
    for _ in range(2):
        users = [agent("user") for _ in range(3)]
        runs = [elsewhere(user, bot, writer, log=f"{at}.jsonl", resume=True) for at, user in enumerate(users)]
        for at in (0, 1, 0, 1):
            chat = users[at].initiate_chat(bot, message=f"secret{at}", clear_history=False, **QUIET)
            assert chat.summary == f"re secret{at}"
        for run in runs[::-1]:
            assert_clean(run)
        assert [secrets_in(run.path) for run in runs] == [{"secret0"}, {"secret1"}, set()]


def test_what_a_closed_run_has_left_there_gets_into_no_other_log():
    bot, writer = with_a_nested_chat()
    for log, text in (("1.jsonl", "secret1"), ("2.jsonl", "secret2"), ("1.jsonl", None), ("3.jsonl", None)):
        with lamport.attach(user := agent("user"), bot, writer, log=log, resume=True):
            if text:
                user.initiate_chat(bot, message=text, **QUIET)
    assert [secrets_in(f"{at}.jsonl") for at in (1, 2, 3)] == [{"secret1"}, {"secret2"}, set()]
    assert writer.chat_messages[bot][0]["content"] == "secret1"


def test_the_programs_own_async_model_call_is_its_runs(model):
    bot = assistant("bot")
    other = elsewhere(bot)
    with lamport.attach(bot) as run:
        asyncio.run(bot.a_generate_oai_reply(asked("hi")))
        run.stop()
        asyncio.run(bot.a_generate_oai_reply(asked("hi")))
    assert (run.usage.tokens, other.usage.tokens) == (100, 0)


@classic_only
def test_run_takes_its_run_along_into_its_thread():
    bot = assistant("bot")
    other = elsewhere(bot, log="2.jsonl")
    with lamport.attach(bot, log="1.jsonl"):
        list(agent("user").run(bot, message="secret1", max_turns=1).events)
    assert (secrets_in("1.jsonl"), secrets_in(other.path)) == ({"secret1"}, set())


@classic_only
def test_an_agent_with_handoffs_is_not_shared():
    from autogen.agentchat.group import TerminateTarget

    (bot := assistant("bot")).handoffs.set_after_work(TerminateTarget())
    with (
        lamport.attach(bot),
        pytest.raises(lamport.LamportError, match=r"handoff pattern .* cannot be shared"),
    ):
        lamport.attach(bot)


def test_using_that_history_at_once_or_uncleared_is_refused(model):
    def meanwhile(request):
        with pytest.raises(lamport.LamportError, match=r"one history for .* cannot be shared"):
            contextvars.Context().run(bob.initiate_chat, bot, message="secret2", **QUIET)
        return "fine"

    (bot, writer), alice, bob = with_a_nested_chat(), agent("alice"), agent("bob")
    model.answer = meanwhile
    with lamport.attach(alice, bot, log="1.jsonl"), lamport.attach(bob, bot, log="2.jsonl"):
        assert alice.initiate_chat(bot, message="secret1", **QUIET).summary == "fine"
        with pytest.raises(lamport.LamportError, match="cannot be shared"):
            bot.initiate_chat(writer, message="secret2", clear_history=False)
    assert (secrets_in("1.jsonl"), secrets_in("2.jsonl")) == ({"secret1"}, {"secret2"})
