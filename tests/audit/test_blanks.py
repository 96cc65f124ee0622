"""Five blanks in a row from one agent are a runaway, live and in imports."""

import asyncio
import json
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.logs import codes
from support.messages import calls, results

import autogen_lamport as lamport

CONVERSABLE = bool(find_spec("autogen"))
SIDES = [
    ({"role": "user", "name": "ann"}, {"role": "user", "name": "bob"}),
    ({"role": "user"}, {"role": "assistant"}),
    ({"type": "TextMessage", "source": "ann"}, {"type": "TextMessage", "source": "bob"}),
]


@pytest.mark.parametrize(("quiet", "other"), SIDES)
@pytest.mark.parametrize(("texts", "found"), [(["", " ", "\n", None, ""], 1), ([*"    x    "], 0)])
def test_in_a_saved_history(quiet, other, texts, found):
    pairs = ((quiet | {"content": text}, other | {"content": f"Well? {n}"}) for n, text in enumerate(texts))
    assert codes(lamport.check([message for pair in pairs for message in pair])) == ["runaway"] * found


def test_tool_traffic_is_not_blank():
    history = [message for n in "123456" for message in (calls(n), results(n) | {"content": ""})]
    assert codes(lamport.check(history)) == []


def conversable_group(blanks):
    """Gives what was saved of the chat without the plugin."""
    import autogen
    from support.agents import chatty, console, manager_of, scripted

    members = [chatty("first"), scripted("quiet", *[""] * blanks), *map(chatty, "abcde")]
    manager = manager_of(members, rounds=len(members) * blanks)

    def talk():
        autogen.runtime_logging.start(logger_type="file", config={"filename": "runtime.log"})
        try:
            with console() as output:
                members[0].initiate_chat(manager, message="go")
        finally:
            autogen.runtime_logging.stop()
        Path("console.txt").write_text(output.getvalue())
        return [manager, "console.txt", next(Path().rglob("runtime.log"))]

    return manager, talk


def agentchat_team(blanks):
    from support.teams import Custom, round_robin, saying

    numbers = iter(range(100))

    async def answer(messages):
        return f"Well? {next(numbers)}"

    team = round_robin(saying("quiet", ""), Custom("a", answer), Custom("b", answer), turns=3 * blanks)

    async def talk():
        result = await team.run(task="go")
        Path("state.json").write_text(json.dumps(await team.save_state(), default=str))
        return [result, "state.json"]

    return team, lambda: asyncio.run(talk())


@pytest.mark.parametrize("blanks", [4, 5])
def test_in_a_group_as_the_limit_counts(log, blanks):
    build = conversable_group if CONVERSABLE else agentchat_team
    group, talk = build(blanks)
    with lamport.attach(group, log=log):
        saved = talk()
    for source in (log, *saved):
        said = [found.message for found in lamport.check(source).findings]
        assert ["quiet sent 5 blank" in text for text in said] == [True] * (blanks == 5), source
    group, talk = build(blanks)
    with lamport.attach(group, limits=lamport.Limits(empty=5)) as run:
        talk()
        assert bool(run.stopped) == (blanks == 5)


@pytest.mark.skipif(CONVERSABLE, reason="only AgentChat repeats a tool's output as a message")
def test_a_tool_that_returns_nothing_is_no_runaway(log, model):
    from support.teams import assistant, round_robin

    def add(a: int, b: int) -> str:
        """Adds."""
        return ""

    model.answer = lambda request: calls(f"c{len(model.bodies)}")
    team = round_robin(assistant("a", tools=[add]), assistant("b", tools=[add]), turns=12)
    with lamport.attach(team, log=log):
        result = asyncio.run(team.run(task="go"))
    assert codes(lamport.check(log)) == codes(lamport.check(result)) == []
