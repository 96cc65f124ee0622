"""Each model request is judged as it leaves, and repaired if that is asked for."""

import copy
from contextlib import nullcontext

import pytest
from support.any_host import CONVERSABLE, FRAMEWORK, BadRequest, Cancelled, Team, leave_out_results
from support.faulty_requests import after_a_cancellation, one_call, without_results
from support.logs import ROOT, assert_clean, command, events

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
STORED = ROOT / "tests" / "stored_logs" / "requests"
UNKNOWN = "outcome of this call is unknown"


@pytest.fixture(autouse=True)
def _one_call(model):
    model.answer = one_call


def of_requests(found):
    return [each for each in found.findings if "request" in each.message]


def cancelled(begin):
    made = Cancelled()
    run = begin(*made.everyone)
    made.cancel()
    return made, run


def test_a_faulty_request_is_sent_as_it_is_and_named_once(model, log):
    for begin in (lambda *_: nullcontext(), lambda *team: lamport.attach(*team, log=log)):
        made, run = cancelled(begin)
        with run:
            for _ in range(3):
                with pytest.raises(BadRequest):
                    made.say("Well?")
    assert model.bodies[:4] == model.bodies[4:]
    (found,) = of_requests(run)
    assert [(each.code, each.severity, each.message) for each in of_requests(lamport.check(log))] == [
        ("unanswered-tool-call", "warning", found.message)
    ]
    assert 'in bot\'s request, call "c1" in message 3 has no result: message 4 came first' in found.message
    assert found.message.endswith("The stored history is at fault")
    last = command("check", log).stdout.splitlines()[-1]
    assert last.startswith("WARNING:") and "autogen-lamport repair" in last
    assert found.message in " ".join(command("show", log).stdout.split())


def test_a_hook_or_a_model_context_is_told_from_the_history(model, log):
    without_results(lambda root: lamport.attach(root, log=log))
    (found,) = lamport.check(log).findings
    assert "The stored history is sound, so something between" in found.message


@pytest.mark.parametrize("stored", sorted(STORED.iterdir()), ids=lambda path: path.stem)
def test_the_requests_of_a_released_log_are_judged_too(stored):
    (found,) = of_requests(report := lamport.check(stored))
    assert (found.code, 'call "c1" in message 3' in found.message, report.ok) == (
        "unanswered-tool-call",
        True,
        True,
    )
    assert ("history is at fault" if "cancellation" in stored.name else "history is sound") in found.message


@pytest.mark.skipif(FRAMEWORK, reason="those releases did not have this host")
@pytest.mark.parametrize("version", [1, 2])
def test_a_released_log_with_a_faulty_request_replays(model, version):
    stored = STORED / f"v{version}-{'ag2' if CONVERSABLE else 'agentchat'}-after_a_cancellation.jsonl"
    after_a_cancellation(lambda *team: lamport.replay(*team, log=stored, out="out"))
    assert (model.bodies, len(of_requests(lamport.check("out")))) == ([], 1)


def test_a_repair_changes_no_healthy_request(model, log):
    Team().talk("Add.")
    with lamport.attach((team := Team()).root, log=log, repair=True) as run:
        team.talk("Add.")
    assert (model.bodies[:2], "repaired" in command("show", log).stdout) == (model.bodies[2:], False)
    assert_clean(run)


def go_on(begin, times=3):
    made, run = cancelled(begin)
    with run:
        stored = copy.deepcopy(made.history())
        assert [made.say(f"Well {number}?") for number in range(times)] == ["fine"] * times
    assert (made.history()[: len(stored)], UNKNOWN in str(made.history())) == (stored, False)
    return run


def test_a_cancelled_conversation_goes_on_however_many_messages_follow(model, log):
    run = go_on(lambda *team: lamport.attach(*team, log=log, repair=True), 40)
    assert [UNKNOWN in str(request["messages"][3]) for request in model.requests[1:]] == [True] * 40
    report = lamport.check(log)
    assert (of_requests(run), of_requests(report), report.ok) == ([], [], True)
    assert f"40 request(s) of {log} were repaired" in str(report)
    assert "attach with repair" not in report.summary()
    assert events(log, "model")[-1].details["repairs"] == [
        'message 3: gave call "c1" a result which says that its outcome is unknown'
    ]
    assert command("show", log).stdout.count("has its request repaired") == 40


def test_a_repaired_run_replays(model, log):
    def scenario(begin):
        leave_out_results((team := Team()).planner)
        with begin(team.root):
            return team.talk("Add."), team.talk("More.")

    recorded = scenario(lambda root: lamport.attach(root, log=log, repair=True))
    assert UNKNOWN in str(model.requests)
    model.bodies.clear()
    assert (scenario(lambda root: lamport.replay(root, log=log, out="out")), model.bodies) == (recorded, [])
    assert command("diff", log, "out").returncode == 0
    with pytest.raises(lamport.ReplayDivergence, match="in repairs"):
        scenario(lambda root: lamport.replay(root, log=log, repair=False))


def test_a_conversation_that_has_already_failed_resumes_with_a_repair(model, log):
    go_on(lambda *team: lamport.attach(*team, log=log, repair=True))
    with (
        lamport.attach(*(made := Cancelled()).everyone, log=log, resume=True, repair=False) as run,
        pytest.raises(BadRequest),
    ):
        made.say("And now?")
    assert [each.message.endswith("history is at fault") for each in of_requests(run)] == [True]
    with lamport.attach(*(made := Cancelled()).everyone, log=log, resume=True, repair=True):
        assert made.say("And now?") == "fine"
    assert ("Well 2?" in str(model.requests[-1]), lamport.check(log).ok) == (True, True)


def test_a_crash_at_any_record_goes_on_with_a_repair(model, log):
    with lamport.attach((team := Team()).root, log=log):
        team.talk("Add.")
    lines = log.read_bytes().splitlines(keepends=True)
    for count in range(1, len(lines)):
        log.write_bytes(b"".join(lines[:count]))
        with lamport.attach((team := Team()).root, log=log, resume=True, repair=True) as run:
            for call in run.interrupted_calls:
                run.allow_rerun(call)
            assert team.talk("Go on.")
        assert (of_requests(report := lamport.check(log)), report.ok) == ([], True), count


def test_a_repaired_request_is_redacted_and_erased_like_any_other(model, log):
    go_on(
        lambda *team: lamport.attach(
            *team, log=log, repair=True, redact=lambda text: text.replace("Well 1", "?")
        )
    )
    lamport.erase(log, "Well 2")
    assert (b"Well 1" in log.read_bytes(), b"Well 2" in log.read_bytes()) == (False, False)
    assert (of_requests(report := lamport.check(log)), report.ok) == ([], True)
