import time

import autogen
import pytest
from support.agents import agent, assistant, chatty, executor, manager_of, scripted
from support.logs import assert_clean, events
from support.messages import calls
from support.model import llm_config

import autogen_lamport as lamport
from autogen_lamport import Limits


def empty_proxy():
    a, b = agent("proxy", max_consecutive_auto_reply=10), agent("bot")
    return a, b, lambda: a.chat_messages[b]


def empty_proxy_and_a_wordy_model():
    a, b = agent("proxy", max_consecutive_auto_reply=10), chatty("bot")
    return a, b, lambda: a.chat_messages[b]


def endless_thanks():
    a = agent("a", default_auto_reply="Thank you!", max_consecutive_auto_reply=10)
    b = agent("b", default_auto_reply="You are welcome!")
    return a, b, lambda: a.chat_messages[b]


def group_of_parrots():
    members = [agent(name, default_auto_reply=f"{name} agrees.") for name in "abcde"]
    manager = manager_of(members, rounds=30)
    return members[0], manager, lambda: manager.groupchat.messages


def endless_group():
    members = [chatty(name) for name in "abcd"]
    manager = manager_of(members, rounds=30)
    return members[0], manager, lambda: manager.groupchat.messages


@pytest.mark.parametrize(
    ("build", "limit", "length"),
    [
        (empty_proxy, {"empty": 3}, 4),
        (empty_proxy, {"repeats": 4}, 5),
        (empty_proxy_and_a_wordy_model, {"empty": 3}, 7),
        (endless_thanks, {"repeats": 3}, 7),
        (group_of_parrots, {"repeats": 2}, 11),
        (endless_group, {"messages": 7}, 7),
    ],
)
def test_a_runaway_is_stopped_by_the_limit_that_the_reason_names(log, build, limit, length):
    sender, recipient, said = build()
    with lamport.attach(sender, recipient, log=log, limits=Limits(**limit)) as run:
        sender.initiate_chat(recipient, message="go")
    ((name, value),) = limit.items()
    assert len(said()) == length
    assert f"{name}={value}" in run.stopped.reason
    assert events(log, "chat_end")[0].details["cause"] == "limit"
    assert_clean(run, sender, recipient)


@pytest.mark.parametrize(
    ("build", "options", "warnings"),
    [
        (empty_proxy, {}, ["runaway"]),
        (endless_thanks, {}, ["runaway"]),
        (group_of_parrots, {}, ["runaway"]),
        (endless_group, {}, []),
        (endless_group, {"redact": lambda text: ""}, []),
    ],
)
def test_check_warns_of_a_runaway(log, build, options, warnings):
    sender, recipient, _ = build()
    with lamport.attach(sender, recipient, log=log, **options) as run:
        sender.initiate_chat(recipient, message="go")
    assert_clean(run, warnings=warnings)


def test_tool_calls_are_neither_blank_nor_repeats(log):
    runner = agent("runner", function_map={"add": lambda a, b: ""})
    planner = scripted("planner", *[calls("same")] * 8)
    with lamport.attach(runner, planner, log=log, limits=Limits(empty=1, repeats=2)) as run:
        runner.initiate_chat(planner, message="go")
    assert run.stopped is None
    assert_clean(run)


@pytest.mark.parametrize("limit", [{"tokens": 300}, {"cost": 0.3}])
def test_spending_is_limited_with_speaker_selection_counted(model, limit):
    members = [assistant(name, llm_config=llm_config(price=[1, 1])) for name in "abc"]
    group = autogen.GroupChat(members, messages=[], max_round=30)
    manager = autogen.GroupChatManager(group, llm_config=llm_config(price=[1, 1]))
    model.answer = lambda request: "b"
    with lamport.attach(manager, limits=Limits(**limit)) as run:
        members[0].initiate_chat(manager, message="go")
    assert (len(model.bodies), run.stopped.limit) == (3, next(iter(limit)))


def test_a_cost_limit_on_a_model_without_a_price_warns(model):
    bot = assistant("bot", llm_config=llm_config("unpriced"))
    with lamport.attach(bot, limits=Limits(cost=1)), pytest.warns(RuntimeWarning, match="price"):
        executor().initiate_chat(bot, message="go", max_turns=1)


def test_time_is_limited_and_clear_stop_starts_the_limits_afresh(log):
    a, b = chatty("a"), chatty("b")
    b.register_reply([autogen.Agent], lambda *_, **__: (time.sleep(0.05), None))
    with lamport.attach(a, b, log=log, limits=Limits(seconds=0.5)) as run:
        for _ in range(2):
            assert 2 < len(a.initiate_chat(b, message="go").chat_history) < 40
            assert "seconds=0.5" in run.stopped.reason
            run.clear_stop()
    assert_clean(run, a, b)


@pytest.mark.parametrize(
    "limit", [{"messages": 0}, {"seconds": -1}, {"tokens": True}, {"repeats": 1}, {"turns": 3}]
)
def test_a_bad_limit_is_named(limit):
    with pytest.raises(lamport.LamportError, match=next(iter(limit))):
        Limits(**limit)


def test_a_broadcast_by_hand_counts_once(log):
    user, host, players = scripted("user"), agent("host"), [agent(f"player_{index}") for index in range(6)]
    host.register_reply(
        [autogen.Agent], lambda *_, **__: ([host.send("Night falls.", p) for p in players], "done")
    )
    with lamport.attach(user, log=log, limits=Limits(repeats=2, messages=4)) as run:
        assert user.initiate_chat(host, message="go").summary == "done"
    assert_clean(run)
