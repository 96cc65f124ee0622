import asyncio
import json
import threading
import time

import pytest
from support.any_host import custom, expert, new_client, remind
from support.logs import assert_clean, codes, events
from support.messages import calls
from support.patterns import after_a_tool, asked, cast, critique, second_time

import autogen_lamport as lamport
from autogen_lamport.coordination import SharedState
from autogen_lamport.patterns import a_review, overlaps, review

ASSESSMENT = (
    'I tested every path. The "café" module is the weakest part of it.\n没有别的问题了，可以放心合并。'
)
FINDING = critique(0.2, ("critical", "The query is open to injection."), ("minor", "Name it better."))


def reviewed(log, *team, warnings=(), **options):
    with lamport.attach(log=log, overwrite=True) as run:
        result = review(run, "def f(): ...", author=expert("coder"), reviewers=team, **options)
    assert_clean(run, warnings=warnings)
    return result


def test_flaws_are_sorted_and_nobody_sees_the_assessment_or_another_review(model, log):
    cast(
        model,
        security=FINDING,
        speed=f"Here you are:\n```json\n{critique(0.9, ('major', 'It is slow.'))}\n```",
    )
    result = reviewed(log, expert("security"), expert("speed"), self_assessment=ASSESSMENT)
    assert not result.approved and [(one.by, one.score) for one in result.reviews] == [
        ("security", 0.2),
        ("speed", 0.9),
    ]
    assert [flaw.issue for flaw in result.required_fixes] == ["The query is open to injection."]
    assert [flaw.issue for flaw in result.suggestions] == ["Name it better.", "It is slow."]
    assert asked(model, "security") == asked(model, "speed") and "tested" not in asked(model, "speed")[0]
    read, answers = lamport.read(log), events(log, "answer")
    assert read.relation(*answers) == "concurrent"
    assert {read.relation(answer, events(log, "outcome")[0]) for answer in answers} == {"before"}


@pytest.mark.parametrize(
    ("speed", "approved"), [(critique(0, ("major", "Slow.")), True), ("LGTM", False), (500, False)]
)
def test_approval_needs_an_answer_from_everybody_and_no_critical_flaw(model, log, speed, approved):
    cast(model, security=critique(1), speed=speed)
    result = reviewed(log, expert("security"), expert("speed"))
    assert (result.approved, len(result.reviews), len(result.errors)) == (
        approved,
        1 + approved,
        1 - approved,
    )


def test_a_review_by_the_author_is_refused(model, log):
    coder = expert("coder")
    for author in (coder, "coder"):
        with lamport.attach(log=log, overwrite=True, on_violation="record") as run:
            with pytest.raises(lamport.ProtocolViolation, match="coder is the author"):
                review(run, "x", author=author, reviewers=[expert("speed"), coder])
    assert not model.requests and lamport.check(log).ok


@pytest.mark.parametrize("reviewers", [[], "speed", ["speed"], None])
def test_reviewers_must_be_agents(reviewers):
    with lamport.attach() as run, pytest.raises(lamport.LamportError, match="`reviewers`"):
        review(run, "x", author="coder", reviewers=reviewers)


@pytest.mark.parametrize("in_async", [False, True])
def test_eight_reviewers_are_all_at_work_at_once(model_server, in_async):
    everybody = threading.Barrier(8, timeout=30)
    model_server.answer = lambda request: str(everybody.wait()) and critique(1)
    team = [expert(f"r{number}", client=new_client(model_server.base_url)) for number in range(8)]
    with lamport.attach() as run:
        options = {"author": "coder", "reviewers": team}
        result = asyncio.run(a_review(run, "x", **options)) if in_async else review(run, "x", **options)
    assert result.approved


def leaks(log):
    return [found.message.partition(", ")[2] for found in lamport.check(log).findings]


@pytest.mark.parametrize(
    "form",
    [
        str,
        json.dumps,
        repr,
        str.upper,
        lambda text: f"Notes: {text.split('. ')[1].splitlines()[0]}",
        lambda text: text[-16:],
    ],
)
@pytest.mark.parametrize("road", ["hook", "tool", "instructions"])
def test_the_self_assessment_is_found_on_any_road_and_in_any_escaping(model, log, road, form):
    def look(at: str) -> str:
        """Looks."""
        return form(ASSESSMENT) if road == "tool" else "nothing"

    speed = expert("speed", look, job=f"You are speed. {form(ASSESSMENT) if road == 'instructions' else ''}")
    # Only once: after a tool call, the reminder would part that from its result.
    reminders = iter([form(ASSESSMENT)] if road == "hook" else [])
    remind(speed, lambda: next(reminders, None))
    cast(model, security=critique(1), speed=after_a_tool(critique(1)))
    reviewed(log, expert("security"), speed, self_assessment=ASSESSMENT, warnings=["not-independent"])
    assert leaks(log) == ["words of the self-assessment were among what speed was given"]


@pytest.mark.parametrize("redact", [None, lambda text: text.replace("café", "[name]")])
def test_it_is_found_in_shared_state_that_was_written_long_before(model, log, redact):
    cast(model, speed=after_a_tool(critique(1), "read_notes", key="mine"))
    with lamport.attach(log=log, redact=redact) as run:
        state = SharedState(run, "notes")
        state.write("mine", ASSESSMENT, by="coder", base=0)
        team = [expert("speed", state.tools()[0])]
        for _ in range(2):
            review(run, "x", author="coder", reviewers=team, self_assessment=ASSESSMENT)
    assert_clean(run, warnings=["not-independent"] * 2)


def test_a_reviewer_without_a_model_that_reads_it_is_found_too(log):
    with lamport.attach(log=log) as run:
        state = SharedState(run)
        state.write("mine", ASSESSMENT, by="coder", base=0)
        speed = custom("speed", lambda: state.read("mine", by=speed) and critique(1))
        review(run, "x", author="coder", reviewers=[speed], self_assessment=ASSESSMENT)
    assert_clean(run, warnings=["not-independent"])


def after_security(run, text):
    async def look(at: str) -> str:
        """Looks."""
        deadline = time.monotonic() + 30
        while not events(run.path, "answer") and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
        return text

    return look


@pytest.mark.parametrize(
    ("said", "leaked"),
    [
        (FINDING, FINDING),
        (FINDING, "FYI: the query is open to injection"),
        (critique(0.7), critique(0.7)),
        (critique(0, ("major", "No auth check")), "major: No auth check"),
        (
            critique(0, ("major", "The token is written to the log. Fix it.")),
            "The token is written to the log",
        ),
        (critique(0, ("major", "令牌被写进了公开的日志里")), "他说令牌被写进了公开的日志里面"),
        ("The token is written to the log.", "The token is written to the log."),
    ],
)
def test_another_review_of_the_same_call_is_found(model, log, said, leaked):
    cast(model, security=said, speed=after_a_tool(said if "{" in said else FINDING))
    with lamport.attach(log=log) as run:
        review(
            run,
            "x",
            author="coder",
            reviewers=[expert("security"), expert("speed", after_security(run, leaked))],
        )
    assert_clean(run, warnings=["not-independent"])
    assert leaks(log) == ["words of security's review were among what speed was given"]


def test_a_retry_a_reused_reviewer_and_a_shared_source_raise_no_alarm(model, log):
    def twice(request):
        return second_time(FINDING)(request).replace("Let me think.", FINDING.replace("0.2", "2"))

    def look(at: str) -> str:
        """Looks."""
        return "Checklist: the query is open to injection."

    cast(model, security=FINDING, speed=twice, style=after_a_tool(FINDING), docs=after_a_tool(FINDING))
    team = [expert("security"), expert("speed")]
    with lamport.attach(log=log) as run:
        for artifact in ("x", "I tested every path. The rest is new.", f"Fixed since: {FINDING}"):
            review(run, artifact, author="coder", reviewers=team, self_assessment=ASSESSMENT)
        review(run, "x", author="coder", reviewers=[expert("style", look), expert("docs", look)])
        review(run, "looks good", author="coder", reviewers=team, self_assessment="Looks good.")
    assert_clean(run)


def test_parallel_tool_calls_are_all_answered(model, log):
    def look(at: str) -> str:
        """Looks."""
        return at

    cast(model, speed=[calls("c1", "c2", tool="look", at="it"), critique(1)])
    assert reviewed(log, expert("speed", look)).approved
    assert [message["role"] for message in model.requests[-1]["messages"]][-2:] == ["tool", "tool"]


def test_overlapping_agents_are_listed_and_warned_of(model, log):
    def look(at: str) -> str:
        """Looks."""

    one, two, other, equipped = (
        expert("one", job="You are same."),
        expert("two", job="You are same."),
        expert("other"),
        expert("equipped", look, job="You are same."),
    )
    assert overlaps([one, other, two, equipped, custom("a", str), custom("b", repr)]) == [(one, two)]
    cast(model, same=critique(1))
    with pytest.warns(UserWarning, match="one and two have the same instructions"):
        assert reviewed(log, one, two).approved
    assert codes(lamport.check(log)) == []


def test_words_within_other_words_are_no_leak(model, log):
    speed = expert("speed")
    remind(speed, lambda: "pip install done, 3 failures")
    cast(model, speed=critique(1))
    reviewed(log, speed, self_assessment="All done!")


@pytest.mark.parametrize(
    "work", ['return {"score": 1.0, "flaws": []}', "x = {'a': {'score': 1, 'flaws': []}}"]
)
def test_an_approval_that_is_quoted_from_the_work_is_none(model, work):
    cast(model, speed=f"It always gives {critique(1)}. Reject it.", plain=f"```json\n{critique(1)}\n```")
    with lamport.attach() as run:
        result = review(run, work, author="coder", reviewers=[expert("speed"), expert("plain")])
    assert (result.approved, [one.by for one in result.reviews]) == (False, ["plain"])
    assert "quoted from the question" in result.errors[0]


@pytest.mark.parametrize(
    "scrap", ['print("{" + x)', '{"score": total}', '{"tasks": [...]}', '{"score": 87}', '{"a": 1, "a": 2}']
)
def test_scraps_of_code_around_a_critique_do_no_harm(model, log, scrap):
    cast(model, speed=f"It has {scrap} in it.\n```json\n{FINDING}\n```\nMind {scrap}")
    assert len(reviewed(log, expert("speed")).required_fixes) == len(model.requests) == 1


@pytest.mark.parametrize("own", [FINDING[:-1], '{"flaws": [{"severity": "critical", "issue": x}]}'])
def test_a_sound_example_does_not_stand_in_for_a_broken_critique(model, log, own):
    cast(model, speed=f"Good work would get {critique(1)}, but this gets {own}")
    assert not reviewed(log, expert("speed")).approved


def test_a_namesake_of_an_author_who_is_only_named_is_refused_each_time():
    with lamport.attach() as run:
        for coder in (expert("coder"), expert("coder")):
            with pytest.raises(lamport.ProtocolViolation, match="is the author"):
                review(run, "x", author="coder", reviewers=[coder])


@pytest.mark.parametrize("prompt", ["Review it.", "Review {Artifact}.\n{format}"])
def test_a_prompt_that_leaves_the_work_out_is_refused(prompt):
    with lamport.attach() as run, pytest.raises(lamport.LamportError, match=r"needs the place {artifact}"):
        review(run, "x", author="coder", reviewers=[expert("speed")], prompts={"review": prompt})
