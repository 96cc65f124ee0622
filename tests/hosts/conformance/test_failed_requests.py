"""The provider fails in one request of a service, and the next goes on with that turn."""

import pytest
from support.any_host import AGENTCHAT, CONVERSABLE
from support.refunds import Shop, answer, finish

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.skipif(CONVERSABLE, reason="its history has each message, so there is no turn to begin anew")
@pytest.mark.parametrize("options", [{}, {"alone": True}] if AGENTCHAT else [{}])
@pytest.mark.parametrize("guards", [(), "refund"])
@pytest.mark.parametrize("fails_at", [{2}, {3}, {2, 3}, {3, 4}])
def test_the_task_and_its_result_are_kept_and_the_tool_runs_once(model, log, options, guards, fails_at):
    async def say(shop, task):
        try:
            return await shop.say(task)
        except Exception as error:
            assert "the model failed" in str(error)

    def request(task):
        shop = Shop(**options)
        with lamport.attach(*shop.everyone, log=log, resume=True, approve=guards, approver=lambda call: True):
            said = finish(say(shop, task))
        refunds.extend(shop.refunds)
        tasks.append(task)
        return said

    async def again():
        with lamport.replay(*(shop := Shop(**options)).everyone, log=log):
            return [await say(shop, task) for task in tasks][-1]

    model.answer = lambda asked: 500 if len(model.bodies) in fails_at else answer(asked)
    refunds, tasks = [], []
    request("Hello")
    assert request("Refund 40") is None
    assert (request(None) or request(None), refunds) == ("The tool said: refunded 40", [40])
    said = request("Thanks")
    told = [one["content"] for one in model.requests[-1]["messages"] if one["role"] in ("user", "tool")]
    assert told == ["Hello", "Refund 40", "refunded 40", "Thanks"]
    assert lamport.check(log).ok
    assert finish(again()) == said
