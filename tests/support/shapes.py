"""One healthy conversation in each shape, and a second opinion on whether a provider would take it."""

import json

IMAGE = "iVBORw0KGgo="
# A user's text, a model's text, or the calls of one turn, each of which is then answered.
STORY = [
    "ask one",
    ("callAAAA1", "callAAAA2"),
    "say one",
    "ask two",
    ("callBBBB1",),
    ("callCCCC1",),
    "say two",
]


def tool_of(call_id):
    return f"tool{call_id[-1]}"


def answer_to(call_id):
    return f"answer {call_id[4:].lower()}"


def _told(text, calls, results):
    return [
        message
        for step in STORY
        for message in (
            [text("user" if step.startswith("ask") else "assistant", step)]
            if isinstance(step, str)
            else [*calls(step), *results(step)]
        )
    ]


def _text(role, text):
    return {"role": role, "content": text}


def _chat_calls(ids):
    calls = [{"id": i, "type": "function", "function": {"name": tool_of(i), "arguments": "{}"}} for i in ids]
    return [{"role": "assistant", "content": None, "tool_calls": calls}]


def _chat_results(ids):
    return [{"role": "tool", "tool_call_id": i, "content": answer_to(i)} for i in ids]


def _bundle(ids):
    content = "\n\n".join(map(answer_to, ids))
    return [{"role": "tool", "name": "runner", "content": content, "tool_responses": _chat_results(ids)}]


def _anthropic_calls(ids):
    blocks = [
        {"type": "thinking", "thinking": f"ponder {ids[0]}", "signature": "sig"},
        {"type": "server_tool_use", "id": f"srv{ids[0]}", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": f"srv{ids[0]}", "content": []},
        *({"type": "tool_use", "id": i, "name": tool_of(i), "input": {}} for i in ids),
    ]
    return [{"role": "assistant", "content": blocks}]


def _anthropic_results(ids):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": IMAGE}}
    blocks = [
        {"type": "tool_result", "tool_use_id": i, "content": [{"type": "text", "text": answer_to(i)}, image]}
        for i in ids
    ]
    return [{"role": "user", "content": [*blocks, {"type": "text", "text": f"remark {ids[0]}"}]}]


def _bedrock_calls(ids):
    blocks = [
        {"reasoningContent": {"reasoningText": {"text": f"ponder {ids[0]}", "signature": "sig"}}},
        {"toolUse": {"toolUseId": f"srv{ids[0]}", "name": "search", "input": {}, "type": "server_tool_use"}},
        {"toolResult": {"toolUseId": f"srv{ids[0]}", "content": [{"text": "found"}]}},
        *({"toolUse": {"toolUseId": i, "name": tool_of(i), "input": {}}} for i in ids),
    ]
    return [{"role": "assistant", "content": blocks}]


def _bedrock_results(ids):
    image = {"image": {"format": "png", "source": {"bytes": IMAGE}}}
    blocks = [
        {"toolResult": {"toolUseId": i, "content": [{"json": {"v": answer_to(i)}}, image]}} for i in ids
    ]
    return [{"role": "user", "content": blocks}]


def _gemini(call, response, has_ids):
    def named(i):
        return {"name": tool_of(i), **({"id": i} if has_ids else {})}

    def calls(ids):
        own = [{"text": f"ponder {ids[0]}", "thought": True}, {"executableCode": {"code": "1"}}]
        return [{"role": "model", "parts": [*own, *({call: named(i) | {"args": {}}} for i in ids)]}]

    def results(ids):
        return [
            {"role": "user", "parts": [{response: named(i) | {"response": {"v": answer_to(i)}}} for i in ids]}
        ]

    return _told(
        lambda role, text: {"role": role.replace("assistant", "model"), "parts": [{"text": text}]},
        calls,
        results,
    )


def _responses_calls(ids):
    return [
        {"type": "web_search_call", "id": f"ws{ids[0]}", "status": "completed"},
        {
            "type": "reasoning",
            "id": f"rs{ids[0]}",
            "summary": [{"type": "summary_text", "text": f"ponder {ids[0]}"}],
        },
        *({"type": "function_call", "call_id": i, "name": tool_of(i), "arguments": "{}"} for i in ids),
    ]


def _agentchat(text_type, call_type, result_fields):
    def calls(ids):
        made = [{"id": i, "arguments": "{}", "name": tool_of(i)} for i in ids]
        return [{"type": call_type, "source": "bot", "content": made}]

    def results(ids):
        given = [{"call_id": i, "content": answer_to(i), "name": tool_of(i), "is_error": False} for i in ids]
        return [{**result_fields, "content": given}]

    def text(role, said):
        return {"type": text_type(role), "source": "bot" if role == "assistant" else "user", "content": said}

    return _told(text, calls, results)


def framework_message(role, *contents, author=None):
    """Agent Framework's. A string is a text."""
    blocks = [{"type": "text", "text": each} if isinstance(each, str) else each for each in contents]
    return {"type": "message", "role": role, "contents": blocks} | ({"author_name": author} if author else {})


def framework_call(call_id, name=None, **more):
    call = {"type": "function_call", "call_id": call_id, "name": name or tool_of(call_id), "arguments": "{}"}
    return call | more


def framework_result(call_id, **more):
    return {"type": "function_result", "call_id": call_id, "result": answer_to(call_id), **more}


def _framework_calls(ids):
    thought = {"type": "text_reasoning", "text": f"ponder {ids[0]}"}
    return [framework_message("assistant", thought, *map(framework_call, ids), author="bot")]


# Each with the key of its list in a request or a state, and what else that has.
SHAPES = {
    "openai": ("messages", {"model": "gpt-4o"}, _told(_text, _chat_calls, _chat_results)),
    "conversable": ("chat_history", {}, _told(_text, _chat_calls, _bundle)),
    "mistral": ("messages", {"model": "mistral-large-latest"}, _told(_text, _chat_calls, _chat_results)),
    "anthropic": ("messages", {"system": "Be brief."}, _told(_text, _anthropic_calls, _anthropic_results)),
    "bedrock": (
        "messages",
        {"system": [{"text": "Be brief."}]},
        _told(lambda role, text: _text(role, [{"text": text}]), _bedrock_calls, _bedrock_results),
    ),
    "gemini": ("contents", {}, _gemini("functionCall", "functionResponse", True)),
    "gemini without ids": ("contents", {}, _gemini("function_call", "function_response", False)),
    "responses": (
        "input",
        {"model": "gpt-5"},
        _told(
            _text,
            _responses_calls,
            lambda ids: [{"type": "function_call_output", "call_id": i, "output": answer_to(i)} for i in ids],
        ),
    ),
    "agent framework": (
        "messages",
        {},
        _told(
            framework_message,
            _framework_calls,
            lambda ids: [framework_message("tool", *map(framework_result, ids))],
        ),
    ),
    "model context": (
        "messages",
        {},
        _agentchat(
            lambda role: f"{role.capitalize()}Message",
            "AssistantMessage",
            {"type": "FunctionExecutionResultMessage"},
        ),
    ),
    "thread": (
        "message_thread",
        {},
        _agentchat(
            lambda role: "TextMessage",
            "ToolCallRequestEvent",
            {"type": "ToolCallExecutionEvent", "source": "bot"},
        ),
    ),
}


def healthy(shape):
    return json.loads(json.dumps(SHAPES[shape][2]))


def wrapped(shape, messages):
    key, others, _ = SHAPES[shape]
    return {**others, key: messages}


def ids_in(value, kind):
    """Of the calls or the results in a message of any shape, told by their keys alone."""
    if isinstance(value, list):
        return [found for item in value for found in ids_in(item, kind)]
    if not isinstance(value, dict) or "srv" in str(
        value.get("id", value.get("tool_use_id", value.get("toolUseId")))
    ):
        return []
    is_call = not value.keys().isdisjoint({"function", "input", "args", "arguments"})
    keys = [
        "id",
        "call_id",
        "tool_call_id",
        "tool_use_id",
        "toolUseId",
        *["name"] * ("args" in value or "response" in value),
    ]
    own = next((value[key] for key in keys if key in value), None)
    if own and value.get("type") not in ("reasoning", "web_search_call"):
        return [own] if is_call == (kind == "calls") else []
    return ids_in(list(value.values()), kind)


def is_paired(shape, messages):
    waiting = []
    for message in messages:
        if shape == "thread" and message["source"] != "bot":
            continue
        for result in (results := ids_in(message, "results")):
            if result not in waiting:
                return False
            waiting.remove(result)
        calls = ids_in(message, "calls")
        may_wait = shape == "responses" or (
            results and shape in ("openai", "mistral", "conversable", "agent framework")
        )
        if waiting and not (
            may_wait or (calls and shape == "anthropic") or (results and shape == "anthropic")
        ):
            return False
        waiting += calls
    return not waiting
