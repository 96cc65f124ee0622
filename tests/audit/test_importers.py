import json
import re

import pytest
from support.histories import AGENTCHAT_CONSOLE, FORMS, HISTORY, TABLE
from support.logs import codes, command, published_path, sample_log
from support.messages import calls

import autogen_lamport as lamport
from autogen_lamport.protocol.messages import tool_parts


def saved(tmp_path, data):
    path = tmp_path / "saved.dat"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    return path


@pytest.mark.parametrize(
    ("name", "messages", "made", "answered", "found"),
    [
        ("chat_history_currency.json", 6, 1, 1, []),
        ("chatresult_anthropic.repr.txt", 4, 1, 1, []),
        ("messages_to_string_terminate.json", 4, 0, 0, []),
        ("profiler_chat_history.json", 10, 0, 0, []),
        ("console_groq_parallel_dangling.txt", 4, 3, 2, ["unanswered-tool-call"]),
        ("console_anthropic_group.txt", 10, 2, 2, []),
        ("console_nested_chess_dup_ids.txt", 54, 16, 16, []),
        ("console_group_empty_loop.txt", 20, 0, 0, ["runaway"]),
        ("console_agentchat_swarm.txt", 27, 8, 8, []),  # the file prints each of its 8 calls twice
        ("model_context_handoff.json", 6, 1, 1, []),
        ("console_ag2_swarm.txt", 13, 6, 6, []),
        ("runtime_tools.log", 20, 4, 4, []),
        ("runtime_logger_errors.log", 1, 0, 0, ["mostly-skipped"]),
        ("team_state.json", 4, 0, 0, []),
        ("team_history.json", 4, 0, 0, []),
        ("captain_terminate_ignored.json", 7, 0, 0, []),
    ],
)
def test_published_histories(name, messages, made, answered, found):
    path = published_path(name)
    said, report = lamport.read(path).messages(), lamport.check(path)
    parts = list(map(tool_parts, said))
    assert (len(said), sum(len(p.calls) for p in parts), sum(len(p.results) for p in parts)) == (
        messages,
        made,
        answered,
    )
    assert (report.ok, report.integrity, codes(report)) == ("mostly-skipped" not in found, "none", found)


def test_the_particulars_of_published_histories():
    def read(name):
        return lamport.read(published_path(name))

    assert [m["content"] for m in read("console_group_empty_loop.txt").messages()].count("") == 12
    assert not any("name" in message for message in read("chat_history_currency.json").messages())
    first = read("runtime_tools.log").events[0]
    assert (first.agent, first.peer) == ("Admin", "manager")
    (note,) = lamport.check(read("runtime_logger_errors.log")).notes
    assert note.endswith("82 lines or entries skipped, 56 of them the logger's own errors")
    with pytest.raises(lamport.LogError, match=r"json:71: .*unterminated string"):
        read("team_state_malformed.json")


SAVINGS = {
    "clean": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16 and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "blank lines": lambda text: ("\n\n" + text.replace("\n", "\n\n") + "\n\n").encode(),
    "title": lambda text: f"---------- Ann's chat ----------\n$ python app.py\n{text}\n$ ".encode(),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("form", FORMS)
def test_a_history_in_any_form_saved_in_any_way(tmp_path, form, saving):
    log = lamport.read(saved(tmp_path, SAVINGS[saving](FORMS[form])))
    assert log.messages() == HISTORY
    assert log.header["reconstructed"]["skipped"] == (3 if saving == "title" else 0)
    assert lamport.check(log, strict=True).ok


def test_nothing_is_invented_and_nothing_is_vouched_for(tmp_path, log):
    assert command("import", saved(tmp_path, FORMS["json"]), "-o", log).returncode == 0
    imported, report = lamport.read(log), lamport.check(log)
    assert imported.messages() == HISTORY
    assert {(event.peer, event.clock) for event in imported.events} == {(None, None)}
    ann, bot, ann_again, _ = imported.events
    assert [imported.relation(ann, bot), imported.relation(ann, ann_again)] == ["unknown", "before"]
    assert (report.integrity, report.checkpoint, "reconstructed" in report.notes[0]) == ("none", None, True)
    last = json.loads(log.read_text().splitlines()[-1])
    assert not lamport.check(log, checkpoint=f"{last['seq']}:{last['hash']}").ok
    for path in (log, tmp_path / "saved.dat"):
        with pytest.raises(lamport.LogError, match="export --format messages"):
            lamport.replay(log=path)


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ([2, 3], [("orphan-tool-result", "message 1 answers")]),
        ([0, 2, 3], [("orphan-tool-result", "message 2 answers")]),
        ([0, 1, 3], [("unanswered-tool-call", "in message 2 has no result")]),
        (
            [0, 1, 0, 2],
            [("unanswered-tool-call", "message 3 came first"), ("orphan-tool-result", "message 4 answers")],
        ),
        ([1, 2, 2], [("duplicate-tool-result", "message 3 answers")]),
    ],
)
def test_check_names_the_message_and_the_call_that_a_provider_rejects(tmp_path, order, expected):
    report = lamport.check(saved(tmp_path, "\n".join(json.dumps(HISTORY[index]) for index in order)))
    assert codes(report) == [code for code, _ in expected]
    for found, (_, words) in zip(report.findings, expected, strict=True):
        assert words in found.message
        assert "call_7" in found.message
        assert f"message {found.line} " in found.message


def test_results_in_a_providers_flat_form_and_one_of_two_missing():
    flat = [{"role": "tool", "tool_call_id": call_id, "content": "3"} for call_id in "ab"]
    assert lamport.check([calls("a", "b"), *flat, HISTORY[0]], strict=True).ok
    (found,) = lamport.check([calls("a", "b"), flat[0], HISTORY[0]]).findings
    assert found.message.startswith('call "b" in message 1')


def test_printed_python_is_never_evaluated(tmp_path):
    log = lamport.read(saved(tmp_path, "[{'content': open('made', 'w').name, 'role': 'user'}]"))
    assert log.messages()[0]["content"] == "open('made', 'w').name"
    assert not (tmp_path / "made").exists()


def test_a_broken_line_among_json_lines_is_counted(tmp_path):
    log = lamport.read(saved(tmp_path, FORMS["json lines"] + '\n{"content": "cut o'))
    assert (log.messages(), log.header["reconstructed"]["skipped"]) == (HISTORY, 1)


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (FORMS["pretty json"][:-30], r":\d+: it is not valid JSON"),
        (FORMS["printed"][:-2], "never closed"),
        ("[]", "holds no messages"),
        ("Dear diary,", "is not an autogen-lamport log, nor"),
        ('[{"content": "café"}]'.encode("cp1252"), "save it as UTF-8"),
        ("[" * 100_000, "nested too deeply"),
        (b"SQLite format 3\0" + b"x" * 200, "not a sound runtime_logging database"),
        ("agent,kind,clock\nA,local,1", "lacks the column message_id"),
        ("agent,kind,message_id,send_clock,receive_clock\nA,send,m,soon,", ':2: send_clock is "soon"'),
        ("agent,kind,message_id,send_clock,receive_clock\nA,shout,m,1,", ':2: the kind "shout"'),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_file_that_cannot_be_imported_gets_its_cause(tmp_path, data, why):
    with pytest.raises(lamport.LogError, match=why):
        lamport.check(saved(tmp_path, data))


@pytest.mark.parametrize("edit", [(r'"seq":(\d+)', r'"seq":"\1"'), (r',"hash":"\w+"', ""), (r"^\{", "{ ")])
def test_an_edited_log_is_still_a_log(log, edit):
    sample_log(log)
    log.write_text(re.sub(*edit, log.read_text(), flags=re.MULTILINE))
    assert lamport.check(log).integrity == "broken"


def test_a_log_cannot_be_passed_off_as_an_import(tmp_path, log):
    sample_log(log)
    disguised = FORMS["json lines"] + "\n" + "remark\n" * 2000 + log.read_text()
    with pytest.raises(lamport.LogError, match="chained records"):
        lamport.check(saved(tmp_path, disguised))


def table(tmp_path, rows, delimiter=","):
    return saved(
        tmp_path,
        "\n".join(["My events", "Agent,Kind,Message ID,send_clock,receive_clock", *rows]).replace(
            ",", delimiter
        ),
    )


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("order", [range(6), [5, 4, 2, 3, 0, 1]])
def test_an_event_table_in_any_interleaving(tmp_path, order, delimiter):
    log = lamport.read(table(tmp_path, [TABLE[index] for index in order], delimiter))
    assert lamport.check(log, strict=True).ok
    by_agent = {event.agent: event for event in log.events}
    assert [log.relation(by_agent["A"], by_agent["C"]), log.relation(by_agent["C"], by_agent["D"])] == [
        "before",
        "concurrent",
    ]


@pytest.mark.parametrize(
    ("row", "code"),
    [
        ("C,receive,m2,4,4", "clock-order"),
        ("C,receive,m2,3,4", "bad-stamp"),
        ("C,receive,m9,4,5", "bad-stamp"),
    ],
)
def test_a_wrong_clock_in_an_event_table_is_found_at_its_line(tmp_path, row, code):
    report = lamport.check(table(tmp_path, [*TABLE[:4], row, TABLE[5]]))
    assert [(found.code, found.line) for found in report.findings] == [(code, 7)]


def test_a_receive_that_precedes_its_own_send_fails(tmp_path):
    rows = ["A,receive,m2,3,4", "A,send,m1,5,", "B,receive,m1,5,6", "B,send,m2,3,"]
    assert "bad-stamp" in codes(lamport.check(table(tmp_path, rows)))


def test_agentchats_console(tmp_path):
    log = lamport.read(saved(tmp_path, AGENTCHAT_CONSOLE))
    assert [(m["name"], m["content"]) for m in log.messages()][1::2] == [("bot", None), ("bot", "3")]
    assert log.messages()[-1]["content"] == "It is 3."
    assert lamport.check(log, strict=True).ok


def test_each_history_in_a_file_is_judged_and_numbered_by_itself(tmp_path):
    between = [HISTORY[1], {"role": "assistant"}, HISTORY[2]]
    path = saved(tmp_path, json.dumps({"history": HISTORY, "bob": ["junk", HISTORY[2]], "eve": between}))
    messages = [found.message for found in lamport.check(path).findings]
    assert messages[0].startswith('message 2 of "bob" answers')
    assert len(messages) == 3
    with pytest.raises(lamport.LamportError, match="one of bob, eve, history"):
        lamport.export(path, tmp_path / "out", "messages")


def test_a_second_value_that_is_cut_off_is_named(tmp_path):
    with pytest.raises(lamport.LogError, match="not valid JSON"):
        lamport.read(saved(tmp_path, FORMS["pretty json lines"][:-9]))


def test_printed_agentchat_messages(tmp_path):
    text = "TaskResult(messages=[TextMessage(source='a', content='hi'), "
    text += "StructuredMessage[O](source='b', content=O(x=1))])"
    assert [message["name"] for message in lamport.read(saved(tmp_path, text)).messages()] == ["a", "b"]
