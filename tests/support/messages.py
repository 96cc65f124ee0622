"""Tool messages in the hosts' shape."""

import json


def calls(*ids, tool="add", **arguments):
    function = {"name": tool, "arguments": json.dumps(arguments or {"a": 1, "b": 2})}
    return {
        "content": None,
        "tool_calls": [{"id": id_, "type": "function", "function": dict(function)} for id_ in ids],
    }


def results(*ids, content="3"):
    responses = [{"tool_call_id": id_, "role": "tool", "content": content} for id_ in ids]
    return {"role": "tool", "content": content, "tool_responses": responses}
