import asyncio

import pytest
from support.agents import agent, agents, assistant, contents, executor, histories, manager_of, scripted
from support.logs import assert_clean, codes, events
from support.messages import calls, results

import autogen_lamport as lamport


def refused(code):
    return pytest.raises(lamport.ProtocolViolation, match=code)


def assert_only_refusal(run, code, *owners):
    assert_clean(run, *owners, warnings=[code])
    assert run.findings[0].refused
    assert run.findings[0].severity == "warning"


@pytest.mark.parametrize("message", ["for b only", calls("call_1")])
def test_a_rerouted_message_is_refused(model, log, message):
    a, b, c = assistant("a"), assistant("b"), assistant("c")
    with lamport.attach(a, b, c, log=log) as run:
        a.send("earlier", b)
        a.send("earlier", c)
        before, clock = histories(a, b, c), run.clock(c)
        b.receive = c.receive
        with refused("wrong-recipient"):
            a.send(message, b)
        del b.receive
        assert (histories(a, b, c), run.clock(c)) == (before, clock)
        assert [a.generate_reply(sender=b), c.generate_reply(sender=a)] == ["reply 1", "reply 2"]
    assert_only_refusal(run, "wrong-recipient", a, b, c)


def test_a_rerouted_message_is_refused_in_async_chats(log):
    a, b, c = agents("abc")
    b.a_receive = c.a_receive
    with lamport.attach(a, b, c, log=log) as run, refused("wrong-recipient"):
        asyncio.run(a.a_send("for b only", b))
    assert histories(a, b, c) == {}
    assert_only_refusal(run, "wrong-recipient", a, b, c)


def test_a_held_message_given_to_another_is_refused_and_can_still_reach_its_addressee(log):
    a, b, c = agents("abc")
    held, receive = [], b.receive
    b.receive = lambda *args: held.append(args)
    with lamport.attach(a, b, c, log=log) as run:
        a.send("for b only", b)
        with refused("wrong-recipient"):
            c.receive(*held[0])
        assert histories(a, b, c) == {}
        receive(*held[0])
    assert contents(a.chat_messages[b]) == contents(b.chat_messages[a]) == ["for b only"]
    assert_only_refusal(run, "wrong-recipient", a, b, c)


ORPHANS = [
    results("call_7"),
    {"role": "tool", "tool_call_id": "call_7", "content": "3"},
    {"role": "function", "name": "add", "content": "3"},
]


@pytest.mark.parametrize("orphan", ORPHANS)
@pytest.mark.parametrize("road", ["send", "receive", "generate_reply"])
def test_a_result_for_a_call_that_nobody_made_is_refused(model, log, orphan, road):
    planner, runner = assistant("planner"), assistant("runner")
    with lamport.attach(planner, runner, log=log) as run:
        runner.send("hello", planner)
        before, clock = histories(planner, runner), run.clock(planner)
        with refused("orphan-tool-result") as caught:
            if road == "send":
                runner.send(orphan, planner, request_reply=True)
            elif road == "receive":
                planner.receive(orphan, runner, request_reply=True)
            else:
                planner.generate_reply([orphan], sender=runner)
        assert caught.value.finding.refused
        assert (histories(planner, runner), run.clock(planner)) == (before, clock)
        assert model.bodies == []
        assert planner.generate_reply(sender=runner) == "reply 1"
        assert runner.generate_reply(sender=planner) == "reply 2"
    assert_only_refusal(run, "orphan-tool-result", planner, runner)


def test_the_refusal_names_the_open_calls_which_can_still_be_answered(log):
    planner, runner = agents(["planner", "runner"])
    with lamport.attach(planner, runner, log=log) as run:
        planner.send(calls("call_8"), runner)
        with refused('"call_7".*open: call "call_8", made by planner at clock 1'):
            runner.send(results("call_8", "call_7"), planner)
        runner.send(results("call_8"), planner)
    assert_only_refusal(run, "orphan-tool-result", planner, runner)


def test_an_orphan_in_a_group_reaches_nobody(log):
    members = [scripted("user"), scripted("rogue", results("call_7")), scripted("other")]
    manager = manager_of(members)
    with lamport.attach(manager, log=log) as run, refused("orphan-tool-result"):
        members[0].initiate_chat(manager, message="go")
    assert all(contents(history) == ["go"] for history in histories(manager, *members).values())
    assert_only_refusal(run, "orphan-tool-result", manager, *members)


def test_an_override_that_turns_a_message_into_an_orphan_is_refused(log):
    a, b = agents("ab")
    receive = b.receive
    b.receive = lambda message, *args: receive(results("call_7"), *args)
    with lamport.attach(a, b, log=log) as run, refused("orphan-tool-result"):
        a.send("harmless", b)
    assert histories(a, b) == {}
    assert_only_refusal(run, "orphan-tool-result", a, b)


def test_an_agent_met_for_the_first_time_is_held_to_the_rules(log):
    known, b, rogue, stranger = agents(["known", "b", "rogue", "stranger"])
    b.receive = stranger.receive
    with lamport.attach(known, log=log) as run:
        with refused("orphan-tool-result"):
            rogue.send(results("call_7"), known)
        with refused("wrong-recipient"):
            known.send("for b only", b)
    assert histories(known, rogue, stranger) == {}
    assert_clean(run, known, rogue, stranger, warnings=["orphan-tool-result", "wrong-recipient"])


def test_a_second_answer_is_refused(log):
    a, b = agents("ab")
    with lamport.attach(a, b, log=log) as run:
        a.send(calls("call_1"), b)
        b.send(results("call_1"), a)
        with refused("duplicate-tool-result"):
            b.send(results("call_1"), a)
    assert_only_refusal(run, "duplicate-tool-result", a, b)


def test_record_mode_lets_violations_through_as_errors(log):
    a, b, c = agents("abc")
    b.receive = c.receive
    with lamport.attach(a, b, c, log=log, on_violation="record") as run:
        a.send("for b only", b)
        a.send(results("call_7"), c)
    assert contents(c.chat_messages[a]) == ["for b only", "3"]
    report = lamport.check(log)
    assert not report.ok
    assert report.findings == run.findings
    assert [(f.code, f.severity, f.refused) for f in run.findings] == [
        ("wrong-recipient", "error", False),
        ("orphan-tool-result", "error", False),
    ]


def test_a_retransmission_is_dropped_and_not_answered(log):
    a, b = scripted("a"), scripted("b", "first answer", "second answer")
    receive = b.receive
    b.receive = lambda *args: (receive(*args), receive(*args))
    with lamport.attach(a, b, log=log) as run:
        a.send("once", b, request_reply=True)
    assert contents(b.chat_messages[a]) == ["once", "first answer"]
    assert_clean(run, a, b, warnings=["duplicate-delivery"])


def test_a_message_that_an_override_drops_is_undelivered(log):
    a, b = agents("ab")
    b.receive = lambda *args: None
    with lamport.attach(a, b, log=log) as run:
        a.send("lost", b)
    assert_clean(run, a, b, warnings=["undelivered"])


def test_a_call_left_open_is_a_warning(log):
    user, planner = scripted("user", "never mind"), scripted("planner", calls("call_1"))
    with lamport.attach(user, planner, log=log) as run:
        user.initiate_chat(planner, message="go")
    assert_clean(run, user, planner, warnings=["unanswered-tool-call"])
    assert "400" in run.findings[0].message


@pytest.mark.parametrize("ids", [("same", "same"), ("",)])
def test_repeated_and_empty_ids_are_paired_by_position(log, ids):
    runner, planner = executor(), scripted("planner", calls(*ids))
    with lamport.attach(runner, planner, log=log) as run:
        runner.initiate_chat(planner, message="go")
    assert_clean(run, runner, planner, warnings=["ambiguous-tool-call-id"])


def test_a_tool_that_the_executor_lacks_is_a_warning(log):
    runner, planner = agent("runner"), scripted("planner", calls("call_1"))
    with lamport.attach(runner, planner, log=log) as run:
        runner.initiate_chat(planner, message="go")
    assert_clean(run, runner, planner, warnings=["tool-not-executable"])


class Outsider:
    """Implements only as much of the `Agent` protocol as a delivery needs."""

    name = "outsider"
    silent = False

    def receive(self, message, sender, request_reply=None, silent=False):
        self.last = message


def test_a_peer_that_cannot_be_attached_is_unstamped_and_its_calls_can_be_answered(log):
    runner, outsider = executor(), Outsider()
    with lamport.attach(runner, log=log) as run:
        runner.receive(calls("call_1"), outsider, request_reply=False, silent=True)
        runner.send(runner.generate_tool_calls_reply(sender=outsider)[1], outsider)
    assert outsider.last["tool_responses"][0]["tool_call_id"] == "call_1"
    assert codes(run) == ["unstamped"]
    assert len(events(log, "send")) == 1
    assert_clean(run, runner, warnings=["unstamped"])


def test_a_mirror_cannot_bring_in_a_result_of_its_own(log):
    a, b, c = agents("abc")
    b.receive = lambda message, sender, *args: c.receive(results("call_7"), sender)
    with lamport.attach(a, b, c, log=log), refused("orphan-tool-result"):
        a.send("harmless", b)
    assert histories(c) == {}


def test_an_answer_that_was_added_by_hand_cannot_be_sent_as_well(log):
    a, b = agents("ab")
    with lamport.attach(a, b, log=log) as run:
        a.send(calls("call_1"), b)
        a.chat_messages[b].append(results("call_1"))
        with refused("duplicate-tool-result"):
            b.send(results("call_1"), a)
    assert_only_refusal(run, "duplicate-tool-result", a, b)


def test_a_call_of_a_chat_that_was_cleared_cannot_be_answered(log):
    runner, planner = scripted("runner"), scripted("planner", calls("call_1"))
    with lamport.attach(runner, planner, log=log) as run:
        runner.initiate_chat(planner, message="go")
        with refused("orphan-tool-result"):
            runner.initiate_chat(planner, message=results("call_1"))
    assert_clean(run, runner, planner, warnings=["unanswered-tool-call", "orphan-tool-result"])


def test_an_id_from_a_forgotten_chat_is_no_licence(log):
    runner, planner, third = executor(), scripted("planner", calls("call_1")), agent("third")
    with lamport.attach(runner, planner, log=log):
        runner.initiate_chat(planner, message="go")
        runner.reset()
        with refused("orphan-tool-result"):
            runner.send(results("call_1"), third)


def test_a_message_that_an_override_kept_and_delivers_again_is_dropped(log):
    a, b = agents("ab")
    receive, kept = b.receive, []
    b.receive = lambda *args: (kept.append(args), receive(*args))
    with lamport.attach(a, b, log=log) as run:
        a.send("once", b)
        receive(*kept[0])
    assert contents(b.chat_messages[a]) == ["once"]
    assert_clean(run, a, b, warnings=["duplicate-delivery"])
