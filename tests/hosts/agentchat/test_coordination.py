"""Workflows and shared state in real teams."""

import json

import pytest
from autogen_agentchat.conditions import SourceMatchTermination
from autogen_agentchat.teams import SelectorGroupChat
from support.logs import codes
from support.messages import calls
from support.teams import assistant, client, finish, round_robin, saying

import autogen_lamport as lamport
from autogen_lamport.coordination import SharedState, Workflow

TABLE = {"analyse": ["generate"], "generate": ["review"], "review": ["generate", "publish"]}


def test_a_workflow_drives_a_selector_team_to_its_end(model, log):
    def program(run):
        flow, state = Workflow(run, "note", start="analyse", transitions=TABLE), SharedState(run)
        members = [
            saying("analyst", "Facts"),
            assistant("writer", tools=state.tools()),
            assistant("reviewer"),
        ]
        members.append(saying("publisher", "Out"))
        selection = flow.speaker_selection(dict(zip([*TABLE, "publish"], members, strict=True)))
        result = finish(SelectorGroupChat(members, client(), selector_func=selection).run(task="Go"))
        spoke = [message.source for message in result.messages if type(message).__name__ == "TextMessage"]
        return spoke, flow.state, state.read("draft").value, state.read("draft").by, result.stop_reason

    write = calls("c1", tool="write_state", key="draft", value="text", base=0)
    model.script(write, "NEXT: publish", "Written.", "NEXT: publish")
    with lamport.attach(log=log) as run:
        outcome = program(run)
    assert outcome[:4] == (
        ["user", "analyst", "writer", "writer", "reviewer", "publisher"],
        "publish",
        "text",
        "writer",
    )
    assert 'The workflow "note" is in publish' in outcome[4]
    assert codes(lamport.check(log)) == ["illegal-transition"]
    with lamport.replay(log=log) as run:
        assert program(run) == outcome
    assert len(model.requests) == 4


@pytest.mark.parametrize("run_tools", [False, True])
def test_tools_know_their_caller_and_what_a_sync_tool_did_replays(model, log, run_tools):
    def program(begin):
        def jot(text: str) -> str:
            return str(state.write("notes", text, by="auth", base=0).version)

        with begin(all_agents=True) as run:
            state = SharedState(run, owners={"auth/*": "auth"})
            team = round_robin(
                *(assistant(name, tools=[*state.tools(), jot]) for name in ("intruder", "auth")), turns=4
            )
            said = [
                message.content
                for message in finish(team.run(task="Go")).messages
                if "Summary" in message.type
            ]
        return said, [(found.value, found.by) for found in map(state.read, state.keys())]

    write = {"tool": "write_state", "key": "auth/key", "base": 0}
    model.script(
        calls("c1", **write, value="evil", by="auth"),
        calls("c1", **write, value="good"),
        calls("c1", tool="read_state", key="auth/key"),
        calls("c1", tool="jot", text="done"),
    )
    said, values = program(lambda **options: lamport.attach(log=log, **options))
    assert (json.loads(said[0])["refused"], json.loads(said[2])["value"]) == ("not-owner", "good")
    assert values == [("good", "team/auth"), ("done", "team/auth")]
    assert program(lambda **options: lamport.replay(log=log, run_tools=run_tools, **options)) == (
        said,
        values,
    )
    assert lamport.check(log).ok


def test_a_team_may_speak_and_turns_count_across_pauses():
    with lamport.attach() as run:
        flow = Workflow(run, "note", start="analyse", transitions=TABLE)
        reviewers = round_robin(saying("one", "Fine"), saying("two", "NEXT: publish"), name="reviewers")
        members = [
            saying("analyst", "Facts"),
            saying("writer", "Text"),
            reviewers,
            saying("publisher", "Out"),
        ]
        selection = flow.speaker_selection(dict(zip([*TABLE, "publish"], members, strict=True)))
        pause = SourceMatchTermination(["analyst", "writer"])
        team = SelectorGroupChat(members, client(), selector_func=selection, termination_condition=pause)

        async def three_runs():
            return [(await team.run(task="Go on")).messages[-1].source for _ in range(3)]

        assert finish(three_runs()) == ["analyst", "writer", "publisher"]


def test_a_workflow_moves_on_with_one_turn_for_each_request_and_a_new_one_skips_none(log):
    def team_for(run, name):
        members = [saying("analyst", "Facts"), saying("writer", "Text"), saying("reviewer", "Hm")]
        flow = Workflow(run, name, start="analyse", transitions=TABLE)
        selection = flow.speaker_selection(dict(zip([*TABLE, "publish"], [*members, None], strict=True)))
        return SelectorGroupChat(members, client(), selector_func=selection, max_turns=1)

    def request(team):
        return finish(team.run(task="Go on")).messages[-1].source

    for name in (order := ["analyst", "writer", "reviewer", "reviewer"]):
        with lamport.attach(log=log, resume=True) as run:
            assert request(team_for(run, "note")) == name

    async def all_with_one(team):
        return [(await team.run(task="Go on")).messages[-1].source for _ in order]

    with lamport.replay(log=log) as run:
        assert finish(all_with_one(team_for(run, "note"))) == order
    with lamport.attach(log=log, resume=True) as run:
        assert request(team_for(run, "another")) == "analyst"


def test_a_member_answers_to_its_name_unless_that_is_another_agents():
    with lamport.attach(namesake := saying("auth", "")) as run:
        state = SharedState(run, owners={"k": namesake})
        state.write("early", 1, by="writer", base=0, private=True)
        run.note(round_robin(auth := saying("auth", ""), writer := saying("writer", "")), "joins")
        assert state.read("early", by=writer).value == 1
        with pytest.raises(lamport.ProtocolViolation, match="team/auth cannot write"):
            state.write("k", 1, by=auth, base=0)
