"""`repair`, on saved histories of each shape."""

import ast
import copy
import json
import pprint
import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionMessage
from support.fuzzing import fuzzed, reshaped
from support.histories import CONSOLE
from support.logs import codes, command, sample_log
from support.messages import calls, results
from support.shapes import IMAGE, SHAPES, healthy, ids_in, is_paired, wrapped

import autogen_lamport as lamport

EACH_SHAPE = pytest.mark.parametrize("shape", SHAPES)
USER = {"role": "user", "content": "Well?"}


def first_with(messages, kind):
    return next(at for at, message in enumerate(messages) if ids_in(message, kind))


def repaired(history):
    """With all that holds of any repair."""
    before = copy.deepcopy(history)
    fixed = lamport.repair(history)
    assert history == before
    assert lamport.check(fixed.history, strict=True).findings == []
    again = lamport.repair(fixed.history)
    assert (again.history, again.changes) == (fixed.history, [])
    assert bool(fixed.changes) == (fixed.history != history) == (not lamport.check(history, strict=True).ok)
    return fixed


@EACH_SHAPE
def test_a_healthy_history_comes_back_equal(shape):
    fixed = repaired(history := wrapped(shape, healthy(shape)))
    assert (fixed.history, fixed.messages, fixed.changes) == (history, healthy(shape), [])
    assert is_paired(shape, fixed.messages)
    fixed.messages[0]["mine"] = True
    assert history == wrapped(shape, healthy(shape))


@st.composite
def damaged(draw, messages):
    start = draw(st.integers(0, len(messages) - 1))
    kept = messages[start : draw(st.integers(start + 1, len(messages)))] if draw(st.booleans()) else messages
    for _ in range(draw(st.integers(0, 3))):
        taken = kept.pop(draw(st.integers(0, len(kept) - 1)))
        for _ in range(draw(st.integers(0 if kept else 1, 2))):
            kept.insert(draw(st.integers(0, len(kept))), copy.deepcopy(taken))
    return draw(st.permutations(kept)) if draw(st.integers(0, 3)) == 0 else kept


@EACH_SHAPE
@fuzzed(150)
@given(st.data())
def test_any_slice_deletion_or_reordering_passes_once_repaired(shape, data):
    broken = data.draw(damaged(healthy(shape)))
    fixed = repaired(wrapped(shape, broken))
    assert is_paired(shape, fixed.messages)
    assert fixed.changes or is_paired(shape, broken)

    def texts(messages):
        return set(re.findall(rf"(?:ask|say|answer|ponder|remark) \w+|{IMAGE}", json.dumps(messages)))

    assert texts(fixed.messages) == texts(broken)


@EACH_SHAPE
def test_a_displaced_result_moves_back_to_its_call(shape):
    messages = healthy(shape)
    interjection = messages[-1] if shape == "thread" else messages[0]
    at = first_with(messages, "results")
    fixed = repaired(wrapped(shape, [*messages[:at], interjection, *messages[at:]]))
    assert "unknown" not in json.dumps(fixed.messages)
    if shape != "responses":  # which does not mind
        assert ids_in(fixed.messages[at], "results") == ids_in(messages[at], "results")
        assert f"message {at + 2}: moved the result of call" in "\n".join(fixed.changes)


@EACH_SHAPE
def test_an_unanswered_call_gets_a_result_that_says_so(shape):
    messages = healthy(shape)
    cut = messages[: first_with(messages, "results")]
    fixed = repaired(wrapped(shape, cut))
    assert fixed.messages[: len(cut)] == cut
    assert ids_in(fixed.messages, "results") == ids_in(cut, "calls")
    assert json.dumps(fixed.messages).count("outcome of this call is unknown") >= len(fixed.changes) == 2


@EACH_SHAPE
def test_an_orphan_becomes_plain_text(shape):
    messages = healthy(shape)
    fixed = repaired(wrapped(shape, messages[first_with(messages, "results") :]))
    assert ("answer aaaa1" in json.dumps(fixed.messages[0]), ids_in(fixed.messages[0], "results")) == (
        True,
        [],
    )
    assert "message 1: made plain text" in fixed.changes[0]


@pytest.mark.parametrize("shape", sorted(set(SHAPES) - {"anthropic"}))  # whose results have a remark too
def test_a_duplicate_goes(shape):
    messages = healthy(shape)
    at = first_with(messages, "results")
    fixed = repaired(wrapped(shape, [*messages[: at + 1], messages[at], *messages[at + 1 :]]))
    assert (fixed.messages, "removed a duplicate" in fixed.changes[0]) == (messages, True)


def test_a_second_result_that_says_something_else_is_kept_as_text():
    fixed = repaired([calls("a"), results("a"), results("a", content="4")])
    assert (fixed.messages[1], fixed.messages[2]["content"][-2:]) == (results("a"), "\n4")


def test_a_result_is_not_given_to_another_call_that_reuses_its_id():
    fixed = repaired([results("a", content="old"), USER, calls("a"), results("a"), USER, calls("a")])
    assert ("old" in fixed.messages[0]["content"], "unknown" in fixed.messages[-1]["content"]) == (True, True)
    messages = healthy("gemini without ids")
    ask, call, _, said, _, _, later_result = messages[:7]
    assert json.dumps(repaired([ask, call, said, later_result]).messages[2]).count("unknown") == 2


@pytest.mark.parametrize("ids", [("", ""), ("a", "a")])
def test_calls_that_cannot_be_told_apart_get_ids(ids):
    answers = [
        {"role": "tool", "tool_call_id": i, "content": text} for i, text in zip(ids, "xy", strict=True)
    ]
    call, *fixed = repaired([calls(*ids), *answers]).messages
    assert [(m["tool_call_id"], m["content"]) for m in fixed] == list(
        zip(ids_in(call, "calls"), "xy", strict=True)
    )


def test_a_legacy_function_call_is_paired_too_but_no_400_is_claimed():
    history = [
        {"role": "assistant", "content": None, "function_call": {"name": "add", "arguments": "{}"}},
        USER,
    ]
    assert "400" not in str(lamport.check(history)).partition("integrity")[0]
    assert repaired(history).messages[1]["role"] == "function"


def test_a_persons_interruption_keeps_its_words():
    interruption = results("a") | {"role": "user", "content": "Never mind."}
    fixed = repaired([calls("a", "b"), interruption, results("b"), USER])
    assert (ids_in(fixed.messages[1], "results"), fixed.messages[1]["content"]) == (["a", "b"], "Never mind.")
    assert repaired([interruption]).messages[1] == {"role": "user", "content": "Never mind."}


def test_bedrocks_roles_still_alternate():
    ask, call, result, said, *_ = healthy("bedrock")
    for broken in ([ask, call, ask, said, result, said], [ask, call, ask], [result, said]):
        roles = [message["role"] for message in repaired(broken).messages]
        assert roles == ["user", "assistant"] * (len(roles) // 2) + ["user"] * (len(roles) % 2)


def test_an_entry_that_is_no_message_is_left_alone():
    assert repaired([calls("a"), {"event": "started"}, results("a")]).changes == []


def test_an_sdks_objects_stay_objects():
    history = [USER, ChatCompletionMessage(role="assistant", **calls("a"))]
    fixed = repaired(history)
    assert (fixed.messages[1], fixed.messages[2]["tool_call_id"]) == (history[1], "a")


def test_each_history_of_a_value_is_repaired():
    fixed = repaired({"ann": [USER], "bob": (calls("a"),), "eve": {"history": [results("b")]}, "n": 1})
    assert [change.partition(":")[0] for change in fixed.changes] == [
        'message 1 of "bob"',
        'message 1 of "eve"',
    ]
    assert (fixed.messages, type(fixed.history["bob"]), fixed.history["n"]) == ([USER], tuple, 1)


@pytest.mark.parametrize("empty", [[], {"messages": []}, {"llm_context": {"messages": []}}, "[]"])
def test_a_history_that_is_yet_to_begin(empty):
    assert lamport.repair(empty) == lamport.Repaired(empty, [], [])


def test_a_computer_call_is_not_given_an_invented_screenshot():
    with pytest.raises(lamport.LogError, match='screenshot can answer computer_call "c"'):
        lamport.repair([{"type": "computer_call", "call_id": "c", "action": {}}])


BROKEN = [USER, calls("call_7"), {"role": "user", "content": "完成 \ud800"}]
WRITINGS = {
    "json": (json.dumps, json.loads),
    "pretty": (
        lambda value: json.dumps({"model": "m", "messages": value}, indent=2),
        lambda text: json.loads(text)["messages"],
    ),
    "lines": (
        lambda value: "\n".join(map(json.dumps, value)),
        lambda text: list(map(json.loads, text.splitlines())),
    ),
    "twice": (lambda value: json.dumps(json.dumps(value)), lambda text: json.loads(json.loads(text))),
    "printed": (pprint.pformat, ast.literal_eval),
}


@pytest.mark.parametrize("writing", WRITINGS)
def test_a_file_keeps_its_form_and_its_other_text(tmp_path, writing):
    write, parse = WRITINGS[writing]
    (tmp_path / "in put").write_text(f"My chat\n{write(BROKEN)}\n", encoding="utf-16")
    last = command("check", "in put").stdout.splitlines()[-1]
    assert (last[:8], "`autogen-lamport repair 'in put' -o OUT`" in last) == ("WARNING:", True)
    done = command("repair", "in put", "-o", "out")
    assert done.stdout.splitlines() == [*lamport.repair(BROKEN).changes, "wrote out: 1 change"]
    title, _, rest = (tmp_path / "out").read_text().partition("\n")
    assert (title, parse(rest)) == ("My chat", lamport.repair(BROKEN).messages)
    assert lamport.repair(tmp_path / "in put").messages == parse(rest)
    assert lamport.check("out", strict=True).summary().startswith("ok:")


def test_json_text_comes_back_as_text():
    assert json.loads(lamport.repair(json.dumps(BROKEN)).history) == lamport.repair(BROKEN).history


def test_a_healthy_file_is_copied_and_no_file_is_lost(tmp_path):
    (tmp_path / "in").write_bytes(
        data := json.dumps([USER], indent=1).replace("\n", "\r\n").encode("utf-8-sig")
    )
    assert "nothing to repair" in command("repair", "in", "-o", "out").stdout
    assert (tmp_path / "out").read_bytes() == data
    assert [command("repair", "in", "-o", *rest).returncode for rest in (["out"], ["in", "--overwrite"])] == [
        2,
        2,
    ]


def test_what_no_provider_is_sent_is_refused_with_a_way_out(tmp_path, log):
    sample_log(log)
    (tmp_path / "console").write_text(CONSOLE.partition(">>>")[0])
    for source in (log, "console", lamport.read(log)):
        with pytest.raises(lamport.LogError, match="--format messages"):
            lamport.repair(source)
    assert "--format messages" in lamport.check("console").summary()
    assert codes(lamport.check(lamport.export("console", "saved", "messages"))) == ["unanswered-tool-call"]
    assert len(lamport.repair("saved").changes) == 1
    for nothing in (3, "missing.json", {"a": 1}):
        with pytest.raises(lamport.LogError, match="cannot re"):
            lamport.repair(nothing)


@EACH_SHAPE
@fuzzed(60)
@given(st.data())
def test_malformed_messages_are_repaired_or_refused(shape, data):
    history = wrapped(shape, data.draw(reshaped(healthy(shape))))
    assume(not re.search(r'"\$"|0{30}', json.dumps(history)))  # a log stores these in another form
    try:
        fixed = lamport.repair(history)
    except lamport.LogError as error:
        assert str(error).startswith("cannot repair this dict: ")
    else:
        assert "400" not in " ".join(found.message for found in lamport.check(fixed.history).findings)
