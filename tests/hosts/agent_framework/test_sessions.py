"""A lone agent holds many conversations, and after a crash each goes on with what is its own."""

import asyncio
import gc
import re
import uuid

import pytest
from agent_framework import (
    Agent,
    AgentSession,
    ChatMiddleware,
    Content,
    ContextProvider,
    FunctionTool,
    InMemoryHistoryProvider,
    Message,
    chat_middleware,
)
from agent_framework.exceptions import ChatClientException
from support.drivers.agent_framework import expert, in_a_row
from support.logs import assert_clean, events
from support.messages import calls
from support.refunds import cut_after, pending, until
from support.workflows import finish, responses_client

import autogen_lamport as lamport


@pytest.fixture(autouse=True)
def _model(model):
    def answer(request):
        last = request["messages"][-1]
        if last["role"] == "user" and last["content"].startswith("Refund"):
            return calls(uuid.uuid4().hex, tool="refund", amount=40)
        return f"Saw {last['content']}"

    model.answer = answer


class Desk:
    """Each process has its own. A refund says whose it was."""

    def __init__(self, name="first"):
        def refund(amount: int) -> str:
            """Refunds."""
            self.done.append(self.customer)
            return f"{name} refunded {self.customer}"

        self.agent, self.done = expert("clerk", refund), []
        self.sessions = {who: AgentSession(session_id=who) for who in ("ann", "bob")} | {"nobody": None}

    async def say(self, who, text=None):
        self.customer = who
        return (await self.agent.run(text, session=self.sessions[who])).text


def said_by_users(request):
    return [said["content"] for said in request["messages"] if said["role"] == "user"]


def left_waiting(log, *customers):
    async def main():
        async with lamport.attach((desk := Desk()).agent, log=log, approve="refund") as run:
            chats = [asyncio.ensure_future(desk.say(who, f"Refund {who}")) for who in customers]
            await pending(run, len(customers))
            crashed = log.read_bytes()
            run.stop()
            await asyncio.gather(*chats)
        log.write_bytes(crashed)

    finish(main())


@pytest.mark.parametrize("order", [("ann", "bob"), ("bob", "ann")])
def test_each_goes_on_with_its_own_task_and_approval(model, log, order):
    left_waiting(log, "ann", "bob")
    with lamport.attach((desk := Desk()).agent, log=log, resume=True) as run:
        for call in run.pending_approvals:
            run.approve(call.id, by="alice")
        for who in order:
            assert finish(desk.say(who)) == f"Saw first refunded {who}"
            assert said_by_users(model.requests[-1]) == [f"Refund {who}"]
    assert (desk.done, lamport.check(log).ok) == (list(order), True)


def test_anothers_chat_neither_uses_an_approval_nor_lets_it_lapse(log):
    left_waiting(log, "ann")
    with lamport.attach((desk := Desk()).agent, log=log, resume=True, approver=lambda call: False) as run:
        run.approve(run.pending_approvals[0].id, by="alice")
        assert "Denied" in finish(desk.say("bob", "Refund bob"))
        assert (finish(desk.say("ann")), desk.done) == ("Saw first refunded ann", ["ann"])


def test_a_tools_result_waits_for_its_own_session_while_another_is_saved(log):
    async def main():
        desk = Desk()
        desk.agent.middleware = [HoldsAfterItsTools(lambda: events(log, "chat_end"))]
        async with lamport.attach(desk.agent, log=log):
            anns = asyncio.ensure_future(desk.say("ann", "Refund ann"))
            await until(lambda: desk.done and len(events(log, "result")) == 2)
            await desk.say("bob", "Hello")
            await anns

    finish(main())
    cut_after(log, "chat_end")
    with lamport.attach((desk := Desk("second")).agent, log=log, resume=True):
        assert finish(desk.say("bob", "Refund bob")) == "Saw second refunded bob"
        assert (finish(desk.say("ann")), desk.done) == ("Saw first refunded ann", ["bob"])


class HoldsAfterItsTools(ChatMiddleware):
    def __init__(self, condition):
        self.condition = condition

    async def process(self, context, call_next):
        if context.messages[-1].role == "tool":
            await until(self.condition)
        await call_next()


@pytest.mark.parametrize("who", ["ann", "nobody"])
def test_a_result_that_was_given_is_not_given_again_after_a_resume(log, who):
    with lamport.attach((desk := Desk()).agent, log=log):
        finish(desk.say(who, "Hello"))
        finish(desk.say(who, "Refund"))
    with lamport.attach((desk := Desk("second")).agent, log=log, resume=True):
        assert finish(desk.say(who, "Refund")) == f"Saw second refunded {who}"


@pytest.mark.parametrize("as_workflow", [False, True])
@pytest.mark.parametrize("session_id", ["ann", 7, uuid.UUID(int=7)])
def test_a_task_outlasts_crash_after_crash_and_the_log_replays(model, log, session_id, as_workflow):
    def new():
        desk = Desk()
        agent = in_a_row(desk.agent).as_agent(name="desk") if as_workflow else desk.agent
        desk.customer, session = "ann", AgentSession(session_id=session_id)
        return agent, lambda task: finish(agent.run(task, session=session)), desk.done

    done = []
    for task in ("Refund", None, None):
        if task is None:
            cut_after(log, "model", -1)
        agent, say, ran = new()
        with lamport.attach(agent, log=log, resume=True):
            answer = say(task).text
        done += ran
    assert (said_by_users(model.requests[-1]), done) == (["Refund"], ["ann"])
    agent, say, ran = new()
    with lamport.replay(agent, log=log):
        *_, last = map(say, ("Refund", None, None))
    assert (last.text, ran) == (answer, [])


def test_what_a_program_puts_into_a_new_session_stays_beside_its_history(model, log):
    for task in ("Hello", "Again"):
        (session := AgentSession(session_id="ann")).state["last"] = task
        with lamport.attach(agent := expert("clerk"), log=log, resume=True):
            finish(agent.run(task, session=session))
    assert (said_by_users(model.requests[-1]), session.state["last"]) == (["Hello", "Again"], "Again")


@pytest.mark.parametrize("crashes", [False, True])
def test_a_session_with_another_random_id_begins_afresh_and_is_told_how_to_go_on(model, log, crashes):
    def talk(task, session):
        with lamport.attach(agent := expert("clerk"), log=log, resume=True):
            finish(agent.run(task, session=session))
        return said_by_users(model.requests[-1])

    talk("I am Ann", anns := AgentSession())
    if crashes:
        cut_after(log, "model")
    with pytest.warns(RuntimeWarning, match=f'session_id="{anns.session_id}"'):
        assert talk("I am Bob", AgentSession()) == ["I am Bob"]
    assert talk(None if crashes else "Again", AgentSession(session_id=anns.session_id))[0] == "I am Ann"


def test_a_second_object_for_a_logged_session_begins_afresh_and_says_so(model, log):
    with lamport.attach(agent := expert("clerk"), log=log):
        finish(agent.run("One", session=AgentSession(session_id="ann")))
    with lamport.attach(agent := expert("clerk"), log=log, resume=True):
        finish(agent.run("Two", session=AgentSession(session_id="ann")))
        with pytest.warns(RuntimeWarning, match='session "ann" of clerk begins afresh'):
            finish(agent.run("Three", session=AgentSession(session_id="ann")))
    assert list(map(said_by_users, model.requests)) == [["One"], ["One", "Two"], ["Three"]]


@pytest.mark.parametrize("task", ["Refund more", None])
def test_a_session_that_was_saved_just_before_a_crash_has_nothing_left_over(model, log, task):
    with lamport.attach((desk := Desk()).agent, log=log):
        finish(desk.say("ann", "Refund ann"))
    cut_after(log, "saved_state", -1)
    with lamport.attach((desk := Desk("second")).agent, log=log, resume=True):
        finish(desk.say("ann", task))
    expected = (["Refund ann", task], ["ann"]) if task else (["Refund ann"], [])
    assert (said_by_users(model.requests[-1]), desk.done) == expected


@pytest.mark.parametrize("cut_off", ["saved_state", "turn", "model", "tool", 500])
def test_a_workflows_tool_does_not_run_twice_if_going_on_is_cut_off_too(model, log, cut_off):
    def process(task=None):
        (desk := Desk()).customer = "ann"
        with lamport.attach(root := in_a_row(desk.agent), log=log, resume=True):
            return [output.text for output in finish(root.run(task)).get_outputs()], desk.done

    process("Refund ann")
    cut_after(log, "result", 2)
    before, answer = log.read_text().count(f'"kind":"{cut_off}"'), model.answer
    if cut_off == 500:
        model.answer = lambda request: 500
        with pytest.raises(ChatClientException):
            process()
        model.answer = answer
    else:
        process()
        cut_after(log, cut_off, before + 1)
    assert process() == (["Saw first refunded ann"], [])


@pytest.mark.parametrize("crashes_again", [False, True])
def test_the_same_call_twice_in_a_turn_gets_both_results_in_order(model, log, crashes_again):
    def process(task=None):
        def refund(amount: int) -> str:
            """Refunds."""
            done.append(amount)
            return f"refund {len(done)}"

        with lamport.attach(agent := expert("clerk", refund), log=log, resume=True):
            return finish(agent.run(task, session=AgentSession(session_id="ann"))).text

    def answer(request):
        results = [said["content"] for said in request["messages"] if said["role"] == "tool"]
        return ", ".join(results) if len(results) == 2 else calls(uuid.uuid4().hex, tool="refund", amount=40)

    model.answer, done = answer, []
    process("Refund twice")
    cut_after(log, "model", -1)
    if crashes_again:
        process()
        cut_after(log, "model", -2)
    assert (process(), done) == ("refund 1, refund 2", [40, 40])


def test_a_slow_session_is_saved_however_many_have_come_since(model, log):
    async def main():
        desk = Desk()
        desk.agent.middleware = [HoldsAfterItsTools(lambda: len(events(log, "chat_end")) == 20)]
        async with lamport.attach(desk.agent, log=log):
            anns = asyncio.ensure_future(desk.say("ann", "Refund ann"))
            await until(lambda: desk.done)
            for number in range(20):
                await desk.agent.run("Hello", session=AgentSession(session_id=f"guest {number}"))
            await anns

    finish(main())
    with lamport.attach((desk := Desk()).agent, log=log, resume=True):
        finish(desk.say("ann", "Thanks"))
    assert said_by_users(model.requests[-1]) == ["Refund ann", "Thanks"]


@pytest.mark.parametrize("crash_after", [None, "reply", "send"])
@pytest.mark.parametrize("new_objects", [False, True])
def test_a_replay_may_keep_a_session_or_make_it_anew_for_each_process(log, crash_after, new_objects):
    for task in ("One", "Two", "Three"):
        with lamport.attach((desk := Desk()).agent, log=log, resume=True):
            finish(desk.say("ann", task))
        if crash_after and task == "One":
            cut_after(log, crash_after, -1)
    with lamport.replay((desk := Desk()).agent, log=log):
        for task in ("One", "Two", "Three"):
            desk.sessions |= Desk().sessions if new_objects else {}
            said = finish(desk.say("ann", task))
    assert said == "Saw Three"


def test_a_workflow_that_is_a_tool_does_not_refund_twice(model, log):
    def new():
        (desk := Desk()).customer = "ann"
        return expert("boss", in_a_row(desk.agent).as_agent(name="desk").as_tool()), desk.done

    answer = model.answer
    model.answer = lambda request: (
        calls(uuid.uuid4().hex, tool="desk", task="Refund")
        if request["messages"][-1]["content"] == "Help"
        else answer(request)
    )
    boss, _ = new()
    with lamport.attach(boss, log=log):
        finish(boss.run("Help"))
    cut_after(log, "model", -1)
    boss, done = new()
    with lamport.attach(boss, log=log, resume=True):
        assert ("refunded ann" in finish(boss.run()).text, done) == (True, [])


def test_a_sessions_id_can_be_erased(log):
    with lamport.attach(agent := expert("clerk"), log=log):
        finish(agent.run("Hello", session=AgentSession(session_id="ann@example.com")))
    lamport.erase(log, "ann@example.com")
    assert ("example.com" in log.read_text(), lamport.check(log).ok) == (False, True)


def test_results_that_a_stop_kept_from_a_server_are_sent_after_a_resume(model, log):
    def refund(amount: int) -> str:
        """Refunds."""
        run.stop()
        return "refunded"

    model.serve_responses()
    for task in ("Refund", "Go on"):
        agent = Agent(responses_client(), name="clerk", tools=[refund])
        with lamport.attach(agent, log=log, resume=True) as run:
            finish(agent.run(task, session=AgentSession(session_id="ann")))
    assert [said["content"] for said in model.requests[-1]["messages"][-2:]] == ["refunded", "Go on"]
    assert_clean(run)


def test_a_stream_that_is_dropped_raises_nothing_in_the_loop(log):
    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: errors.append(context))
        async with lamport.attach(agent := expert("clerk"), log=log):
            async for _ in agent.run("Hello", stream=True):
                break
            await until(lambda: events(log, "chat_end"))
        gc.collect()

    errors = []
    finish(main())
    assert (errors, events(log, "chat_end")[0].details["error"]) == ([], "GeneratorExit")


def test_a_text_that_no_session_holds_may_be_erased_before_a_resume(model, log):
    for task in ("I am ann@example.com", "Hello"):
        with lamport.attach(agent := expert("clerk"), log=log, resume=True):
            said = finish(agent.run(task)).text
        lamport.erase(log, "ann@example.com")
    assert said == "Saw Hello"


@pytest.mark.parametrize("in_a_workflow", [False, True])
@pytest.mark.parametrize("cut_call", [1, 2])
def test_a_response_that_a_stop_cut_short_on_a_server_is_not_continued(model, log, cut_call, in_a_workflow):
    def refund(amount: int) -> str:
        """Refunds."""
        return "refunded"

    def answer(request):
        if any(said["role"] == "tool" for said in request["messages"]):
            return "It is done"
        return calls("c1", tool="refund", amount=40) | {"content": "One moment"}

    async def talk(attach):
        agent = Agent(responses_client(), name="clerk", tools=[refund], middleware=[cuts])
        root, options = (in_a_row(agent), {}) if in_a_workflow else (agent, {"session": AgentSession()})
        async with attach(root, log=log) as run:
            runs.append(run)
            await root.run("Refund", stream=True, **options).get_final_response()
            run.clear_stop()
            await root.run(None if in_a_workflow else "Go on", stream=True, **options).get_final_response()

    @chat_middleware
    async def cuts(context, call_next):
        def cut(update):
            if update.text and len(model.bodies) == cut_call and len(runs) == 1:
                runs[0].stop(cancel=True)
            return update

        await call_next()
        context.result.with_transform_hook(cut)

    runs, model.answer = [], answer
    model.serve_responses()
    finish(talk(lamport.attach))
    told = [said["content"].strip() for said in model.requests[-1]["messages"]]
    alone = (
        ["Refund", "One", "Go on", "One moment", "refunded"],
        ["Refund", "One moment", "refunded", "It", "Go on"],
    )
    within = (
        ["Refund", "One", "Refund", "One moment", "refunded"],
        ["Refund", "One moment", "refunded", "It"],
    )
    assert told == (within if in_a_workflow else alone)[cut_call - 1]
    model.bodies.clear()
    finish(talk(lamport.replay))
    assert (model.bodies, lamport.check(log).ok) == ([], True)


@pytest.mark.parametrize("on_a_server", [False, True])
def test_what_a_stop_kept_back_goes_only_with_the_agents_own_request(model, on_a_server):
    def refund(amount: int) -> str:
        """Refunds."""
        run.stop()
        return "refunded"

    class Asks(ContextProvider):
        async def before_run(self, *, agent, **_):
            await agent.client.get_response([Message("user", ["Aside"])])

    model.serve_responses()
    options = {"tools": [refund], "default_options": {"store": True}}
    client = responses_client() if on_a_server else expert("clerk").client
    providers = [Asks("asks"), *([] if on_a_server else [InMemoryHistoryProvider()])]
    agent, session = Agent(client, name="clerk", context_providers=providers, **options), AgentSession()
    model.script("Noted", calls("c1", tool="refund", amount=40), "Noted", "Done")
    with lamport.attach(agent) as run:
        for task in ("Refund", "Go on"):
            finish(agent.run(task, session=session))
            run.clear_stop()
    told = [[said.get("content") for said in asked["messages"]] for asked in model.requests[2:]]
    assert told == [["Aside"], ["Refund", None, "refunded", "Go on"]]


def test_a_first_task_that_a_stop_kept_back_outlasts_a_request_that_fails(model):
    def answer(request):
        if len(model.bodies) == 1:
            run.stop(cancel=True)
        return 400 if len(model.bodies) == 2 else "Said"

    model.answer, session = answer, AgentSession()
    model.serve_responses()
    with lamport.attach(agent := Agent(responses_client(), name="clerk")) as run:
        finish(agent.run("Write", session=session, stream=True).get_final_response())
        run.clear_stop()
        with pytest.raises(Exception, match="400"):
            finish(agent.run("Go on", session=session))
        finish(agent.run("Go on", session=session))
    assert ([said["content"] for said in model.requests[-1]["messages"]], session.state) == (
        ["Write", "Go on"],
        {},
    )


def test_an_agent_that_is_a_tool_leaves_nothing_unsent_in_its_callers_session(model):
    def answer(request):
        if len(model.bodies) == 2:
            run.stop(cancel=True)
        return calls("c1", tool="helper", task="Look") if len(model.bodies) == 1 else "Said"

    model.answer, session = answer, AgentSession()
    model.serve_responses()
    helper = Agent(responses_client(), name="helper").as_tool(propagate_session=True)
    with lamport.attach(agent := Agent(responses_client(), name="boss", tools=[helper])) as run:
        finish(agent.run("Write", session=session))
        run.clear_stop()
        finish(agent.run("Go on", session=session))
    assert [said["role"] for said in model.requests[-1]["messages"]] == ["user", "assistant", "tool", "user"]


@pytest.mark.parametrize("by_the_program", [False, True], ids=["decision", "result"])
def test_a_task_that_answers_a_request_is_gone_on_with_as_it_was(model, log, by_the_program):
    def refund(amount: int) -> str:
        """Refunds."""
        done.append(amount)
        return "refunded"

    def talk(opened, *tasks, **options):
        made = FunctionTool(name="refund", func=None if by_the_program else refund)
        made.approval_mode = "never_require" if by_the_program else "always_require"
        with opened(agent := expert("clerk", made), log=log, **options):
            session, answer = AgentSession(session_id="ann"), None
            for task in tasks:
                answer = finish(agent.run(task(answer) if callable(task) else task, session=session))
        return answer.text

    def reply(answer):
        (asked,) = answer.user_input_requests
        if by_the_program:
            return Message("tool", [Content.from_function_result(asked.call_id, result="refunded")])
        return Message("user", [asked.to_function_approval_response(True)])

    done = []
    talk(lamport.attach, "Refund", reply)
    for _ in range(2):
        lines = log.read_bytes().splitlines(keepends=True)
        last_call = max(at for at, line in enumerate(lines, 1) if b'"kind":"model"' in line)
        log.write_bytes(b"".join(lines[:last_call]))
        assert talk(lamport.attach, None, resume=True) == "Saw refunded"
        assert [said["role"] for said in model.requests[-1]["messages"][1:]] == ["user", "assistant", "tool"]
    assert talk(lamport.replay, "Refund", reply, None, None) == "Saw refunded"
    assert (done, lamport.check(log).ok) == ([] if by_the_program else [40], True)


def test_a_plain_task_takes_the_place_of_one_with_a_picture_that_failed(model, log):
    picture = Message("user", [Content.from_uri("data:image/png;base64,AAAA", media_type="image/png")])
    model.script(400, "Said", "Again")
    with lamport.attach((desk := Desk()).agent, log=log):
        with pytest.raises(ChatClientException):
            finish(desk.say("ann", picture))
        finish(desk.say("ann", "Hello"))
    lines = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join(lines[: max(at for at, line in enumerate(lines) if b'"kind":"model"' in line)]))
    with lamport.attach((desk := Desk()).agent, log=log, resume=True):
        finish(desk.say("ann"))
    assert said_by_users(model.requests[-1]) == ["Hello"]


def test_an_erased_task_that_had_failed_keeps_nobody_from_resuming(model, log):
    model.script(400, "Said", "Again")
    with lamport.attach((desk := Desk()).agent, log=log):
        with pytest.raises(ChatClientException):
            finish(desk.say("ann", [Message("system", ["Be brief"]), Message("user", ["ann@example.com"])]))
        finish(desk.say("bob", "Hello"))
    lamport.erase(log, "ann@example.com")
    with lamport.attach((desk := Desk()).agent, log=log, resume=True):
        finish(desk.say("bob", "More"))
    assert said_by_users(model.requests[-1]) == ["Hello", "More"]


@pytest.mark.parametrize("where", ["default_options", "options"])
def test_nothing_is_kept_for_a_server_that_stores_nothing(model, where):
    model.answer = lambda request: (run.stop(cancel=True), "Said")[1]
    model.serve_responses()
    unstored, session = {"store": False}, AgentSession()
    agent = Agent(responses_client(), default_options=unstored if where == "default_options" else None)
    with lamport.attach(agent) as run:
        options = unstored if where == "options" else None
        finish(agent.run("Write", session=session, options=options, stream=True).get_final_response())
    assert list(session.state) == ["in_memory"]


def test_what_was_kept_for_a_server_goes_along_once_nothing_is_stored(model):
    model.answer = lambda request: (len(model.bodies) == 1 and run.stop(cancel=True), "Said")[1]
    model.serve_responses()
    with lamport.attach(agent := Agent(responses_client())) as run:
        finish(agent.run("Write", session=(session := AgentSession()), stream=True).get_final_response())
        run.clear_stop()
        finish(agent.run("Go on", session=session, options={"store": False}))
    assert (said_by_users(model.requests[-1]), list(session.state)) == (["Write", "Go on"], ["in_memory"])


@pytest.mark.parametrize("restarts", [False, True])
def test_half_a_turn_is_not_saved_with_another_sessions_whole_one(model, log, restarts):
    def new():
        (desk := Desk()).agent.require_per_service_call_history_persistence = True
        return desk

    async def main(desk):
        async with lamport.attach(desk.agent, log=log, resume=True, approve="refund") as run:
            if not restarts:
                await desk.say("ann", "Hello")
            anns = asyncio.ensure_future(desk.say("ann", "Refund ann"))
            await pending(run)
            await desk.say("bob", "Hello")
        await asyncio.gather(anns, return_exceptions=True)

    if restarts:
        with lamport.attach((desk := new()).agent, log=log):
            finish(desk.say("ann", "Hello"))
    finish(main(new()))
    with lamport.attach((desk := new()).agent, log=log, resume=True, approver=lambda call: True):
        assert finish(desk.say("ann")) == "Saw first refunded ann"
    assert said_by_users(model.requests[-1]) == ["Hello", "Refund ann"]


def test_one_in_mid_turn_is_kept_however_many_others_come(model, log):
    async def main(desk):
        async with lamport.attach(desk.agent, log=log, approve="refund") as run:
            await desk.say("ann", "Hello")
            anns = asyncio.ensure_future(desk.say("ann", "Refund ann"))
            await pending(run)
            for number in range(20):
                await desk.agent.run("Hello", session=AgentSession(session_id=str(number)))
        await asyncio.gather(anns, return_exceptions=True)

    finish(main(Desk()))
    with lamport.attach((desk := Desk()).agent, log=log, resume=True, approver=lambda call: True):
        finish(desk.say("ann"))
    assert said_by_users(model.requests[-1]) == ["Hello", "Refund ann"]


def talk_in_turn(log, names, is_shared, **options):
    agents, shared = {name: expert(name) for name in "wc"}, AgentSession(session_id="ann")
    sessions = {name: shared if is_shared else AgentSession(session_id="ann") for name in agents}
    with lamport.attach(*agents.values(), log=log, resume=True, **options):
        for name in names:
            finish(agents[name].run(name + uuid.uuid4().hex, session=sessions[name]))


def test_agents_that_no_longer_share_a_session_each_keep_their_own(model, log):
    talk_in_turn(log, "cw", is_shared=True)
    talk_in_turn(log, "wccc", is_shared=False)
    talk_in_turn(log, "w", is_shared=False)
    assert [one["content"][0] for one in model.requests[-1]["messages"] if one["role"] == "user"] == list(
        "cwww"
    )


def test_redact_does_not_join_two_sessions_with_one_id(model, log):
    options = {"redact": lambda text: re.sub(r"\b[0-9a-f]{16}\b", "***", text), "allow_redacted": True}
    for names in ("wcc", "w"):
        talk_in_turn(log, names, is_shared=False, **options)
    assert [one["content"][0] for one in model.requests[-1]["messages"] if one["role"] == "user"] == [
        "w",
        "w",
    ]


def test_an_agent_keeps_the_turns_that_it_had_without_the_other(model, log):
    talk_in_turn(log, "wc", is_shared=True)
    for name in "wcc":
        with lamport.attach(agent := expert(name), log=log, resume=True):
            finish(agent.run(name.upper() + uuid.uuid4().hex, session=AgentSession(session_id="ann")))
    talk_in_turn(log, "w", is_shared=True)
    assert [one["content"][0] for one in model.requests[-1]["messages"] if one["role"] == "user"] == list(
        "wWw"
    )


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_shared_session_that_the_program_stores_itself_gets_no_warning(model, log):
    stored = AgentSession(session_id="ann").to_dict()
    for _ in range(3):
        agents, session = [expert(name) for name in "wc"], AgentSession.from_dict(stored)
        with lamport.attach(*agents, log=log, resume=True):
            for agent in agents:
                finish(agent.run(uuid.uuid4().hex, session=session))
        stored = session.to_dict()
    assert len(model.requests[-1]["messages"]) == 12


def test_a_history_that_a_newcomer_to_the_session_has_displaced_gets_a_warning(log):
    talk_in_turn(log, "w", is_shared=True)
    with pytest.warns(RuntimeWarning, match="without the history that w has logged"):
        talk_in_turn(log, "cw", is_shared=True)


class ComparedByValue(AgentSession):
    def __eq__(self, other):
        return self.session_id == other.session_id


@pytest.mark.parametrize("is_shared", [True, False])
@pytest.mark.parametrize("processes", [["wc", "wc"], ["wc", "w", "c", "w"], ["wcw", "cw"], ["w", "wc", "w"]])
def test_two_agents_with_one_session_id_go_on_as_without_a_resume(model, log, processes, is_shared):
    def build():
        agents = {name: expert(name) for name in "wc"}
        shared = ComparedByValue(session_id="ann")
        return agents, {name: shared if is_shared else AgentSession(session_id="ann") for name in agents}

    def talk(agents, sessions, number):
        for name in processes[number]:
            finish(agents[name].run(f"{name} {number}", session=sessions[name]))

    bare = build()
    for number in range(len(processes)):
        talk(*bare, number)
    expected = model.requests
    model.bodies.clear()
    for number in range(len(processes)):
        agents, sessions = build()
        with lamport.attach(*agents.values(), log=log, resume=True) as run:
            talk(agents, sessions, number)
        assert_clean(run)
    assert model.requests == expected


@pytest.mark.parametrize("before", ["w", "wcw"])
@pytest.mark.parametrize("after", [["c"], ["c", "w go"], ["w go", "c go"]])
def test_a_turn_that_fails_costs_a_shared_session_nothing(model, log, before, after):
    def build():
        return {name: expert(name) for name in "wc"}, AgentSession(session_id="ann")

    def first(agents, session):
        for number, name in enumerate(before):
            finish(agents[name].run(f"early {number}", session=session))
        with pytest.raises(ChatClientException):
            finish(agents["c"].run("fail", session=session))

    def second(agents, session):
        return [finish(agents[step[0]].run(step[2:] or None, session=session)).text for step in after]

    model.answer = lambda request: (
        500 if len(model.bodies) == len(before) + 1 else str(len(request["messages"]))
    )
    for part in (first, second):
        with lamport.attach(*(made := build())[0].values(), log=log, resume=True):
            sizes = part(*made)
    assert sizes == [str(2 * (len(before) + number + 1)) for number in range(len(after))]
    with lamport.replay(*(made := build())[0].values(), log=log):
        first(*made)
        assert second(*made) == sizes


@pytest.mark.parametrize("hold", [int, lambda number: {number, 1}], ids=["alone", "in a set"])
def test_an_integer_of_any_length_is_kept_in_a_session(log, hold):
    for state in ({"modulus": hold(10**5000)}, {}):
        desk = Desk()
        desk.sessions["ann"].state.update(state)
        with lamport.attach(desk.agent, log=log, resume=True):
            assert finish(desk.say("ann", "Hello")) == "Saw Hello"
    is_restored = desk.sessions["ann"].state["modulus"] == hold(10**5000)  # pytest could not print it
    assert is_restored
