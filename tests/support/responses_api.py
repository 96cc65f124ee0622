"""OpenAI's Responses API on top of the fake model, with the conversations that a server keeps."""

import json
import re


class Responses:
    def __init__(self, fake):
        self._fake, self._conversations = fake, {}

    def respond(self, body):
        """The fake model gets, and judges, the whole conversation in the shape of Chat Completions."""
        request = json.loads(body)
        messages = list(self._conversations.get(request.get("previous_response_id"), ()))
        for item in request["input"]:
            _add(messages, item)
        system = [{"role": "system", "content": request["instructions"]}] if "instructions" in request else []
        tools = {"tools": [{"function": tool} for tool in request["tools"]]} if request.get("tools") else {}
        as_chat = {"model": request["model"], "messages": system + messages, **tools}
        status, completion = self._fake.respond(json.dumps(as_chat).encode())
        if status != 200:
            return status, completion
        said, identity = completion["choices"][0]["message"], f"resp_{len(self._conversations)}"
        self._conversations[identity] = [*messages, said]
        text = {"type": "output_text", "text": said["content"], "annotations": []}
        output = [{"type": "message", "role": "assistant", "content": [text]}] if said["content"] else []
        output += [
            {"type": "function_call", "call_id": one["id"], **one["function"]}
            for one in said.get("tool_calls", ())
        ]
        details = {
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        }
        return 200, {
            **{
                "id": identity,
                "object": "response",
                "created_at": 0,
                "status": "completed",
                "model": request["model"],
            },
            "output": [
                item | {"id": f"{identity}_{at}", "status": "completed"} for at, item in enumerate(output)
            ],
            "usage": {"input_tokens": 70, "output_tokens": 30, "total_tokens": 100, **details},
        }


def _add(messages, item):
    if item.get("type") == "function_call_output":
        messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
    elif item.get("type") == "function_call":
        if not (messages and "tool_calls" in messages[-1]):
            messages.append({"role": "assistant", "content": None, "tool_calls": []})
        messages[-1]["tool_calls"].append({"id": item["call_id"], "function": {"name": item["name"]}})
    else:
        messages.append({"role": item["role"], "content": "".join(part["text"] for part in item["content"])})


def as_events(response):
    events = [{"type": "response.created", "response": response | {"output": [], "status": "in_progress"}}]
    for at, item in enumerate(response["output"]):
        place = {"output_index": at, "item_id": item["id"], "content_index": 0}
        empty = {"content": []} if item["type"] == "message" else {"arguments": ""}
        events.append({"type": "response.output_item.added", "output_index": at, "item": item | empty})
        if item["type"] == "message":
            words = re.findall(r"\S+\s*", item["content"][0]["text"])
            events += [{"type": "response.output_text.delta", "delta": word, **place} for word in words]
        else:
            events.append(
                {"type": "response.function_call_arguments.delta", "delta": item["arguments"], **place}
            )
        events.append({"type": "response.output_item.done", "output_index": at, "item": item})
    events.append({"type": "response.completed", "response": response})
    return "".join(
        f"data: {json.dumps(event | {'sequence_number': at})}\n\n" for at, event in enumerate(events)
    )
