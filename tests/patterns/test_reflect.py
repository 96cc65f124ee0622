import asyncio
import itertools
import threading
import time

import pytest
from support.any_host import conversation_with, expert
from support.logs import assert_clean, events
from support.patterns import after_a_tool, asked, cast, critique
from support.refunds import cut_after

import autogen_lamport as lamport
from autogen_lamport.patterns import a_reflect, reflect


@pytest.fixture
def run(log):
    with lamport.attach(log=log) as run:
        yield run
        assert_clean(run)


def reflected(run, model, *critiques, **options):
    drafts = (f"draft {number}" for number in itertools.count(1))
    cast(
        model,
        writer=lambda request: next(drafts),
        critic=[critique(one) if isinstance(one, float) else one for one in critiques] or "",
    )
    return reflect(
        run, "Write.", author=expert("writer"), critic=expert("critic") if critiques else None, **options
    )


@pytest.mark.parametrize(
    ("scores", "options", "cause", "best", "rounds"),
    [
        ([0.5, 0.9], {}, "threshold", 2, 2),
        ([0.5, 0.7, 0.6], {}, "rounds", 2, 3),
        ([0.5, 0.6, 0.6, 0.3], {"rounds": 9}, "no_progress", 2, 4),
        ([0.5, 0.4, 0.6, 0.4, 0.95], {"rounds": 9}, "threshold", 5, 5),
        ([0.5], {"tokens": 200}, "tokens", 1, 1),
        ([0.5], {"tokens": 250}, "tokens", 1, 2),
        ([0.5], {"threshold": 0.5, "tokens": 200}, "threshold", 1, 1),
    ],
)
def test_the_loop_ends_with_its_cause_and_the_best_draft(run, model, scores, options, cause, best, rounds):
    result = reflected(run, model, *scores, **options)
    assert (result.cause, result.best, result.rounds) == (cause, f"draft {best}", rounds)


def test_no_score_ends_the_loop_while_there_are_failures_and_the_author_gets_them_word_for_word(run, model):
    failures = {
        "draft 1": ['test_a: {x} != "é"\n  line 2', "b"],
        "draft 2": ["b"],
        "draft 3": ["b", "c", "d"],
    }
    result = reflected(run, model, 1.0, 0.1, 1.0, verify=failures.get)
    assert (result.cause, result.best) == ("rounds", "draft 2")
    assert failures["draft 1"][0] in asked(model, "writer")[1] and "draft 1" in asked(model, "writer")[1]
    assert "draft 1" not in asked(model, "writer")[2]


def test_with_both_a_draft_must_pass_and_reach_the_threshold(run, model):
    result = reflected(run, model, critique(0.3, ("major", "It is dull.")), 0.9, verify=lambda draft: [])
    assert (result.cause, result.best) == ("verified", "draft 2")
    assert "major: It is dull." in asked(model, "writer")[1]


def test_verify_alone_will_do_and_runs_in_the_callers_thread(run, model):
    def verify(draft):
        assert threading.current_thread() is threading.main_thread()
        return asyncio.run(asyncio.sleep(0, [] if draft == "draft 2" else ["no"]))

    result = reflected(run, model, verify=verify)
    assert (result.cause, result.best, result.drafts[0].failures) == ("verified", "draft 2", ["no"])


def test_evidence_goes_to_the_critic_only(run, model):
    reflected(run, model, 0.1, 1.0, evidence=lambda draft: [f"facts on {draft}"])
    assert ["facts on draft 1" in one for one in asked(model, "critic")] == [True, False]
    assert "facts" not in "".join(asked(model, "writer"))


def test_a_critic_without_usable_json_is_asked_three_times_and_never_approves(run, model):
    result = reflected(run, model, '{"score": 7, "flaws": []}', rounds=1)
    assert (result.cause, result.drafts[0].score) == ("rounds", None)
    assert ["less than or equal to 1" in one for one in asked(model, "critic")] == [False, True, True]
    assert result.errors == ["critic gave no usable critique: score: Input should be less than or equal to 1"]


def test_seconds_end_it_and_a_replay_ends_at_the_same_place(model, log):
    def verify(draft):
        time.sleep(1.0 if draft == "draft 2" else 0)
        return ["no"]

    with lamport.attach(log=log) as run:
        live = reflected(run, model, 0.1, 0.2, verify=verify, seconds=1.0, rounds=9)
    assert live.cause == "seconds" and live.drafts[-1].score is None
    cut_after(log, "chat_end", -1)
    for again in (lambda: lamport.replay(log=log), lambda: lamport.attach(log=log, resume=True)):
        with again() as run:
            assert reflected(run, model, 1.0, verify=pytest.fail, seconds=1.0, rounds=9) == live


def test_an_author_that_fails_at_once_raises_and_one_that_fails_later_loses_nothing(run, model):
    cast(model, writer=500)
    with pytest.raises(Exception, match="500"):
        reflect(run, "Write.", author=expert("writer"), verify=lambda draft: [])
    cast(model, writer=["first\n\nTERMINATE", 500])
    result = reflect(run, "Write.", author=expert("writer"), verify=lambda draft: ["no"], rounds=9)
    assert (result.best, result.cause, len(result.errors)) == ("first", "no_progress", 2)


@pytest.mark.parametrize("given", [None, True, False, "", "failed"])
def test_verify_must_give_a_list(run, model, given):
    with pytest.raises(lamport.LamportError, match="`verify` must return a list"):
        reflected(run, model, verify=lambda draft: given)


def test_an_error_in_verify_is_raised_and_replayed(model, log):
    for opening in (lamport.attach, lamport.replay):
        with opening(log=log) as run, pytest.raises(ZeroDivisionError):
            reflected(run, model, verify=lambda draft: 1 / 0)


def test_the_async_form_takes_an_async_verify_and_the_sync_form_works_within_a_loop(run, model):
    async def verify(draft):
        return []

    async def main():
        first = await a_reflect(run, "Write.", author=expert("writer"), verify=verify)
        return first, reflect(run, "Write.", author=expert("writer"), verify=verify)

    cast(model, writer="text")
    first, second = asyncio.run(main())
    assert first == second and first.best == "text"


def test_each_question_is_fresh_and_the_agents_own_conversation_is_left_as_it_was(run, model):
    cast(model, writer=["hello", "draft", "draft again", "bye"])
    talk = conversation_with(writer := expert("writer"))
    run.note(writer, "joins")
    talk("My name is Ann.")
    reflect(run, "Write.", author=writer, verify=lambda draft: ["no"], rounds=2)
    talk("Who am I?")
    assert [len(request["messages"]) for request in model.requests] == [2, 2, 2, 4]
    assert asked(model, "writer")[-1] == "My name is Ann.\nhello\nWho am I?"


def test_an_agent_uses_its_tools_but_not_for_ever(run, model, log):
    def look(at: str) -> str:
        """Looks."""
        return "seen"

    cast(
        model,
        writer=after_a_tool("text"),
        critic=lambda request: after_a_tool("")({"messages": [{"role": "user"}]}),
    )
    result = reflect(run, "Write.", author=expert("writer", look), critic=expert("critic", look), rounds=1)
    assert result.best == "text" and "rounds of tool calls" in result.errors[0]
    assert len(events(log, "tool")) < 30


def test_prompts_can_be_replaced_and_braces_stay(run, model):
    prompts = {"draft": "Schreib {task}", "critique": '{draft} as {"score": 1}'}
    cast(model, writer="{task} {draft}", critic=critique(1))
    reflect(run, "{x}", author=expert("writer"), critic=expert("critic"), prompts=prompts)
    assert (asked(model, "writer"), asked(model, "critic")) == (
        ["Schreib {x}"],
        ['{task} {draft} as {"score": 1}'],
    )


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"verify": None}, "needs a `critic` or `verify`"),
        ({"evidence": list}, "`evidence` needs a `critic`"),
        ({"verify": "pytest"}, "must be a function"),
        ({"author": "writer"}, "`author` takes AutoGen agents"),
        ({"task": " "}, "`task` is blank"),
        ({"task": None}, "`task` must be a text"),
        ({"rounds": 0}, "`rounds`"),
        ({"rounds": True}, "`rounds`"),
        ({"threshold": 9}, "`threshold`"),
        ({"threshold": float("nan")}, "`threshold`"),
        ({"seconds": -1}, "`seconds`"),
        ({"prompts": {"drafts": "x"}}, "no prompt 'drafts'"),
        ({"prompts": {"draft": "{tsak}"}}, "no place for {tsak}"),
    ],
)
def test_bad_arguments_are_named_before_anybody_is_asked(run, model, options, complaint):
    with pytest.raises(lamport.LamportError, match=complaint):
        reflect(run, **{"task": "Write.", "author": expert("writer"), "verify": list} | options)
    assert not model.requests
