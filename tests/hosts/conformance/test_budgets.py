"""Usage and limits over a whole log, prices, and tool loops."""

import pytest
from support.any_host import CONVERSABLE, Helpdesk, Team, ask, bot, with_tool_calls
from support.logs import assert_clean, events
from support.messages import calls
from support.refunds import answer, finish

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore:the log's budget is used up")

PRICES = {"my-model": (10, 100)}  # a call of 70 and 30 tokens costs 0.0037


@pytest.fixture(autouse=True)
def _unknown_model(model):
    respond = model.respond
    model.respond = lambda body: ((reply := respond(body))[0], reply[1] | {"model": "my-model"})


def request(log, text="hello", **options):
    with lamport.attach(*(desk := Helpdesk()).everyone, log=log, resume=True, **options) as run:
        finish(desk.say(text))
    return run


@pytest.mark.parametrize("limit", [{"tokens": 250}, {"cost": 0.01}, {"messages": 6}])
def test_a_budget_holds_across_resumes_and_replays(model, log, limit):
    options = {"limits": lamport.Limits(scope="log", **limit), "prices": PRICES}
    runs = [request(log, f"number {number}", **options) for number in range(5)]
    assert [run.stopped and run.stopped.limit for run in runs] == [None, None, *[*limit] * 3]
    assert (len(model.bodies), lamport.check(log, strict=True).ok) == (3, True)
    with lamport.replay(*(desk := Helpdesk()).everyone, log=log) as replay:

        async def again():
            for number in range(5):
                await desk.say(f"number {number}")

        finish(again())
    assert replay.usage == runs[-1].usage == lamport.read(log).usage
    assert request(log, limits=lamport.Limits(scope="log", tokens=1000)).stopped is None


def test_a_call_that_reports_no_usage_has_no_known_cost(model, log):
    respond, nothing = model.respond, {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
    model.respond = lambda body: (200, respond(body)[1] | {"usage": nothing})
    assert request(log, prices=PRICES).usage.cost is lamport.read(log).usage.cost is None


@pytest.mark.parametrize("order", [1, -1])
def test_a_narrower_pattern_goes_before_a_wider_one(log, order):
    prices = dict([("my*", (1, 1)), ("my-m*", (10, 100)), ("*", (2, 2))][::order])
    assert request(log, prices=prices).usage.cost == 0.0037


def test_reasoning_that_only_the_total_shows_is_counted_and_priced(model, log):
    respond, usage = model.respond, {"prompt_tokens": 70, "completion_tokens": 30, "total_tokens": 2100}
    model.respond = lambda body: (200, respond(body)[1] | {"usage": usage})
    totals = []
    for opened, options in ((lamport.attach, {"prices": PRICES}), (lamport.replay, {})):
        with opened(agent := bot(), log=log, **options) as run:
            ask(agent, "hi")
        assert (run.usage.tokens, run.usage.cost) == (2100, 0.2037)
        totals.append(CONVERSABLE and agent.get_total_usage()["my-model"]["completion_tokens"])
    assert totals == [CONVERSABLE and 30] * 2


@pytest.mark.parametrize(("counts", "tokens"), [((-1, -1, -2), 0), ((0, 0, 100), 100)])
def test_odd_counts_give_no_credit_and_no_known_cost(model, log, counts, tokens):
    usage = dict(zip(("prompt_tokens", "completion_tokens", "total_tokens"), counts, strict=True))
    respond = model.respond
    model.respond = lambda body: (200, respond(body)[1] | {"usage": usage})
    assert ((used := request(log, prices=PRICES).usage).tokens, used.cost) == (tokens, None)


def test_clearing_the_stop_gives_no_new_budget(model, log):
    with lamport.attach(agent := bot(), log=log, limits=lamport.Limits(tokens=200, scope="log")) as run:
        for _ in range(4):
            ask(agent, "hi")
            run.stop()
            run.clear_stop()
        assert (len(model.bodies), run.stopped.limit) == (2, "tokens")
    assert_clean(run)
    with pytest.warns(RuntimeWarning, match=r"budget is used up \(200 were used"):
        request(log, limits=lamport.Limits(tokens=200, scope="log"))


def test_a_limit_of_the_runs_scope_counts_afresh(model, log):
    assert [request(log, limits=lamport.Limits(tokens=150)).stopped for _ in range(3)] == [None] * 3


def test_a_resume_counts_as_many_messages_as_the_run_did(model, log):
    model.answer = with_tool_calls
    with lamport.attach((team := Team()).root, log=log, limits=lamport.Limits(messages=99)) as run:
        team.talk("go")
        counted = run._recorder.stop_signal._meter.spent.messages
    with lamport.attach(log=log, resume=True, limits=lamport.Limits(messages=1, scope="log")) as run:
        assert f"({counted} were sent)" in run.stopped.reason


def test_usage_is_by_agent_and_the_same_from_the_log(model, log):
    first, second = bot("first"), bot("second")
    with lamport.attach(first, second, log=log, prices={"other": (1, 1), "my-*": (10, 100)}) as run:
        assert run.usage == lamport.Usage(0, 0, {})
        for agent in (first, second, first):
            ask(agent, "hi")
    by_agent = {"first": lamport.Usage(200, 0.0074), "second": lamport.Usage(100, 0.0037)}
    assert run.usage == lamport.read(log).usage == lamport.Usage(300, 0.0111, by_agent)


def test_an_unknown_price_is_never_0(log):
    with pytest.warns(RuntimeWarning, match=r"price of my-model is unknown.*`prices`"):
        usage = request(log, limits=lamport.Limits(cost=1)).usage
    assert (usage.tokens, usage.cost, [one.cost for one in usage.by_agent.values()]) == (100, None, [None])
    assert request(log, prices=PRICES).usage.cost is lamport.read(log).usage.cost is None


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_budget_warns_of_earlier_calls_whose_price_was_unknown(log):
    request(log)
    with pytest.warns(RuntimeWarning, match=r"log has calls of unknown cost, so Limits\(cost"):
        request(log, prices=PRICES, limits=lamport.Limits(cost=1, scope="log"))


def test_a_free_model_costs_0_and_is_priced_by_the_name_that_was_asked_for(log):
    assert request(log, prices={"gpt-4o-mini*": (0, 0)}, limits=lamport.Limits(cost=1)).usage.cost == 0


@pytest.mark.skipif(not CONVERSABLE, reason="only there the host has prices")
def test_prices_leave_the_hosts_own_figure_alone(log):
    for opened, options in ((lamport.attach, {"prices": PRICES}), (lamport.replay, {})):
        with opened(agent := bot(), log=log, **options) as run:
            ask(agent, "hi")
        assert (run.usage.cost, agent.get_total_usage()["total_cost"]) == (0.0037, 0)


@pytest.mark.parametrize("prices", [{"m": 1}, {"m": (1,)}, {"m": (-1, 1)}, {"m": ("1", 1)}, [("m", (1, 1))]])
def test_bad_prices_are_refused(prices):
    with pytest.raises(lamport.LamportError, match="`prices` is not valid"):
        lamport.attach(prices=prices)


def test_a_loop_of_parallel_calls_is_stopped_too(model, log):
    def refund(amount: int) -> str:
        """Refuses."""
        return "no"

    model.answer = lambda request: answer({"messages": [{"role": "user", "content": "1 2"}]})
    (desk := Helpdesk(refund)).bot._max_tool_iterations = 10
    with lamport.attach(*desk.everyone, log=log, limits=lamport.Limits(tool_repeats=3)) as run:
        finish(desk.say("go"))
    assert (len(model.bodies), run.stopped.limit) == (3, "tool_repeats")


@pytest.mark.parametrize(
    ("jobs", "results", "ran"), [("aaaaaa", "------", 3), ("aaaaaa", "--+++-", 5), ("aabaab", "------", 6)]
)
def test_the_same_result_of_the_same_call_in_a_row_stops_the_run(model, log, jobs, results, ran):
    def talk(opened, **options):
        def poll(job: str) -> str:
            """Polls."""
            polled.append(job)
            return results[len(polled) - 1]

        desk = Helpdesk(poll)
        desk.bot._max_tool_iterations = 10
        with opened(*desk.everyone, log=log, **options) as run:
            finish(desk.say("go"))
        return run

    polled = []
    model.script(*(calls(f"c{at}", tool="poll", job=job) for at, job in enumerate(jobs)), "Done.")
    run = talk(lamport.attach, limits=lamport.Limits(tool_repeats=3))
    assert (len(polled), run.stopped and run.stopped.limit) == (ran, "tool_repeats" if ran < 6 else None)
    assert len(events(log, "model")) == (ran if run.stopped else 7)
    assert_clean(run)
    assert talk(lamport.replay).stopped == run.stopped
