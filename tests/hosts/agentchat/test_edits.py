import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.base import Response
from autogen_agentchat.messages import ModelClientStreamingChunkEvent, MultiModalMessage, TextMessage
from autogen_core import CancellationToken
from autogen_ext.models.replay import ReplayChatCompletionClient
from support.logs import events
from support.teams import KINDS, Custom, Zoo, assistant, finish, round_robin, said, told

import autogen_lamport as lamport
from autogen_lamport.log.edits import Edits


@pytest.mark.parametrize("kind", KINDS)
def test_each_edit_of_each_team_calls_nothing_before_it_and_replays(model, log, kind):
    zoo = Zoo(model, kind)
    with lamport.attach(zoo.team, log=log):
        zoo.run()
    recorded = lamport.read(log)
    edits = Edits(recorded.events)
    rows = {target: seq for seq, target in sorted(edits.targets.items(), key=lambda pair: pair[0])}
    assert len(rows) > 2
    for target, seq in rows.items():
        old = recorded.event(target.seq)
        if "is_request_satisfied" in str(old.data) or (kind == "selector" and old.agent == "team"):
            continue  # the host takes no free text there
        zoo, out = Zoo(model, kind), log.with_name(f"{seq}.jsonl")
        with lamport.replay(zoo.team, log=log, edit={seq: "EDITED"}, out=out):
            result = zoo.run()
        forked = events(out, "result", "send")
        (edited,) = [one for one in forked if "edited" in one.details]
        assert (edited.kind, edited.agent) == (old.kind, old.agent)
        assert "EDITED" in str(edited.data or edited.message)
        before = [one.data for one in events(log, "result") if one.seq < min(seq, target.seq)]
        assert all(data in [one.data for one in forked] for data in before), seq
        assert lamport.check(out).ok, seq
        zoo = Zoo(model, kind)
        with lamport.replay(zoo.team, log=out):
            assert (told(zoo.run()), zoo.started) == (told(result), []), seq


def test_a_scripted_client_goes_on_after_the_reply_that_was_replaced(log):
    def talk(begin):
        bot = AssistantAgent("bot", ReplayChatCompletionClient(["one", "two"]))
        with begin(bot):
            return [said(finish(bot.run(task=task)))[-1] for task in "ab"]

    talk(lambda bot: lamport.attach(bot, log=log))
    edit = {events(log, "result")[0].seq: "uno"}
    assert talk(lambda bot: lamport.replay(bot, log=log, edit=edit)) == ["uno", "two"]


@pytest.mark.parametrize("kind", [TextMessage, MultiModalMessage])
def test_the_programs_own_message_is_copied_and_not_changed(model, log, kind):
    task = kind(content="hi" if kind is TextMessage else ["hi"], source="user")

    def talk(begin):
        with begin(bot := assistant("bot")):
            finish(bot.on_messages([task], CancellationToken()))

    talk(lambda bot: lamport.attach(bot, log=log))
    talk(lambda bot: lamport.replay(bot, log=log, edit={events(log, "send")[0].seq: "bye"}))
    assert ("bye" in str(model.requests[-1]), "hi" in task.content) == (True, True)


def test_an_answer_that_is_streamed_first_is_replaced_once(model, log):
    class Streams(Custom):
        async def on_messages_stream(self, messages, cancellation_token):
            yield (message := TextMessage(content="old", source=self.name))
            yield Response(chat_message=message)

    def talk(begin):
        with begin(team := round_robin(Streams("first", None), assistant("second"))):
            return said(finish(team.run(task="go")))

    talk(lambda team: lamport.attach(team, log=log))
    assert "old" not in talk(
        lambda team: lamport.replay(team, log=log, edit={events(log, "send")[1].seq: "new"})
    )
    assert model.requests[-1]["messages"][-1]["content"] == "new"


def chunks_of(begin):
    async def talk():
        with begin(bot := assistant("bot", model_client_stream=True)):
            items = [item async for item in bot.run_stream(task="hi")]
        return [item.content for item in items if isinstance(item, ModelClientStreamingChunkEvent)]

    return finish(talk())


def test_a_stream_comes_again_in_its_chunks(model, log):
    model.script("one two  three")
    recorded = chunks_of(lambda bot: lamport.attach(bot, log=log))
    assert chunks_of(lambda bot: lamport.replay(bot, log=log)) == recorded == ["one ", "two  ", "three"]


def test_the_lengths_of_chunks_outlast_no_erasure_and_no_redaction(model, log):
    model.answer = lambda request: "call Ann Lee now " * 20
    chunks_of(lambda bot: lamport.attach(bot, log=log))
    assert b'"chunks"' in log.read_bytes()
    lamport.erase(log, "Ann Lee")
    redacted = log.with_name("redacted.jsonl")
    chunks_of(lambda bot: lamport.attach(bot, log=redacted, redact=lambda text: text.replace("Ann", "X")))
    assert b'"chunks"' not in log.read_bytes() + redacted.read_bytes()
