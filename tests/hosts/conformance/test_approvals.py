"""A guarded call runs once a person has approved it, and never otherwise."""

import asyncio
import builtins
import sys
import threading
from contextlib import nullcontext
from pathlib import Path

import pytest
from support.any_host import Coder, Team, bot, with_tool_calls
from support.logs import assert_clean, codes, command, events, rechain, records
from support.refunds import Shop, answer, cut_after, finish, pending, until

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
runs_code = pytest.mark.skipif(Coder is None, reason="this host runs code only as a tool")


@pytest.fixture(autouse=True)
def _model(model):
    model.answer = answer


def talk(log, decide, text="Refund 40", opened=lamport.attach, shop=None, count=1, **options):
    """`decide` gets the run and what is pending."""
    shop = shop or Shop()

    async def main():
        async with opened(*shop.everyone, log=log, **options) as run:
            chat = asyncio.ensure_future(shop.say(text) if text else shop.go_on())
            if decide:
                decide(run, await pending(run, count))
            return run, await chat

    return shop, *finish(main())


def approve(run, call):
    run.approve(call.id, by="alice")


def replayed(log, text="Refund 40", **options):
    shop, run, said = talk(
        log, None, text, lamport.replay, out=Path("replayed.jsonl"), overwrite=True, **options
    )
    assert lamport.check(run.path).ok
    return shop.refunds, said


@pytest.mark.parametrize("guard", ["refund", ["other", "ref*"], lambda call: call.arguments["amount"] > 30])
def test_a_call_waits_without_blocking_the_loop_and_then_runs_once(model, log, guard):
    shop = Shop()

    def decide(run, call):
        assert (call.tool, call.arguments, call.agent) == ("refund", {"amount": 40}, shop.runs_tools)
        assert (shop.refunds, events(log, "tool")) == ([], [])
        call.arguments["amount"] = 4000
        threading.Thread(target=approve, args=(run, call)).start()

    _, run, said = talk(log, decide, shop=shop, approve=guard)
    assert (shop.refunds, said, run.pending_approvals) == ([40], "The tool said: refunded 40", [])
    decision, tool = events(log, "approval_decision", "tool")
    assert (decision.details["by"], lamport.read(log).relation(decision, tool)) == ("alice", "before")
    assert_clean(run)
    assert (replayed(log), len(model.bodies)) == (([], said), 2)
    assert replayed(log, run_tools=True) == ([40], said)


@pytest.mark.parametrize("name", ["Refund", "refunds", "re_fund", "REF*"])
def test_a_name_that_is_nearly_a_tools_is_pointed_out(log, name):
    with pytest.warns(RuntimeWarning, match="refund runs without approval") as warned:
        shop, _, _ = talk(log, None, approve=name)
    assert (shop.refunds, sum(f'"{name}"' in str(one.message) for one in warned)) == ([40], 1)


@pytest.mark.filterwarnings("error:.*without approval")
@pytest.mark.parametrize(
    "guard", [["delete_*", "ref_*", "refund_all"], lambda call: call.arguments["amount"] > 50]
)
def test_other_calls_do_not_wait(log, guard):
    shop, run, said = talk(log, None, approve=guard)
    assert (shop.refunds, events(log, "approval_request")) == ([40], [])
    assert_clean(run)
    assert replayed(log) == ([], said)


def test_a_guard_that_raises_guards(log):
    with pytest.warns(RuntimeWarning, match="`approve` raised KeyError"):
        assert talk(log, approve, approve=lambda call: call.arguments["nothing"])[0].refunds == [40]


def test_a_denial_is_the_result_and_the_chat_goes_on(log):
    shop, run, said = talk(
        log, lambda run, call: run.deny(call.id, by="alice", reason="too much"), approve="*"
    )
    assert (shop.refunds, said) == ([], "The tool said: Denied by alice, and not run: too much")
    assert_clean(run)
    assert replayed(log) == replayed(log, run_tools=True) == ([], said)
    shown = command("show", log, "--kind", "approval").stdout
    assert 'waits for approval of refund({"amount": 40})' in shown
    assert "has refund denied by alice: too much" in shown
    assert command("view", log, "-o", "run.html").returncode == 0
    assert "denied by alice" in Path("run.html").read_text()


def test_parallel_calls_each_need_their_own(log):
    def decide(run, calls):
        approve(run, calls[2])
        run.deny(calls[1].id, by="bob")
        with pytest.raises(lamport.LamportError, match="approved already"):
            run.deny(calls[2].id, by="bob")
        asyncio.get_running_loop().call_later(0.05, approve, run, calls[0])

    shop, run, said = talk(log, decide, "Refund 5 7 7", count=3, approve="refund")
    assert shop.refunds == [7, 5]
    assert_clean(run)
    assert replayed(log, "Refund 5 7 7") == ([], said)


@pytest.mark.parametrize("order", ["stop", "approve, stop", "approve, stop, clear"])
def test_a_stop_ends_the_wait_and_a_later_approval_runs_nothing(model, log, order):
    def decide(run, call):
        if "approve" in order:
            approve(run, call)
        run.stop("enough")
        assert run.pending_approvals == []
        with pytest.raises(lamport.LamportError, match=r"the run was stopped\. This decision has no effect"):
            approve(run, call)
        if "clear" in order:
            run.clear_stop()

    shop, run, said = talk(log, decide, approve="refund")
    assert (shop.refunds, events(log, "tool")) == ([], [])
    assert_clean(run)
    if "clear" not in order:
        assert replayed(log) == ([], said)


def test_a_sync_chat_waits_for_another_thread(model, log):
    model.answer, ran = with_tool_calls, []

    def decide():
        approve(run, finish(pending(run)))

    with lamport.attach(
        (team := Team(tool=lambda: ran.append(1) or "3")).root, log=log, approve="add"
    ) as run:
        threading.Thread(target=decide).start()
        team.talk("go")
    assert ran == [1]
    assert_clean(run)


def test_no_agent_may_decide(log):
    refusals = []

    def from_the_tool():
        with pytest.raises(lamport.LamportError, match="within an agent's turn or tool"):
            approve(runs[0], runs[0].pending_approvals[0])
        refusals.append(1)
        threading.Thread(
            target=runs[0].deny, args=[runs[0].pending_approvals[0].id], kwargs={"by": "bob"}
        ).start()

    def decide(run, calls):
        runs.append(run)
        for by in ("bot", " BOT ", shop.runs_tools, shop.bot, "", None):
            with pytest.raises(lamport.LamportError, match=r"agent|person"):
                run.approve(calls[0].id, by=by)
        with pytest.raises(lamport.LamportError, match="no call waits"):
            run.approve("another", by="alice")
        approve(run, calls[0])

    runs, shop = [], Shop(during=from_the_tool)
    talk(log, decide, "Refund 1 2", shop=shop, count=2, approve="refund")
    assert (shop.refunds, refusals) == ([1], [1])


def test_on_event_may_decide(log):
    def on_event(event):
        if event.kind == "approval_request":
            run.approve(event.details["approval_id"], by="alice")

    with lamport.attach(*(shop := Shop()).everyone, log=log, approve="refund", on_event=on_event) as run:
        finish(shop.say("Refund 40"))
    assert shop.refunds == [40]


async def slowly(call):
    await asyncio.sleep(0.01)
    return True


async def cancelled(call):
    raise asyncio.CancelledError


@pytest.mark.filterwarnings("ignore:`approver` failed")
@pytest.mark.parametrize(
    ("options", "result"),
    [
        ({"approver": lambda call: call.arguments["amount"] < 50}, "refunded 40"),
        ({"approver": slowly}, "refunded 40"),
        ({"approver": lambda call: False}, "Denied by (callback), and not run."),
        ({"approver": lambda call: "no"}, "Denied by (callback), and not run: the approver failed"),
        ({"approver": lambda call: 1 / 0}, "Denied by (callback), and not run: the approver failed"),
        ({"approver": sys.exit}, "Denied by (callback), and not run: the approver failed"),
        ({"approver": cancelled}, "Denied by (callback), and not run: the approver failed"),
        ({"approver": lambda call: None, "approval_timeout": 0.1}, "nobody decided within 0.1 seconds"),
        ({"approval_timeout": 0.05}, "Denied, and not run: nobody decided within 0.05 seconds"),
    ],
)
def test_a_callback_or_a_timeout_decides(log, options, result):
    shop, run, said = talk(log, None, approve="refund", **options)
    assert (said.endswith(result), shop.refunds) == (True, [40] if "refunded" in result else [])
    assert_clean(run)
    assert replayed(log, approver=pytest.fail) == ([], said)


@pytest.mark.parametrize("ending", ["timeout", "stop", "its own decision"])
def test_an_async_callback_is_cancelled_once_nobody_needs_its_answer(log, ending):
    fate = []

    async def ask(call):
        if ending != "timeout":
            run.stop() if ending == "stop" else run.approve(call.id, by="alice")
        try:
            fate.append(await asyncio.sleep(0.3 if ending == "its own decision" else 60, "finished"))
        except asyncio.CancelledError:
            fate.append(await asyncio.sleep(0.01, "cancelled"))
            raise

    async def main():
        async with run:
            await shop.say("Refund 40")
        return await until(lambda: fate.copy())

    options = {"approver": ask, "approval_timeout": 0.2 if ending == "timeout" else None}
    run = lamport.attach(*(shop := Shop()).everyone, log=log, approve="refund", **options)
    assert finish(main()) == ["finished" if ending == "its own decision" else "cancelled"]


@pytest.mark.parametrize(
    ("typed", "result"),
    [(" Y", "refunded 40"), ("", "not run."), ("too much", ": too much"), (None, "no console to ask at")],
)
def test_the_console_decides(log, monkeypatch, typed, result):
    def read(prompt):
        assert 'wants to run "refund" with {"amount": 40}' in prompt
        if typed is None:
            raise EOFError
        return typed

    monkeypatch.setattr(builtins, "input", read)
    assert talk(log, None, approve="refund", approver="console")[2].endswith(result)


@pytest.mark.parametrize(
    "options",
    [
        {"approve": True},
        {"approve": [""]},
        {"approve": [print]},
        {"approve": slowly},
        {"approver": print},
        {"approve": "*", "approver": "alice"},
        {"approve": "*", "approval_timeout": 0},
    ],
)
def test_bad_options_are_refused(log, options):
    with pytest.raises(lamport.LamportError, match="approv"):
        lamport.attach(log=log, **options)
    assert not log.exists()


@runs_code
@pytest.mark.parametrize("approved", [True, False])
def test_code_blocks_wait_too(log, approved):
    made = Path("made").absolute()
    code = f"```python\nopen({str(made)!r}, 'w').close(); print('done')\n```"

    async def main(opened, **options):
        async with opened((coder := Coder()).agent, log=log, **options) as run:
            running = asyncio.ensure_future(coder.run(code))
            if options:
                call = await pending(run)
                assert (call.tool, call.arguments[0][0], made.exists()) == ("code", "python", False)
                (run.approve if approved else run.deny)(call.id, by="alice")
            return await running

    said = finish(main(lamport.attach, approve="code"))
    assert (made.exists(), "done" in said, "Denied by alice" in said) == (approved, approved, not approved)
    assert lamport.check(log, strict=True).ok
    assert finish(main(lamport.replay)) == said


def leave_waiting(log, how, **options):
    async def main():
        async with lamport.attach(*shop.everyone, log=log, resume=True, **options) as run:
            chat = asyncio.ensure_future(shop.say("Refund 40"))
            call, so_far = await pending(run), log.read_bytes()
            for _ in range(2 if how == "cancel" else 0):
                chat.cancel()
                await asyncio.sleep(0.02)
        with pytest.raises(asyncio.CancelledError if how == "cancel" else lamport.LamportError):
            await chat
        await asyncio.sleep(0.05)
        if how == "crash":
            log.write_bytes(so_far)
        return call

    shop = Shop()
    call = finish(main())
    assert shop.refunds == []
    return call


@pytest.mark.parametrize("how", ["crash", "close", "cancel"])
@pytest.mark.parametrize("when", ["before", "during"])
def test_a_call_that_was_waiting_is_pending_again_after_a_resume(model, log, how, when):
    call, shop = leave_waiting(log, how, approve="refund"), Shop()

    async def main(run, shop):
        assert (run.pending_approvals, run.interrupted_calls) == ([call], [])
        chat = asyncio.ensure_future(shop.go_on())
        if when == "during":
            await until(lambda: len(events(log, "approval_request")) == 2)
        approve(run, call)
        return await chat

    with lamport.attach(*shop.everyone, log=log, resume=True) as run:
        assert finish(main(run, shop)) == "The tool said: refunded 40"
    assert (shop.refunds, len(model.bodies), codes(lamport.check(log))) == ([40], 2, [])

    async def again():
        async with lamport.replay(*(first := Shop()).everyone, log=log, out="again.jsonl"):
            await first.say("Refund 40")
            return await first.go_on(), first.refunds

    assert finish(again()) == ("The tool said: refunded 40", [])
    assert lamport.check("again.jsonl").ok


def test_an_approval_from_before_a_crash_serves_once(log):
    talk(log, approve, approve="refund")
    cut_after(log, "approval_decision")
    shop, _, _ = talk(log, None, None, resume=True)
    assert shop.refunds == [40]
    assert talk(log, approve, resume=True)[0].refunds == [40]
    assert (len(events(log, "approval_decision")), lamport.check(log).ok) == (2, True)


@pytest.mark.parametrize("rerun", [False, True])
def test_a_crash_after_its_start_makes_it_interrupted(log, rerun):
    talk(log, approve, approve="refund")
    cut_after(log, "tool")

    async def main():
        async with lamport.attach(*shop.everyone, log=log, resume=True) as run:
            assert ([call.tool for call in run.interrupted_calls], run.pending_approvals) == (["refund"], [])
            if rerun:
                run.allow_rerun(run.interrupted_calls[0])
            chat = asyncio.ensure_future(shop.go_on())
            if rerun:
                approve(run, await pending(run))
            return await chat

    shop = Shop()
    with nullcontext() if rerun else pytest.warns(RuntimeWarning, match="interrupted"):
        said = finish(main())
    assert (shop.refunds, "interrupted" in said) == ([40] if rerun else [], not rerun)
    assert "unapproved-call" not in codes(lamport.check(log))


def test_an_approval_lapses_if_the_conversation_goes_on_without_its_call(log):
    call = leave_waiting(log, "crash", approve="refund")
    with lamport.attach(*(shop := Shop()).everyone, log=log, resume=True) as run:
        approve(run, call)
        assert finish(shop.say("Never mind")) == "You said: Never mind"
    assert talk(log, lambda run, call: run.deny(call.id, by="bob"), resume=True)[0].refunds == []


def test_a_chat_with_somebody_else_leaves_a_call_waiting(model, log):
    call, shop, titler = leave_waiting(log, "crash", approve="refund"), Shop(), Shop(name="titler")
    with lamport.attach(*shop.everyone, *titler.everyone, log=log, resume=True) as run:
        assert (finish(titler.say("A title")), run.pending_approvals) == ("You said: A title", [call])
        approve(run, call)
        assert finish(shop.go_on()) == "The tool said: refunded 40"
    assert (shop.refunds, len(model.bodies), codes(lamport.check(log))) == ([40], 3, [])


@pytest.mark.parametrize("how", ["crash", "close"])
def test_the_chat_goes_on_after_a_stop_has_voided_a_call_that_was_left_waiting(log, how):
    leave_waiting(log, how, approve="refund")
    assert "1 call(s) of" in str(lamport.check(log, allow_unclosed=True))
    with lamport.attach(*(shop := Shop()).everyone, log=log, resume=True) as run:
        run.stop()
        run.clear_stop()
        assert (run.pending_approvals, finish(shop.say("Hello"))) == ([], "You said: Hello")
    assert (shop.refunds, codes(lamport.check(log))) == ([], [])
    with lamport.replay(*(shop := Shop()).everyone, log=log) as run:

        async def again():
            await shop.say("Refund 40")
            run.clear_stop()
            return await shop.say("Hello")

        assert finish(again()) == "You said: Hello"


def test_a_group_goes_on_with_other_words(model, log):
    model.answer = with_tool_calls
    with lamport.attach((team := Team()).root, log=log, approve="add", approver=lambda call: True):
        team.talk("go")
    cut_after(log, "approval_request")
    model.answer = lambda request: "Fine."
    with lamport.attach((team := Team(tool=pytest.fail)).root, log=log, resume=True):
        assert team.talk("Never mind") == "Fine."
    assert codes(lamport.check(log)) == []


def test_a_call_that_was_held_stays_so_under_another_guard(log):
    call = leave_waiting(log, "crash", approve="refund")
    shop, _, said = talk(log, lambda run, _: run.deny(call.id, by="bob"), None, resume=True, approve=())
    assert (shop.refunds, "Denied by bob" in said) == ([], True)


def test_an_approval_does_not_cover_the_arguments_that_redact_has_left(log):
    options = {"redact": lambda text: text.replace("40", "99"), "approve": "refund"}
    talk(log, approve, **options)
    cut_after(log, "approval_decision")
    with lamport.attach(*Shop().everyone, log=log, resume=True, allow_redacted=True, **options) as run:
        assert [call.arguments for call in run.pending_approvals] == [{"amount": 99}]


@runs_code
@pytest.mark.filterwarnings("ignore:code was interrupted")
@pytest.mark.parametrize(("last", "output"), [("code", "interrupted by a crash"), ("result", "done")])
def test_approved_code_is_not_run_again_after_a_crash(log, last, output):
    ledger = Path("ledger").absolute()
    code = f"```python\nopen({str(ledger)!r}, 'a').write('x'); print('done')\n```"
    with lamport.attach((coder := Coder()).agent, log=log, approve="code", approver=lambda call: True):
        finish(coder.run(code))
    cut_after(log, last)
    with lamport.attach((coder := Coder()).agent, log=log, resume=True, approver=lambda call: True) as run:
        assert [call.tool for call in run.interrupted_calls] == (["code"] if last == "code" else [])
        assert (output in finish(coder.run(code)), ledger.read_text()) == (True, "x")
    assert lamport.check(log).ok


def test_guards_are_not_dropped_by_leaving_them_out(log):
    talk(log, approve, approve="refund", repair=True)
    talk(log, approve, resume=True)
    assert events(log, "resume")[0].details["options"]["repair"] is True
    shop, _, _ = talk(log, None, resume=True, approve=(), repair=False)
    assert (shop.refunds, events(log, "resume")[1].details["options"]["repair"]) == ([40], False)
    assert lamport.check(log, strict=True).ok


def test_a_function_must_be_given_again_to_go_live(log):
    def large(call):
        return call.arguments["amount"] > 30

    talk(log, approve, approve=large)
    before = log.read_bytes()
    for opened, options in ((lamport.attach, {"resume": True}), (lamport.replay, {"live_after": 3})):
        with pytest.raises(lamport.LamportError, match=r"the function large .* pass `approve` again"):
            opened(*Shop().everyone, log=log, **options)
    assert log.read_bytes() == before
    assert "a function chose" in str(lamport.check(log))


@pytest.mark.parametrize("kind", ["model", "approval_request", "approval_decision", "tool"])
def test_a_fork_that_would_run_the_call_asks_again(log, kind):
    talk(log, approve, approve="refund")
    shop, run, _ = talk(log, approve, opened=lamport.replay, live_after=events(log, kind)[0].seq)
    assert (shop.refunds, run.check().ok) == ([40], True)


def test_a_guard_that_is_new_in_a_replay_finds_no_fault_with_served_calls(log):
    said = talk(log, None)[2]
    assert replayed(log, approve="refund") == ([], said)


def test_a_chat_that_outlives_its_run_fails_rather_than_go_unguarded(model, log):
    shop = Shop()
    run = lamport.attach(*shop.everyone, log=log, approve="refund")
    model.answer = lambda request: (run.close(), answer(request))[1]
    with pytest.raises(lamport.LamportError, match="unguarded"):
        finish(shop.say("Refund 40"))
    assert shop.refunds == []
    assert finish(Shop().say("hello")) == "You said: hello"


FORGERIES = {
    "nobody had decided": lambda one: one | {"approval_id": "x"} if "approved" in one else one,
    "it was denied": lambda one: one | {"approved": False} if "approved" in one else one,
    "not by a person": lambda one: one | {"by": "bot"} if "approved" in one else one,
    "for another call": lambda one: one | {"body": 1} if one["kind"] == "tool" else one,
    "had decided": lambda one: one | {"tool": "other"} if "approved" in one else one,
    "names no request": lambda one: one | {"within": 2} if one["kind"] == "tool" else one,
}


@pytest.mark.parametrize("why", [*FORGERIES, "had been used"])
def test_check_reports_a_call_without_its_approval(log, why):
    talk(log, approve, approve="refund")
    honest = records(log)
    twice = [*honest[:-1], next(one for one in honest if one["kind"] == "tool"), honest[-1]]
    rechain(log, [FORGERIES[why](one) for one in honest] if why in FORGERIES else twice)
    (found,) = [one for one in lamport.check(log).findings if one.code == "unapproved-call"]
    assert (found.severity, why in found.message) == ("error", True)


def test_check_heeds_a_denial_that_follows_an_approval(log):
    talk(log, approve, approve="refund")
    honest = records(log)
    at, decision = next((at, one) for at, one in enumerate(honest, 1) if "approved" in one)
    rechain(log, [*honest[:at], decision | {"approved": False}, honest[at]])
    assert "unapproved-call" in codes(lamport.check(log))


def test_an_approval_holds_when_a_later_agent_has_the_persons_name(log):
    def decide(run, call):
        run.approve(call.id, by="newcomer")

    talk(log, decide, approve="refund")
    cut_after(log, "approval_decision")
    shop = Shop()
    with lamport.attach(*shop.everyone, bot("newcomer"), log=log, resume=True):
        finish(shop.go_on())
    assert (shop.refunds, lamport.check(log).ok) == ([40], True)


def test_a_stray_byte_in_a_reason_reaches_the_model_as_a_question_mark(log):
    *_, said = talk(log, lambda run, call: run.deny(call.id, by="al", reason="no\udcff"), approve="refund")
    assert (said.endswith(": no?"), replayed(log)) == (True, ([], said))


def test_a_late_denial_does_not_say_that_nothing_ran(log):
    async def main():
        chat = asyncio.ensure_future(shop.say("Refund 40"))
        run.approve(key := (await pending(run)).id, by="alice")
        await chat
        with pytest.raises(lamport.LamportError, match=r"it was decided .*\. This decision has no effect"):
            run.deny(key, by="bob")

    with lamport.attach(*(shop := Shop()).everyone, log=log, approve="refund") as run:
        finish(main())
    assert shop.refunds == [40]


@runs_code
def test_code_that_waits_has_the_same_arguments_after_a_resume(log):
    seen = []
    with lamport.attach(
        (coder := Coder()).agent, log=log, approve="code", approver=lambda call: bool(seen.append(call))
    ):
        finish(coder.run("```python\nprint(1)\n```"))
    cut_after(log, "approval_request")
    with lamport.attach(Coder().agent, log=log, resume=True) as run:
        assert run.pending_approvals == seen
