"""A nested chat begins anew after a crash, and its guarded calls must not run twice."""

import shutil
from contextlib import nullcontext

import pytest
from autogen.coding import LocalCommandLineCodeExecutor
from support.agents import agent, assistant
from support.logs import events
from support.messages import calls
from support.refunds import Shop, answer, cut_after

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
    def __init__(self):
        self.user, self.boss, self.shop = agent("user"), agent("boss"), Shop()
        inner = {"sender": self.shop.customer, "recipient": self.shop.bot, "max_turns": 2}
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
