"""`otel=True`, through the real OTLP exporter into a receiver on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from support.logs import ROOT, python
from support.refunds import answer

import autogen_lamport as lamport

PROGRAM = """
import asyncio, sys
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from support.refunds import Shop
import autogen_lamport as lamport

provider = TracerProvider(resource=Resource({"service.name": "shop"}))
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(sys.argv[1])))
trace.set_tracer_provider(provider)
options = {"prices": {"*": (10, 100)}, "metadata": {"user": 42}, "approve": "refund"}
options |= {"approver": lambda call: True}
options |= {"redact": lambda text: text.replace("Smith", "[name]"), "allow_redacted": True, "resume": True}
for name, text, otel in (("first", "I am Smith", True), ("second", "Refund 40", ["content", "deliveries"])):
    shop = Shop(base_url=sys.argv[2], during=lambda: trace.get_tracer("shop").start_span("in the tool").end())
    with lamport.attach(*shop.everyone, log="run.jsonl", otel=otel, **options):
        with trace.get_tracer("shop").start_as_current_span(name):
            asyncio.run(shop.say(text))
"""


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(
                self.rfile.read(int(self.headers["Content-Length"]))
            )
            for resource in request.resource_spans:
                services.add(attributes(resource.resource)["service.name"])
                spans.extend(
                    (scope.scope.name, span) for scope in resource.scope_spans for span in scope.spans
                )
            self.send_response(200)
            self.end_headers()

        def log_message(self, *_):
            """Keeps the tests' output quiet."""

    spans, services = [], set()
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1/traces", spans, services
        server.shutdown()


def attributes(of):
    return {one.key: getattr(one.value, one.value.WhichOneof("value")) for one in of.attributes}


def test_spans_go_to_the_programs_provider_as_they_happen(model_server, collector):
    (url, received, services), model_server.answer = collector, answer
    Path("app.py").write_text(PROGRAM)
    done = python("app.py", url, model_server.base_url, PYTHONPATH=str(ROOT / "tests"))
    assert (done.returncode, "RuntimeWarning" in done.stderr, services) == (0, False, {"shop"}), done.stderr
    own = {span.name: span for scope, span in received if scope == "shop"}
    first, second = (
        [
            span
            for scope, span in received
            if scope == "autogen-lamport" and span.trace_id == own[name].trace_id
        ]
        for name in ("first", "second")
    )

    call, chat = first
    assert (chat.parent_span_id, call.parent_span_id) == (own["first"].span_id, chat.span_id)
    said, log = attributes(call), lamport.read("run.jsonl")
    assert (said["gen_ai.usage.input_tokens"], said["lamport.cost"], said["lamport.metadata.user"]) == (
        70,
        0.0037,
        42,
    )
    assert (log.event(said["lamport.seq"]).kind, said["lamport.log"]) == (
        "model",
        str(Path("run.jsonl").absolute()),
    )
    assert "I am" not in str(first)
    lamport.export(log, "run.json", "otlp")
    exported = json.loads(Path("run.json").read_text())["resourceSpans"][0]["scopeSpans"][0]["spans"]
    assert {
        one["key"] for one in next(span for span in exported if span["name"] == call.name)["attributes"]
    } <= said.keys()

    order = [span.name for scope, span in received if scope != "agent_framework"]
    assert order.count(call.name) == 3 and order[: order.index("in the tool")].count(call.name) == 2
    by_kind = {span.name.split()[0]: span for span in second}
    assert by_kind.keys() >= {"send", "receive", "approval_request", "approval_decision", "execute_tool"}
    assert (
        by_kind["receive"].links
        and attributes(by_kind["execute_tool"])["gen_ai.tool.call.result"] == "refunded 40"
    )
    prompt = json.loads(attributes(by_kind["chat"])["gen_ai.input.messages"])
    assert [message["parts"][0]["type"] for message in prompt[-2:]] == ["tool_call", "tool_call_response"]
    assert ("I am [name]" in str(prompt), "Smith" in str(second)) == (True, False)


@pytest.mark.parametrize("otel", ["yes", 1, ["prompts"]])
def test_anything_else_is_refused(otel):
    with pytest.raises(lamport.LamportError, match="`otel` is not valid"):
        lamport.attach(otel=otel)
