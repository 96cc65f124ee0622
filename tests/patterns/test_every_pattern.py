"""What all four patterns do alike: stop, replay, resume, and show."""

import asyncio
import threading
import warnings
from collections import Counter
from contextlib import closing, suppress

import pytest
from support.any_host import ask, expert
from support.logs import assert_clean, codes, command, events, lines
from support.messages import calls
from support.patterns import SCENES, Scene, cast, critique, plan, speaker, told
from support.refunds import cut_after

import autogen_lamport as lamport
from autogen_lamport import patterns

every_pattern = pytest.mark.parametrize("name", SCENES)


def expected(name):
    return ["failed-dependency"] if name == "delegate" else []


def clocks(path):
    return [(e.agent, e.kind, e.clock) for e in lamport.read(path).events if e.agent and e.clock]


@every_pattern
def test_it_replays_with_no_model_tool_or_function(name, model, log):
    scene = Scene(name, model, jitter=0.01)
    for _ in range(3):
        with lamport.attach(log=log, overwrite=True) as run:
            live = scene.play(run)()
        assert_clean(run, warnings=expected(name))
        model.forget()
        scene.effects.clear()
        with lamport.replay(log=log, out="again.jsonl", overwrite=True) as again:
            assert scene.play(again)() == live
        assert_clean(again, warnings=expected(name))
        assert (model.requests, scene.effects) == ([], [])
        assert clocks("again.jsonl") == clocks(log)


def test_a_changed_prompt_diverges_and_is_no_reviewers_failure(model, log):
    cast(model, speed=critique(1))
    with lamport.attach(log=log) as run:
        patterns.review(run, "code", author="coder", reviewers=[expert("speed")])
    with pytest.raises(lamport.ReplayDivergence, match="model call"), lamport.replay(log=log) as run:
        patterns.review(run, "code", author="coder", reviewers=[expert("speed", job="You are slow.")])
        pytest.fail("the review went on")


@every_pattern
def test_a_stop_at_any_request_returns_what_there_is_and_replays_and_resumes(name, model, log):
    scene = Scene(name, model)
    with lamport.attach() as run:
        whole = scene.play(run)()
    answer, total = model.answer, len(model.requests)

    def stopping(run, last):
        return lambda request: (len(model.bodies) >= last and run.stop("enough")) or answer(request)

    for last in range(1, total + 1):
        model.forget()
        with lamport.attach(log=log, overwrite=True) as run:
            model.answer = stopping(run, last)
            partial = scene.play(run)()
        assert set(codes(lamport.check(log))) <= {"failed-dependency", "unanswered-tool-call"}
        assert partial == whole or getattr(partial, "stopped", None) or partial.cause == "stop"
        assert len(model.requests) <= last + 1
        with lamport.replay(log=log) as run:
            assert scene.play(run)() == partial
        model.answer = answer
        with lamport.attach(log=log, resume=True) as run:
            assert scene.play(run)() == whole
        assert len(model.requests) in (
            total,
            total + (name == "delegate"),
        )  # the one that fails is no finished call


@every_pattern
def test_a_limit_stops_it(name, model, log):
    with lamport.attach(log=log, limits=lamport.Limits(tokens=100)) as run:
        result = Scene(name, model).play(run)()
    assert getattr(result, "stopped", None) or result.cause == "stop"
    assert len(model.requests) <= 2 and lamport.check(log).ok
    assert events(log, "chat_end")[-1].details["cause"] == "limit"


@every_pattern
def test_after_a_crash_at_any_record_it_goes_on_without_repeating_a_finished_call(name, model, log):
    scene = Scene(name, model)
    with lamport.attach(log=log) as run:
        whole = scene.play(run)()
    written, parsed = log.read_bytes().splitlines(keepends=True), lines(log)
    kinds = {line["seq"]: line["kind"] for line in parsed if "seq" in line}
    in_all = Counter(kinds.values())
    cuts = [
        at
        for at, line in enumerate(parsed, 1)
        if line.get("kind") not in (None, "local", "turn", "reply", "seal")
    ]
    for at in cuts:
        log.write_bytes(b"".join(written[:at]))
        results = [line for line in parsed[:at] if line.get("kind") == "result"]
        ended = Counter(kinds[line["of"]] for line in results if "error" not in line)
        ended["model"] += sum(line.get("error") == "failed" for line in parsed[:at])
        tools_begun = sum(line.get("kind") == "tool" for line in parsed[:at])
        model.forget()
        scene.effects.clear()
        with warnings.catch_warnings(), lamport.attach(log=log, resume=True) as run:
            warnings.filterwarnings("ignore", "look was interrupted")
            assert scene.play(run)() == whole, at
        assert len(model.requests) == in_all["model"] - ended["model"], at
        assert scene.effects.count("look") == in_all["tool"] - tools_begun, at
        assert len(scene.effects) - scene.effects.count("look") == in_all["function"] - ended["function"], at
        assert lamport.check(log).ok, at
        if at in cuts[::3]:
            model.forget()
            with warnings.catch_warnings(), lamport.replay(log=log) as run:
                warnings.filterwarnings("ignore", "look was interrupted")
                assert scene.play(run)() == whole, at
            assert not model.requests


def test_like_calls_are_each_made_and_each_taken_up_once(model, log):
    cast(model, speed=[critique(0.1), critique(0.2), critique(0.3)])

    def scores(times):
        with lamport.attach(log=log, resume=True) as run:
            return [score(run) for _ in range(times)]

    assert scores(2) == [0.1, 0.2]
    cut_after(log, "chat_end", -1)
    assert scores(3) == [0.1, 0.2, 0.3]


def score(run):
    return patterns.review(run, "x", author="a", reviewers=[expert("speed")]).reviews[0].score


def test_after_a_run_that_completed_a_like_call_is_a_new_one(model, log):
    cast(model, speed=[critique(0.1), critique(0.2), critique(0.3)])
    for given in (0.1, 0.2, 0.3):
        with lamport.attach(log=log, resume=True) as run:
            assert score(run) == given
    with lamport.replay(log=log) as run:
        assert [score(run) for _ in range(3)] == [0.1, 0.2, 0.3]


@pytest.mark.parametrize("how", ["with", "finally", "stop"])
def test_a_program_that_was_cut_off_later_gets_its_finished_call_once_more(model, log, how):
    cast(model, speed=[critique(0.1), critique(0.2)])
    run = lamport.attach(log=log)
    with suppress(KeyError), run if how == "with" else closing(run):
        assert score(run) == 0.1
        if how != "stop":
            raise KeyError
        run.stop()
    for given in (0.1, 0.2):
        with lamport.attach(log=log, resume=True) as run:
            assert score(run) == given


def test_a_script_of_two_calls_outlasts_an_idle_resume_and_replays(model, log):
    def script(run):
        return [score(run), patterns.review(run, "y", author="a", reviewers=[expert("style")]).approved]

    cast(model, speed=[critique(0.1), critique(0.2)], style=critique(1))
    with lamport.attach(log=log) as run:
        whole = script(run)
    cut_after(log, "question", -1)
    lamport.attach(log=log, resume=True).close()
    with lamport.attach(log=log, resume=True) as run:
        assert script(run) == whole
    with lamport.replay(log=log) as run:
        assert [script(run), script(run)] == [whole, whole]


def test_a_process_that_only_took_a_call_up_replays(model, log):
    cast(model, speed=[critique(0.1), critique(0.2)])

    def score_of(run, work):
        return patterns.review(run, work, author="a", reviewers=team).reviews[0].score

    team = [expert("speed")]
    with suppress(KeyError), lamport.attach(log=log) as run:
        raise KeyError(score_of(run, "x"))
    for work, given in (("x", 0.1), ("y", 0.2)):
        with lamport.attach(log=log, resume=True) as run:
            assert score_of(run, work) == given
    with lamport.replay(log=log) as run:
        assert [score_of(run, work) for work in "xxy"] == [0.1, 0.1, 0.2]


@pytest.mark.parametrize(
    "processes",
    [
        "a! ab",
        "a! b a",
        "a! aa",
        "ab! ab! ab",
        "a. a. a a",
        "ab. a. a",
        "aa. aa. aaa",
        "a! b. ab a",
    ],
)
def test_what_each_process_did_replays(model, log, processes):
    """A letter is a call. The process dies in its last one at `!`, and after that at `.`."""

    def score_of(run, work):
        return patterns.review(run, work, author="a", reviewers=[expert("speed")]).reviews[0].score

    cast(model, speed=[critique(number / 20) for number in range(1, 20)])
    live = []
    for process in processes.split():
        with lamport.attach(log=log, resume=True) as run:
            live += [score_of(run, work) for work in process.strip("!.")]
            unsealed = log.read_bytes()
        if process.endswith("!"):
            cut_after(log, "question", -1)
            live[-1] = None
        elif process.endswith("."):
            log.write_bytes(unsealed)
    model.forget()
    with lamport.replay(log=log) as run:
        again = [
            patterns.review(run, work, author="a", reviewers=[expert("speed")]).reviews
            for work in filter(str.isalpha, processes)
        ]
    assert [score and reviews[0].score for score, reviews in zip(live, again, strict=True)] == live
    assert not model.requests


def test_parallel_calls_that_a_crash_cut_off_replay_in_their_order(model, log):
    async def both(run):
        reviews = (patterns.a_review(run, work, author="a", reviewers=[critic]) for work in "xy")
        return [verdict.approved for verdict in await asyncio.gather(*reviews)]

    async def processes():
        for number in range(2):
            with lamport.attach(log=log, resume=True) as run:
                await both(run)
            if not number:
                cut_after(log, "question", 2)
        with lamport.replay(log=log) as run:
            await asyncio.wait_for(both(run), 5)
            assert await asyncio.wait_for(both(run), 5) == [True, True]

    cast(model, speed=critique(1))
    critic = expert("speed")
    asyncio.run(processes())


def test_a_replay_goes_on_past_a_crash_in_a_tool_beside_one_that_waits(model, log):
    at_the_crash = []

    async def look(at: str) -> str:
        """Looks."""
        await asyncio.sleep(0.1)
        return "seen"

    def refund(amount: int) -> str:
        """Refunds."""
        return "refunded"

    def author(request):
        both = (
            calls("c1", tool="look", at="it")["tool_calls"]
            + calls("c2", tool="refund", amount=1)["tool_calls"]
        )
        return "done" if request["messages"][-1]["role"] == "tool" else {"content": None, "tool_calls": both}

    def play(run, task):
        return asyncio.run(patterns.a_reflect(run, task, author=writer, verify=lambda draft: [])).best

    writer = expert("writer", look, refund)
    cast(model, writer=author)
    options = {"approve": "refund", "approver": lambda call: at_the_crash.append(log.read_bytes()) or True}
    for number, task in enumerate(tasks := ["Go.", "Go.", "More."]):
        with warnings.catch_warnings(), lamport.attach(log=log, resume=True, **options) as run:
            warnings.filterwarnings("ignore", "look was interrupted")
            assert play(run, task) == "done"
        if not number:
            log.write_bytes(at_the_crash[0])
    with warnings.catch_warnings(), lamport.replay(log=log) as run:
        warnings.filterwarnings("ignore", "look was interrupted")
        assert [play(run, task) for task in tasks] == ["done"] * 3


@every_pattern
def test_it_works_within_a_tool_and_a_replay_copies_it(name, model, log):
    scene = Scene(name, model)
    answer = model.answer

    def boss(request):
        if speaker(request) != "boss":
            return answer(request)
        return "good" if request["messages"][-1]["role"] == "tool" else calls("c9", tool="convene", at="it")

    def program(run):
        def convene(at: str) -> str:
            """Convenes."""
            return repr(scene.play(run)())

        return patterns.reflect(run, "Lead.", author=expert("boss", convene), verify=lambda draft: [])

    model.answer = boss
    with lamport.attach(log=log) as run:
        live = program(run)
    assert live.best == "good" and len(events(log, "outcome")) == 2
    assert_clean(run, warnings=expected(name))
    with lamport.replay(log=log, out="again.jsonl") as again:
        assert program(again) == live
    assert_clean(again, warnings=expected(name))


def test_patterns_in_several_threads_share_a_run_and_replay(model, log):
    scenes = [Scene(name, model, jitter=0.005) for name in ("reflect", "review", "market")]

    def program(run):
        results = {}
        plays = {scene.name: scene.play(run) for scene in scenes}
        threads = [threading.Thread(target=lambda n=n: results.update({n: plays[n]()})) for n in plays]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        return results

    with lamport.attach(log=log) as run:
        live = program(run)
    assert len(live) == 3
    assert_clean(run)
    with lamport.replay(log=log) as run:
        assert program(run) == live


def test_show_has_the_rounds_the_verdicts_and_the_reasons(model, log):
    with lamport.attach(log=log) as run:
        for name in SCENES:
            Scene(name, model).play(run)()
    shown = command("show", log, "--kind", "pattern").stdout
    for text in (
        "writer gives draft 2",
        "finds 1 failure(s) for draft 1",
        "a draft passed verification (verified); draft 2 is best",
        "critical: The query is open to injection.",
        "speed gives no usable review (2): it holds no JSON object",
        "not approved",
        "lead plans 5 task(s)",
        "risk: the risk is so",
        "the totals are 0.64, 0.675; proposal 2 is best",
    ):
        assert text in shown
    for format in ("messages", "csv", "shiviz", "mermaid", "otlp"):
        assert lamport.export(log, f"out.{format}", format).stat().st_size


@every_pattern
def test_its_texts_are_redacted_and_can_be_erased(name, model, log):
    word = {"reflect": "short", "review": "injection", "delegate": "rows", "market": "leap"}[name]
    with lamport.attach(log=log, redact=lambda text: text.replace(word, "*")) as run:
        Scene(name, model).play(run)()
    assert word not in log.read_text()
    assert_clean(run, warnings=expected(name))
    with lamport.attach(log=log, overwrite=True) as run:
        Scene(name, model).play(run)()
    lamport.erase(log, word)
    assert word not in log.read_text()
    assert codes(lamport.check(log)) == [*expected(name), "erased"]


def test_an_agent_is_usable_after_a_pattern(model, log):
    cast(model, writer="text")
    with lamport.attach(writer := expert("writer"), log=log) as run:
        patterns.reflect(run, "Write.", author=writer, verify=lambda draft: [])
        assert ask(writer, "Again.") == "text"
    assert_clean(run)


def test_one_questions_result_does_not_settle_anothers_call_with_the_same_id(model, log):
    both_began, one_answered, ran, at_the_crash = threading.Barrier(2), threading.Event(), [], []

    def look(at: str) -> str:
        """Looks."""
        ran.append(at)
        if not at_the_crash and both_began.wait(30):
            assert one_answered.wait(30)
            at_the_crash.append(log.read_bytes())
        return "seen"

    def analyst(request):
        if request["messages"][-1]["role"] != "tool":
            return calls("c1", tool="look", at="it")
        one_answered.set()
        return "rows"

    def play():
        with lamport.attach(log=log, resume=True) as run:
            interrupted = len(run.interrupted_calls)
            workers = {expert("analyst", look): ["sql"]}
            assert patterns.delegate(run, "Go.", lead=expert("lead"), workers=workers).answer == "done"
        return interrupted

    two_tasks = plan(("a", "sql"), ("b", "sql"))
    cast(
        model, analyst=analyst, lead=lambda request: "done" if "final answer" in told(request) else two_tasks
    )
    play()
    log.write_bytes(at_the_crash[0])
    with pytest.warns(RuntimeWarning, match="look was interrupted"):
        assert (play(), len(ran)) == (1, 2)

    # Nor after a second crash.
    written, parsed = log.read_bytes().splitlines(keepends=True), lines(log)
    for at in range(at_the_crash[0].count(b"\n"), len(written)):
        if parsed[at].get("kind") in ("tool", "send"):
            log.write_bytes(b"".join(written[: at + 1]))
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "look was interrupted")
                play()
            assert len(ran) == 2, at
