"""An auditor sees each call that has run once, and none as run that has not."""

import json
import re

import pytest
from support.any_host import AGENTCHAT, CONVERSABLE, FRAMEWORK, Coder, expert
from support.logs import command, events
from support.messages import calls
from support.refunds import Shop, answer, cut_after, finish

import autogen_lamport as lamport
from autogen_lamport.audit.transcript import Transcript

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
in_steps = pytest.mark.skipif(CONVERSABLE, reason="it goes on from its last message, and makes no step anew")


@pytest.fixture
def request_with(model, log):
    def send(task, **options):
        options = {"approve": "refund", "approver": lambda call: True} | options
        with lamport.attach(*(shop := Shop()).everyone, log=log, resume=True, **options):
            finish(shop.say(task))

    model.answer = answer
    return send


def printed(*arguments):
    done = command(*arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@in_steps
@pytest.mark.parametrize(
    "crashes", [[("approval_request", 1)], [("result", 2)], [("model", 2), ("model", -1)]]
)
def test_a_step_that_is_made_anew_shows_once(request_with, log, crashes):
    request_with("Refund 40")
    for crash in crashes:
        cut_after(log, *crash)
        request_with(None)
    said = [message["content"] for message in lamport.read(log).messages()]
    assert said == ["Refund 40", None, "refunded 40", "The tool said: refunded 40"]
    lines = [line for row in Transcript(lamport.read(log)).rows for line in row.tools]
    assert [(line.is_call, bool(line.partner)) for line in lines] == [(True, True), (False, True)]


@in_steps
def test_only_what_has_run_is_counted(request_with, log):
    request_with("Refund 40")
    cut_after(log, "model", 2)
    request_with(None)
    shown = printed("show", "--usage", log)
    assert (shown.count(": not run"), shown.count(": an earlier answer")) == (1, 1)
    assert json.loads(printed("stats", log, "--by", "model", "--json"))["calls"] == 3  # one had no result
    assert printed("export", log, "--format", "otlp").count("lamport.not_run") == 1


@in_steps
def test_an_approved_call_is_not_shown_as_waiting_again(request_with, log):
    request_with("Refund 40")
    cut_after(log, "approval_decision")
    request_with(None)
    rows = [row.text.split()[0] for row in Transcript(lamport.read(log)).rows if row.kind == "approval"]
    assert rows == ["waits", "has"]


@in_steps
def test_a_result_that_stands_in_for_a_new_tasks_call_says_so(request_with, log):
    request_with("Refund 40")
    cut_after(log, "model", 2)
    request_with("Refund 40")
    tags = [row.tags for row in Transcript(lamport.read(log)).rows if row.origin == "tool"]
    assert tags == [[], ["earlier result of refund, not run again"]]


@in_steps
def test_each_denial_is_shown_though_the_calls_have_one_id(request_with, model, log):
    model.answer = lambda asked: (
        "No" if asked["messages"][-1]["role"] == "tool" else calls("c0", tool="refund", amount=1)
    )
    for _ in range(2):
        request_with("Refund")
        cut_after(log, "approval_request", -1)
        request_with(None, approver=lambda call: False)
    said = [str(message["content"]).split()[0] for message in lamport.read(log).messages()]
    assert said == ["Refund", "None", "Denied", "No"] * 2


@pytest.mark.skipif(not CONVERSABLE, reason="only its agents remember what a person has typed")
def test_what_a_person_types_is_no_earlier_answer(log, monkeypatch):
    from support.agents import agent

    monkeypatch.setattr("builtins.input", lambda prompt="": "exit")
    with lamport.attach(person := agent("person", human_input_mode="ALWAYS"), log=log):
        agent("bot").initiate_chat(person, message="Hello")
    shown = printed("show", "--usage", log)
    assert ("human call" in shown, "earlier answer" in shown) == (True, False)


@pytest.mark.skipif(not FRAMEWORK, reason="its driver's agent makes several rounds of calls in a turn")
def test_equal_answers_in_one_turn_keep_their_own_results(model, log):
    def request(task):
        def look(a: int, b: int) -> str:
            """Looks."""
            return f"seen {len(model.bodies)}"

        with lamport.attach(agent := expert("bot", look), log=log, resume=True, **guard) as run:
            for call in run.interrupted_calls:
                run.allow_rerun(call)
            finish(agent.run(task))

    guard = {"approve": "look", "approver": lambda call: True}
    model.answer = lambda asked: "Done" if len(asked["messages"]) > 4 else calls("c0", tool="look")
    request("Go")
    cut_after(log, "tool", 2)
    request(None)
    said = [message["content"] for message in lamport.read(log).messages()]
    assert said == ["Go", None, "seen 1", None, "seen 3", "Done"]


@pytest.mark.parametrize(("last", "has_run"), [("approval_decision", False), ("result", True)])
def test_a_call_whose_result_was_lost_is_shown_to_have_run(request_with, log, last, has_run):
    request_with("Refund 40")
    cut_after(log, last, 1 + has_run)
    shown = " ".join(command("show", log, COLUMNS="300").stdout.split())
    assert "never answered" in shown
    assert bool(re.search(r"though it ran and gave in #\d+: refunded 40", shown)) == has_run


def test_a_call_that_the_host_has_rejected_is_not_shown_to_have_run(request_with, model, log):
    model.script(calls("c1", tool="refund", sum="ten"), "Sorry.")
    request_with("Refund ten", approve=())
    cut_after(log, "result", min(2, len(events(log, "result")) - 1))
    assert "though it ran" not in " ".join(command("show", log).stdout.split())


def test_a_diagram_has_the_decision(request_with, log):
    request_with("Refund 40", approver=lambda call: False)
    assert "has refund denied" in printed("export", log, "--format", "mermaid")


def test_diff_can_ignore_the_ids_of_calls(model, log):
    model.answer, other = answer, log.with_name("other.jsonl")
    for path in (log, other):
        with lamport.attach(*(shop := Shop()).everyone, log=path):
            finish(shop.say("Refund 40"))
    assert command("diff", log, other).returncode == 1
    assert "the same" in printed("diff", log, other, "--ignore", "[0-9a-f]{32}")


@pytest.mark.skipif(FRAMEWORK, reason="it keeps the reply, and cancels the call")
def test_a_call_that_a_stop_has_withheld_is_shown(model, log):
    model.answer = lambda request: (run.stop(), answer(request))[1]
    with lamport.attach(*(shop := Shop()).everyone, log=log) as run:
        finish(shop.say("Refund 40"))
    assert 'refund({"amount": 40})' in printed("show", log)


@pytest.mark.skipif(not AGENTCHAT, reason="only its agents both write code and run it")
def test_the_output_of_an_agents_own_code_is_shown(model, log):
    from autogen_agentchat.agents import CodeExecutorAgent
    from support.drivers.agentchat import new_client

    agent = CodeExecutorAgent("coder", Coder().agent._code_executor, model_client=new_client())
    model.script("```python\nprint(6 * 7)\n```", "Done")
    with lamport.attach(agent, log=log):
        finish(agent.run(task="Multiply"))
    assert [message["content"] for message in lamport.read(log).messages()][2:] == ["42\n", "Done"]


@pytest.mark.skipif(not FRAMEWORK, reason="only its messages are known by their words")
def test_a_tools_task_is_a_message_even_in_the_customers_words(model, log):
    model.script(calls("c1", tool="inner", task="Help"), "Inner", "Outer")
    with lamport.attach(outer := expert("outer", expert("inner").as_tool()), log=log):
        finish(outer.run("Help"))
    assert [one["name"] for one in lamport.read(log).messages() if one["content"] == "Help"] == [
        "user",
        "outer",
    ]
