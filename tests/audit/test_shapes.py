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


@pytest.mark.parametrize(("model", "count"), [("mistral-small-2503", 2), ("mistral:7b", 0), ("gpt-4o", 0)])
def test_mistrals_rules_hold_only_for_its_own_models(model, count):
    texts = found({"model": model, "messages": [USER, *exchange("call_7"), USER]})
    assert ["Mistral" in text for text in texts] == [True] * count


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
    "Agent Framework": [[{"role": "assistant", "contents": [{"type": "function_call", "call_id": "c"}]}]],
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
