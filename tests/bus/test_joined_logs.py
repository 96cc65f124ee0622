"""The logs of several processes, checked and read as one run."""

from pathlib import Path

import pytest
from support.bus import echo, in_a_loop
from support.logs import codes, command, rechain, records

import autogen_lamport as lamport

LONG = "the quarterly report, " * 10


@pytest.fixture
def logs(nats):
    @in_a_loop
    async def record():
        async with nats.bus("a") as a, nats.bus("b") as b, nats.bus("c") as c:

            async def ask_c(message):
                return (await b.endpoint("b").request("c", "echo", message.payload)).payload

            await c.endpoint("c").handle("echo", echo)
            await b.endpoint("b").handle("ask", ask_c)
            for bus in (a, c):
                bus.run.note("user", "one name in two processes")
            await a.endpoint("a").request("b", "ask", LONG)

    record()
    return nats.logs


def edit(path, change):
    rechain(path, [changed for record in records(path) if (changed := change(record))])


def test_any_order_of_files_gives_one_causal_run(logs):
    for order in (logs, logs[::-1]):
        report, log = lamport.check(*order, strict=True), lamport.read(*order)
        assert (report.ok, report.notes) == (True, [])
        sends = [event for event in log.events if event.kind == "send"]
        assert [event.agent for event in sends] == ["a", "b", "c", "b"]
        assert log.relation(sends[0], sends[2]) == "before"
        notes = {event.agent: event for event in log.events if event.kind == "local"}
        assert log.relation(notes["user@a"], notes["user@c"]) == "concurrent"


def test_without_the_other_ends_log_nothing_is_claimed(logs):
    report = lamport.check("a.jsonl", "c.jsonl", strict=True)
    assert report.ok
    assert sum("check them together" in note for note in report.notes) == 4


def test_a_send_that_nobody_received(logs):
    kept = records("a.jsonl")
    rechain("a.jsonl", [*kept[:-2], {key: value for key, value in kept[-1].items() if key != "summary"}])
    (found,) = lamport.check(*logs).findings
    assert (found.code, found.source) == ("undelivered", "b.jsonl")


def test_a_receive_that_nobody_sent(logs):
    edit("a.jsonl", lambda r: r | {"message_id": r["message_id"] + "0"} if r["kind"] == "receive" else r)
    report = lamport.check(*logs)
    assert (report.ok, codes(report)) == (False, ["bad-stamp", "undelivered"])
    assert "b.jsonl has no such send" in report.findings[0].message


def test_a_receive_past_the_end_of_a_log_that_was_cut_is_only_unconfirmed(logs):
    lines = Path("b.jsonl").read_bytes().splitlines(keepends=True)
    Path("b.jsonl").write_bytes(b"".join(lines[:-2]))
    report = lamport.check(*logs, allow_unclosed=True)
    assert codes(report) == []
    assert any("after the end of b.jsonl" in note for note in report.notes)


@pytest.mark.parametrize("change", [{"bodies": {"1": {"content": "another report"}}}, {"topic": "other"}])
def test_content_that_differs_between_the_ends_though_its_digest_was_left_alone(logs, change):
    edit("c.jsonl", lambda record: record | change if record["kind"] == "receive" else record)
    found = [found for found in lamport.check(*logs).findings if found.source == "c.jsonl"]
    assert "its content changed on the way" in found[0].message
    shown = command("show", *logs).stdout
    assert shown.index("[request echo") < shown.index("! error: bad-stamp") < shown.index("[reply echo]")


@in_a_loop
async def test_redaction_at_one_end_is_no_finding(nats):
    async with nats.pair(attach={"redact": lambda text: text.replace("7", "#")}) as (near, far):
        await far.endpoint("b").handle("echo", echo)
        assert (await near.endpoint("a").request("b", "echo", "pin 7")).payload == "pin 7"
    assert nats.codes() == []
    assert "was not compared" in nats.check().notes[0]
    assert "pin 7" not in Path("near.jsonl").read_text()


def test_the_commands_take_several_logs(logs):
    assert command("check", "--strict", *logs).returncode == 0
    shown = command("show", *logs).stdout
    assert [line.split("[")[1] for line in shown.splitlines() if "→" in line] == [
        "request ask]", "request echo]", "reply echo]", "reply ask]",
    ]  # fmt: skip
    last = lamport.read(*logs).events[-1].seq
    assert command("why", logs[0], last, "--with", logs[1], "--with", logs[2]).stdout.count(" send ") == 4
    assert command("view", *logs, "-o", "page.html").returncode == 0
    assert '"lanes":[["user@a"' in Path("page.html").read_text()
    assert "is the source itself" in command("view", *logs, "-o", logs[1], "--overwrite").stderr
    assert "same process" in command("show", logs[0], logs[0]).stderr


@in_a_loop
async def test_an_earlier_run_of_the_same_worker_says_nothing_of_later_messages(nats):
    async with nats.bus("lead") as lead:
        for name in ("first", "second"):
            async with nats.bus(name) as worker:
                await worker.endpoint("w").subscribe("news", echo)
                await lead.endpoint("a").publish("news")
    assert codes(lamport.check("lead.jsonl", "first.jsonl")) == []
