"""A nested chat begins anew after a crash, and its guarded calls must not run twice."""

import asyncio
import json
import shutil
import warnings
from contextlib import nullcontext, suppress

import pytest
from autogen.coding import LocalCommandLineCodeExecutor
from support.agents import agent, assistant, manager_of
from support.logs import events
from support.messages import calls
from support.refunds import Shop, answer, cut_after, finish, pending

import autogen_lamport as lamport

GUARDS = {"approve": "refund", "approver": lambda call: True}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(autouse=True, params=["new IDs", "the same IDs"])
def _refunds_each_amount(model, request):
    def with_the_same_ids(asked):
        said = answer(asked)
        for number, call in enumerate(said["tool_calls"] if isinstance(said, dict) else ()):
            call["id"] = f"c{number}"
        return said

    model.answer = answer if request.param == "new IDs" else with_the_same_ids


class Office:
    def __init__(self, **options):
        self.user, self.boss, self.shop = agent("user"), agent("boss"), Shop()
        inner = {"sender": self.shop.customer, "recipient": self.shop.bot, "max_turns": 2, **options}
        self.boss.register_nested_chats([inner], trigger=self.user)
        self.everyone = self.user, self.boss, *self.shop.everyone

    def say(self, text):
        return self.user.initiate_chat(self.boss, message=text, max_turns=1, clear_history=False).summary


def talk(log, *texts, may_rerun=False, **options):
    with lamport.attach(*(office := Office()).everyone, log=log, resume=True, **GUARDS, **options) as run:
        for call in run.interrupted_calls if may_rerun else ():
            run.allow_rerun(call)
        for text in texts:
            office.say(text)
            run.clear_stop()
    return office.shop.refunds


def cut_after_the_refund(log):
    results = [event.details["of"] for event in events(log, "result")]
    cut_after(log, "result", results.index(events(log, "tool")[-1].seq) + 1)


@pytest.mark.parametrize("rerun", [False, True])
def test_one_that_was_interrupted_is_known_under_its_new_id(log, rerun):
    talk(log, "Refund 40")
    cut_after(log, "tool")
    with nullcontext() if rerun else pytest.warns(RuntimeWarning, match="refund was interrupted"):
        assert talk(log, "Refund 40", may_rerun=rerun) == [40] * rerun
    assert talk(log, "Refund 40") == [40]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_after_a_crash_at_any_record_none_runs_twice_until_the_turn_has_answered(log):
    task, amounts = "Refund 40 40", [40, 40]
    talk("whole", task)
    lines = log.with_name("whole").read_bytes().splitlines(keepends=True)
    for count in range(2, len(lines)):
        log.write_bytes(b"".join(lines[:count]))
        has_answered = any(send.agent == "boss" for send in events(log, "send"))
        left = amounts[0 if has_answered else len(events(log, "tool")) :]
        assert talk(log, task) == left, count
        with lamport.replay(*(office := Office()).everyone, log=log):
            for _ in range(sum("parent" not in one.details for one in events(log, "chat_start"))):
                office.say(task)
        assert talk(log, task) == amounts, count


def test_its_result_stands_in_once_also_after_a_second_crash(model, log):
    for refunds in ([40], []):
        assert talk(log, "Refund 40") == refunds
        cut_after_the_refund(log)
    assert talk(log, "Refund 40", "Refund 40") == [40]
    assert [request["messages"][-1]["content"] for request in model.requests[-3::2]] == ["refunded 40"] * 2
    assert "unapproved-call" not in [finding.code for finding in lamport.check(log).findings]


@pytest.mark.parametrize("options", [{}, {"stop_on": "You said"}])
def test_its_result_lapses_once_a_whole_chat_has_gone_by(log, options):
    talk(log, "Refund 40")
    cut_after_the_refund(log)
    assert talk(shutil.copy(log, "copy"), "Hello", "Refund 40", **options) == [40]
    assert (talk(log, "Hello", **options), talk(log, "Refund 40")) == ([], [40])


def test_its_result_outlasts_a_model_that_fails_after_it(model, log):
    usual = model.answer
    model.script(calls("c0", tool="refund", amount=40), 500)
    with pytest.raises(Exception, match="the model failed"):
        talk(log, "Refund 40")
    model.answer = usual
    assert (talk(log, "Refund 40"), talk(log, "Refund 40")) == ([], [40])


def test_its_result_outlasts_a_chat_with_somebody_else(log):
    def route():
        office, triage = Office(), agent("triage")
        with lamport.attach(*office.everyone, triage, log=log, resume=True, **GUARDS):
            office.user.initiate_chat(triage, message="Who?", max_turns=1, clear_history=False)
            office.say("Refund 40")
        return office.shop.refunds

    route()
    cut_after_the_refund(log)
    assert (route(), route()) == ([], [40])


def test_its_arguments_may_be_spaced_otherwise(model, log):
    talk(log, "Refund 40")
    cut_after_the_refund(log)
    again = calls("c0", tool="refund")
    again["tool_calls"][0]["function"]["arguments"] = '{ "amount":40 }'
    model.script(again, "Done.")
    assert talk(log, "Refund 40") == []
    assert model.requests[-1]["messages"][-1]["content"] == "refunded 40"


def test_without_a_crash_each_request_runs_though_a_history_ends_in_a_call(model, log):
    def request():
        def delegate(*_, **__):
            shop.customer.initiate_chat(shop.bot, message="Refund 40", max_turns=2)
            return True, None

        user, boss, shop = agent("user"), agent("boss"), Shop()
        boss.register_reply(user, delegate)
        model.script(calls("c0", tool="refund", amount=40), calls("c1", tool="refund", amount=41))
        with lamport.attach(user, boss, *shop.everyone, log=log, resume=True, **GUARDS):
            user.initiate_chat(boss, message="Please.", max_turns=1, clear_history=False)
        return shop.refunds

    assert [request(), request()] == [[40], [40]]


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_guarded_code_does_not_run_twice_either(model, log, tmp_path, is_interrupted):
    def pay():
        user, boss, coder = agent("user"), agent("boss"), assistant("coder")
        runner = agent("runner", code_execution_config={"executor": LocalCommandLineCodeExecutor()})
        boss.register_nested_chats([{"sender": runner, "recipient": coder, "max_turns": 2}], trigger=user)
        model.script("```sh\necho paid >> paid\n```", "Done.")
        with lamport.attach(user, boss, coder, runner, log=log, resume=True, **GUARDS | {"approve": "code"}):
            user.initiate_chat(boss, message="Pay.", max_turns=1, clear_history=False)
        return (tmp_path / "paid").read_text().count("paid")

    pay()
    cut_after(log, *(("code",) if is_interrupted else ("result", 2)))
    with pytest.warns(RuntimeWarning, match="code was interrupted") if is_interrupted else nullcontext():
        assert pay() == 1
    assert pay() == 2


def test_one_that_keeps_a_history_which_ends_in_a_call_gets_a_warning(log):
    def request(log=log, **options):
        office = Office(clear_history=False)
        with lamport.attach(*office.everyone, log=log, resume=True, **options):
            office.say("Refund 40")

    request()
    cut_after(log, "tool")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*ends in a tool call")
        request(shutil.copy(log, "copy"), repair=True)
    with pytest.warns(RuntimeWarning, match="ends in a tool call"), suppress(Exception):
        request()


def test_a_renamed_executor_whose_call_waits_is_reported(log):
    talk(log, "Refund 40")
    cut_after(log, "approval_request")
    (office := Office()).shop.customer._name = "till"
    with pytest.warns(RuntimeWarning, match="state of customer, which matches no agent"):
        with lamport.attach(*office.everyone, log=log, resume=True, **GUARDS):
            office.say("Hello")


def test_a_nested_group_that_begins_anew_leaves_no_call_open(log):
    def request():
        office = Office()
        manager = manager_of([office.shop.bot, office.shop.customer], rounds=4)
        (boss := agent("boss")).register_nested_chats(
            [{"recipient": manager, "max_turns": 1}], trigger=office.user
        )
        with lamport.attach(office.user, boss, manager, log=log, resume=True, **GUARDS):
            office.user.initiate_chat(boss, message="Refund 40", max_turns=1, clear_history=False)
        return office.shop.refunds

    request()
    cut_after(log, "approval_request")
    assert (request(), lamport.check(log).findings) == ([40], [])


@pytest.mark.parametrize("is_async", [False, True])
def test_a_crash_in_a_sequence_of_chats_cuts_off_the_later_ones_in_a_replay(log, is_async):
    def request(opened, *texts, **options):
        shop = Shop()
        queue = [
            {
                "recipient": shop.bot,
                "message": text,
                "max_turns": 2,
                "chat_id": at,
                "prerequisites": [at - 1][:at],
            }
            for at, text in enumerate(["Refund 40", "Goodbye"])
        ]
        with opened(*shop.everyone, log=log, **options):
            if "Refund" in texts:
                finish(shop.customer.a_initiate_chats(queue)) if is_async else shop.customer.initiate_chats(
                    queue
                )
            return "Hello" in texts and finish(shop.say("Hello"))

    request(lamport.attach, "Refund", **GUARDS)
    cut_after(log, "approval_request")
    said = request(lamport.attach, "Hello", resume=True)
    assert request(lamport.replay, "Refund", "Hello") == said


def test_parallel_ones_that_were_closed_while_they_waited_replay(log):
    def new():
        user, boss, shops = agent("user"), agent("boss"), [Shop(name="east"), Shop(name="west")]
        queue = [
            {
                "sender": shop.customer,
                "recipient": shop.bot,
                "max_turns": 2,
                "chat_id": at,
                "message": "Refund 40",
            }
            for at, shop in enumerate(shops)
        ]
        boss.register_nested_chats(queue, trigger=user, use_async=True)
        everyone = [user, boss, *(one for shop in shops for one in shop.everyone)]
        return everyone, lambda text: user.a_initiate_chat(
            boss, message=text, max_turns=1, clear_history=False
        )

    async def leave(everyone, say):
        with lamport.attach(*everyone, log=log, approve="refund") as run:
            chat = asyncio.ensure_future(say("Refund 40"))
            await pending(run, 2)
        await asyncio.gather(chat, return_exceptions=True)

    async def go_on(opened, everyone, say, *texts, **options):
        with opened(*everyone, log=log, **options):
            return [(await say(text)).summary for text in texts][-1]

    finish(leave(*new()))
    said = finish(go_on(lamport.attach, *new(), "Hello", resume=True, **GUARDS))
    assert finish(go_on(lamport.replay, *new(), "Refund 40", "Hello")) == said


def test_its_result_outlasts_an_answer_that_its_group_never_got(log):
    def request():
        office = Office()
        manager = manager_of([office.user, office.boss], rounds=2)
        inner = {"sender": office.shop.customer, "recipient": office.shop.bot, "max_turns": 2}
        office.boss.register_nested_chats([inner], trigger=manager)
        with lamport.attach(manager, *office.everyone, log=log, resume=True, **GUARDS):
            office.user.initiate_chat(manager, message="Refund 40")
        return office.shop.refunds

    request()
    answered = next(one.seq for one in events(log, "send") if one.agent == "boss")
    lines = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join(lines[: [json.loads(line).get("seq") for line in lines].index(answered) + 1]))
    with pytest.warns(RuntimeWarning, match="clears the history"):
        assert (request(), request()) == ([], [40])
