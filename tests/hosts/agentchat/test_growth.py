"""A turn's work does not depend on how many came before, and what is logged is still exact."""

import PIL.Image
import pytest
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.messages import MultiModalMessage, TextMessage
from autogen_core import Image
from autogen_core.models import UserMessage
from autogen_ext.models.replay import ReplayChatCompletionClient
from support.logs import events
from support.teams import assistant, finish, round_robin

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SEEING = {
    "vision": True,
    "function_calling": True,
    "json_output": False,
    "family": "unknown",
    "structured_output": False,
}


def team_of(turns):
    replies = [f"reply {number}" for number in range(turns)]
    members = (AssistantAgent(name, ReplayChatCompletionClient(replies, model_info=SEEING)) for name in "abc")
    return round_robin(*members, turns=turns)


def counted(monkeypatch, kind, name):
    calls, real = [], getattr(kind, name)
    monkeypatch.setattr(kind, name, lambda *args, **kwargs: calls.append(1) or real(*args, **kwargs))
    return calls


@pytest.mark.parametrize("kind", [TextMessage, UserMessage])
def test_a_message_is_not_dumped_again_at_each_turn(tmp_path, monkeypatch, kind):
    calls, counts = counted(monkeypatch, kind, "model_dump"), []
    for turns in (15, 60):
        calls.clear()
        with lamport.attach(team := team_of(turns), log=tmp_path / f"{turns}.jsonl"):
            finish(team.run(task="go"))
        counts.append(len(calls))
    assert 0 < counts[1] < 5 * counts[0]


def test_an_image_is_encoded_once_more_than_without_the_plugin(log, monkeypatch):
    def task():
        return MultiModalMessage(source="user", content=["look", Image(PIL.Image.new("RGB", (8, 8)))])

    calls = counted(monkeypatch, Image, "to_base64")
    finish(team_of(6).run(task=task()))
    bare = len(calls)
    with lamport.attach(team := team_of(6), log=log):
        finish(team.run(task=task()))
    assert len(calls) == 2 * bare + 1


def test_an_edit_in_place_to_an_old_message_is_still_logged_and_restored(model, log):
    with lamport.attach(agent := assistant("a"), log=log):
        finish(agent.run(task="one"))
        finish(agent.model_context.get_messages())[0].content = "edited"
        finish(agent.run(task="two"))
    assert lamport.read(log).request(events(log, "model")[-1])[1]["content"] == "edited"
    with lamport.attach(again := assistant("a"), log=log, resume=True):
        assert finish(again.save_state()) == finish(agent.save_state())
