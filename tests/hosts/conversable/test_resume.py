import itertools
import signal
import warnings
from contextlib import nullcontext

import pytest
from support.agents import agent, assistant, chatty, classic_only, contents, histories, manager_of, scripted
from support.logs import ROOT, assert_clean, codes, events, python, rechain, records
from support.messages import calls
from support.refunds import Shop, answer, cut_after

import autogen_lamport as lamport
from autogen_lamport.log.signing import generate_keys
from autogen_lamport.protocol.rules.corrections import open_calls


def build(tool=lambda a, b: "3", plans=()):
    members = [agent("runner", function_map={"add": tool}), scripted("planner", *plans), chatty("critic")]
    return manager_of(members, rounds=4), *members


def first_run(log, **options):
    team = manager, runner, *_ = build(plans=[calls("c1"), "It is 3."])
    with lamport.attach(manager, log=log, **options) as run:
        runner.initiate_chat(manager, message="go")
    return run, team


def test_a_clean_close_is_continued_on_the_same_chain(log):
    first, old = first_run(log, resume=True)  # a missing file starts a new log
    before = log.read_bytes()
    team = manager, runner, *_ = build(plans=["More."])
    with lamport.attach(manager, log=log, resume=True) as run:
        assert histories(*team) == histories(*old)
        assert manager.groupchat.messages == old[0].groupchat.messages
        assert [run.clock(each) for each in team] == [first.clock(each) for each in old]
        runner.initiate_chat(manager, message="go on", clear_history=False)
    assert contents(manager.groupchat.messages)[3:6] == ["It is 3.", "go on", "More."]
    assert log.read_bytes().startswith(before)
    assert [start.chat_id for start in events(log, "chat_start")] == ["chat-1", "chat-2"]
    assert log.read_text().count("It is 3.") == 1
    assert_clean(run, *team)

    log.write_bytes(before)  # cut back to the earlier seal: only the latest checkpoint shows it
    assert (lamport.check(log).ok, lamport.check(log, checkpoint=run.checkpoint).ok) == (True, False)


def test_a_crash_after_any_record_leaves_a_group_that_can_go_on(log, tmp_path):
    first_run(log)
    lines = log.read_bytes().splitlines(keepends=True)
    for count in range(1, len(lines)):
        cut = tmp_path / f"{count}.jsonl"
        cut.write_bytes(b"".join(lines[:count]))
        said = lamport.read(cut).messages()
        team = manager, runner, *members = build()
        with lamport.attach(manager, log=cut, resume=True) as run:
            assert len(manager.groupchat.messages) == len(said), count
            for member in members:
                assert len(member.chat_messages[manager]) == len(said), count
            interrupted = len(run.interrupted_calls)
            if open_calls(manager.groupchat.messages):
                with pytest.warns(RuntimeWarning) if run.interrupted_calls else nullcontext():
                    answer = runner.generate_reply(sender=manager)
                runner.initiate_chat(manager, message=answer, clear_history=False)
        assert_clean(run, *team, warnings=["unanswered-tool-call"] * interrupted)
        lamport.attach(*(again := build()), log=cut, resume=True).close()  # nothing is completed twice
        assert histories(*again) == histories(*team), count


KILLED = """
import os, signal, sys
from support.agents import agent, assistant, classic_only, chatty, manager_of, scripted
from support.messages import calls
import autogen_lamport as lamport

def add(a, b):
    with open("ran", "a") as ran:
        ran.write("x")
    if os.path.getsize("ran") == 2:
        os.kill(os.getpid(), signal.SIGKILL)
    return "first result"

planner = scripted("planner", calls("c1", "c2", "c3"))
members = [agent("runner", function_map={"add": add}), planner, chatty("critic")]
manager = manager_of(members)
lamport.attach(manager, log="run.jsonl", key=sys.argv[1] if sys.argv[1:] else None)
members[0].initiate_chat(manager, message="go")
"""


def kill_in_the_second_of_three_tools(*arguments):
    assert python("-c", KILLED, *arguments, PYTHONPATH=str(ROOT / "tests")).returncode == -signal.SIGKILL


@pytest.mark.parametrize("allowed", [False, True])
def test_a_tool_interrupted_by_a_kill_is_listed_and_not_run_again_unasked(log, allowed):
    kill_in_the_second_of_three_tools()
    lamport.attach(log=log, resume=True).close()  # it stays listed until it is dealt with
    ran = []
    team = manager, runner, *_ = build(tool=lambda a, b: ran.append(1) or "ran now")
    with lamport.attach(manager, log=log, resume=True) as run:
        (call,) = run.interrupted_calls
        assert (call.agent, call.tool, call.call_id, call.arguments) == (
            "runner",
            "add",
            "c2",
            '{"a": 1, "b": 2}',
        )
        if allowed:
            run.allow_rerun(call)
        with nullcontext() if allowed else pytest.warns(RuntimeWarning, match="not run again"):
            answer = runner.generate_reply(sender=manager)
        runner.initiate_chat(manager, message=answer, clear_history=False)
        assert run.interrupted_calls == []
    first, second, third = contents(answer["tool_responses"])
    assert (first, third, len(ran)) == ("first result", "ran now", 1 + allowed)
    assert second == "ran now" if allowed else "interrupted" in second
    assert_clean(run, *team, warnings=["unanswered-tool-call"] * 3)  # at the seal in between
    assert "left no seal" in lamport.check(log).notes[0]


def test_an_unsigned_tail_adopted_after_a_crash_is_reported(log, tmp_path):
    public = generate_keys(tmp_path / "key")
    kill_in_the_second_of_three_tools("key")
    lines = len(log.read_bytes().splitlines())
    lamport.attach(log=log, resume=True, key="key").close()
    report = lamport.check(log, key=public)
    assert report.ok
    assert f"lines 2 to {lines} of {log} were adopted unsigned" in report.notes[-1]


def test_a_forged_log_is_not_given_a_new_signature(log, tmp_path):
    generate_keys(tmp_path / "key")
    first_run(log, key="key")
    forged = records(log)
    forged[1]["type"] = "Forged"
    rechain(log, forged)
    with pytest.raises(lamport.LogError, match="signature does not fit"):
        lamport.attach(log=log, resume=True, key="key")


@pytest.mark.parametrize("cut", [1, 30])
def test_a_torn_last_record_is_kept_beside_the_log(log, cut):
    first_run(log)
    *whole, seal = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join(whole) + seal[:-cut])
    run = lamport.attach(log=log, resume=True)
    assert_clean(run)
    side_file = log.with_name("run.jsonl.torn")
    if cut == 1:  # only the line end was missing
        assert not side_file.exists()
    else:
        assert side_file.read_bytes() == seal[:-cut]
        assert events(log, "resume")[0].details["torn"] == side_file.name


@pytest.mark.parametrize(
    ("damage", "why"),
    [
        (lambda text: text.replace("It is 3", "It is 4").encode(), "damaged log"),
        (lambda text: b"my notes\n", "is not an autogen-lamport log"),
        (lambda text: text.encode("utf-16"), "UTF-16"),
    ],
)
def test_other_damage_is_refused_and_left_as_it_is(log, damage, why):
    first_run(log)
    log.write_bytes(damaged := damage(log.read_text()))
    with pytest.raises(lamport.LogError, match=why):
        lamport.attach(log=log, resume=True)
    assert log.read_bytes() == damaged


def test_an_earlier_stop_and_spent_limits_do_not_carry_over(log):
    for _ in range(2):
        a, b = chatty("a"), chatty("b")
        with lamport.attach(a, b, log=log, resume=True, limits=lamport.Limits(messages=3)) as run:
            assert run.stopped is None
            a.initiate_chat(b, message="go", clear_history=False)
    assert len(a.chat_messages[b]) == 6
    assert_clean(run, a, b)


def test_wiping_what_was_just_restored_gets_a_warning(log):
    first_run(log)
    manager, runner, *_ = build()
    with (
        lamport.attach(runner, log=log, resume=True),
        pytest.warns(RuntimeWarning, match="clear_history=False"),
    ):
        runner.initiate_chat(manager, message="go")


def test_agents_made_after_attach_are_restored_too(log):
    _, old = first_run(log)
    with lamport.attach(log=log, resume=True, all_agents=True) as run:
        manager, runner, *_ = build()
        runner.initiate_chat(manager, message="go on", clear_history=False)
    assert manager.groupchat.messages[:4] == old[0].groupchat.messages
    assert codes(run) == []


def test_a_redacted_log_needs_an_opt_in(log):
    redact = lambda text: text.replace("3", "#")  # noqa: E731
    first_run(log, redact=redact)
    manager, *_ = build()
    with pytest.raises(lamport.LamportError, match="allow_redacted"):
        lamport.attach(manager, log=log, resume=True, redact=redact)
    lamport.attach(manager, log=log, resume=True, redact=redact, allow_redacted=True).close()
    assert manager.groupchat.messages[-1]["content"] == "It is #."


@pytest.mark.parametrize("options", [{}, {"log": "."}, {"log": "run.jsonl", "overwrite": True}])
def test_resume_needs_one_file_to_keep(options):
    with pytest.raises(lamport.LamportError, match="resume=True"):
        lamport.attach(resume=True, **options)


@pytest.mark.filterwarnings("ignore:add was interrupted")
def test_an_interrupted_tool_stays_guarded_until_its_result_is_sent(log):
    kill_in_the_second_of_three_tools()
    for _ in range(2):
        manager, runner, *_ = build()
        with lamport.attach(manager, log=log, resume=True) as run:
            for _ in range(2):
                first, second, _ = contents(runner.generate_reply(sender=manager)["tool_responses"])
                assert (first, "interrupted" in second, len(run.interrupted_calls)) == (
                    "first result",
                    True,
                    1,
                )


def test_going_on_past_a_restored_call_gets_a_warning(log):
    kill_in_the_second_of_three_tools()
    manager, runner, *_ = build()
    with lamport.attach(manager, log=log, resume=True):
        with pytest.warns(RuntimeWarning, match="ends in a tool call"):
            runner.initiate_chat(manager, message="Go on.", clear_history=False)


def with_a_clock(ticks):
    """It calls its tool itself, so that no history holds the call."""

    def tell(recipient, *_, **__):
        return True, recipient.execute_function({"name": "now", "arguments": "{}"})[1]["content"]

    teller = agent("teller", function_map={"now": lambda: str(next(ticks))})
    teller.register_reply(lambda sender: True, tell)
    return agent("asker"), teller


@pytest.mark.parametrize(("crashes", "told"), [(False, ["2", "3"]), (True, ["1", "2"])])
def test_a_result_that_no_history_waits_for_stands_in_once_and_only_after_a_crash(log, crashes, told):
    ticks = itertools.count(1)
    with lamport.attach(pair := with_a_clock(ticks), log=log):
        pair[0].initiate_chat(pair[1], message="When?", max_turns=1)
    if crashes:
        cut_after(log, "result")
    with lamport.attach(pair := with_a_clock(ticks), log=log, resume=True):
        assert [pair[0].initiate_chat(pair[1], message="When?", max_turns=1).summary for _ in told] == told


@classic_only
def test_a_handoff_pattern_goes_on_from_the_logged_history(model, log):
    from autogen.agentchat import initiate_group_chat
    from autogen.agentchat.group.patterns import RoundRobinPattern

    def new():
        members = [assistant("a"), assistant("b")]
        return RoundRobinPattern(members[0], members, user_agent=agent("user"))

    more = {"role": "user", "name": "user", "content": "More."}
    model.answer = lambda request: f"{len(request['messages'])} so far"
    with lamport.attach(pattern := new(), log=log):
        first, *_ = initiate_group_chat(pattern, "Go.", max_rounds=3)
    initiate_group_chat(new(), [*first.chat_history, more], max_rounds=2)
    earlier = lamport.read(log).history("user", "chat_manager")
    with lamport.attach(pattern := new(), log=log, resume=True):
        initiate_group_chat(pattern, [*earlier, more], max_rounds=2)
    assert model.requests[-1] == model.requests[-2]
    assert lamport.check(log, strict=True).ok
    with lamport.attach(pattern := new(), log=log, resume=True):
        with pytest.warns(RuntimeWarning, match="give initiate_group_chat the earlier messages"):
            initiate_group_chat(pattern, "Go.", max_rounds=2)


def test_a_stop_call_that_comes_late_in_a_replay_does_not_stop_the_next_process(log):
    with lamport.attach(*(pair := (chatty("a"), chatty("b"))), log=log) as run:
        pair[1].register_hook("process_last_received_message", lambda text: (run.stop("button"), text)[1])
        pair[0].initiate_chat(pair[1], message="Go.", max_turns=2)
    with lamport.attach(*(pair := (chatty("a"), chatty("b"))), log=log, resume=True):
        recorded = pair[0].initiate_chat(pair[1], message="More.", max_turns=2, clear_history=False)
    with lamport.replay(*(pair := (chatty("a"), chatty("b"))), log=log) as run:
        pair[0].initiate_chat(pair[1], message="Go.", max_turns=2)
        run.stop("button")
        replayed = pair[0].initiate_chat(pair[1], message="More.", max_turns=2, clear_history=False)
    assert replayed.chat_history == recorded.chat_history


@pytest.mark.parametrize("in_a_group", [False, True])
@pytest.mark.parametrize(("first", "answers"), [("", 3), ("max_turns", 1), ("mute", 1), ("clear", 3)])
def test_a_follow_up_by_send_is_answered_as_it_is_without_a_resume(model, log, first, answers, in_a_group):
    def build():
        user = agent("user", is_termination_msg=lambda message: True)
        return user, manager_of([user, assistant("bot")], 2) if in_a_group else assistant("bot")

    def request(user, peer, number):
        if number:
            user.send(f"Question {number}", peer)
        else:
            user.initiate_chat(peer, message="Hello", max_turns=1 if first == "max_turns" else None)
            for one in (user, peer):
                {"mute": one.stop_reply_at_receive, "clear": one.clear_history}.get(first, dict)()

    bare = build()
    for number in range(3):
        request(*bare, number)
    expected = model.requests
    model.forget()
    for number in range(3):
        with lamport.attach(*(both := build()), log=log, resume=True) as run:
            request(*both, number)
        assert_clean(run)
    assert (model.requests, len(expected)) == (expected, answers)
    with lamport.replay(*(both := build()), log=log):
        for number in range(3):
            request(*both, number)


def test_going_on_from_another_logs_history_gets_a_warning(model):
    def request(name):
        with lamport.attach(user, bot, log=f"{name}.jsonl", resume=True):
            user.initiate_chat(bot, message=f"I am {name}", max_turns=1, clear_history=False)

    user, bot = agent("user"), assistant("bot")
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        request("ann")
        request("ann")
    with pytest.warns(RuntimeWarning, match="another log's run"):
        request("bob")
    user.reset()
    bot.reset()
    user.send("Welcome", bot, request_reply=False)
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        request("cy")


def test_a_follow_up_by_send_goes_on_from_a_call_that_was_approved_and_never_ran(model, log):
    def request(text, approves):
        with lamport.attach(
            *(shop := Shop()).everyone, log=log, resume=True, approve="refund", approver=lambda call: approves
        ):
            if text == "Hello":
                shop.customer.initiate_chat(shop.bot, message=text)
            else:
                shop.customer.send(text, shop.bot)
        return shop.refunds

    model.answer = answer
    assert [request("Hello", True), request("Refund 40", True)] == [[], [40]]
    cut_after(log, "approval_decision")
    assert request("Never mind", False) == []
    assert [message["role"] for message in model.requests[-1]["messages"][-3:]] == [
        "assistant",
        "tool",
        "user",
    ]
    assert (request("Refund 40", False), codes(lamport.check(log))) == ([], [])
