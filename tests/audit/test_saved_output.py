"""Chats as people really have them: in a container's log, a notebook or Studio."""

import json
import sqlite3
from contextlib import closing
from itertools import zip_longest
from pathlib import Path

import pytest
from support.histories import AGENTCHAT_CONSOLE, AGENTCHAT_MESSAGES, CONSOLE, FORMS, HISTORY
from support.logs import codes, command, published_history, published_path

import autogen_lamport as lamport

RULE = "-" * 80
PREFIXES = [
    "app-1  | ",
    "\x1b[36mmy_app_1 |\x1b[0m ",
    "app-1  | 2025-03-01T10:00:00.123456789Z ",
    "2025-03-01T10:00:00.123456789Z ",
    "2025-03-01T10:00:00.1+01:00 stdout F ",
    "[pod/app-5d9/main] ",
    "[2025-03-01 10:00:00] ",
    "2025-03-01 10:00:00,123 - INFO - ",
    "10:00:00 ",
    "Mar  1 10:00:00 host python[812]: ",
    "2025-03-01T10:00:00+0100 host.lan app.sh[812]: ",
    "Sat 2025-03-01 10:00:00 CET host python[812]: ",
    "[ 1234.567890] host python[812]: ",
    "2025-03-01T10:00:00Z\t",
    "2025-03-01T10:00:00Z app-1  | ",
    "Mar  1 10:00:00 host docker[12]: app-1  | 2025-03-01 10:00:00,123 - INFO - ",
]
TALK = "".join(
    f"{sender} (to {recipient}):\n\n{text}\n\n{RULE}\n\n>>>>>>>> USING AUTO REPLY...\n"
    for number in range(3)
    for sender, recipient, text in [
        ("ann", "bot", f"ask {number}"),
        ("bot", "ann", f"  say {number}\n\nmore"),
    ]
)


def saved(text):
    Path("saved").write_text(text if isinstance(text, str) else json.dumps(text, indent=1), encoding="utf-8")
    return "saved"


def reading(text):
    return lamport.read(saved(text)).messages(), codes(lamport.check("saved"))


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("text", [CONSOLE, AGENTCHAT_CONSOLE, TALK.replace(RULE, "")], ids=range(3))
def test_a_prefix_on_each_line_makes_no_difference(text, prefix):
    lines = [(prefix + line).rstrip(" ") if not line else prefix + line for line in text.splitlines()]
    assert reading("\n".join(["Attaching to app-1", *lines, "app-1 exited with code 0"])) == reading(text)


def test_containers_are_read_apart_and_findings_name_the_files_lines():
    outputs = {"app-1": CONSOLE.partition(">>>")[0], "app-2": CONSOLE, "db-1": "ready\nlistening"}
    columns = [[f"{name} | {line}" for line in text.splitlines()] for name, text in outputs.items()]
    lines = [line for row in zip_longest(*columns) for line in row if line]
    log, (found,) = lamport.read(saved("\n".join(lines))), lamport.check("saved").findings
    assert (log.messages("app-2"), lines[found.line - 1]) == (reading(CONSOLE)[0], "app-1 | bot (to ann):")
    assert log.header["reconstructed"]["skipped"] == 2


@pytest.mark.parametrize("text", [CONSOLE, AGENTCHAT_CONSOLE], ids=range(2))
@pytest.mark.parametrize("known", ["", "2025-03-01T10:00:00Z "])
def test_a_prefix_that_is_not_known_is_named(text, known):
    with pytest.raises(lamport.LogError, match=rf"prefix that is not known \('({known})?<7> x '\)"):
        reading("".join(f"{known}<7> x {line}\n" for line in text.splitlines()))


@pytest.mark.parametrize(
    "source", [CONSOLE, TALK, "console_anthropic_group.txt", "console_ag2_swarm.txt"], ids=range(4)
)
def test_separators_may_be_missing_or_short(source):
    text = published_history(source) if source.endswith(".txt") else source
    parts = text.split(f"\n{RULE}\n")
    without_one = [
        f"\n{RULE}\n".join(parts[:at]) + "\n" + f"\n{RULE}\n".join(parts[at:])
        for at in range(1, len(parts) - 1)
    ]
    # Without the last one, whatever follows the chat is part of its last message.
    for lacking in ["\n".join(parts[:-1]), text.replace(RULE, "-" * 40), *without_one]:
        assert reading(lacking) == reading(text)


def test_a_quoted_header_stays_text():
    quoting = TALK.replace("ask 1", "You said:\n\nbot (to ann):\n\nsay 0")
    assert [message["name"] for message in reading(quoting)[0]] == ["ann", "bot"] * 3


def notebook(*cells):
    def output(text):
        if text.startswith("ChatResult"):
            return {"output_type": "execute_result", "data": {"text/plain": [text]}}
        return {"output_type": "stream", "name": "stdout", "text": text.splitlines(keepends=True)}

    code = [
        {"cell_type": "code", "source": [FORMS["json"]], "outputs": list(map(output, cell))} for cell in cells
    ]
    return {"nbformat": 4, "cells": [{"cell_type": "markdown", "source": [CONSOLE]}, *code]}


def test_each_cells_chat_is_read_and_judged_by_itself():
    result = FORMS["chat result"].removeprefix("Out[3]: ")
    cut = CONSOLE.partition(">>>")[0]
    cells = (
        ["Collecting a\n" * 500],
        [CONSOLE[:99], CONSOLE[99:], result],
        [AGENTCHAT_CONSOLE],
        [result],
        [cut],
    )
    log = lamport.read(saved(notebook(*cells)))
    assert [len(log.messages(f"cell-{number}")) for number in (3, 4, 5, 6)] == [3, 5, 4, 2]
    (found,) = lamport.check("saved").findings
    assert 'in message 2 of "cell-6" has no result' in found.message


def test_a_cell_may_show_another_history_than_it_printed():
    cut = f"ChatResult(chat_history={HISTORY[:2]})"
    (found,) = lamport.check(saved(notebook([CONSOLE, cut]))).findings
    assert 'in message 2 of "cell-2-output-2" has no result' in found.message


@pytest.mark.parametrize(
    ("text", "place"),
    [
        (notebook([CONSOLE], ["[HumanMessage(content='Hi')]"]), "in cell-3, it holds messages of LangChain"),
        (f"{CONSOLE}\n{json.dumps(HISTORY[:2])}", "the line '[{"),
        (f"{FORMS['json lines']}\n{json.dumps(HISTORY[1])[:-9]}", "the line '{"),
    ],
    ids=range(3),
)
def test_a_chat_or_a_call_that_was_passed_over_is_named(text, place):
    report = lamport.check(saved(text))
    assert (codes(report), place in report.findings[0].message) == (["partly-read"], True)
    assert (report.summary()[:8], lamport.check("saved", strict=True).ok) == ("WARNING:", False)


def test_a_chats_own_result_may_be_printed_after_it():
    assert reading(f"{CONSOLE}\n{FORMS['chat result']}") == (reading(CONSOLE)[0], [])


def test_a_notebook_without_a_chat_says_so():
    with pytest.raises(lamport.LogError, match="no cell's saved output holds a chat"):
        reading(notebook(["3\n"], []))
    with pytest.raises(lamport.LogError, match=r"in cell-2, .*never closed"):
        reading(notebook([FORMS["printed"][:-2]]))


def test_a_published_notebook():
    said = lamport.read(published_path("agentchat_quickstart.ipynb")).messages()
    assert [message["name"] for message in said] == ["user", *["weather_agent"] * 3]


def test_studios_rows_from_its_api_and_its_database():
    rows = [{"id": n, "run_id": 1, "config": message} for n, message in enumerate(AGENTCHAT_MESSAGES)]
    run = {"messages": rows, "team_result": {"task_result": {"messages": AGENTCHAT_MESSAGES}}}
    assert reading({"data": {"runs": [run]}}) == reading(rows) == reading(AGENTCHAT_MESSAGES)
    newest_first = [row | {"config": json.dumps(row["config"])} for row in reversed(rows)]
    assert reading(newest_first) == reading(rows)
    with closing(sqlite3.connect("studio.db")) as database, database:
        database.executescript("CREATE TABLE run (id); CREATE TABLE message (run_id, config)")
        stored = [
            (run, json.dumps(row["config"])) for run, some in ((1, rows), (2, rows[:2])) for row in some
        ]
        database.executemany("INSERT INTO message VALUES (?, ?)", stored)
    assert lamport.read("studio.db").messages("run-1") == reading(rows)[0]
    assert 'message 2 of "run-2" has no result' in lamport.check("studio.db").findings[0].message


def test_speakers_in_role_become_agents():
    roles = ["human", "Orchestrator (thought)", "Orchestrator (-> WebSurfer)", "WebSurfer", "assistant"]
    log = lamport.read(saved({"history": [{"role": role, "content": role.upper()} for role in roles]}))
    assert list(log.agents) == ["human", "Orchestrator", "WebSurfer"]
    assert [(event.agent, event.peer) for event in log.events if event.kind == "send"] == [
        ("Orchestrator", "WebSurfer")
    ]
    assert "[thought]" in command("show", "saved").stdout
    assert command("export", "saved", "-f", "shiviz").returncode == 0


@pytest.mark.parametrize(
    "text",
    [
        "a line of some other program\n" * 40 + CONSOLE,
        "a line of some other program\n" * 40 + AGENTCHAT_CONSOLE,
        "a line of some other program\n" * 40 + FORMS["json"],
        FORMS["json lines"] + '\n{"event": "tool"}' * 5,
        json.dumps([*HISTORY, *[{"event": "tool"}] * 5]),
        FORMS["request"] + '\n{"event": "tool"}' * 5,
    ],
    ids=range(6),
)
def test_a_file_that_was_mostly_skipped_is_never_ok(text):
    report = lamport.check(saved(text))
    assert (report.ok, codes(report)) == (False, ["mostly-skipped"])
    assert codes(lamport.check(lamport.export("saved", "imported"))) == ["mostly-skipped"]
