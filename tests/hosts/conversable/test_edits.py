import asyncio
import random
from functools import partial

import autogen
import pytest
from autogen.coding import LocalCommandLineCodeExecutor
from support.agents import agent, assistant, classic_only, histories, manager_of
from support.logs import events
from support.messages import calls

import autogen_lamport as lamport
from autogen_lamport.log.edits import Edits


def answer(request):
    if request.get("tools") and request["messages"][-1]["role"] != "tool":
        return calls(f"c{random.random()}")
    is_coder = "coder" in request["messages"][0]["content"]
    return f"```sh\necho {random.random()}\n```" if is_coder else f"answer {random.random()}"


def group(begin, work):
    def add(a: int, b: int) -> str:
        work.append("tool")
        inner = agent("asker").initiate_chat(assistant("expert"), message="Sum?", max_turns=1)
        return f"It is {inner.summary}"

    planner, tools = assistant("planner"), agent("tools")
    person = agent("person", human_input_mode="ALWAYS")
    person.get_human_input = lambda *_, **__: work.append("human") or f"typed {random.random()}"
    runner = agent("runner", code_execution_config={"executor": LocalCommandLineCodeExecutor()})
    autogen.register_function(add, caller=planner, executor=tools, description="Adds.")
    members = [person, planner, tools, assistant("coder"), runner]
    manager = manager_of(members, rounds=6, send_introductions=True)
    with begin(manager):
        person.initiate_chat(manager, message="Plan.")
    return histories(*members)


def nested(begin, work):
    user, writer, critic = agent("user"), assistant("writer"), assistant("critic")
    user.register_nested_chats([{"recipient": critic, "max_turns": 1}], trigger=writer)
    with begin(user, writer, critic):
        user.initiate_chat(writer, message="Write.", max_turns=2, summary_method="reflection_with_llm")
    return histories(user, writer)


def parallel(begin, work):
    pairs = [(agent(f"user{n}"), assistant(f"bot{n}")) for n in range(3)]

    async def talk():
        await asyncio.gather(*(user.a_initiate_chat(bot, message="Hi.", max_turns=2) for user, bot in pairs))

    with begin(*sum(pairs, ())):
        asyncio.run(talk())
    return histories(*sum(pairs, ()))


@pytest.mark.parametrize("scenario", [group, nested, parallel])
def test_each_edit_calls_nothing_before_it_and_replays(model, log, scenario):
    model.answer = answer
    scenario(lambda *team: lamport.attach(*team, log=log), [])
    recorded = lamport.read(log)
    rows = {target: seq for seq, target in sorted(Edits(recorded.events).targets.items())}
    assert len(rows) > 4
    for target, seq in rows.items():
        out, old, work = log.with_name(f"{seq}.jsonl"), recorded.event(target.seq), []
        options = {"log": log, "edit": {seq: "EDITED"}, "out": out}
        ended = scenario(lambda *team, options=options: lamport.replay(*team, **options), [])
        forked = events(out, "result", "send")
        (edited,) = [one for one in forked if "edited" in one.details]
        assert (edited.kind, edited.agent) == (old.kind, old.agent)
        before = [one.data for one in events(log, "result") if one.seq < seq and one.seq != target.seq]
        assert all(data in [one.data for one in forked] for data in before), seq
        assert lamport.check(out, strict=True).ok, seq
        model.bodies.clear()
        assert scenario(lambda *team, out=out: lamport.replay(*team, log=out), work) == ended
        assert (work, model.bodies) == ([], [])


@classic_only
@pytest.mark.parametrize("which", [0, 1])
def test_an_edited_tool_still_hands_over_and_sets_its_context(model, log, which):
    from autogen.agentchat import initiate_group_chat
    from support.handoffs import handoff_pattern, handoff_script

    def talk(begin):
        with begin(pattern := handoff_pattern()):
            result, context, last = initiate_group_chat(pattern, "Where is it?")
        return [one["content"] for one in result.chat_history], context["order"], last.name

    model.script(*handoff_script())
    talk(lambda pattern: lamport.attach(pattern, log=log))
    model.script(*handoff_script()[which + 1 :])
    edit = {events(log, "tool")[which].seq: "EDITED"}
    said, *rest = talk(lambda pattern: lamport.replay(pattern, log=log, edit=edit))
    assert ("EDITED" in said, rest) == (True, ["A-17", "billing"])


def test_a_direct_call_of_the_client_gets_the_edit(model, log):
    def talk(begin):
        with begin(bot := assistant("bot")):
            response = bot.client.create(messages=[{"role": "user", "content": "hi"}])
            return bot.client.extract_text_or_completion_object(response), response.choices[0].message.content

    talk(lambda bot: lamport.attach(bot, log=log))
    edit = {events(log, "result")[0].seq: "new"}
    assert talk(lambda bot: lamport.replay(bot, log=log, edit=edit)) == (["new"], "new")


def test_a_fork_replays_though_a_later_chat_opens_with_the_text_that_was_replaced(log):
    def talk(begin):
        with begin(user := agent("user"), clerk := agent("clerk")):
            chats = [user.initiate_chat(clerk, message="task", max_turns=1) for _ in range(2)]
        return events(begin.keywords.get("out", log), "send")[::2], chats

    talk(partial(lamport.attach, log=log))
    talk(partial(lamport.replay, log=log, edit={events(log, "send")[0].seq: "other"}, out="fork"))
    sends, _ = talk(partial(lamport.replay, log="fork", out="again"))
    assert [one.message["content"] for one in sends] == ["other", "task"]
