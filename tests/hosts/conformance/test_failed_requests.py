"""The provider fails in one request of a service, and the next goes on with that turn."""

import pytest
from support.any_host import AGENTCHAT, CONVERSABLE, FRAMEWORK, expert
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


class Service:
    """Each request has new agents. `does` has what happens at the model's requests, by their numbers."""

    def __init__(self, model, log, does, build=None):
        self.refunds, self._model, self._log, self._does = [], model, log, does
        self._build = build or (lambda: Shop(**{"alone": True} if AGENTCHAT else {}))
        model.answer = self._answer

    def _answer(self, asked):
        what = self._does.get(len(self._model.bodies))
        if what in ("stop", "cancel"):
            self._run.stop(cancel=what == "cancel")
        return (
            what if what == 500 else "And?" if asked["messages"][-1]["role"] == "assistant" else answer(asked)
        )

    def request(self, task, then=None):
        async def talk():
            try:
                await shop.say(task)
            except Exception as error:
                assert "the model failed" in str(error)
            if then:
                await then(shop)

        shop, options = self._build(), {"resume": True, "approve": "refund", "approver": lambda call: True}
        with lamport.attach(*shop.everyone, log=self._log, **options) as self._run:
            finish(talk())
        self.refunds += shop.refunds

    @property
    def tasks(self):
        return [one["content"] for one in self._model.requests[-1]["messages"] if one["role"] == "user"]


@pytest.mark.skipif(CONVERSABLE, reason="its history has each message, so there is no turn to begin anew")
@pytest.mark.parametrize("does", [{3: 500}, {1: 500, 2: "cancel"}])
def test_a_task_that_its_history_has_is_not_given_again(model, log, does):
    service = Service(model, log, does)
    for task in ("Refund 40", None, None):
        service.request(task)
    assert (service.tasks, service.refunds[1:]) == (["Refund 40"], [])


@pytest.mark.skipif(not AGENTCHAT, reason="only its agents have a reset")
def test_a_reset_drops_the_task_that_failed(model, log):
    service = Service(model, log, {2: 500})
    for task in ("Hello", "Refund 40"):
        service.request(task, then=lambda shop: shop.bot.on_reset(None))
    service.request(None)
    assert (service.tasks, service.refunds) == ([], [])


@pytest.mark.skipif(not FRAMEWORK, reason="only its workflows can be agents")
def test_a_workflow_that_is_an_agent_goes_on_with_the_failed_task_and_not_the_stopped_one(model, log):
    def build():
        shop = Shop()
        desk = in_a_row(expert("greeter"), shop.bot).as_agent(name="desk")
        shop.everyone, shop.say = [desk], lambda task: desk.run(task)
        return shop

    from support.drivers.agent_framework import in_a_row

    service = Service(model, log, {1: "stop", 2: 500}, build)
    for task in ("Hello Ann", "Hello Bob", None):
        service.request(task)
    assert service.tasks == ["Hello Bob"]
