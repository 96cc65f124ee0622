"""The spans, against OpenTelemetry's GenAI conventions."""

import json
import os
import re

import pytest
from support.fuzzing import STORED
from support.logs import rechain, records, sample_log

import autogen_lamport as lamport

AGENTCHAT = STORED / "agentchat" / "v1-autogen-agentchat-0.7.jsonl"
CONVERSABLE = [STORED / "v1-autogen-0.14.jsonl", STORED / "v1-autogen-agentchat-0.2.jsonl"]
# By operation: the span's kind, the attribute in its name, and another that is required.
OPERATIONS = {
    "chat": (3, "gen_ai.request.model", "gen_ai.provider.name"),
    "invoke_agent": (1, "gen_ai.agent.name", "gen_ai.provider.name"),
    "execute_tool": (1, "gen_ai.tool.name", "gen_ai.tool.name"),
}


def spans(source, operation=None):
    """Checks on the way what holds of every trace."""
    (resource,) = json.loads(lamport.export(source, "out", "otlp", overwrite=True).read_text())[
        "resourceSpans"
    ]
    found = resource["scopeSpans"][0]["spans"]
    by_id = {span["spanId"]: span for span in found}
    assert len(by_id) == len(found) and sum("parentSpanId" not in span for span in found) == 1
    for span in found:
        span["typed"] = {pair["key"]: pair["value"] for pair in span["attributes"]}
        span |= {key: next(iter(value.values())) for key, value in span["typed"].items()}
        span["times"] = int(span["startTimeUnixNano"]), int(span["endTimeUnixNano"])
        assert re.fullmatch("(?!0+ )[0-9a-f]{32} (?!0+$)[0-9a-f]{16}", f"{span['traceId']} {span['spanId']}")
        parent = by_id[span.get("parentSpanId", span["spanId"])]
        assert 10**18 < parent["times"][0] <= span["times"][0] <= span["times"][1] <= parent["times"][1]
        assert all(link["spanId"] in by_id for link in span.get("links", ()))
        if name := span.get("gen_ai.operation.name"):
            kind, subject, required = OPERATIONS[name]
            assert (span["kind"], span["name"]) == (kind, f"{name} {span[subject]}") and span[required]
    return [span for span in found if operation in (None, span.get("gen_ai.operation.name"))]


def changed(log, source, **changes):
    rechain(log, [record | changes.get(record["kind"], {}) for record in records(source)])
    return log


def usage(model, tokens=7):
    return {"usage": [{"model": model, "cost": 0} | dict.fromkeys(TOKENS, tokens)]}


TOKENS = ("prompt_tokens", "completion_tokens", "total_tokens")


@pytest.mark.parametrize("source", [AGENTCHAT, *CONVERSABLE], ids=lambda path: path.stem)
def test_a_log_without_providers_claims_only_what_it_knows(source):
    calls = spans(source, "chat")
    assert {call["gen_ai.provider.name"] for call in calls} == {"unknown"}
    assert {"gen_ai.response.model" in call for call in calls} == {source != AGENTCHAT}


@pytest.mark.parametrize("model", ["served-1", ""])
def test_the_provider_and_the_servers_model(log, model):
    changed(log, AGENTCHAT, model={"provider": "anthropic"}, result=usage(model, 7.0))
    call = spans(log, "chat")[0]
    assert (call["gen_ai.provider.name"], call.get("gen_ai.response.model")) == ("anthropic", model or None)
    assert call["typed"]["gen_ai.usage.input_tokens"] == {"intValue": "7"}
    assert spans(log, "invoke_agent")[0]["gen_ai.provider.name"] == "anthropic"


def test_the_requests_settings_have_the_conventions_types(log):
    forged = records(AGENTCHAT)
    call = next(record for record in forged if record["kind"] == "model")
    settings = {"model": "m", "temperature": 0, "n": 2, "seed": 5, "response_format": {"type": "json_object"}}
    call["bodies"][str(call["body"])] = {"content": [settings | {"max_tokens": 2**70}]}
    rechain(log, forged)
    typed = spans(log, "chat")[0]["typed"]
    assert typed["gen_ai.request.temperature"] == {"doubleValue": 0}
    assert typed["gen_ai.request.choice.count"] == {"intValue": "2"}
    assert typed["gen_ai.request.seed"] == {"intValue": "5"}
    assert typed["gen_ai.output.type"] == {"stringValue": "json"}


def test_each_run_has_its_own_conversations_joined_or_not(log):
    def conversations(*sources):
        return {span["gen_ai.conversation.id"] for span in spans(lamport.read(*sources), "chat")}

    other = changed(log, AGENTCHAT, header={"run_id": "0123456789ab"})
    assert not conversations(AGENTCHAT) & conversations(other)
    assert conversations(AGENTCHAT, other) == conversations(AGENTCHAT) | conversations(other)


def test_joined_logs_are_one_trace_with_links_between_them(log):
    assert any("links" in span for span in spans(lamport.read(*sorted((STORED / "bus").glob("*.jsonl")))))
    assert spans(lamport.read(sample_log(log).path, sample_log("other.jsonl").path))


def test_a_chat_that_never_ended_spans_what_it_holds(log):
    rechain(log, [record for record in records(AGENTCHAT) if record["kind"] not in ("chat_end", "seal")])
    assert spans(log, "invoke_agent")


def test_an_import_without_times_gets_the_files_and_says_so(log):
    history = [{"role": "user", "content": text} for text in "ab"]
    log.write_text(json.dumps(history))
    os.utime(log, (1.7e9, 1.7e9))
    root, first, second = spans(log)
    assert 17 * 10**17 == root["times"][0] < first["times"][0] < second["times"][0]
    assert first["lamport.time_unknown"]
    assert first["gen_ai.conversation.id"] != spans(history[:1])[1]["gen_ai.conversation.id"]


@pytest.mark.parametrize(
    "text",
    [
        '[{"source": "a", "content": "hi", "created_at": "2023-11-14T22:13:20Z"}]',
        '[{"source": "a", "content": "hi", "created_at": "2023-11-14T23:13:20+01:00"}]',
        "[TextMessage(source='a', content='hi', "
        "created_at=datetime.datetime(2023, 11, 14, 22, 13, 20, tzinfo=datetime.timezone.utc))]",
    ],
)
def test_an_import_keeps_the_times_that_it_has(log, text):
    log.write_text(text)
    assert spans(log)[1]["times"] == (17 * 10**17,) * 2
