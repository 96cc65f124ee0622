"""Each provider's own shape and own rules, and the shapes that are not read."""

import json

import pytest
from support.logs import codes, command, published_path
from support.messages import calls
from support.shapes import SHAPES, healthy, ids_in, wrapped

import autogen_lamport as lamport

USER = {"role": "user", "content": "Well?"}


def found(history):
    """A repair cures whatever is found."""
    assert lamport.check(lamport.repair(history).history, strict=True).ok
    return [f"{each.code}: {each.message}" for each in lamport.check(history).findings]


def exchange(*ids):
    return [calls(*ids), *({"role": "tool", "tool_call_id": i, "content": "3"} for i in ids)]


@pytest.mark.parametrize("shape", SHAPES)
def test_calls_results_and_thoughts_are_shown(tmp_path, shape):
    (tmp_path / "h.json").write_text(json.dumps(wrapped(shape, healthy(shape))))
    shown = command("show", "h.json").stdout
    assert (shown.count(", answered in #"), shown.count("result of tool"), "\nok: " in shown) == (4, 4, True)
    assert ("[thinking] ponder" in shown) == ("ponder" in json.dumps(healthy(shape)))
    assert ("answer cccc1" in shown, "say two" in shown, "iVBOR" in shown) == (True, True, False)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("lost", "code"), [("calls", "orphan-tool-result"), ("results", "unanswered-tool-call")]
)
def test_a_lost_half_is_named(shape, lost, code):
    messages = [message for message in healthy(shape) if not ids_in(message, lost)]
    report = lamport.check(wrapped(shape, messages), strict=True)
    assert (codes(report)[0], report.ok) == (code, False)
    assert ("tool1" if "without" in shape else "callAAAA1") in report.findings[0].message


def test_a_repeated_result_is_not_shown_as_an_orphan(tmp_path):
    (tmp_path / "h.json").write_text(json.dumps([*exchange("c1"), exchange("c1")[1]]))
    shown = command("show", "h.json").stdout
    assert (shown.count("repeat of the result of add"), "nobody called" in shown) == (1, False)


@pytest.mark.parametrize("name", ["anthropic", "bedrock", "gemini", "responses"])
def test_published_requests(name):
    said = lamport.read(path := published_path(f"{name}_request.json")).messages()
    assert (len(said), len(said[1]["tool_calls"]), said[2]["role"]) == (3, 1, "tool")
    assert (lamport.check(path, strict=True).ok, lamport.repair(path).changes) == (True, [])


@pytest.mark.parametrize("earlier", [{"previous_response_id": "resp_1"}, {"conversation": "conv_1"}, {}])
def test_a_responses_request_may_answer_a_call_that_the_server_holds(earlier):
    request = {"input": [{"type": "function_call_output", "call_id": "c", "output": "3"}], **earlier}
    assert (len(found(request)), len(lamport.repair(request).changes)) == (not earlier, not earlier)


@pytest.mark.parametrize("kind", ["custom_tool_call", "local_shell_call", "shell_call", "apply_patch_call"])
def test_each_call_of_the_responses_api_needs_its_output(kind):
    (text,) = found([{"type": kind, "id": "item", "call_id": "c"}])
    assert text.startswith('unanswered-tool-call: call "c"')


def test_anthropics_own_rules():
    ask, call, result, *_ = healthy("anthropic")
    first, second, remark = result["content"]
    assert found([ask, call, *({"role": "user", "content": [each]} for each in (first, second))]) == []
    late = found([ask, call, {"role": "user", "content": [first, remark, second]}])
    assert 'message 3 answers call "callAAAA2" of message 2, but other content' in late[1]
    assert "an ID that message 2 has used; Anthropic may" in found([ask, call, result, call, result])[0]
    dotted = json.loads(json.dumps([ask, call, result]).replace("callAAAA1", "functions.add:0"))
    assert "but an ID must be letters" in found(dotted)[0]
    assert found([USER, *exchange("functions.add:0"), *exchange("functions.add:0")]) == []


@pytest.mark.parametrize(("shape", "key"), [("bedrock", "content"), ("gemini", "parts")])
def test_some_want_all_results_in_one_message(shape, key):
    ask, call, result, *_ = healthy(shape)
    split = [ask, call, *(result | {key: [each]} for each in result[key])]
    (text,) = found(split)
    assert f"must be in message 3; {shape.capitalize()} answers" in text
    assert lamport.repair(split).messages == [ask, call, result]


def test_gemini_wants_a_user_before_the_first_call():
    (text,) = found(healthy("gemini")[1:])
    assert text.startswith("provider-rule: message 1 makes")
    assert found(healthy("anthropic")[1:]) == []


@pytest.mark.parametrize(("model", "count"), [("mistral-small-2503", 1), ("mistral:7b", 0), ("gpt-4o", 0)])
def test_mistrals_rules_hold_only_for_its_own_models(model, count):
    texts = found({"model": model, "messages": [USER, *exchange("call_7"), USER]})
    assert ["Mistral may" in text for text in texts] == [True] * count


def test_mistral_takes_a_user_after_a_result():
    assert found({"model": "mistral-small-latest", "messages": [USER, *exchange("abcdefgh9"), USER]}) == []


@pytest.mark.parametrize("role", ["tool", "function"])
def test_geminis_results_may_have_a_tools_role(role):
    history = [each | {"role": role} if ids_in(each, "results") else each for each in healthy("gemini")]
    history[2]["parts"].append({"text": "a remark"})
    assert found(history) == []
    assert [text[:6] for text in found([history[0], *history[2:]])] == ["orphan"] * 2


def test_geminis_parts_may_be_one_object():
    history = [each | {"parts": each["parts"][-1]} for each in healthy("gemini")]
    assert found(history) == []
    assert lamport.read({"contents": history}).messages()[0]["content"] == [
        {"type": "text", "text": "ask one"}
    ]
    assert [text[:6] for text in (*found(history[:2]), *found(history[2:4]))] == ["unansw", "orphan"]


ANTHROPIC_CALL = {"type": "tool_use", "id": "c", "name": "f", "input": {}}
RESPONSES_CALL = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
GEMINI_CALL = {"role": "model", "parts": [{"functionCall": {"name": "f", "args": {}}}]}
UNREAD = [
    {"id": "chatcmpl-1", "choices": [{"message": calls("c")}]},
    {"message": calls("c"), "finish_reason": "tool_calls"},
    {"object": "response", "output": [RESPONSES_CALL]},
    [RESPONSES_CALL],
    {"candidates": [{"content": GEMINI_CALL}]},
    {"content": GEMINI_CALL, "finishReason": "STOP"},
    {"output": {"message": {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c"}}]}}},
    "ChatCompletionMessage(content=None, tool_calls=[ChatCompletionMessageToolCall(id='c')])",
    {"role": "assistant", "content": ["ToolUseBlock(id='c', input={}, name='f', type='tool_use')"]},
    {"role": "assistant", "tool_calls": ["ChatCompletionMessageToolCall(id='c')"]},
    {"role": "assistant", "tool_calls": json.dumps(calls("c")["tool_calls"])},
    {"role": "assistant", "content": ANTHROPIC_CALL},
    {"role": "assistant", "content": [[ANTHROPIC_CALL]]},
    {"role": "assistant", "content": [{"type": "tool_call", "id": "c"}]},
    {"role": "assistant", "content": [{"type": "toolCall", "id": "c"}]},
    {"type": "function.call", "tool_call_id": "c", "name": "f"},
    {"role": "TOOL", "tool_call_id": "c", "content": "3"},
    {"role": "assistant", "contents": json.dumps([RESPONSES_CALL])},
    {"role": "assistant", "contents": RESPONSES_CALL},
]


@pytest.mark.parametrize("entry", UNREAD, ids=range(len(UNREAD)))
def test_a_call_in_a_form_that_is_not_read_is_neither_passed_nor_blamed_nor_repaired(entry):
    for history in ([USER, entry, USER], [USER, entry, exchange("c")[1]]):
        report = lamport.check(history)
        assert (codes(report), report.summary()[:8]) == (["partly-read"], "WARNING:")
        with pytest.raises(lamport.LogError, match="entry 2 holds a tool call or a result in a form"):
            lamport.repair(history)


@pytest.mark.parametrize(
    "entry",
    [
        {"choices": [{"message": {"content": "Hi", "tool_calls": None, "function_call": None}}]},
        {"role": "user", "content": json.dumps([ANTHROPIC_CALL])},
        {"role": "assistant", "content": [{"type": "tool_call", "role": "tool_call", "name": "web_search"}]},
        {"role": "assistant", "content": [{"type": "mcp_tool_use", "id": "c"}]},
        {"type": "StructuredMessage", "source": "bot", "content": {"call_id": "c"}},
    ],
    ids=range(5),
)
def test_what_only_looks_like_a_call_raises_no_alarm(entry):
    assert found([USER, entry, USER]) == []


def test_responses_that_are_logged_with_their_requests_are_left_alone():
    logged = {"request": {"input": [USER]}, "response": {"output": [RESPONSES_CALL]}}
    assert (found(logged), lamport.repair(logged).history) == ([], logged)
    with pytest.raises(lamport.LogError, match="it is a response"):
        lamport.repair(logged["response"])
    ask, call, result, *_ = healthy("anthropic")
    lines = [{"messages": [ask]}, call | {"stop_reason": "tool_use"}, {"messages": [ask, call, result]}]
    assert found(lines) == []
    assert [text[:6] for text in found([*lines[:2], {"messages": [ask, result]}])] == ["orphan"] * 2


FOREIGN = {
    "LangChain": [
        [{"type": "human", "data": {"content": "Hi"}}],
        [
            {
                "lc": 1,
                "type": "constructor",
                "id": ["langchain", "schema", "messages", "AIMessage"],
                "kwargs": {},
            }
        ],
        [{"type": "AIMessage", "content": "", "tool_calls": [{"id": "c", "name": "f"}]}],
    ],
    "Pydantic AI": [[{"kind": "request", "parts": [{"part_kind": "tool-return", "content": "3"}]}]],
    "Vercel": [[USER, {"role": "assistant", "content": [{"type": "tool-call", "toolCallId": "c"}]}]],
    ".NET": [[{"role": "assistant", "contents": [{"$type": "functionCall", "callId": "c"}]}]],
    "Semantic Kernel": [{"messages": [{"role": "tool", "items": [{"content_type": "function_result"}]}]}],
    "LlamaIndex": [[{"role": "user", "additional_kwargs": {}, "blocks": []}]],
    "Cohere": [{"chat_history": [{"role": "CHATBOT", "message": "Hi"}]}],
    "OpenTelemetry": [[{"role": "assistant", "parts": [{"type": "tool_call", "id": "c"}]}]],
    "A2A": [[{"role": "agent", "parts": [{"kind": "text", "text": "Hi"}]}]],
    "ShareGPT": [{"conversations": [{"from": "human", "value": "Hi"}]}],
    "toolCalls": [[{"role": "tool", "toolCallId": "c", "content": "3"}]],
    "Anthropic's shape and in OpenAI chat's": [[*healthy("anthropic"), *exchange("c")]],
}


@pytest.mark.parametrize("name", FOREIGN)
def test_a_shape_that_is_not_read_is_refused_by_name(name):
    for history in FOREIGN[name]:
        for use in (lamport.check, lamport.repair):
            with pytest.raises(lamport.LogError, match=name):
                use(history)


def test_printed_langchain_messages_are_refused_too():
    with pytest.raises(lamport.LogError, match="LangChain"):
        lamport.check(published_path("langchain_printed.txt"))


@pytest.mark.parametrize(("kind", "found"), [("function_call_v2", ["partly-read"]), ("search_tool_call", [])])
def test_a_content_of_an_unknown_type_with_a_call_id_is_not_read(kind, found):
    history = [{"role": "assistant", "contents": [RESPONSES_CALL | {"type": kind}]}]
    assert codes(lamport.check(history)) == found


def test_a_history_that_is_json_text_beside_another_is_told_of():
    report = lamport.check(
        {"ann": [USER], "bob": json.dumps([USER, calls("c"), USER]), "note": '{"call_id": "c"}'}
    )
    assert [(one.code, '"bob"' in one.message) for one in report.findings] == [("partly-read", True)]


@pytest.mark.parametrize("said", [[calls("c")], [{"type": "ai", "data": {"tool_calls": [{"id": "c"}]}}]])
def test_a_summary_or_a_prompt_may_spell_a_history(said):
    result = {"chat_history": [USER], "summary": json.dumps(said), "human_input": [json.dumps(said)]}
    assert (codes(lamport.check(result)), lamport.repair(result).changes) == ([], [])
