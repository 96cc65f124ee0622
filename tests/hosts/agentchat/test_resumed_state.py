"""A resume restores all that `save_state` gives, and what the host leaves out of that."""

import asyncio
import dataclasses
import datetime
import enum
import uuid
from collections import Counter, OrderedDict, defaultdict, deque
from functools import partial
from zoneinfo import ZoneInfo

import pytest
from autogen_agentchat.agents import SocietyOfMindAgent
from autogen_agentchat.conditions import SourceMatchTermination
from autogen_agentchat.teams import DiGraphBuilder, GraphFlow, RoundRobinGroupChat
from autogen_agentchat.tools import AgentTool, TeamTool
from autogen_core import CancellationToken
from support.logs import ROOT, assert_clean, events
from support.messages import calls
from support.refunds import answer, cut_after, cuts_between, refund_into
from support.teams import Custom, Zoo, assistant, client, finish, round_robin, said, saying

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")


class Keeper(Custom):
    def __init__(self, state, change):
        super().__init__("keeper", self._answer)
        self.state, self._change = state, change

    async def _answer(self, messages):
        self._change(self.state, messages[-1].content)
        return "Kept."

    async def save_state(self):
        return {"state": self.state}

    async def load_state(self, state):
        self.state = state["state"]


@dataclasses.dataclass
class Notes:
    lines: list


def nested(depth, wrap):
    value = []
    for _ in range(depth):
        value = wrap(value)
    return value


def innermost(value):
    while value and isinstance(inner := value["in"] if isinstance(value, dict) else value[0], (dict, list)):
        value = inner
    return value


def add_within(state, text):
    innermost(state).append(text)


STATES = {
    "deep lists": (lambda: nested(200, lambda inner: [{"in": inner}]), add_within),
    "deep dicts": (lambda: nested(400, lambda inner: {"in": inner}), add_within),
    "a set": (lambda: [{"seen": set()}], lambda state, text: state[0]["seen"].add(text)),
    "a tuple": (lambda: ([], 1), lambda state, text: state[0].append(text)),
    "a deque": (lambda: deque(maxlen=2), deque.append),
    "a dataclass": (lambda: Notes([]), lambda state, text: state.lines.append(text)),
    "odd keys": (
        lambda: {"$list": "x", "$type": "a:b", 1: [], "1": []},
        lambda state, text: (state[1].append({"$type": text}), state["1"].append({"role": 1})),
    ),
}


@pytest.mark.parametrize("kind", STATES)
def test_edits_in_place_are_restored(log, kind):
    new, change = STATES[kind]
    expected = new()
    for tasks in (["one", "two", "three"], ["four"], []):
        with lamport.attach(agent := Keeper(new(), change), log=log, resume=True) as run:
            finish(agent.save_state())
            assert agent.state == expected
            for task in tasks:
                finish(agent.run(task=task))
                change(expected, task)
    assert_clean(run)


def test_what_cannot_be_restored_is_named(log):
    with lamport.attach(agent := Keeper(iter(()), lambda *_: None), log=log):
        with pytest.warns(RuntimeWarning, match="holds a tuple_iterator"):
            finish(agent.run(task="one"))


@pytest.mark.parametrize("reset", [False, True])
def test_an_agent_that_a_custom_one_keeps_for_itself(model, log, reset):
    class Wrapper(Custom):
        def __init__(self):
            super().__init__("wrapper", self._answer)
            self.inner = assistant("inner")

        async def _answer(self, messages):
            return (await self.inner.run(task=messages[-1].content)).messages[-1].content

        async def on_reset(self, cancellation_token):
            await self.inner.on_reset(cancellation_token)

    for task in ("first words", "second"):
        with lamport.attach(team := round_robin(Wrapper()), log=log, resume=True):
            if reset:
                finish(team.reset())
            finish(team.run(task=task))
    assert ("first words" in str(model.requests[-1])) != reset


def loop(needs):
    async def judge(messages):
        return "FINE" if messages[-1].content.endswith("3") else "AGAIN"

    writer = Keeper([], lambda state, text: state.append(text))

    async def write(messages):
        await Keeper._answer(writer, messages)
        return f"draft {len(writer.state)}"

    writer.answer = write
    start, critic, end = saying("start", "go"), Custom("critic", judge), saying("end", "published")
    graph = DiGraphBuilder().add_node(start).add_node(writer).add_node(critic).add_node(end)
    graph.add_edge(start, writer, activation_group="first").add_edge(writer, critic)
    graph.add_edge(critic, writer, condition="AGAIN", activation_group="again", activation_condition=needs)
    graph.add_edge(critic, end, condition="FINE")
    return GraphFlow([start, writer, critic, end], graph.build(), max_turns=30)


@pytest.mark.parametrize("needs", ["all", "any"])
def test_a_loop_that_is_stopped_anywhere_goes_on_to_its_exit(tmp_path, needs):
    def speakers(result):
        return [message.source for message in result.messages]

    whole = speakers(finish(loop(needs).run(task="go")))
    assert whole[-1] == "end"
    for count in range(2, len(whole)):
        log = tmp_path / f"{count}.jsonl"
        with lamport.attach(team := loop(needs), log=log, limits=lamport.Limits(messages=count)):
            first = finish(team.run(task="go"))
        with lamport.attach(team := loop(needs), log=log, resume=True):
            assert speakers(first) + speakers(finish(team.run())) == whole


class Rights(enum.Flag):
    READ = 1
    WRITE = 2


@pytest.mark.parametrize("wrap", [lambda value: value, lambda value: [{"in": value}]])
@pytest.mark.parametrize(
    "make",
    [
        lambda: Counter("aab"),
        lambda: OrderedDict(b=1, a=2),
        lambda: defaultdict(list, a=[{"said": "it"}]),
        lambda: defaultdict(None, {1: 2}),
        lambda: Rights.READ | Rights.WRITE,
        lambda: Rights(0),
        lambda: datetime.datetime(2024, 1, 1, tzinfo=ZoneInfo("UTC")),
    ],
)
def test_the_standard_librarys_types_come_back_as_they_were(log, make, wrap):
    with lamport.attach(agent := Keeper(wrap(make()), lambda *_: None), log=log):
        asyncio.run(agent.run(task="one"))
    with lamport.attach(agent := Keeper(None, None), log=log, resume=True):
        assert repr(asyncio.run(agent.save_state())["state"]) == repr(wrap(make()))


@pytest.mark.parametrize("wrap", [lambda value: value, lambda value: [{"in": value}]])
@pytest.mark.parametrize("changed", [{"b": 1, "a": 0}, {"a": False, "b": 1}, {"a": 0.0, "b": 1}])
def test_a_change_that_equality_does_not_see_is_restored(log, changed, wrap):
    with lamport.attach(agent := Keeper(wrap({"a": 0, "b": 1}), lambda *_: None), log=log):
        finish(agent.run(task="one"))
        agent.state = wrap(changed)
        finish(agent.run(task="two"))
    for expected in (changed, {"a": 0, "b": 1}):
        with lamport.attach(agent := Keeper(None, lambda *_: None), log=log, resume=True):
            assert repr(finish(agent.save_state())["state"]) == repr(wrap(expected))
            agent.state = wrap({"a": 0, "b": 1})
            finish(agent.run(task="three"))


def speakers_of(*results):
    return [message.source for result in results for message in result.messages]


def around_a_loop(depth):
    team = loop("all")
    for level in range(depth):
        team = RoundRobinGroupChat(
            [team, saying(f"after{level}", "noted")],
            name=f"level{level}",
            termination_condition=SourceMatchTermination([f"after{level}"]),
        )
    return team


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("by", ["resume", "clear_stop"])
def test_a_loop_within_other_teams_keeps_its_turn(tmp_path, depth, by):
    whole = speakers_of(finish(around_a_loop(depth).run(task="go")))

    async def stop_and_go_on(team, run):
        results = [await team.run(task="go")]
        while by == "clear_stop" and speakers_of(*results)[-1] != whole[-1]:
            run.clear_stop()
            results.append(await team.run())
        return speakers_of(*results)

    for count in range(1, len(whole)):
        log, limits = tmp_path / f"{count}.jsonl", lamport.Limits(messages=count)
        for opened in (lamport.attach, lamport.replay):
            with opened(team := around_a_loop(depth), log=log, limits=limits) as run:
                said = finish(stop_and_go_on(team, run))
        if by == "resume":
            with lamport.attach(team := around_a_loop(depth), log=log, resume=True):
                said += speakers_of(finish(team.run()))
        assert said == whole, count
        assert lamport.check(log).ok


async def stopped_within_and_run_again(run, team):
    first = await team.run(task="go")
    run.clear_stop()
    return speakers_of(first, await team.run())


def test_a_recording_in_which_the_inner_team_lost_its_turn_still_replays():
    log = ROOT / "tests" / "stored_logs" / "agentchat" / "v1-stopped-within.jsonl"
    with lamport.replay(team := around_a_loop(1), log=log) as run:
        said = finish(stopped_within_and_run_again(run, team))
    assert said == ["user", "start", "keeper", "after0"]


@pytest.mark.parametrize("by", ["resume", "clear_stop"])
def test_a_loop_within_a_society_of_mind_keeps_its_turn(model, log, by):
    def build():
        mind = SocietyOfMindAgent("mind", around_a_loop(0), client())
        return round_robin(mind, saying("after", "noted"), turns=2)

    async def stop_and_go_on(run, team):
        first = await team.run(task="go")
        run.clear_stop()
        return speakers_of(first, *([await team.run()] if by == "clear_stop" else []))

    model.answer = lambda request: "Summary."
    whole = speakers_of(finish(build().run(task="go")))

    def stop_once(event):
        if event.kind == "send" and event.agent.endswith("keeper") and not events(log, "stop"):
            run.stop()

    with lamport.attach(team := build(), log=log, on_event=stop_once) as run:
        said = finish(stop_and_go_on(run, team))
    if by == "resume":
        with lamport.attach(team := build(), log=log, resume=True):
            said += speakers_of(finish(team.run()))
    assert said[-2:] == whole[-2:] == ["mind", "after"]
    inner = [event.agent.rpartition("/")[2] for event in events(log, "send") if "/mind/" in event.agent]
    assert inner == speakers_of(finish(around_a_loop(0).run(task="go")))[1:]


@dataclasses.dataclass
class Quiet:
    count: int = dataclasses.field(compare=False, repr=False)


def test_a_field_that_equality_and_repr_leave_out_is_restored(log):
    class Counting(Custom):
        def __init__(self):
            super().__init__("counter", self.count)
            self.state = Quiet(0)

        async def count(self, messages):
            self.state.count += 1
            return str(self.state.count)

        async def save_state(self):
            return {"state": self.state}

        async def load_state(self, state):
            self.state = state["state"]

    for last in ("3", "6"):
        with lamport.attach(counter := Counting(), log=log, resume=True):
            assert [finish(counter.run(task="go")).messages[-1].content for _ in range(3)][-1] == last


def test_a_crash_at_any_line_repeats_no_message_in_the_state(log):
    def build():
        return round_robin(saying("a", "one"), saying("b", "two"), saying("c", "three"))

    with lamport.attach(team := build(), log=log):
        finish(team.run(task="go"))
    lines = log.read_bytes().splitlines(keepends=True)
    for count in range(1, len(lines)):
        log.write_bytes(b"".join(lines[:count]))
        with lamport.attach(team := build(), log=log, resume=True):
            *members, manager = finish(team.save_state())["agent_states"].values()
        thread = [message["id"] for message in manager["message_thread"]]
        assert len(set(thread)) == len(thread), count
        assert all(message["id"] in thread for member in members for message in member["message_buffer"]), (
            count
        )


@pytest.mark.parametrize("kind", ["graph", "society"])
@pytest.mark.parametrize("agents", ["the same", "new ones"])
def test_what_the_hosts_own_state_leaves_out_is_restored_and_replayed(model, log, kind, agents):
    def build():
        return Zoo(model, kind, dice=lambda: "same").team

    def asked():
        return sorted(
            str([message.get("content") for message in request["messages"]]) for request in model.requests
        )

    async def talk(team, times):
        return [speakers_of(await team.run(task="go")) for _ in range(times)]

    whole, requests = finish(talk(build(), 2)), asked()
    model.bodies.clear()
    for _ in range(2):
        with lamport.attach(team := build(), log=log, resume=True):
            finish(talk(team, 1))
    assert asked() == requests
    with lamport.replay(log=log, all_agents=True):
        again = (
            finish(talk(build(), 2))
            if agents == "the same"
            else [finish(talk(build(), 1))[0] for _ in range(2)]
        )
    assert again == whole


def test_a_recording_of_format_1_goes_on_without_that(model):
    log = ROOT / "tests" / "stored_logs" / "agentchat" / "v1-resumed-society.jsonl"
    with lamport.replay(log=log, all_agents=True):
        assert all(finish(Zoo(model, "society").team.run(task="go")).messages for _ in range(2))
    assert model.bodies == []


@pytest.mark.parametrize("how", ["by a member", "all agents"])
@pytest.mark.parametrize(
    ("use", "heard"), [("reset", []), ("load_state", ["Bob", "reply 1"]), ("save_state", ["Ann", "reply 2"])]
)
def test_the_programs_own_use_of_a_state_counts_before_a_team_has_first_run(model, log, how, use, heard):
    finish((other := round_robin(assistant("clerk"))).run(task="Bob"))
    bobs = finish(other.save_state())

    def serve(begin, requests):
        clerk = assistant("clerk")
        with begin(*[clerk][: how != "all agents"], log=log, all_agents=how == "all agents"):
            for task in requests:
                team = round_robin(assistant("clerk") if how == "all agents" else clerk)
                if task == "Hello":
                    finish(getattr(team, use)(*[bobs][: use == "load_state"]))
                finish(team.run(task=task))

    serve(lamport.attach, ["Ann"])
    serve(partial(lamport.attach, resume=True), ["Hello"])
    assert [one["content"] for one in model.requests[-1]["messages"][1:]] == [*heard, "Hello"]
    if how == "all agents":
        serve(lamport.replay, ["Ann", "Hello"])


def test_teams_of_one_name_keep_their_histories_whichever_is_reset_or_saved_first(model, log):
    for _ in range(2):
        with lamport.attach(log=log, all_agents=True, resume=True):
            spare, first, second = (round_robin(assistant("clerk")) for _ in range(3))
            finish(spare.save_state())
            finish(second.reset())
            finish(first.run(task="One"))
            finish(second.run(task="Two"))
    asked = [[one["content"] for one in request["messages"][1:]] for request in model.requests[2:]]
    assert asked == [["One", "reply 1", "One"], ["Two"]]


@pytest.mark.parametrize("how", ["alone", "in a team", "into an attribute", "by on_messages"])
def test_the_tool_of_an_agent_that_each_turn_builds_runs_once_for_a_second_task(model, log, how):
    def new_team(fails_at=None):
        async def delegate(messages):
            clerk, task = assistant("clerk", tools=[refund_into(refunds)]), messages[-1].content
            front.latest = clerk if how == "into an attribute" else None
            if how == "by on_messages":
                await clerk.on_messages(messages[-1:], CancellationToken())
            else:
                await (round_robin(clerk) if how == "in a team" else clerk).run(task=task)
            if task == fails_at:
                raise KeyError
            return "Done."

        return round_robin(front := Custom("front", delegate))

    async def both_tasks(team):
        await team.run(task="Refund 40")
        with pytest.raises(RuntimeError, match="KeyError"):
            await team.run(task="Refund 41")

    refunds, model.answer = [], answer
    with lamport.attach(team := new_team("Refund 41"), log=log):
        finish(both_tasks(team))
    with lamport.attach(team := new_team(), log=log, resume=True) as run:
        finish(team.run())
    assert refunds == [40, 41]
    assert_clean(run)


@pytest.mark.parametrize("in_a_team", [False, True])
def test_several_of_one_name_that_a_turn_builds_are_known_by_their_tasks(model, log, in_a_team):
    def new_team(amounts, fails):
        async def delegate(messages):
            for amount in amounts:
                clerk = assistant("clerk", tools=[refund_into(refunds)])
                await (round_robin(clerk) if in_a_team else clerk).run(task=f"Refund {amount}")
            if fails:
                raise KeyError
            return "Done."

        return round_robin(Custom("front", delegate))

    refunds, model.answer = [], answer
    with lamport.attach(team := new_team([40, 41], True), log=log), pytest.raises(RuntimeError):
        finish(team.run(task="Go"))
    with lamport.attach(team := new_team([41, 40, 42], False), log=log, resume=True) as run:
        finish(team.run())
    assert refunds == [40, 41, 42]
    assert_clean(run)


@pytest.mark.parametrize("helper_is", ["run twice in one turn", "a member with two turns"])
def test_those_whose_tasks_change_are_known_by_their_order_in_the_step(model, log, helper_is):
    def new_team(amounts, fails):
        async def delegate(messages):
            await assistant("clerk", tools=[refund_into(refunds)]).run(
                task=f"Refund {amounts.pop(0)} {'now' * fails}"
            )
            if fails and not amounts:
                raise KeyError
            return "Done."

        async def ask_twice(messages):
            for _ in range(2):
                await helper.run(task="Next")
            return "Done."

        helper = Custom("helper", delegate)
        if helper_is == "a member with two turns":
            return RoundRobinGroupChat([helper], max_turns=len(amounts))
        return round_robin(Custom("desk", ask_twice))

    refunds, model.answer = [], answer
    with lamport.attach(team := new_team([40, 41], True), log=log), pytest.raises(RuntimeError):
        finish(team.run(task="Go"))
    left = [41] if helper_is == "a member with two turns" else [40, 41]
    with lamport.attach(team := new_team(left, False), log=log, resume=True):
        finish(team.run())
    assert refunds == [40, 41]


def delegating(request):
    """An agent with another as its tool passes its task on."""
    last, tools = request["messages"][-1], [tool["function"]["name"] for tool in request.get("tools", ())]
    if last["role"] == "user" and tools:
        return calls(uuid.uuid4().hex, tool=tools[0], task=last["content"])
    return answer(request)


def boss_of(helper, as_a_team):
    tool = TeamTool(round_robin(helper, name="desk"), "desk", "Helps.") if as_a_team else AgentTool(helper)
    return assistant("boss", tools=[tool])


@pytest.mark.parametrize("as_a_team", [False, True])
@pytest.mark.parametrize("is_kept", [False, True])
def test_the_tool_of_one_that_is_built_at_first_use_remembers_if_that_is_kept(model, log, is_kept, as_a_team):
    async def delegate(messages):
        boss = boss_of(assistant("expert"), as_a_team)
        await (vars(front).setdefault("boss", boss) if is_kept else boss).run(task=messages[-1].content)
        return "Done."

    async def ask(team, tasks):
        for task in tasks:
            await team.run(task=task)

    model.answer = delegating
    for tasks in ("ab", "cd"):
        with lamport.attach(team := round_robin(front := Custom("front", delegate)), log=log, resume=True):
            finish(ask(team, tasks))
    asked = [one["content"] for one in model.requests[-1]["messages"] if one["role"] == "user"]
    assert asked == list("abcd" if is_kept else "d")


@pytest.mark.parametrize("as_a_team", [False, True])
def test_a_crash_replays_where_an_agent_that_is_a_tool_builds_another(model, log, as_a_team):
    async def delegate(messages):
        return (await assistant("clerk").run(task="Help")).messages[-1].content

    async def both_tasks(boss):
        await boss.run(task="Go")
        return said(await boss.run(task="Again"))

    model.answer = delegating
    with lamport.attach(boss := boss_of(Custom("helper", delegate), as_a_team), log=log):
        finish(boss.run(task="Go"))
    for _ in cuts_between(log, "model", "chat_end"):
        with lamport.attach(boss := boss_of(Custom("helper", delegate), as_a_team), log=log, resume=True):
            recorded = said(finish(boss.run(task="Again")))
        with lamport.replay(boss := boss_of(Custom("helper", delegate), as_a_team), log=log):
            assert finish(both_tasks(boss)) == recorded


def test_one_keeps_its_results_if_a_second_crash_falls_before_it_has_its_task(model, log):
    async def delegate(messages):
        for _ in range(2):
            await assistant("clerk", tools=[refund_into(refunds)]).run(task="Refund 5")
        return "Done."

    def process(task=None):
        with lamport.attach(team := round_robin(Custom("front", delegate), turns=2), log=log, resume=True):
            finish(team.run(task=task))

    refunds, model.answer = [], answer
    process("Go")
    for kind in ("result", "chat_start"):
        cut_after(log, kind, -1)
        refunds.clear()
        process()
        assert refunds == []


def test_a_replay_gives_the_logged_state_to_a_new_helper_of_the_same_team(model, log):
    async def delegate(messages):
        return (await bosses[-1].run(task=messages[-1].content)).messages[-1].content

    async def ask(team, tasks):
        for task in tasks:
            bosses.append(boss_of(assistant("expert"), as_a_team=False))
            result = await team.run(task=task)
        return said(result)

    bosses, model.answer = [], delegating
    for task in "ab":
        with lamport.attach(team := round_robin(Custom("front", delegate)), log=log, resume=True):
            recorded = finish(ask(team, task))
    assert [one["content"] for one in model.requests[-1]["messages"] if one["role"] == "user"] == ["a", "b"]
    with lamport.replay(team := round_robin(Custom("front", delegate)), log=log):
        assert finish(ask(team, "ab")) == recorded
