"""A recorded result stands in for the call that a crash cut off, and for no later one."""

import pytest
from support.messages import calls
from support.refunds import Shop, answer, cut_after, finish

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")


def process(log, *texts, **options):
    """Gives its refunds. None goes on with what was cut off."""

    async def main():
        async with lamport.attach(*shop.everyone, log=log, resume=True, repair=True, **options) as run:
            for text in texts:
                await (shop.say(text) if text else shop.go_on())
                run.clear_stop()

    shop = Shop()
    finish(main())
    return shop.refunds


@pytest.mark.parametrize(("one_id", "options"), [(False, {}), (True, {}), (False, {"stop_on": "Hello"})])
@pytest.mark.parametrize("restarts", [False, True])
def test_once_a_chat_has_gone_by_the_same_call_runs(model, log, restarts, one_id, options):
    def with_one_id(request):
        said = answer(request)
        return calls("call_0", tool="refund", amount=40) if isinstance(said, dict) else said

    model.answer = with_one_id if one_id else answer
    process(log, "Refund 40")
    cut_after(log, "result", 2)
    processes = [["Hello"], ["Refund 40"]] if restarts else [["Hello", "Refund 40"]]
    assert [amount for texts in processes for amount in process(log, *texts, **options)] == [40]


def test_the_error_for_an_interrupted_call_is_given_once_over_all_processes(model, log):
    model.answer = answer
    process(log, "Refund 40")
    cut_after(log, "tool")
    assert [process(log, text) for text in (None, "Refund 40", "Refund 40")] == [[], [40], [40]]


@pytest.mark.parametrize("failing", [1, 2])
def test_a_log_replays_whose_first_process_ended_in_a_models_error(model, log, failing):
    async def replay():
        async with lamport.replay(*(shop := Shop()).everyone, log=log):
            with pytest.raises(Exception, match="500"):
                await shop.say("Refund 40")
            return await shop.say("Hello"), shop.refunds

    model.answer = lambda request: 500 if len(model.bodies) == failing else answer(request)
    with pytest.raises(Exception, match="500"):
        process(log, "Refund 40")
    process(log, "Hello")
    assert finish(replay()) == ("You said: Hello", [])


def test_a_result_outlasts_a_crash_while_it_is_given_again(model, log):
    model.answer = answer
    process(log, "Refund 40")
    cut_after(log, "result", 2)
    process(log, None)
    cut_after(log, "tool", -1)
    assert (process(log, None), model.requests[-1]["messages"][-1]["content"]) == ([], "refunded 40")
