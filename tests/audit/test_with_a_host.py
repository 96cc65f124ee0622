"""Imports of what the installed AutoGen really writes, and exports that it really takes."""

import json

import autogen
import pytest
from support.agents import CLASSIC, add, agent, assistant, console, contents, executor, manager_of, scripted
from support.logs import command
from support.messages import calls
from support.rich_chat import RichChat

import autogen_lamport as lamport
from autogen_lamport.protocol.messages import tool_parts

RULED = f"A table:\n{'-' * 80}\nann (to bob) is no header"


def tool_group():
    members = [executor(), scripted("planner", calls("c1", "c2"), RULED), scripted("critic", "Fine.")]
    return members[0], manager_of(members, rounds=5)


def gist(messages):
    return [(m["name"], tool_parts(m), None if tool_parts(m).calls else m["content"]) for m in messages]


def test_the_consoles_output(tmp_path):
    runner, manager = tool_group()
    with console() as output:
        runner.initiate_chat(manager, message="go")
    (tmp_path / "console.txt").write_text(output.getvalue())
    assert gist(lamport.read("console.txt").messages()) == gist(manager.groupchat.messages)
    assert lamport.check("console.txt", strict=True).ok


def test_a_persons_interruption_and_a_legacy_call_on_the_console(tmp_path):
    person, answers = executor("person", human_input_mode="ALWAYS"), iter(["Do not.", "", "exit"])
    person.get_human_input = lambda *_, **__: next(answers)
    legacy = {"function_call": {"name": "add", "arguments": '{"a": "1", "b": "2"}'}}
    with console() as output:
        result = person.initiate_chat(scripted("bot", calls("c1"), legacy, "done"), message="go")
    (tmp_path / "console.txt").write_text(output.getvalue())
    said = lamport.read("console.txt").messages()
    expected = list(map(tool_parts, result.chat_history))
    if CLASSIC:  # it prints only the person's words, not the results that went with them
        expected[2] = tool_parts({})
    assert (contents(said), list(map(tool_parts, said))) == (contents(result.chat_history), expected)


@pytest.mark.parametrize("logger", ["file", "sqlite"])
def test_runtime_logging(tmp_path, logger):
    runner, manager = tool_group()
    autogen.runtime_logging.start(logger_type=logger, config={"filename": "runtime.log", "dbname": "logs.db"})
    try:
        runner.initiate_chat(manager, message="go")
    finally:
        autogen.runtime_logging.stop()
    log = lamport.read(next(tmp_path.rglob("runtime.log" if logger == "file" else "logs.db")))
    assert gist(log.messages()) == gist(manager.groupchat.messages)
    assert sum(event.kind == "receive" for event in log.events) == 15
    assert lamport.check(log, strict=True).ok


def test_a_finished_chat_that_was_never_attached(tmp_path):
    runner, manager = tool_group()
    result = runner.initiate_chat(manager, message="go")
    for number, source in enumerate([manager, manager.groupchat, manager.groupchat.messages]):
        assert (
            lamport.read(lamport.export(source, tmp_path / str(number))).messages()
            == manager.groupchat.messages
        )
    assert contents(lamport.read(result).messages()) == contents(result.chat_history)


@pytest.mark.parametrize("rounds", [2, 3, 4])
def test_exported_messages_resume_a_group_with_its_tool_calls(model, log, rounds):
    def build(rounds):
        planner, runner = assistant("planner"), agent("runner")

        def consult(a: int, b: int) -> str:
            return (
                agent("clerk")
                .initiate_chat(scripted("expert", str(add(a, b))), message="?", max_turns=1)
                .summary
            )

        autogen.register_function(consult, name="add", caller=planner, executor=runner, description="Adds.")
        return runner, manager_of([runner, planner], rounds=rounds)

    model.answer = lambda request: "It is 3." if len(request["messages"]) > 2 else calls("c1", "c2")
    runner, manager = build(rounds)
    with lamport.attach(manager, log=log):
        runner.initiate_chat(manager, message="go")
    _, fresh = build(3)
    speaker, last = fresh.resume(command("export", log, "--format", "messages").stdout)
    speaker.initiate_chat(fresh, message=last, clear_history=False)
    assert gist(fresh.groupchat.messages)[:rounds] == gist(manager.groupchat.messages)
    assert "It is 3." in contents(fresh.groupchat.messages)  # the fake model rejects an unpaired history


def test_otlp_follows_the_genai_conventions(model, log, tmp_path):
    chat = RichChat(model)
    with lamport.attach(chat.manager, log=log):
        chat.run()
    (resource,) = json.loads(lamport.export(log, tmp_path / "out", "otlp").read_text())["resourceSpans"]
    spans = {span["spanId"]: span for span in resource["scopeSpans"][0]["spans"]}
    by_name = {span["name"]: span for span in reversed(spans.values())}
    attributes = {pair["key"]: pair["value"] for pair in by_name["chat gpt-4o-mini"]["attributes"]}
    assert attributes["gen_ai.usage.input_tokens"] == {"intValue": "70"}
    assert spans[by_name["invoke_agent expert"]["parentSpanId"]]["name"] == "execute_tool consult"
    assert all(span["parentSpanId"] in spans for span in spans.values() if span["name"] != "run")
    assert sum(span["name"].startswith("chat ") for span in spans.values()) == len(model.bodies)


def imported_console(tmp_path, text):
    (tmp_path / "console.txt").write_text(text)
    assert lamport.check("console.txt").findings == []
    return lamport.read("console.txt")


def test_a_tool_that_runs_another_group_and_returns_what_looks_like_a_header(tmp_path):
    result = f"{'-' * 80}\nFlights (to Paris):\nnone"

    def consult(a, b):
        runner, inner = tool_group()
        runner.initiate_chat(inner, message="help")
        return result

    members = [agent("runner", function_map={"add": consult}), scripted("planner", calls("outer"))]
    with console() as output:
        members[0].initiate_chat(manager_of(members, rounds=3), message="go")
    prompted = output.getvalue().replace(
        "runner (to", "Replying as runner. Type 'exit' to end the conversation: runner (to"
    )
    log = imported_console(tmp_path, prompted)
    assert set(log.agents) == {"runner", "planner", "executor", "critic", "manager"}
    assert log.messages()[-1]["content"] == result


def test_the_console_of_a_group_resumed_at_a_result(tmp_path):
    runner, manager = tool_group()
    runner.initiate_chat(manager, message="go")
    _, fresh = tool_group()
    fresh.groupchat.agents[1].register_reply([autogen.Agent], lambda *_, **__: (True, None))
    with console() as output:
        speaker, last = fresh.resume(manager.groupchat.messages[:3])
        speaker.initiate_chat(fresh, message=last, clear_history=False)
    assert imported_console(tmp_path, output.getvalue()).messages()[0]["role"] == "tool"
