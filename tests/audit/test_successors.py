"""The saved files of Microsoft Agent Framework and of ag2 1.x, read with neither installed."""

import base64
import json
import sys
from pathlib import Path

import pytest
from support.logs import ROOT, codes, command
from support.shapes import framework_call as call
from support.shapes import framework_message as message
from support.shapes import framework_result as result

import autogen_lamport as lamport

ASK, DONE = message("user", "Pay it"), message("assistant", "Paid", author="clerk")
CALLS = message("assistant", call("call1", "pay"), author="clerk")
HEALTHY = [ASK, CALLS, message("tool", result("call1"), author="clerk"), DONE]
CANCELLED = [ASK, CALLS, message("user", "Well?"), DONE]
# Loading it would make a folder.
PICKLE = {"__pickled__": base64.b64encode(b"cos\nmkdir\n(Vloaded\ntR.").decode(), "__type__": "os:mkdir"}


def session(messages, server=None, **state):
    state |= {"in_memory": {"messages": messages}} if messages else {}
    return {"type": "session", "session_id": "s", "service_session_id": server, "state": state}


def checkpoint(pending=(), **executors):
    states = {
        name: {"cache": [], "full_conversation": [PICKLE], "agent_session": session(messages)}
        for name, messages in executors.items()
    }
    return {
        "graph_signature_hash": "0",
        "checkpoint_id": "c",
        "messages": {"critic": list(pending)},
        "state": {"_executor_state": {"start": {}, **states}},
    }


def approval(kind, call_id):
    return {"type": f"function_approval_{kind}", "id": f"af-{call_id}", "function_call": call(call_id, "pay")}


def saved(*values):
    Path("saved.json").write_text("\n".join(map(json.dumps, values)))
    return "saved.json"


@pytest.mark.parametrize(
    "form", [lambda m: [m], lambda m: m, lambda m: [session(m)], lambda m: [checkpoint(clerk=m)]]
)
def test_each_form_is_shown_judged_and_repaired(form):
    path = saved(*form(HEALTHY))
    shown = command("show", path).stdout
    assert (shown.count("clerk") >= 3, shown.count("answered in #"), "\nok: " in shown) == (True, 1, True)
    assert command("view", path, "-o", "view.html").returncode == 0
    assert codes(lamport.check(saved(*form(CANCELLED)))) == ["unanswered-tool-call"]
    assert command("repair", path, "-o", "fixed.json").returncode == 0
    assert codes(lamport.check("fixed.json")) == []
    assert not Path("loaded").exists()


ASKING = message("assistant", call("call0"), call("call1", "pay"), approval("request", "call1"))
DECIDED = message("user", approval("response", "call1"))
HOSTED = call("call2", "search", hosted=True)
SOUND = {
    "waits for approval": [ASK, ASKING],
    "went on without approval": [ASK, ASKING, ASK, DONE],
    "is about to run": [ASK, ASKING, DECIDED],
    "was approved": [ASK, ASKING, DECIDED, message("tool", result("call0"), result("call1")), DONE],
    "reuses the ID of an answered call": [*HEALTHY, ASK, ASKING],
    "hosted": [ASK, message("assistant", HOSTED, result("call2"), "Found")],
    "hosted, answered apart": [ASK, message("assistant", HOSTED), DONE, message("tool", result("call2"))],
    "informational": [ASK, message("assistant", call("call2", informational_only=True)), DONE],
    "handed off": [ASK, message("assistant", call("call0"), call("call1", "handoff_to_billing"))],
    "left to the program": [ASK, message("assistant", call("call1", user_input_request=True))],
    "a remark after a result": [ASK, CALLS, message("tool", result("call1"), "See above"), DONE],
    "a preview's roles": [each | {"role": {"type": "role", "value": each["role"]}} for each in HEALTHY],
}


@pytest.mark.parametrize("case", SOUND)
def test_a_healthy_session_has_no_finding_and_needs_no_repair(case):
    whole = session(SOUND[case], tool_approval={"pending_approval_requests": [approval("request", "call1")]})
    assert codes(lamport.check(whole)) == []
    assert lamport.repair(whole).history == whole


@pytest.mark.parametrize(
    "messages",
    [
        [ASK, ASKING, DECIDED, ASK],
        [ASK, message("assistant", call("call1", "handoff_to_billing")), ASK],
        [ASK, CALLS],
        [*CANCELLED, ASK, ASKING],
    ],
)
def test_a_call_that_waits_for_nothing_is_unanswered(messages):
    assert set(codes(lamport.check(session(messages)))) == {"unanswered-tool-call"}
    assert codes(lamport.check(lamport.repair(session(messages)).history)) == []


def test_an_orphan_keeps_its_image():
    image = {"type": "data", "uri": "data:image/png;base64,AA==", "media_type": "image/png"}
    fixed = lamport.repair([ASK, message("tool", result("call1", items=[image]))]).messages[1]
    assert (fixed["role"], fixed["contents"][1]) == ("user", image)


def test_a_repair_sends_nothing_that_compaction_has_left_out():
    marks = {"additional_properties": {"_excluded": True, "_exclude_reason": "truncation"}}
    messages = [each | marks for each in (ASK, CALLS, ASK, message("tool", result("call7")))]
    fixed = lamport.repair([*messages, DONE]).messages
    assert [each["additional_properties"] for each in fixed[:-1]] == [marks["additional_properties"]] * 5


def test_a_response_may_begin_with_the_results_of_approved_calls():
    assert codes(lamport.check({"type": "agent_response", "messages": HEALTHY[2:]})) == []


def test_what_a_provider_has_run_is_shown():
    contents = [
        {"type": "mcp_server_tool_call", "call_id": "m", "tool_name": "lookup"},
        {"type": "mcp_server_tool_result", "call_id": "m", "output": [{"type": "text", "text": "Found"}]},
        {
            "type": "image_generation_tool_result",
            "outputs": {"type": "data", "uri": "data:image/png;base64,AA"},
        },
    ]
    shown = command("show", saved([ASK, message("assistant", *contents)])).stdout
    assert "[mcp_server_tool_call] lookup" in shown and "[mcp_server_tool_result] Found" in shown
    assert "[image_generation_tool_result] [data]" in shown


def test_a_pickled_conversation_in_the_shared_state_is_no_executors_copy():
    whole = checkpoint(clerk=HEALTHY)
    whole["state"]["conversation"] = [PICKLE]
    assert codes(lamport.check(whole)) == ["partly-read"]


def test_a_server_may_keep_the_history():
    path = saved(session([], "resp_1"))
    assert (codes(report := lamport.check(path)), "server keeps" in report.notes[0]) == ([], True)
    assert command("view", path, "-o", "view.html").returncode == 0
    assert lamport.repair(path).changes == lamport.repair(session([], "resp_1")).changes == []
    assert codes(lamport.check(session(HEALTHY[2:], "resp_1"))) == []
    assert codes(lamport.check(session(HEALTHY[2:]))) == ["orphan-tool-result"]
    with pytest.raises(lamport.LogError, match="holds no messages"):
        lamport.check(session([]))
    for use in (lamport.check, lamport.repair):
        with pytest.raises(lamport.LogError):
            use(session(["<Message object>"], "resp_1"))


def test_chats_are_named_after_their_executors_and_providers():
    def named(value):
        return [each.message.split('"')[3] for each in lamport.check(value).findings]

    assert named(checkpoint(clerk=CANCELLED)) == ["clerk"]
    assert named(checkpoint(clerk=HEALTHY, critic=CANCELLED)) == ["critic"]
    assert named(session(HEALTHY, audit={"messages": CANCELLED})) == ["audit"]
    both = checkpoint(clerk=[])
    both["state"]["_executor_state"]["clerk"]["agent_session"] = session(
        HEALTHY, audit={"messages": CANCELLED}
    )
    assert named(both) == ["clerk/audit"]


def test_pickles_are_owned_up_to_and_kept():
    assert "without its pickled messages); 1 line" in lamport.check(checkpoint(clerk=HEALTHY)).notes[0]
    path = saved(checkpoint([PICKLE], clerk=CANCELLED))
    assert sorted(codes(lamport.check(path))) == ["partly-read", "unanswered-tool-call"]
    fixed = lamport.repair(path)
    assert fixed.history == checkpoint([PICKLE], clerk=fixed.messages)
    assert "in 1 pickle" in lamport.check(fixed.history).findings[0].message
    for use in (lamport.check, lamport.repair):
        with pytest.raises(lamport.LogError, match=r"pickles are never loaded.*If a server keeps"):
            use(saved(checkpoint([PICKLE], clerk=[])))
    assert not Path("loaded").exists()


def test_a_last_call_is_left_alone_while_a_pickle_may_answer_it():
    whole = checkpoint(clerk=[ASK, CALLS])
    whole["state"]["_executor_state"]["clerk"]["cache"] = [PICKLE]
    assert (codes(lamport.check(whole)), lamport.repair(whole).changes) == (["partly-read"], [])


@pytest.mark.parametrize(
    "content", ["Content(type=function_call)", {"type": "functionCall"}, {"call_id": "call1", "name": "pay"}]
)
def test_a_call_in_another_form_is_not_called_ok(content):
    assert codes(lamport.check([ASK, {"role": "assistant", "contents": [content]}])) == ["partly-read"]


def test_messagepack_is_refused_by_name():
    Path("key.msgpack").write_bytes(b"\x81\xa4type\xa7session")
    with pytest.raises(lamport.LogError, match="MessagePack is not read"):
        lamport.check("key.msgpack")


def event(kind, **data):
    return {"type": f"ag2.events.{kind}", "data": {"created_at": 1.5, **data}}


def text(content):
    return [{"__event__": "ag2.events.TextInput", "content": content}]


PAY = {"id": "call1", "name": "pay", "arguments": "{}"}
PAID = {"parent_id": "call1", "result": {"data": {"parts": text("receipt")}}}
EVENTS = [
    event("ModelRequest", parts=text("Pay it")),
    event("UsageEvent", finish_reason="tool_calls"),
    event("ModelResponse", message=None, tool_calls={"calls": [PAY]}),
    event("ToolCallsEvent", calls=[PAY]),
    event("ToolCallEvent", **PAY),
    event("TaskStarted", parent_tool_call_id="call1"),
    event("HumanMessage", content="Go ahead"),
    event("ToolResultEvent", **PAID),
    BATCH := event("ToolResultsEvent", results=[PAID]),
    event("BuiltinToolCallEvent", id="call2", name="search"),
    event("ModelResponse", message={"content": "Paid"}, tool_calls={"calls": []}),
]


def test_an_event_log_shows_each_call_and_result_once():
    shown = command("show", saved(*EVENTS)).stdout
    for said in ("calls pay(", "answered in #", "receipt", "Go ahead", "[hosted_call] search", "\nok: "):
        assert shown.count(said) == 1
    assert command("view", "saved.json", "-o", "view.html").returncode == 0
    assert codes(lamport.check(EVENTS)) == []
    for source in ("saved.json", EVENTS):
        with pytest.raises(lamport.LogError, match="event log of ag2, which is read but never rewritten"):
            lamport.repair(source)


def test_a_result_that_ag2_does_not_send_answers_nothing():
    path = saved(*(each for each in EVENTS if each is not BATCH))
    assert codes(lamport.check(path)) == ["unanswered-tool-call"]
    assert "ag2 does not send the model this result" in command("show", path).stdout
    assert codes(lamport.check(saved(*EVENTS[3:]))) == ["orphan-tool-result"]


@pytest.mark.parametrize("provider", ["anthropic", "bedrock"])
def test_a_client_that_sends_lone_results_and_drops_lone_calls_gets_no_400(provider):
    usage = event("UsageEvent", provider=provider)
    shown = command("show", saved(usage, *(each for each in EVENTS if each is not BATCH))).stdout
    assert (shown.count("receipt"), "does not send" in shown, "\nok: " in shown) == (1, False, True)
    assert codes(lamport.check([usage, *EVENTS[:3], EVENTS[0]])) == []


def test_events_in_other_forms_are_read_or_refused_by_name():
    flat = [{"__event__": each["type"], **each["data"]} for each in EVENTS]
    assert lamport.read(saved(*flat)).messages() == lamport.read(EVENTS).messages()
    with pytest.raises(lamport.LogError, match=r"ag2 1\.x, saved without their classes"):
        lamport.check(saved([each["data"] for each in EVENTS]))


def test_the_export_of_an_event_log_has_only_what_the_model_is_sent():
    lamport.export(saved(*EVENTS), "messages.json", format="messages")
    exported = json.loads(Path("messages.json").read_text())
    assert [each["role"] for each in exported] == ["user", "assistant", "tool", "assistant"]


def test_reasoning_is_shown_and_the_programs_own_events_are_passed_over():
    progress = [{"type": "app.Progress", "data": {"text": "Working"}}] * 20
    shown = command("show", saved(*EVENTS, *progress, event("ModelReasoning", content="Hmm"))).stdout
    assert "[thinking] Hmm" in shown and "\nok: " in shown


def test_an_unknown_event_is_not_imported_nor_called_ok(monkeypatch):
    Path("their_events.py").write_text("class Own: ...")
    monkeypatch.syspath_prepend(".")
    assert codes(lamport.check(saved(*EVENTS, {"type": "their_events.Own", "data": {}}))) == []
    own = {"type": "their_events.Own", "data": {"tool_calls": [PAY]}}
    assert codes(lamport.check(saved(*EVENTS, own))) == ["partly-read"]
    assert "their_events" not in sys.modules


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("maf-messages.json", []),
        ("maf-history/*", []),
        ("maf-session.json", []),
        ("maf-session-unanswered-call.json", ["unanswered-tool-call"]),
        ("maf-checkpoints/*", ["partly-read"]),
        ("ag2-event-log.jsonl", []),
        ("ag2-event-log-final-result.jsonl", ["unanswered-tool-call"] * 2),
    ],
)
def test_files_that_the_hosts_wrote(pattern, expected):
    paths = list((ROOT.parent / "shared" / "successors" / "samples").glob(pattern))
    if not paths:
        pytest.skip("the folder of samples is not beside this checkout")
    assert [codes(lamport.check(path)) for path in paths] == [expected] * len(paths)
