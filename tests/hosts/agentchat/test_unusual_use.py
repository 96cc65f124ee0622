import asyncio
from contextlib import aclosing

import pytest
from autogen_agentchat.agents import ApprovalResponse, AssistantAgent, CodeExecutorAgent
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.tools import AgentTool
from autogen_core import CancellationToken
from autogen_core.models import UserMessage
from autogen_ext.code_executors.local import LocalCommandLineCodeExecutor
from support.logs import assert_clean, events
from support.messages import calls
from support.teams import Custom, assistant, client, finish, round_robin, said, saying

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def test_a_stream_that_is_closed_early_leaves_a_team_that_can_run(model, log):
    async def main():
        async with aclosing(team.run_stream(task="go")) as stream:
            await anext(stream)
        await team.reset()
        return await team.run(task="again")

    with lamport.attach(team := round_robin(assistant("a")), log=log) as run:
        assert len(finish(main()).messages) == 2
    assert_clean(run)


def test_an_override_of_run_sees_the_task_as_it_was_given(model, log):
    class Brief(AssistantAgent):
        async def run(self, *, task):
            return (await super().run(task="Be brief. " + task)).messages[-1].content

    with lamport.attach(bot := Brief("bot", client()), log=log):
        assert finish(bot.run(task="Why?")) == "reply 1"
    assert lamport.read(log).messages()[0]["content"] == "Be brief. Why?"


@pytest.mark.parametrize("way", ["the same task", "the same answer", "a copy"])
def test_a_message_whose_id_was_seen_before_still_counts(model, way):
    command = TextMessage(content="/stop", source="user" if way == "the same task" else "guard")

    async def answer(messages):
        return (
            messages[-1].model_copy(update={"source": "guard", "content": "/stop"})
            if way == "a copy"
            else command
        )

    team = round_robin(*[] if way == "the same task" else [Custom("guard", answer)], assistant("a"))

    async def main():
        for _ in range(2):
            await team.reset()
            assert (await team.run(task=command if way == "the same task" else "go")).stop_reason.startswith(
                "Stopped"
            )
            run.clear_stop()

    with lamport.attach(team) as run:
        finish(main())
    assert model.bodies == []


@pytest.mark.parametrize("sources", [["user", "a", "user"], ["user", "a"]])
def test_a_models_stop_in_a_task_stops_nothing(model, sources):
    task = [
        TextMessage(content="Stop." if source == "a" else "What now?", source=source) for source in sources
    ]
    with lamport.attach(team := round_robin(assistant("b"))) as run:
        finish(team.run(task=task))
    assert (run.stopped, len(model.bodies)) == (None, 1)


def test_a_stop_releases_a_pending_approval(tmp_path):
    async def approve(request):
        asyncio.get_running_loop().call_later(0.05, run.stop)
        await asyncio.sleep(60)
        return ApprovalResponse(approved=True, reason="")

    runner = CodeExecutorAgent(
        "runner", LocalCommandLineCodeExecutor(work_dir=tmp_path), approval_func=approve
    )
    with lamport.attach(runner) as run:
        assert finish(runner.run(task="```sh\ntouch ran\n```")).stop_reason.startswith("Stopped")
    assert not (tmp_path / "ran").exists()


def test_direct_calls_of_a_client_and_of_on_messages_replay(model, log, recwarn):
    async def main(begin):
        async with begin(bot := assistant("bot")):
            asked = await client().create([UserMessage(content="A task?", source="user")])
            task = [TextMessage(content=asked.content, source="user")]
            return (await bot.on_messages(task, CancellationToken())).chat_message.content

    assert finish(main(lambda bot: lamport.attach(bot, log=log))) == "reply 2"
    assert finish(main(lambda bot: lamport.replay(bot, log=log))) == "reply 2"
    assert not [warning for warning in recwarn if "recorded order" in str(warning.message)]


def test_a_crash_in_the_first_turn_keeps_the_task(model, log):
    with lamport.attach(
        team := round_robin(round_robin(assistant("a"), name="inner"), assistant("b")), log=log
    ):
        finish(team.run(task="Plan the release"))
    log.write_bytes(b"".join(log.read_bytes().splitlines(keepends=True)[: events(log, "model")[0].seq]))
    team = round_robin(round_robin(assistant("a"), name="inner"), assistant("b"))
    with lamport.attach(team, log=log, resume=True) as run:
        finish(team.run())
    assert model.requests[2] == model.requests[0]
    assert_clean(run)


def test_resume_brings_back_an_agent_that_is_a_tool(model, log):
    model.answer = lambda request: (
        calls("1", tool="expert", task="Help") if request.get("tools") else "advice"
    )
    for _ in range(2):
        with lamport.attach(
            boss := assistant("boss", tools=[AgentTool(assistant("expert"))]), log=log, resume=True
        ):
            finish(boss.run(task="go"))
    assert [message["content"] for message in model.requests[-1]["messages"][1:]] == [
        "Help",
        "advice",
        "Help",
    ]


def test_resume_does_not_bring_back_what_was_reset(model, log):
    async def main(task):
        async with lamport.attach(
            team := round_robin(assistant("a"), saying("b", "ok")), log=log, resume=True
        ):
            result = await team.run(task=task)
            await team.reset()
        return said(result)

    assert [finish(main(task))[0] for task in ("secret", "new")] == ["secret", "new"]
    assert "secret" not in str(model.requests[-1])
