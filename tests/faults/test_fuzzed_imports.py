import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support import histories, shapes
from support.fuzzing import fuzzed, mangled, read_in_every_way, reshaped

import autogen_lamport as lamport

TEXTS = {
    "json": histories.FORMS["pretty json"],
    "json lines": histories.FORMS["json lines"],
    "encoded twice": histories.FORMS["encoded twice"],
    "printed": histories.FORMS["chat result"],
    "printed by agent": histories.FORMS["chat_messages"],
    "console": histories.CONSOLE,
    "agentchat console": histories.AGENTCHAT_CONSOLE,
    "team state": json.dumps(histories.team_state(histories.AGENTCHAT_MESSAGES)),
    "runtime log": histories.runtime_log(histories.HISTORY),
    "event table": "agent,kind,message_id,send_clock,receive_clock\n" + "\n".join(histories.TABLE),
    "compose": "".join(f"app-1 | 10:00:00 {line}\n" for line in histories.CONSOLE.splitlines()),
    "notebook": json.dumps(
        {"nbformat": 4, "cells": [{"outputs": [{"name": "stdout", "text": [histories.CONSOLE]}]}]}
    ),
}
SHAPES = {
    "history": (histories.HISTORY, json.dumps),
    "printed": (histories.HISTORY, repr),
    "agentchat messages": (histories.AGENTCHAT_MESSAGES, json.dumps),
    "team state": (histories.AGENTCHAT_MESSAGES, lambda messages: json.dumps(histories.team_state(messages))),
    "runtime log": (histories.HISTORY, histories.runtime_log),
    "studio": ([{"run_id": 1, "config": each} for each in histories.AGENTCHAT_MESSAGES], json.dumps),
    **{name: (shapes.healthy(name), json.dumps) for name in ("anthropic", "bedrock", "gemini", "responses")},
}


def assert_imported_or_refused(path):
    report = read_in_every_way(path)
    assert report is None or report.integrity == "none"


@pytest.mark.parametrize("name", TEXTS)
def test_each_sample_is_sound_before_it_is_damaged(log, name):
    log.write_text(TEXTS[name], encoding="utf-8")
    assert lamport.check(log).ok
    assert len(lamport.read(log).events) >= 4


@pytest.mark.parametrize("name", TEXTS)
@fuzzed(80)
@given(st.data())
def test_a_mangled_text(log, name, data):
    log.write_bytes(data.draw(mangled(TEXTS[name])))
    assert_imported_or_refused(log)


@pytest.mark.parametrize("name", SHAPES)
@fuzzed(150)
@given(st.data())
def test_messages_of_any_shape(log, name, data):
    messages, as_text = SHAPES[name]
    log.write_text(as_text(data.draw(reshaped(messages))), encoding="utf-8")
    assert_imported_or_refused(log)


@fuzzed(150)
@given(
    reshaped(histories.HISTORY), st.lists(st.tuples(st.integers(16, 8191), st.integers(0, 255)), max_size=8)
)
@example(histories.HISTORY, [(446, 128)])  # SQLite's own error is then no UTF-8
def test_a_damaged_database(log, messages, damage):
    log.unlink(missing_ok=True)
    histories.save_as_database(log, messages)
    stored = bytearray(log.read_bytes())
    for position, byte in damage:
        stored[position % len(stored)] = byte
    log.write_bytes(stored)
    assert_imported_or_refused(log)
