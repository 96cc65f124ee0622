"""Resuming a workflow, and the host's own checkpoints and approvals."""

import asyncio
import itertools
import json
import shutil
from functools import partial
from types import SimpleNamespace
from typing import Any, Never

import pytest
from agent_framework import (
    Agent,
    AgentExecutor,
    AgentExecutorRequest,
    Content,
    Executor,
    FunctionInvocationContext,
    InMemoryCheckpointStorage,
    Message,
    WorkflowBuilder,
    WorkflowContext,
    WorkflowExecutor,
    chat_middleware,
    executor,
    handler,
    response_handler,
    tool,
)
from agent_framework.orchestrations import (
    ConcurrentBuilder,
    GroupChatBuilder,
    HandoffBuilder,
    SequentialBuilder,
)
from agent_framework_orchestrations._magentic import MagenticResetSignal
from support.drivers.agent_framework import expert, in_a_row, last_said, shared_client
from support.logs import ROOT, assert_clean, codes, events
from support.messages import calls
from support.refunds import cut_after, pending, until
from support.workflows import Zoo, finish

import autogen_lamport as lamport


def crashes(log, *kinds):
    """The log as a kill after each of these records would leave it."""
    whole = log.read_bytes().splitlines(keepends=True)
    for count, line in enumerate(whole, 1):
        if json.loads(line).get("kind") in kinds:
            log.write_bytes(b"".join(whole[:count]))
            yield count


@pytest.mark.parametrize(
    "kind", ["custom", "sequential", "concurrent", "group", "chosen", "magentic", "nested"]
)
def test_after_a_crash_it_goes_on_from_its_last_superstep(model, log, kind):
    with lamport.attach((zoo := Zoo(model, kind, dice=lambda: 4)).root, log=log):
        *_, last_word = zoo.run()
    asked, went_on = list(model.bodies), 0
    for count in crashes(log, "saved_state"):
        done, zoo = len(events(log, "model")), Zoo(model, kind, dice=lambda: 4)
        model.bodies.clear()
        with lamport.attach(zoo.root, log=log, resume=True):
            try:
                said = zoo.run(None)
            except ValueError:  # the host's own, for it had finished
                assert done == len(asked), count
                continue
        went_on += 1
        assert said[-1] == last_word if said else done == len(asked), count
        assert sorted(model.bodies) == sorted(asked[done:]) or kind == "nested", count
        assert lamport.check(log).ok, count
        recorded, task = lamport.read(log), events(log, "send")[0]
        assert {recorded.relation(task, call) for call in events(log, "model")} == {"before"}, count
        with lamport.replay((zoo := Zoo(model, kind, dice=lambda: 4)).root, log=log):
            zoo.run()
            assert (zoo.run(None), zoo.started) == (said, []), count
    assert went_on


def test_a_new_task_after_a_crash_drops_what_was_on_its_way(model, log):
    with lamport.attach((zoo := Zoo(model, "concurrent")).root, log=log):
        zoo.run()
    for _ in crashes(log, "saved_state"):
        with lamport.attach((zoo := Zoo(model, "concurrent")).root, log=log, resume=True):
            assert len(zoo.run("Another")) == 1
        assert zoo.started.count("model") == 3


def refunding(done, **options):
    def refund(amount: int) -> str:
        """Refunds."""
        done.append(amount)
        return "refunded"

    return expert("clerk", tool(refund, **options))


def asks_for_a_refund(model):
    def answer(request):
        last = request["messages"][-1]
        return (
            calls("c1", tool="refund", amount=40) if last["content"] == "Refund" else f"Saw {last['content']}"
        )

    model.answer = answer


def test_a_call_that_waited_in_a_workflow_is_pending_again_and_runs_once(model, log):
    asks_for_a_refund(model)
    workflow = in_a_row(refunding(done := []), expert("critic"))
    with lamport.attach(workflow, log=log, approve="refund", approver=lambda call: True):
        finish(workflow.run("Refund"))
    next(crashes(log, "approval_request"))
    model.bodies.clear()
    workflow = in_a_row(refunding(done := []), expert("critic"))
    with lamport.attach(workflow, log=log, resume=True) as run:
        (call,) = run.pending_approvals
        run.approve(call.id, by="alice")
        assert last_said(finish(workflow.run())) == "Saw Saw refunded"
    assert (done, len(model.bodies), lamport.check(log).ok) == ([40], 2, True)


class Asker(Executor):
    @handler
    async def ask(self, text: str, ctx: WorkflowContext[str]) -> None:
        await ctx.request_info(f"{text}?", str)

    @response_handler
    async def hear(self, request: str, answer: str, ctx: WorkflowContext[str]) -> None:
        await ctx.send_message(f"{request} {answer}")


def diamond():
    """One branch waits for a person while the other's message waits in the fan-in."""

    @executor(id="start")
    async def start(text: str, ctx: WorkflowContext[str]) -> None:
        ctx.set_state("task", text)
        await ctx.send_message(text)

    @executor(id="shout")
    async def shout(text: str, ctx: WorkflowContext[str]) -> None:
        await ctx.send_message(text.upper())

    @executor(id="join")
    async def join(texts: list[str], ctx: WorkflowContext[Never, list[str]]) -> None:
        await ctx.yield_output([ctx.get_state("task"), *texts])

    both = [Asker("asker"), shout]
    builder = WorkflowBuilder(start_executor=start).add_fan_out_edges(start, both)
    return builder.add_fan_in_edges(both, join).build()


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", ["handoff", "reviewed"])
def test_a_request_is_emitted_again_wherever_the_process_ended(model, log, kind, stream):
    with lamport.attach((zoo := Zoo(model, kind, dice=lambda: 4)).root, log=log):
        assert finish(zoo.root.run("Plan the release")).get_request_info_events()
    for count in crashes(log, "saved_state", "result", "seal"):
        with lamport.attach((zoo := Zoo(model, kind, dice=lambda: 4)).root, log=log, resume=True):
            said = zoo.run(None, stream)
        assert "Again" in [send.message["content"] for send in events(log, "send")], count
        with lamport.replay((zoo := Zoo(model, kind, dice=lambda: 4)).root, log=log):
            finish(zoo.root.run("Plan the release"))
            assert (zoo.run(None, stream), zoo.started) == (said, []), count
        assert lamport.check(log).ok, count


@pytest.mark.parametrize("kind", ["handoff", "reviewed"])
def test_a_new_task_emits_only_its_own_request(model, log, kind):
    for task in ("One", "Two", "Three"):
        with lamport.attach((zoo := Zoo(model, kind, dice=lambda: 4)).root, log=log, resume=True):
            assert len(finish(zoo.root.run(task)).get_request_info_events()) == 1


def test_an_open_request_is_still_emitted_after_an_answer_that_was_refused(log):
    with lamport.attach(workflow := diamond(), log=log):
        (request,) = finish(workflow.run("ship")).get_request_info_events()
    with lamport.attach(workflow := diamond(), log=log, resume=True):
        with pytest.raises(ValueError, match="unknown"):
            finish(workflow.run(responses={"another": "yes"}))
        (again,) = finish(workflow.run()).get_request_info_events()
    assert again.request_id == request.request_id


def test_a_fan_in_receives_only_what_it_has_gathered(log):
    """The same payload, from an executor of the same ID, is on its way in another workflow."""
    with lamport.attach(first := diamond(), second := diamond(), log=log):
        finish(first.run(""))
        (request,) = finish(second.run("")).get_request_info_events()
        finish(second.run(responses={request.request_id: "yes"}))
    heard = [one.peer for one in events(log, "receive") if one.agent.endswith("/join")]
    assert heard == ["workflow#2/asker", "workflow#2/shout"]


def test_another_process_can_answer_an_open_request(log):
    with lamport.attach(workflow := diamond(), log=log):
        (request,) = finish(workflow.run("ship")).get_request_info_events()
    with lamport.attach(workflow := diamond(), log=log, resume=True) as run:
        (output,) = finish(workflow.run(responses={request.request_id: "yes"})).get_outputs()
    assert sorted(output) == ["SHIP", "ship", "ship? yes"]
    assert [end.details["cause"] for end in events(log, "chat_end")] == ["waiting", "idle"]
    shouted = next(send for send in events(log, "send") if send.agent == "workflow/shout")
    assert lamport.read(log).relation(shouted, events(log, "send")[-1]) == "before"
    assert_clean(run)


def test_a_replay_compares_a_persons_answer(log):
    def talk(workflow, answer):
        (request,) = finish(workflow.run("ship")).get_request_info_events()
        return finish(workflow.run(responses={request.request_id: answer})).get_outputs()

    with lamport.attach(workflow := diamond(), log=log):
        recorded = talk(workflow, "yes")
    with lamport.replay(workflow := diamond(), log=log):
        assert talk(workflow, "yes") == recorded
    with pytest.raises(lamport.ReplayDivergence, match="yes"), lamport.replay(workflow := diamond(), log=log):
        talk(workflow, "no")


@pytest.mark.parametrize("resumed", [False, True])
def test_a_task_just_before_a_stop_is_kept_and_an_answer_can_be_given_again(log, resumed):
    async def stop_at_once(run, events):
        async for _ in events:
            run.stop()
        run.clear_stop()

    def go_on(run, workflow):
        (request,) = finish(workflow.run()).get_request_info_events()
        finish(
            stop_at_once(run, workflow.run(responses=(answer := {request.request_id: "yes"}), stream=True))
        )
        (output,) = finish(workflow.run(responses=answer)).get_outputs()
        assert sorted(output) == ["SHIP", "ship", "ship? yes"]

    run = lamport.attach(workflow := diamond(), log=log)
    finish(stop_at_once(run, workflow.run("ship", stream=True)))
    if resumed:
        run.close()
        run = lamport.attach(workflow := diamond(), log=log, resume=True)
    with run:
        go_on(run, workflow)
    assert_clean(run)
    with lamport.replay(workflow := diamond(), log=log) as run:
        finish(stop_at_once(run, workflow.run("ship", stream=True)))
        go_on(run, workflow)


def test_a_stop_command_as_an_answer_stops(log):
    with lamport.attach(workflow := diamond(), log=log) as run:
        (request,) = finish(workflow.run("ship")).get_request_info_events()
        result = finish(workflow.run(responses={request.request_id: "/stop"}))
        assert (run.stopped.by, result.get_outputs()) == ("user", [])
        run.clear_stop()
        (output,) = finish(workflow.run(responses={request.request_id: "yes"})).get_outputs()
    assert sorted(output) == ["SHIP", "ship", "ship? yes"]


@pytest.mark.parametrize("granted", [True, False])
@pytest.mark.parametrize("in_a_workflow", [False, True])
@pytest.mark.parametrize(
    "guards", [{}, {"approve": "refund", "approver": lambda call: True}], ids=["", "both"]
)
def test_the_hosts_own_approval(model, log, granted, in_a_workflow, guards):
    asks_for_a_refund(model)

    def new():
        done.clear()
        model.bodies.clear()
        clerk = refunding(done, approval_mode="always_require")
        return in_a_row(clerk) if in_a_workflow else clerk

    def talk(root):
        if in_a_workflow:
            (asked,) = finish(root.run("Refund")).get_request_info_events()
            answer = {asked.request_id: asked.data.to_function_approval_response(granted)}
            return last_said(finish(root.run(responses=answer)))
        session = root.create_session()
        (asked,) = finish(root.run("Refund", session=session)).user_input_requests
        answer = Message("user", [asked.to_function_approval_response(granted)])
        return finish(root.run(answer, session=session)).text

    done = []
    bare = talk(new()), list(done), list(model.bodies)
    with lamport.attach(root := new(), log=log, **guards) as run:
        assert (talk(root), done, model.bodies) == bare
    assert (bare[1], len(events(log, "approval_decision"))) == ([40] * granted, bool(guards and granted))
    assert_clean(run)
    with lamport.replay(root := new(), log=log):
        assert (talk(root), done, model.bodies) == (bare[0], [], [])


def test_the_hosts_checkpoints_are_as_they_were_and_go_on_after_a_stop(model, log):
    def new(storage):
        model.bodies.clear()
        members = [Agent(shared_client(), name=name) for name in ("writer", "critic")]
        return SequentialBuilder(name="row", participants=members, checkpoint_storage=storage).build()

    def kept(storage):
        return sorted(finish(storage.list_checkpoints(workflow_name="row")), key=lambda one: one.timestamp)

    def outline(storage):
        return [(one.iteration_count, list(one.messages), sorted(one.state)) for one in kept(storage)]

    bare = last_said(finish(new(bare_storage := InMemoryCheckpointStorage()).run("Plan")))
    with lamport.attach(workflow := new(storage := InMemoryCheckpointStorage()), log="whole"):
        assert (last_said(finish(workflow.run("Plan"))), outline(storage)) == (bare, outline(bare_storage))

    workflow = new(storage := InMemoryCheckpointStorage())
    with lamport.attach(workflow, log=log, limits=lamport.Limits(tokens=50)):
        finish(workflow.run("Plan"))
    assert len(model.bodies) == 1
    last = kept(storage)[-1]
    with lamport.attach(workflow := new(storage), log=log, resume=True, limits=lamport.Limits()) as run:
        run.clear_stop()
        assert last_said(finish(workflow.run(checkpoint_id=last.checkpoint_id))) == "reply 1"
    assert [said["content"] for said in model.requests[0]["messages"]] == ["Plan", "reply 1"]
    assert codes(lamport.check(log)) == []


def test_shared_state_that_stays_as_it_is_is_logged_once(log):
    @executor(id="loop")
    async def loop(count: int, ctx: WorkflowContext[int]) -> None:
        ctx.set_state("table", list(range(10_000)))
        if count:
            await ctx.send_message(count - 1)

    root = WorkflowBuilder(start_executor=loop).add_edge(loop, loop).build()
    with lamport.attach(root, log=log):
        finish(root.run(20))
    assert log.read_text().count("9999]") == 1


def asked_within(done):
    inner = GroupChatBuilder(
        participants=[refunding(done, approval_mode="always_require"), expert("critic", job="Judge.")],
        selection_func=lambda state: ["clerk", "critic"][state.current_round],
        max_rounds=2,
    ).build()
    holder = WorkflowExecutor(inner, "inner", allow_direct_output=True, propagate_request=True)
    return WorkflowBuilder(start_executor=holder).build()


class Tally(Executor):
    count = 0

    @handler
    async def add(self, _: str, ctx: WorkflowContext[Never, int]) -> None:
        self.count += 1
        await ctx.yield_output(self.count)

    async def on_checkpoint_save(self):
        return {"count": self.count}

    async def on_checkpoint_restore(self, state):
        self.count = state["count"]


def tally_within(holder="holder"):
    inner = WorkflowBuilder(start_executor=Tally("tally"), name="inner").build()
    return WorkflowBuilder(start_executor=WorkflowExecutor(inner, holder, allow_direct_output=True)).build()


def test_a_crash_undoes_a_nested_workflows_turn_with_its_holders_superstep(log):
    with lamport.attach(root := tally_within(), log=log):
        finish(root.run("One"))
        finish(root.run("Two"))
    cut_after(log, "chat_end", -2)
    with lamport.attach(root := tally_within(), log=log, resume=True):
        assert finish(root.run()).get_outputs() == [2]


def test_a_renamed_holder_is_named_in_the_warning_and_takes_its_workflows_state_along(log):
    def count(holder, **options):
        log.write_bytes(stored)
        with lamport.attach(root := tally_within(holder), log=log, resume=True, **options):
            return finish(root.run("More")).get_outputs()

    stored = b""
    count("holder")
    stored = log.read_bytes()
    with pytest.warns(RuntimeWarning, match='renamed={"holder": "its new name"}'):
        assert count("keeper") == [1]
    assert count("keeper", renamed={"holder": "keeper"}) == [2]


def test_a_stored_log_that_has_a_nested_workflows_state_apart_goes_on(log):
    log.write_bytes(STORED.with_name("v2-nested-apart.jsonl").read_bytes())
    for count in (2, 3):
        with lamport.attach(root := tally_within(), log=log, resume=True):
            assert finish(root.run("More")).get_outputs() == [count]


def test_another_process_can_answer_a_workflow_that_is_an_agent(model, log):
    def new():
        return in_a_row(refunding(done, approval_mode="always_require")).as_agent(name="desk")

    asks_for_a_refund(model)
    done = []
    with lamport.attach(agent := new(), log=log):
        (asked,) = finish(agent.run("Refund")).user_input_requests
    with lamport.attach(agent := new(), log=log, resume=True):
        said = finish(agent.run(Message("user", [asked.to_function_approval_response(True)]))).text
    assert (said, done) == ("Saw refunded", [40])


@pytest.mark.parametrize("goes_on", [False, True])
def test_a_stop_does_not_bring_back_the_request_that_its_agent_was_answering(model, log, goes_on):
    def answer(asked):
        if len(model.bodies) == 2:
            runs[-1].stop()
            return calls("c1", tool="handoff_to_other")
        return f"Saw {asked['messages'][-1]['content']}"

    def request(task):
        members = [
            Agent(shared_client(), name=name, require_per_service_call_history_persistence=True)
            for name in ("first", "other")
        ]
        agent = (
            HandoffBuilder(participants=members).with_start_agent(members[0]).build().as_agent(name="desk")
        )
        with lamport.attach(agent, log=log, resume=True) as run:
            runs.append(run)
            said = finish(agent.run(task))
        asks = [one.call_id for each in said.messages for one in each.contents if one.name == "request_info"]
        return said.text, asks

    def reply(key, text):
        return Message("tool", [Content("function_result", call_id=key, result=[Message("user", [text])])])

    model.answer, runs = answer, []
    _, (key,) = request("One")
    assert request(reply(key, "Two")) == ("", [])
    if goes_on:
        _, (key,) = request(None)
    assert request(reply(key, "Three") if goes_on else "Three")[0] == "Saw Three"


def approval_for(result):
    (asked,) = result.get_request_info_events()
    return {asked.request_id: asked.data.to_function_approval_response(True)}


@pytest.mark.parametrize("stop_at", [None, 2, 3])
@pytest.mark.parametrize("resumed", [False, True])
def test_a_nested_request_is_answered_and_its_call_runs_once(model, log, stop_at, resumed):
    def again():
        run.close()
        return (root := asked_within(done)), lamport.attach(root, log=log, resume=True)

    asks_for_a_refund(model)
    answer = model.answer
    model.answer = lambda asked: (len(model.bodies) == stop_at and run.stop(cancel=True), answer(asked))[1]
    run = lamport.attach(root := asked_within(done := []), log=log)
    answers = approval_for(finish(root.run("Refund")))
    root, run = again() if resumed else (root, run)
    result = finish(root.run(responses=answers))
    if stop_at:
        root, run = again() if resumed else (root, run)
        run.clear_stop()
        result = finish(root.run())
    assert (done, result.get_request_info_events()) == ([40], [])
    assert [said["role"] for said in model.requests[-1]["messages"]].count("user") == 1
    assert model.requests[-1]["messages"][0]["content"] == "Judge."
    assert_clean(run)


def test_a_new_task_drops_an_approved_call_that_a_stop_kept_from_starting(model, log):
    asks_for_a_refund(model)
    root = in_a_row(refunding(done := [], approval_mode="always_require"))

    def on_event(event):
        if event.kind == "receive" and "Approves" in str(event.message):
            run.stop()

    with lamport.attach(root, log=log, on_event=on_event) as run:
        finish(root.run(responses=approval_for(finish(root.run("Refund")))))
        run.clear_stop()
        assert (last_said(finish(root.run("Never mind"))), done) == ("Saw Never mind", [])


def test_a_new_task_drops_half_a_fan_in_after_a_stop_command(log):
    with lamport.attach(root := diamond(), log=log):
        (request,) = finish(root.run("old")).get_request_info_events()
        finish(root.run(responses={request.request_id: "/stop"}))
    with lamport.attach(root := diamond(), log=log, resume=True) as run:
        run.clear_stop()
        *_, request = finish(root.run("new")).get_request_info_events()
        (output,) = finish(root.run(responses={request.request_id: "yes"})).get_outputs()
    assert sorted(output) == ["NEW", "new", "new? yes"]


def stopped_with(payload, log, **options):
    """Its first executor sends this, and is cut short the first time."""
    helper, heard = expert("helper"), []

    @executor(id="first")
    async def first(text: str, ctx: WorkflowContext[object]) -> None:
        await ctx.send_message(payload)
        if text == "cut" and not events(log, "stop"):
            run.stop()
            await helper.run("Hi")
        elif text == "last":
            run.stop()

    @executor(id="second")
    async def second(given: object, ctx: WorkflowContext) -> None:
        heard.append(given)

    root = WorkflowBuilder(start_executor=first).add_edge(first, second).build()
    run = lamport.attach(root, log=log, **options)
    return root, run, heard


@pytest.mark.filterwarnings("ignore:the run is stopped")
def test_a_handler_that_begins_anew_sends_once_whatever_is_refused_first(log):
    root, run, heard = stopped_with("order", log)
    finish(root.run("cut"))
    run.clear_stop()
    with pytest.raises(RuntimeError, match="No pending requests"):
        finish(root.run(responses={"typo": "yes"}))
    finish(root.run())
    assert heard == ["order"]


def test_a_stopped_workflow_takes_a_task_once_its_run_is_closed(log):
    root, run, heard = stopped_with("order", log)
    finish(root.run("last"))
    run.close()
    finish(root.run("go"))
    assert heard == ["order"]


def test_one_of_the_hosts_signals_is_resumed_and_a_plain_object_is_refused(log):
    def resumed(payload):
        root, run, _ = stopped_with(payload, log, overwrite=True)
        finish(root.run("last"))
        run.close()
        root, run, heard = stopped_with(payload, log, resume=True)
        with run:
            run.clear_stop()
            finish(root.run())
        return list(map(type, heard))

    assert resumed(MagenticResetSignal()) == [MagenticResetSignal]
    with pytest.raises(lamport.LamportError, match="a Order was on its way"), pytest.warns(RuntimeWarning):
        resumed(type("Order", (), {})())


STORED = ROOT / "tests/stored_logs/workflows/v2-agent-framework-1.26.jsonl"


def test_a_stored_log_of_a_stopped_group_chat_replays_and_goes_on(model, log):
    with lamport.replay((zoo := Zoo(model, "group", dice=lambda: 4)).root, log=STORED):
        zoo.run()
    log.write_bytes(STORED.read_bytes())
    with lamport.attach((zoo := Zoo(model, "group", dice=lambda: 4)).root, log=log, resume=True) as run:
        run.clear_stop()
        zoo.run(None)
    assert [said["role"] for said in model.requests[0]["messages"][1:]] == [
        "user",
        "assistant",
        "tool",
        "tool",
    ]
    assert zoo.started.count("model") == 4
    assert_clean(run)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", ["sequential", "handoff", "group"])
@pytest.mark.parametrize("stops", [{1}, {1, 2}, {2}, {2, 3}, {2, 3, 4}, {3}, {4}])
def test_an_agent_that_goes_on_after_stops_is_given_its_input_once(model, log, kind, stops, stream):
    def talk(attach, stops):
        @chat_middleware
        async def stop_before_the_model(context, call_next):
            if next(counted) in stops:
                run.stop()
            await call_next()

        zoo, counted = Zoo(model, kind, dice=lambda: 4), itertools.count(1)
        zoo.answers = iter(zoo.answers)  # once over all of its runs
        for one in zoo.root.get_executors_list():
            if isinstance(one, AgentExecutor):
                one.agent.middleware = [*(one.agent.middleware or ()), stop_before_the_model]
        model.bodies.clear()
        with attach(zoo.root, log=log) as run:
            zoo.run(stream=stream)
            while run.stopped:
                run.clear_stop()
                zoo.run(None, stream)
        asked = [json.loads(body)["messages"] for body in model.bodies]
        # What a turn's tools did before a stop is not passed on.
        said = [
            [one["content"] for one in each if one["role"] != "tool" and one.get("content")] for each in asked
        ]
        held = [getattr(one, "_full_conversation", ()) for one in zoo.root.get_executors_list()]
        return said, [[one.text for one in each if one.text] for each in held]

    whole = talk(lamport.attach, ())
    log.unlink()
    assert talk(lamport.attach, stops) == whole
    assert lamport.check(log).ok
    assert talk(lamport.replay, stops) == ([], whole[1])


def autonomous_handoff(*tools, ends=lambda conversation: False):
    kept = {"require_per_service_call_history_persistence": True}
    first, second = (Agent(shared_client(), name=name, tools=list(tools), **kept) for name in "ab")
    builder = HandoffBuilder(participants=[first, second]).with_start_agent(first)
    builder.with_autonomous_mode(prompts={"a": "Continue"}, turn_limits={"a": 1})
    return builder.with_termination_condition(ends).build()


def test_an_autonomous_handoff_keeps_its_prompt_over_a_stop(model):
    def answer(request):
        if len(model.requests) == 2:
            run.stop()
        return calls("c1", tool="refund", amount=40) if len(model.requests) == 1 else "Done"

    model.answer, workflow = answer, autonomous_handoff(*refunding([]).default_options["tools"])
    with lamport.attach(workflow) as run:
        finish(workflow.run("Refund"))
        run.clear_stop()
        finish(workflow.run())
    said = [one.get("content") for one in model.requests[-1]["messages"]]
    assert said == ["Refund", None, "refunded", "Done", "Continue"]


def test_a_handoffs_condition_sees_the_same_after_a_stop_in_an_approved_tool(model):
    def lengths(stops):
        @tool(approval_mode="always_require")
        async def refund(amount: int) -> str:
            """Refunds."""
            return str(stops and run.stop())

        asks_for_a_refund(model)
        seen = []
        workflow = autonomous_handoff(refund, ends=lambda conversation: seen.append(len(conversation)))
        with lamport.attach(workflow) as run:
            (asked,) = finish(workflow.run("Refund")).get_request_info_events()
            finish(workflow.run(responses={asked.request_id: asked.data.to_function_approval_response(True)}))
            if stops:
                run.clear_stop()
                finish(workflow.run())
        return seen[-1]

    assert lengths(stops=True) == lengths(stops=False)


def test_a_session_of_ones_own_executor_keeps_nothing_of_a_turn_that_had_not_begun(model):
    @chat_middleware
    async def stop_once(context, call_next):
        clerk.middleware = []
        run.stop()
        await call_next()

    @executor(id="desk")
    async def desk(text: str, ctx: WorkflowContext[Never, str]) -> None:
        await ctx.yield_output((await clerk.run(text, session=session)).text)

    model.script("Done")
    session = (clerk := Agent(shared_client(), name="clerk", middleware=[stop_once])).create_session()
    with lamport.attach(workflow := WorkflowBuilder(start_executor=desk).build()) as run:
        finish(workflow.run("Refund"))
        run.clear_stop()
        assert finish(workflow.run()).get_outputs() == ["Done"]
    assert [one["content"] for one in model.requests[-1]["messages"]] == ["Refund"]


@pytest.mark.parametrize("restarts", [False, True])
def test_a_new_task_drops_the_input_of_a_turn_that_a_stop_prevented(model, log, restarts):
    def build():
        @executor(id="gate")
        async def gate(task: str, ctx: WorkflowContext[AgentExecutorRequest]) -> None:
            await ctx.send_message(AgentExecutorRequest([Message("user", [task])], task != "Note"))
            if task == "Delete all":
                run.stop()

        return WorkflowBuilder(start_executor=gate).add_edge(gate, expert("admin")).build()

    for tasks in [["Note", "Delete all"], ["List"]] if restarts else [["Note", "Delete all", "List"]]:
        with lamport.attach(workflow := build(), log=log, resume=True) as run:
            for task in tasks:
                finish(workflow.run(task))
                run.clear_stop()
    assert [said["content"] for asked in model.requests for said in asked["messages"][1:]] == ["Note", "List"]


def test_going_on_after_a_stop_that_prevented_nothing_does_nothing(model, log):
    def build():
        return WorkflowBuilder(start_executor=expert("clerk")).build()

    model.answer = lambda request: (run.stop(), "Done")[1]
    with lamport.attach(workflow := build(), log=log) as run:
        assert last_said(finish(workflow.run("Go"))) == "Done"
        run.clear_stop()
        shutil.copy(log, "copy")
        assert finish(workflow.run()).get_outputs() == []
        with pytest.raises(ValueError, match="Must provide"):  # as without the plugin
            finish(workflow.run())
    with lamport.attach(workflow := build(), log="copy", resume=True):
        assert finish(workflow.run()).get_outputs() == []
    assert len(model.bodies) == 1


@pytest.mark.parametrize("task", [None, "New"])
def test_each_of_two_deliveries_to_one_agent_waits_by_itself_and_replays(model, log, task):
    def talk(attach):
        ann, bob, last, first = map(expert, ("ann", "bob", "last", "first"))
        builder = WorkflowBuilder(start_executor=first).add_fan_out_edges(first, [ann, bob])
        with attach(workflow := builder.add_edge(ann, last).add_edge(bob, last).build(), log=log) as run:
            runs.append(run)
            finish(workflow.run("Old", stream=True).get_final_response())
            run.clear_stop()
            finish(workflow.run(task))

    def answer(request):
        if len(model.bodies) == 4:
            runs[0].stop(cancel=True)
        return "Said"

    runs, model.answer = [], answer
    talk(lamport.attach)
    *_, one, two = ([said["content"] for said in asked["messages"][1:]] for asked in model.requests)
    given = [task or "Old", "Said", "Said"]
    assert (one, two) == (given, [*given, "Said", *given])
    talk(lamport.replay)


def test_a_subclass_does_not_rewrite_its_input_again_after_a_stop(model):
    class Tagging(AgentExecutor):
        @handler
        async def run(self, request: AgentExecutorRequest, ctx: WorkflowContext[Any, Any]) -> None:
            tagged = [Message("user", [f"Q: {one.text}"]) for one in request.messages]
            await super().run(AgentExecutorRequest(tagged), ctx)

    model.answer = lambda request: (len(model.bodies) == 1 and run.stop(cancel=True), "Said")[1]
    with lamport.attach(workflow := WorkflowBuilder(start_executor=Tagging(expert("ann"))).build()) as run:
        finish(
            workflow.run(AgentExecutorRequest([Message("user", ["Why?"])]), stream=True).get_final_response()
        )
        run.clear_stop()
        finish(workflow.run())
    assert [said["content"] for said in model.requests[1]["messages"][1:]] == ["Q: Why?"]


@pytest.mark.parametrize("kind", ["handoff", "group"])
def test_the_members_know_a_task_that_a_crash_cut_off_and_the_next(model, log, kind):
    with lamport.attach((zoo := Zoo(model, kind)).root, log=log):
        zoo.run("First")
    cut_after(log, "saved_state", 2)  # the first is from before the task was delivered
    model.bodies.clear()
    with lamport.attach((zoo := Zoo(model, kind)).root, log=log, resume=True) as run:
        said = zoo.run("Second")
    asked = next(one for one in model.requests if one["messages"][0]["content"] == "You are worker.")
    assert [one["content"] for one in asked["messages"][1:3]] == ["First", "Second"]
    assert_clean(run)
    with lamport.replay((zoo := Zoo(model, kind)).root, log=log):
        zoo.run("First")
        assert zoo.run("Second") == said


def test_no_member_of_a_handoff_is_told_a_task_that_was_given_during_a_stop(model):
    with lamport.attach((zoo := Zoo(model, "handoff")).root) as run:
        zoo.on_work = run.stop
        zoo.run("First")
        zoo.on_work = lambda: None
        with pytest.warns(RuntimeWarning, match="the run is stopped"):
            zoo.run("Lost")
        run.clear_stop()
        zoo.run("Second")
    asked = next(one for one in model.requests if one["messages"][0]["content"] == "You are worker.")
    assert [one["content"] for one in asked["messages"][1:]] == ["First", "Second"]


def test_a_workflow_that_asks_a_person_as_an_agent_replays(model, log):
    def talk(opened):
        with opened(agent := Zoo(model, "handoff").root.as_agent(name="desk"), log=log):
            return finish(agent.run("Plan the release")).text

    assert talk(lamport.attach) == talk(lamport.replay)
    question = events(log, "send")[-1].message["content"]
    assert (question.startswith("Calls request_info("), "worker says" in question) == (True, True)


def test_a_branch_beside_one_that_waited_for_approval_runs_no_tool_again(model, log):
    def answer(request):
        if request["messages"][-1]["role"] == "tool":
            return "Done"
        return calls("c1", tool=request["tools"][0]["function"]["name"], amount=len(model.bodies))

    def clerk(name):
        def act(amount: int) -> str:
            """Acts."""
            return str(done.append(name))

        return expert(name, tool(act, name=name))

    def build():
        return ConcurrentBuilder(participants=[clerk("refund"), clerk("mail")]).build()

    async def leave_waiting(root):
        with lamport.attach(root, log=log, approve="refund") as run:
            chat = asyncio.ensure_future(root.run("Go"))
            await pending(run)
            await until(lambda: any(one.message["content"] == "Done" for one in events(log, "send")))
        await asyncio.gather(chat, return_exceptions=True)

    model.answer, done = answer, []
    finish(leave_waiting(build()))
    with lamport.attach(root := build(), log=log, resume=True) as run:
        run.approve(run.pending_approvals[0].id, by="alice")
        finish(root.run())
    assert (done, len(model.bodies), lamport.check(log).ok) == (["mail", "refund"], 4, True)


def refund(amount: int) -> str:
    """Refunds."""
    return "refunded"


def test_a_second_call_of_an_agent_that_is_a_tool_gets_none_of_the_firsts_answers(model, log):
    def boss():
        return expert("boss", expert("teller").as_tool(), refund)

    ask = calls("c1", tool="teller", task="Balance?")
    model.script(ask, "100", calls("c2", tool="refund", amount=50), ask, "50", "Told")
    options = {"log": log, "resume": True, "approve": "refund"}

    async def leave_waiting(agent):
        with lamport.attach(agent, **options) as run:
            chat = asyncio.ensure_future(agent.run("Refund"))
            await pending(run)
        await asyncio.gather(chat, return_exceptions=True)

    finish(leave_waiting(boss()))
    with lamport.attach(agent := boss(), approver=lambda call: True, **options):
        assert finish(agent.run()).text == "Told"
    assert model.requests[-1]["messages"][-1]["content"] == "50"


def test_an_answer_that_made_the_run_fail_is_not_given_again(model, log):
    @chat_middleware
    async def rejects(context, call_next):
        await call_next()
        if context.result.text == "Bad":
            raise ValueError("rejected")

    def talk(task):
        root = in_a_row(Agent(shared_client(), name="clerk", tools=[refund], middleware=[rejects]))
        with lamport.attach(root, log=log, resume=True, approve="refund", approver=lambda call: True):
            return last_said(finish(root.run(task)))

    model.script(calls("c1", tool="refund", amount=50), "Bad", "Good")
    with pytest.raises(ValueError, match="rejected"):
        talk("Refund")
    assert (talk(None), len(events(log, "approval_request"))) == ("Good", 1)


def test_a_workflow_that_is_a_tool_is_not_given_its_task_twice(model, log):
    def answer(request):
        if not request.get("tools"):
            heard[:] = [one["content"] for one in request["messages"] if one["role"] == "user"]
        is_asking = request.get("tools") and request["messages"][-1]["role"] != "tool"
        return calls("c1", tool="office", task="File it") if is_asking else "Done"

    model.answer, heard = answer, []
    for task in ("Go", None):
        office = SequentialBuilder(participants=[expert("clerk")]).build().as_agent(name="office")
        boss = expert("boss", office.as_tool(name="office"))
        with lamport.attach(boss, log=log, resume=True):
            finish(boss.run(task, session=boss.create_session(session_id="ann")))
        cut_after(log, "model", -1)
    assert heard == ["File it"]


@pytest.mark.filterwarnings("ignore:the state of")
@pytest.mark.parametrize("options", [{}, {"redact": str, "allow_redacted": True}])
def test_a_recorded_result_leaves_in_the_session_what_its_tool_did(model, log, options):
    def choose(context: FunctionInvocationContext) -> str:
        """Chooses."""
        ran.append("choose")
        context.session.state["cart"].append("book")
        context.session.state["login"] = SimpleNamespace(password="hunter2")
        del context.session.state["offer"]
        return "chosen"

    def pay(context: FunctionInvocationContext) -> str:
        """Pays."""
        ran.append((context.session.state["cart"], "offer" in context.session.state))
        return "paid"

    def answer(request):
        done = sum(one["role"] == "tool" for one in request["messages"])
        return calls(f"c{done}", tool=["choose", "pay"][done]) if done < 2 else "Done"

    def ask(opened, task):
        session = (shop := expert("shop", choose, pay)).create_session(session_id="ann")
        session.state |= {"cart": [], "offer": 1}
        with opened(shop, log=log, approve="pay", approver=lambda call: True, **options):
            finish(shop.run(task, session=session))
        return session.state["cart"]

    model.answer, ran = answer, []
    assert ask(lamport.attach, "Buy") == ask(lamport.replay, "Buy") == ["book"]
    cut_after(log, "approval_request")
    assert "hunter2" not in log.read_text()
    ask(partial(lamport.attach, resume=True), None)
    assert ran == ["choose", (["book"], False), (["book"], False)]
