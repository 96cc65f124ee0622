"""A fake model behind the real OpenAI client. Like a real provider, it rejects unpaired tool messages."""

import json
import re
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import openai
import pytest_httpx2  # noqa: F401  (registers the "httpcore2" mocker, which openai 3 needs)
import respx

from .responses_api import Responses, as_events

BASE_URL = "http://127.0.0.1:9/v1"
API_KEY = "sk-test-0123456789abcdefghijklmnop"


def llm_config(name="gpt-4o-mini", **entry):
    entry = {"model": name, "base_url": BASE_URL, "api_key": API_KEY, "max_retries": 0, **entry}
    return {"config_list": [entry], "cache_seed": None}


def pairing_fault(messages):
    waiting = []
    for message in messages:
        if message["role"] == "tool":
            if message.get("tool_call_id") not in waiting:
                return f"a result for {message.get('tool_call_id')} follows no such call"
            waiting.remove(message["tool_call_id"])
        elif waiting:
            break
        else:
            waiting = [call["id"] for call in message.get("tool_calls") or []]
    return f"calls without a result: {waiting}" if waiting else None


class FakeModel:
    """`answer` maps a request to a reply: a text, a message, or an HTTP status."""

    def __init__(self):
        self.base_url = BASE_URL
        self.bodies = []
        self.pause = 0  # over loopback: seconds before the answer, or before each chunk
        self.chunks_sent = 0
        self.breaks_after = lambda request: None  # over loopback: the chunks of a stream before an error
        self.answer = lambda request: f"reply {len(self.bodies)}"

    @property
    def requests(self):
        return [json.loads(body) for body in self.bodies]

    def script(self, *replies):
        remaining = iter(replies)
        self.answer = lambda request: next(remaining)

    def respond(self, body):
        self.bodies.append(body)
        request = json.loads(body)
        if fault := pairing_fault(request["messages"]):
            return 400, {"error": {"message": fault}}
        reply = self.answer(request)
        if isinstance(reply, int):
            return reply, {"error": {"message": f"the model failed for the key {API_KEY}"}}
        message = {"role": "assistant", **({"content": reply} if isinstance(reply, str) else reply)}
        return 200, {
            "id": f"completion-{len(self.bodies)}",
            "object": "chat.completion",
            "created": 0,
            "model": request["model"],
            "choices": [{"index": 0, "finish_reason": "stop", "message": message}],
            "usage": {"prompt_tokens": 70, "completion_tokens": 30, "total_tokens": 100},
        }


def as_chunks(completion):
    message = completion["choices"][0]["message"]
    deltas = [{"content": word} for word in re.findall(r"\S+\s*", message["content"] or "")]
    deltas += [
        {"tool_calls": [{"index": index, **call}]} for index, call in enumerate(message.get("tool_calls", ()))
    ]
    choices = [{"index": 0, "delta": delta} for delta in deltas] + [
        {"index": 0, "delta": {}, "finish_reason": "stop"}
    ]
    chunks = [completion | {"object": "chat.completion.chunk", "choices": [choice]} for choice in choices]
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"


@contextmanager
def mocked_model():
    fake = FakeModel()

    def handle(respond, as_stream, request):
        status, payload = respond(request.content)
        if status == 200 and json.loads(request.content).get("stream"):
            return httpx.Response(200, text=as_stream(payload), headers={"Content-Type": "text/event-stream"})
        return httpx.Response(status, json=payload)

    using = "httpcore" if openai.__version__.startswith(("1.", "2.")) else "httpcore2"
    with respx.mock(using=using, assert_all_called=False) as router:
        router.post(f"{BASE_URL}/chat/completions").mock(
            side_effect=lambda request: handle(fake.respond, as_chunks, request)
        )
        fake.serve_responses = lambda: router.post(f"{BASE_URL}/responses").mock(
            side_effect=partial(handle, Responses(fake).respond, as_events)
        )
        fake.forget = lambda: (router.reset(), fake.bodies.clear())
        yield fake


@contextmanager
def served_model():
    fake = FakeModel()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status, payload = fake.respond(body := self.rfile.read(int(self.headers["Content-Length"])))
            streams = status == 200 and json.loads(body).get("stream")
            self.send_response(status)
            self.send_header("Content-Type", "text/event-stream" if streams else "application/json")
            self.end_headers()
            chunks = re.findall(r".+\n\n", as_chunks(payload)) if streams else [json.dumps(payload)]
            if count := fake.breaks_after(json.loads(body)):
                chunks[count:] = ['data: {"error": {"message": "overloaded"}}\n\n']
            with suppress(ConnectionError):  # the client has hung up
                for chunk in chunks:
                    time.sleep(fake.pause)
                    self.wfile.write(chunk.encode())
                    fake.chunks_sent += 1

        def log_message(self, *_):
            """Keeps the tests' output quiet."""

    class Server(ThreadingHTTPServer):
        request_queue_size = 64  # at the default of 5, one of many parallel requests waits a second

    with Server(("127.0.0.1", 0), Handler) as server:
        fake.base_url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield fake
        finally:
            server.shutdown()
