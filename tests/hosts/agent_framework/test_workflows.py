"""Every kind of agent and workflow, whole and streamed, on both clients."""

import warnings

import pytest
from agent_framework import agent_middleware
from agent_framework.exceptions import ChatClientException
from support.logs import assert_clean, codes, events
from support.refunds import cut_after
from support.workflows import KINDS, Zoo, finish

import autogen_lamport as lamport
from autogen_lamport.log.edits import Edits
from autogen_lamport.log.two_runs import first_difference

REUSABLE = [kind for kind in KINDS if kind != "magentic"]  # the host runs that one once
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
each_kind = pytest.mark.parametrize("kind", KINDS)
each_way = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
each_client = pytest.mark.parametrize("responses", [False, True], ids=["completions", "responses"])


@pytest.fixture(autouse=True)
def _both_apis(model):
    model.serve_responses()


@each_kind
@each_way
@each_client
def test_a_healthy_run_is_as_it_was_without_the_plugin(model, log, kind, stream, responses):
    def twice(zoo):
        model.bodies.clear()
        said = zoo.run(stream=stream) + (zoo.run("More.", stream) if kind in REUSABLE else [])
        return sorted(map(str, said)), sorted(model.bodies)

    bare = twice(Zoo(model, kind, responses, dice=lambda: 4))
    with lamport.attach((zoo := Zoo(model, kind, responses, dice=lambda: 4)).root, log=log) as run:
        assert twice(zoo) == bare
    assert set(codes(lamport.check(log))) == set(codes(run)) <= {"runaway"}
    assert (len(events(log, "model")), len(events(log, "tool")) > 0) == (len(model.bodies), True)


@each_kind
@each_way
@each_client
def test_a_replay_gives_the_same_and_calls_nothing(model, log, kind, stream, responses):
    with lamport.attach((zoo := Zoo(model, kind, responses)).root, log=log) as run:
        recorded = zoo.run(stream=stream)
    assert_clean(run)
    with lamport.replay((zoo := Zoo(model, kind, responses)).root, log=log, out="again"):
        replayed = zoo.run(stream=stream)
    order = sorted if kind == "concurrent" else list
    assert (order(map(str, replayed)), zoo.started) == (order(map(str, recorded)), [])
    assert (first_difference(log, "again"), lamport.check("again", strict=True).ok) == (None, True)


@each_kind
@pytest.mark.parametrize(("stream", "responses"), [(False, False), (True, True)])
def test_a_stop_at_any_work_returns_starts_nothing_and_lets_it_go_on(model, log, kind, stream, responses):
    (whole := Zoo(model, kind, responses)).run(stream=stream)
    for count in range(1, len(whole.started) + 1):
        zoo = Zoo(model, kind, responses)
        with lamport.attach(zoo.root, log=log, overwrite=True) as run:
            zoo.on_work = lambda zoo=zoo, run=run, count=count: len(zoo.started) == count and run.stop()
            with _quietly():
                said = zoo.run(stream=stream)
            (stop,) = events(log, "stop")
            assert not [one for one in events(log, "model", "tool") if one.seq > stop.seq], count
            run.clear_stop()
            assert kind not in REUSABLE or zoo.run("Go on.", stream), count
        assert codes(lamport.check(log)) == [], count
        with lamport.replay((zoo := Zoo(model, kind, responses)).root, log=log) as run, _quietly():
            assert sorted(map(str, zoo.run(stream=stream))) == sorted(map(str, said)), count
            run.clear_stop()
            assert kind not in REUSABLE or zoo.run("Go on.", stream), count


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("agent", "as tool", "as agent")])
@pytest.mark.parametrize("resumed", [False, True])
def test_after_a_stop_a_workflow_goes_on_to_its_end(model, log, kind, resumed):
    def zoo():
        (made := Zoo(model, kind, dice=lambda: 4)).answers = []
        return made

    *_, last_word = (whole := zoo()).run()
    for count in range(1, whole.started.count("model") + whole.started.count("tool") - 2):
        run = lamport.attach((one := zoo()).root, log=log, overwrite=True)
        one.on_work = lambda one=one, run=run, count=count: len(one.started) == count and run.stop()
        one.run()
        if resumed:
            run.close()
            run = lamport.attach((one := zoo()).root, log=log, resume=True)
        run.clear_stop()
        assert one.run(None)[-1] == last_word, count
        assert_clean(run, warnings=set(codes(run)) & {"runaway"})


def test_an_orchestrator_that_a_stop_cut_short_does_not_note_an_answer_twice(model):
    def talk(stop_at):
        zoo = Zoo(model, "magentic", dice=lambda: 4)
        zoo.on_work = lambda: len(zoo.started) == stop_at and run.stop()
        with lamport.attach(zoo.root) as run:
            zoo.run()
            if run.stopped:
                run.clear_stop()
                zoo.run(None)
        return model.requests[-1], zoo.started

    whole, work = talk(None)
    # In its last ledger, when it has noted the worker's answer and has yet to ask for the final one.
    assert talk(len(work) - 1)[0] == whole


def stop_before_the_chairs_model(zoo, run):
    @agent_middleware
    async def stop_once(context, call_next):
        chair.middleware = []
        run.stop()
        await call_next()

    (chair := zoo.root.get_start_executor()._agent).middleware = [stop_once]


def test_a_stop_in_a_chairs_turn_loses_nothing_that_it_had_yet_to_hear(model):
    def talk(stops):
        zoo = Zoo(model, "chosen", dice=lambda: 4)
        with lamport.attach(zoo.root) as run:
            zoo.run()
            zoo.root.get_start_executor()._round_index = 0  # the host counts over all tasks
            if stops:
                stop_before_the_chairs_model(zoo, run)
            zoo.run("More.")
            if stops:
                run.clear_stop()
                zoo.run(None)
        return [request for request in model.requests if "You are chair" in str(request)][-1]

    assert talk(stops=True) == talk(stops=False)


@pytest.mark.parametrize("stops", [False, True])
def test_an_orchestrator_that_cannot_be_checkpointed_still_works(model, stops):
    async def refuse():
        raise NotImplementedError

    bare = Zoo(model, "chosen", dice=lambda: 4).run()
    (zoo := Zoo(model, "chosen", dice=lambda: 4)).root.get_start_executor().on_checkpoint_save = refuse
    with lamport.attach(zoo.root) as run, warnings.catch_warnings(record=True, action="always") as warned:
        if stops:
            stop_before_the_chairs_model(zoo, run)
        assert zoo.run() == ([] if stops else bare)
    assert any("may note a message twice" in str(one.message) for one in warned) == stops


def test_a_group_chat_that_crashed_twice_replays_in_its_order(model, log):
    for task, crashes in (("Plan", True), (None, True), (None, False)):
        before = log.read_text().count('"kind":"tool"') if log.exists() else 0
        with lamport.attach((zoo := Zoo(model, "group")).root, log=log, resume=True), _quietly():
            said = zoo.run(task)
        if crashes:
            cut_after(log, "tool", before + 1)
    replay = lamport.replay((zoo := Zoo(model, "group")).root, log=log)
    with replay, warnings.catch_warnings(record=True, action="always") as warned:
        assert [zoo.run(task) for task in ("Plan", None, None)][-1] == said
    assert not [one for one in warned if "recorded order" in str(one.message)]


@each_way
@pytest.mark.parametrize("failing", [1, 2, 3])
def test_an_error_in_one_of_two_branches_replays(model, log, failing, stream):
    zoo, answer = Zoo(model, "concurrent"), model.answer
    model.answer = lambda request: 500 if len(model.bodies) == failing else answer(request)
    with lamport.attach(zoo.root, log=log), pytest.raises(ChatClientException, match="500"):
        zoo.run(stream=stream)
    zoo = Zoo(model, "concurrent")
    with lamport.replay(zoo.root, log=log), pytest.raises(ChatClientException, match="500"):
        zoo.run(stream=stream)
    assert zoo.started == []


def _quietly():
    """The person whom the tests play answers a stopped workflow too."""
    return warnings.catch_warnings(action="ignore")


@pytest.mark.parametrize("kind", REUSABLE)
@each_client
def test_a_resumed_one_asks_its_models_what_an_unbroken_one_would(model, log, kind, responses):
    def zoo():
        return Zoo(model, kind, responses, dice=lambda: 4)

    (unbroken := zoo()).run()
    model.bodies.clear()
    expected = unbroken.run("More."), sorted(model.bodies)
    for task in ("Plan the release", "More."):
        model.bodies.clear()
        with lamport.attach((new := zoo()).root, log=log, resume=True):
            said = new.run(task)
    assert (said, sorted(model.bodies)) == expected
    with lamport.replay((new := zoo()).root, log=log):
        assert (new.run(), new.run("More."))[1] == said


def magentic(model, rounds):
    zoo = Zoo(model, "magentic", dice=lambda: 4)
    zoo.root.get_start_executor()._max_rounds = rounds
    return zoo


@pytest.mark.parametrize("resumes", [False, True])
def test_the_rounds_of_a_stopped_magentic_task_do_not_count_against_the_next(model, log, resumes):
    run = lamport.attach((one := magentic(model, rounds=2)).root, log=log)
    one.on_work = lambda: len(one.started) == 4 and run.stop()
    one.run()
    if resumes:
        run.close()
        run = lamport.attach((one := magentic(model, rounds=2)).root, log=log, resume=True)
    run.clear_stop()
    assert "maximum" not in str(one.run("More."))


def test_the_rounds_of_a_magentic_task_that_was_left_waiting_do_not_count_either(model, log):
    for task in ("One", "Two", "Three"):
        zoo = magentic(model, rounds=1)
        zoo.root.executors["worker"].agent.default_options["tools"][0].approval_mode = "always_require"
        with lamport.attach(zoo.root, log=log, resume=True, repair=True):
            assert finish(zoo.root.run(task)).get_request_info_events()


def test_a_new_magentic_takes_another_task_with_all_its_rounds(model, log):
    tasks, said = ["Plan the release", "More.", "And more."], []
    for task in tasks:
        with lamport.attach((new := magentic(model, rounds=2)).root, log=log, resume=True):
            said.append(new.run(task))
    assert said[0] == said[1] == said[2]
    assert "maximum" not in str(said)
    with lamport.replay((new := magentic(model, rounds=2)).root, log=log):
        assert [new.run(task) for task in tasks] == said


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("chosen", "magentic")])
def test_each_edit_calls_nothing_before_it_and_replays(model, log, kind):
    with lamport.attach((zoo := Zoo(model, kind)).root, log=log):
        zoo.run()
    rows = {target: seq for seq, target in sorted(Edits(lamport.read(log).events).targets.items())}
    for target, seq in rows.items():
        with lamport.replay((zoo := Zoo(model, kind)).root, log=log, edit={seq: "EDITED"}, out=f"{seq}"):
            said = zoo.run()
        forked = [one.data for one in events(f"{seq}", "result")]
        assert all(one.data in forked for one in events(log, "result") if one.seq < min(seq, target.seq)), seq
        with lamport.replay((zoo := Zoo(model, kind)).root, log=f"{seq}"):
            assert (sorted(map(str, zoo.run())), zoo.started) == (sorted(map(str, said)), []), seq


def test_parallel_branches_are_concurrent_and_both_before_their_fan_in(model, log):
    with lamport.attach((zoo := Zoo(model, "concurrent")).root, log=log):
        zoo.run()
    recorded, last = lamport.read(log), events(log, "receive")[-1]
    calls = {one.agent.rpartition("/")[2]: one for one in events(log, "model")}
    assert recorded.relation(calls["worker"], calls["critic"]) == "concurrent"
    assert [recorded.relation(call, last) for call in calls.values()] == ["before", "before"]


@each_kind
def test_each_message_is_told_once_and_follows_from_the_task(model, log, kind):
    with lamport.attach((zoo := Zoo(model, kind)).root, log=log):
        zoo.run()
    recorded, task = lamport.read(log), events(log, "send")[0]
    assert {recorded.relation(task, call) for call in events(log, "model", "tool")} == {"before"}
    said = [one["content"] for one in recorded.messages() if str(one["content"]).startswith("worker says")]
    assert len(said) == len(set(said)) > 0 or kind in ("custom", "as tool")
