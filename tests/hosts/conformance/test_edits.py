import asyncio

import pytest
from support import any_host
from support.messages import calls
from support.refunds import Shop, answer, finish

import autogen_lamport as lamport
from autogen_lamport.patterns import reflect


def record(model, log, text="refund 3 4", **options):
    model.answer = answer
    shop = Shop()
    with lamport.attach(*shop.everyone, log=log, **options):
        finish(shop.say(text))
    model.bodies.clear()
    return lamport.read(log)


def fork(log, edit, text="refund 3 4", **options):
    shop = Shop()
    with lamport.replay(*shop.everyone, log=log, edit=edit, out=log.with_name("fork.jsonl"), **options):
        return shop, finish(shop.say(text))


def seq_of(log, kind, text):
    said = (one for one in log.events if one.kind == kind)
    return next(one.seq for one in said if text == (one.message.get("content") if one.message else one.data))


def tool_texts(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


@pytest.mark.parametrize(
    ("old", "sent"), [("refunded 3", ["declined", "refunded 4"]), ("refunded 4", ["refunded 3", "declined"])]
)
def test_each_parallel_result_has_its_own_number_and_no_tool_runs_again(model, log, old, sent):
    seq = seq_of(record(model, log), "result", old)
    shop, said = fork(log, {seq: "declined"})
    assert (shop.refunds, said) == ([], f"The tool said: {sent[1]}")
    assert [tool_texts(request) for request in model.requests] == [sent]


def test_the_row_of_a_single_result_stands_for_it(model, log):
    row = next(one for one in record(model, log, "refund 3").events if "tool_responses" in (one.message or {})
               and one.kind == "send")  # fmt: skip
    shop, said = fork(log, {row.seq: "declined"}, "refund 3")
    assert (shop.refunds, said, len(model.requests)) == ([], "The tool said: declined", 1)


def test_an_edited_task_is_what_the_model_is_asked(model, log):
    shop, said = fork(log, {seq_of(record(model, log), "send", "refund 3 4"): "refund 9"})
    assert (shop.refunds, said) == ([9], "The tool said: refunded 9")
    assert "refund 3 4" not in str(model.requests)


def test_an_edited_reply_is_what_its_author_remembers(model, log):
    seq = seq_of(record(model, log, "hello"), "send", "You said: hello")
    shop = Shop()
    with lamport.replay(*shop.everyone, log=log, edit={seq: "Go away."}):
        assert (finish(shop.say("hello")), model.requests) == ("Go away.", [])
        finish(shop.say("why?"))
    assert [one["content"] for one in model.requests[0]["messages"]][1:] == ["hello", "Go away.", "why?"]


def test_a_text_in_the_place_of_tool_calls_runs_none(model, log):
    asks = next(
        one for one in record(model, log).events if one.kind == "send" and "tool_calls" in one.message
    )
    shop, said = fork(log, {asks.seq: "No refunds."})
    assert (shop.refunds, said, model.requests) == ([], "No refunds.", [])


@pytest.mark.parametrize("run_tools", [False, True])
@pytest.mark.parametrize("what", [("result", "refunded 3"), ("send", "refund 3 4")])
def test_a_fork_names_its_parent_and_edit_and_replays_itself(model, log, what, run_tools):
    parent = record(model, log)
    seq, out = seq_of(parent, *what), log.with_name("fork.jsonl")
    _, said = fork(log, {seq: "refund 8"}, run_tools=run_tools)
    forked, report = lamport.read(out), lamport.check(out, strict=True)
    named = forked.header["parent"]
    assert (named["run_id"], named["source"], named["edit"]) == (parent.header["run_id"], log.name, seq)
    assert report.ok
    assert report.notes == [f"{out} is a fork of {log.name}, whose event {seq} was edited"]
    assert [one.kind for one in forked.events if one.details.get("edited")] == [what[0]]
    model.bodies.clear()
    shop = Shop()
    with lamport.replay(*shop.everyone, log=out, run_tools=run_tools):
        assert (finish(shop.say("refund 3 4")), model.requests) == (said, [])


def test_a_fork_resumes_with_the_edit_in_its_histories(model, log):
    fork(log, {seq_of(record(model, log), "result", "refunded 3"): "declined"})
    shop = Shop()
    with lamport.attach(*shop.everyone, log=log.with_name("fork.jsonl"), resume=True):
        finish(shop.say("thanks"))
    assert tool_texts(model.requests[-1]) == ["declined", "refunded 4"]


def test_what_comes_before_the_edit_is_still_compared(model, log):
    seq = seq_of(record(model, log), "result", "refunded 3")
    with pytest.raises(lamport.ReplayDivergence, match="refund 5"):
        fork(log, {seq: "declined"}, "refund 5")
    assert model.requests == []


def test_an_approved_call_beside_the_edited_one_is_not_asked_for_again(model, log):
    model.answer = answer

    async def approve_both(shop, run):

        talk = asyncio.ensure_future(shop.say("refund 3 4"))
        while not talk.done():
            for call in run.pending_approvals:
                run.approve(call.id, by="alice")
            await asyncio.sleep(0.005)

    shop = Shop()
    with lamport.attach(*shop.everyone, log=log, approve=["refund"]) as run:
        finish(approve_both(shop, run))
    shop, said = fork(log, {seq_of(lamport.read(log), "result", "refunded 3"): "declined"})
    assert (shop.refunds, said) == ([], "The tool said: refunded 4")
    assert lamport.check(log.with_name("fork.jsonl")).ok


def test_a_model_call_that_failed_can_be_given_an_answer(model, log):
    model.answer = lambda request: 500
    bot = any_host.bot()
    with lamport.attach(bot, log=log), pytest.raises(Exception, match="500"):
        any_host.ask(bot, "hi")
    (failed,) = [one for one in lamport.read(log).events if one.kind == "result"]
    bot = any_host.bot()
    with lamport.replay(bot, log=log, edit={failed.seq: "Hello."}):
        assert any_host.ask(bot, "hi") == "Hello."


def test_the_message_of_an_agent_without_a_model_can_be_edited(model, log):
    def talk(begin):
        custom = any_host.custom("clerk", lambda: "Closed.")
        with begin(custom):
            return any_host.conversation_with(custom)("Open?")

    talk(lambda made: lamport.attach(made, log=log))
    edit = {seq_of(lamport.read(log), "send", "Closed."): "Open."}
    said = talk(lambda made: lamport.replay(made, log=log, edit=edit))
    assert getattr(said, "summary", said) == "Open."


def test_every_number_of_a_team_either_forks_or_lists_the_nearest(model, log):
    model.script(calls("c1"), "Sum: 3.", "Fine.", "Done.")
    team = any_host.Team()
    with lamport.attach(team.root, log=log):
        team.talk("Add.")
    recorded, forked = lamport.read(log), 0
    model.answer = lambda request: "Live."
    for seq in range(recorded.events[-1].seq + 3):
        ran = []
        team, out = any_host.Team(tool=lambda ran=ran: ran.append(1) or "3"), log.with_name(f"{seq}.jsonl")
        model.bodies.clear()
        try:
            run = lamport.replay(team.root, log=log, edit={seq: "EDITED"}, out=out)
        except lamport.LamportError as error:
            assert "The nearest that can be edited: " in str(error)
            continue
        with run:
            team.talk("Add.")
        forked += 1
        assert all("EDITED" in str(request) for request in model.requests), seq
        assert "EDITED" in str(lamport.read(out).messages())
        assert (ran, lamport.check(out, strict=True).ok) == ([], True)
    assert forked >= 9


def test_a_row_of_several_results_says_their_numbers(model, log):
    recorded = record(model, log)
    first, second = sorted(seq_of(recorded, "result", f"refunded {amount}") for amount in (3, 4))
    row = next(one for one in recorded.events if one.kind == "send" and "tool_responses" in one.message)
    with pytest.raises(lamport.LamportError, match="it holds several results") as raised:
        fork(log, {row.seq: "declined"})
    assert f"{first} ({Shop().runs_tools}'s result of refund), {second} (" in str(raised.value)
    assert not log.with_name("fork.jsonl").exists()


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"edit": {5: "a"}, "live_after": 5}, "either `edit` or `live_after`"),
        ({"edit": {5: "a", 6: "b"}}, "takes one event, not 2"),
        ({"edit": {}}, "takes one event, not 0"),
        ({"edit": {5: 7}}, "`edit` is not valid"),
        ({"edit": {"5": "a"}}, "`edit` is not valid"),
        ({"edit": "5=a"}, "`edit` is not valid"),
        ({"edit": {999: "a"}}, r"it has events 1 to \d+\. The nearest"),
    ],
)
def test_a_wrong_edit_is_refused(model, log, options, why):
    record(model, log)
    with pytest.raises(lamport.LamportError, match=why):
        lamport.replay(*Shop().everyone, log=log, **options)


def test_a_redacted_log_is_edited_only_on_request(model, log):
    seq = seq_of(record(model, log, redact=lambda text: text), "result", "refunded 3")
    with pytest.raises(lamport.LamportError, match="allow_redacted"):
        fork(log, {seq: "declined"})


def test_a_patterns_answer_is_edited_by_the_row_that_shows_it(model, log):
    def draft(run):
        return reflect(run, "Write.", author=any_host.expert("writer"), verify=lambda draft: []).best

    with lamport.attach(log=log) as run:
        said = draft(run)
    with lamport.replay(log=log, edit={seq_of(lamport.read(log), "send", said): "Better."}) as run:
        assert (draft(run), len(model.bodies)) == ("Better.", 1)
