"""A tool's arguments are plain JSON to a guard, an approver, `redact` and `erase`."""

import datetime
import re
from decimal import Decimal

import pytest
from support.any_host import AGENTCHAT, CONVERSABLE, Helpdesk
from support.messages import calls
from support.refunds import Shop, answer, cut_after, finish

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NUMBER = 110101199003074518  # more than a float holds


def refund(log, opened=lamport.attach, text=f"Refund {NUMBER}", **options):
    with opened(*(shop := Shop()).everyone, log=log, **options):
        finish(shop.say(text) if text else shop.go_on())
    return shop.refunds


def holds_the_number(log):
    return str(NUMBER) in log.read_text() or f"{NUMBER:x}" in log.read_text()


def test_a_guard_sees_a_large_integer(model, log):
    model.answer, shown = answer, []
    options = {"approver": lambda call: bool(shown.append(call.arguments))}
    assert refund(log, approve=lambda call: call.arguments["amount"] == NUMBER, **options) == []
    assert shown == [{"amount": NUMBER}]


def test_so_does_redact(model, log):
    model.answer = answer
    assert refund(log, redact=lambda text: re.sub(r"\d{18}", "[id]", text)) == [NUMBER]
    assert not holds_the_number(log)


def test_an_approver_sees_typed_parameters_as_the_model_gave_them(model, log):
    def pay(amount: Decimal, day: datetime.date) -> str:
        """Pays."""
        return "paid"

    given, shown = {"amount": 25.5, "day": "2026-01-02"}, []
    model.script(calls("c1", tool="pay", **given), "Done")
    options = {"approve": "pay", "approver": lambda call: not shown.append(call.arguments)}
    with lamport.attach(*(desk := Helpdesk(pay)).everyone, log=log, **options):
        finish(desk.say("Pay"))
    assert shown == [given]


@pytest.fixture
def with_tags(model, log, monkeypatch):
    """As earlier releases wrote it."""
    model.answer = answer
    with monkeypatch.context() as patches:
        patches.setattr("autogen_lamport.run.calls.tool.untagged", str)
        refund(log)
    return log


def test_a_log_with_tags_in_arguments_replays_and_is_erased(with_tags):
    assert refund(with_tags, lamport.replay) == []
    lamport.erase(with_tags, str(NUMBER))
    assert not holds_the_number(with_tags)


@pytest.mark.skipif(CONVERSABLE, reason="its arguments have always been the model's own text")
@pytest.mark.filterwarnings("ignore:refund was interrupted")
def test_its_interrupted_call_is_not_run_again(with_tags):
    cut_after(with_tags, "tool")
    assert refund(with_tags, resume=True, text=f"Refund {NUMBER}" if AGENTCHAT else None) == []
