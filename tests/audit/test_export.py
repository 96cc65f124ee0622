import csv
import itertools
import json
import re

import pytest
from support.logs import command, events, python, sample_log

import autogen_lamport as lamport

HOSTILE = ["=cmd|' /C calc'!A0", 'a b\n}{"x":1}', "end; %%{init}%% <b>->>", "a_b", "@x\r=1"]


@pytest.fixture
def hostile(log):
    with lamport.attach(log=log) as run:
        for sender, recipient in itertools.pairwise(HOSTILE):
            run.note(sender, recipient, sender)
            run.receive(recipient, run.send(sender, recipient, sender + "\u2028"), sender + "\u2028")
    return log


def exported(source, form, tmp_path):
    return lamport.export(source, tmp_path / f"out.{form}", form).read_bytes().decode()


def test_csv_has_the_clocks_and_checks_as_an_event_table(log, tmp_path):
    sample_log(log)
    header, note, send, receive, *_ = csv.reader(exported(log, "csv", tmp_path).splitlines())
    assert ",".join(header) == "agent,kind,message_id,send_clock,receive_clock,peer,digest"
    assert note == ["planner", "local", "", "1", "", "", ""]
    assert send[:2] + send[3:6] == ["planner", "send", "2", "", "executor"]
    assert receive == ["executor", "receive", send[2], "2", "3", "planner", send[6]]
    assert lamport.check(tmp_path / "out.csv", strict=True).ok


def test_csv_holds_no_formula(hostile, tmp_path):
    exported(hostile, "csv", tmp_path)
    with (tmp_path / "out.csv").open(newline="") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert "'" + HOSTILE[0] in cells
    assert not any(cell.startswith(("=", "+", "-", "@")) for cell in cells)
    assert lamport.read(tmp_path / "out.csv").events[0].agent == HOSTILE[0]


def test_shiviz_counts_each_host_from_one_in_steps_of_one(hostile, tmp_path):
    pattern, delimiter, *lines = exported(hostile, "shiviz", tmp_path).splitlines()
    entries = list(re.finditer(pattern.replace("(?<", "(?P<"), "\n".join(lines)))
    assert (delimiter, len(entries), len(lines)) == ("", 12, 24)
    counts = {}
    for entry in entries:
        host, vector = entry["host"], json.loads(entry["clock"])
        counts[host] = counts.get(host, 0) + 1
        assert vector[host] == counts[host]
        assert all(0 < count <= counts[other] for other, count in vector.items())
    assert (len(counts), len(vector)) == (5, 5)


def test_mermaid_takes_nothing_for_syntax(hostile, tmp_path):
    first, *lines = exported(hostile, "mermaid", tmp_path).splitlines()
    text = r"(?:[\w .,!?]|#\d+;)+"
    assert (first, len(lines)) == ("sequenceDiagram", 13)
    assert all(
        re.fullmatch(rf"    (participant P\d as|P\d->>P\d:|Note over P\d:) {text}", line) for line in lines
    )


def test_otlp_links_each_receive_to_its_send(log, tmp_path):
    sample_log(log)
    (resource,) = json.loads(exported(log, "otlp", tmp_path))["resourceSpans"]
    spans = {span["spanId"]: span for span in resource["scopeSpans"][0]["spans"]}
    linked = [
        (spans[span["links"][0]["spanId"]]["name"], span["name"])
        for span in spans.values()
        if "links" in span
    ]
    assert linked == [(f"send {e.peer}", f"receive {e.agent}") for e in events(log, "receive")]
    assert all(re.fullmatch("[0-9a-f]{32}", span["traceId"]) for span in spans.values())


def test_the_command_writes_to_standard_output_or_a_new_file(log, tmp_path):
    sample_log(log)
    before = log.read_bytes()
    assert (
        json.loads(command("export", log, "--format", "messages").stdout)[-1]["content"]
        == "The sum is 3. 完成"
    )
    assert [command("export", log, "--format", "csv", "-o", "out.csv").returncode for _ in range(2)] == [0, 2]
    assert "source itself" in command("export", log, "--format", "csv", "-o", log, "--overwrite").stderr
    assert "choose one of" in command("export", log, "--format", "pdf").stderr
    assert log.read_bytes() == before == lamport.export(log, tmp_path / "copy").read_bytes()


def test_none_of_it_needs_autogen_and_otlp_says_what_it_needs(log):
    sample_log(log)
    program = "import sys; sys.modules.update(autogen=None, opentelemetry=None)\n"
    program += "from autogen_lamport.cli import main; main()"
    for arguments in (["show"], ["view"], ["export", "--format", "mermaid"]):
        assert python("-c", program, *arguments, log).returncode == 0
    assert "[otel]" in python("-c", program, "export", "--format", "otlp", log).stderr


@pytest.mark.parametrize("source", [7, object(), [], [7]])
def test_something_that_is_no_chat_is_refused(source, tmp_path):
    with pytest.raises(lamport.LogError, match="cannot read <"):
        lamport.export(source, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_log_whose_file_was_replaced_is_not_taken_for_the_new_one(log, tmp_path):
    sample_log(log)
    old = lamport.read(log)
    sample_log(log, overwrite=True)
    for use in (lambda: lamport.check(old), lambda: lamport.export(old, tmp_path / "copy")):
        with pytest.raises(lamport.LogError, match="replaced since it was read"):
            use()
