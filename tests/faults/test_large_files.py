"""Each file is given to a process that may take 512 MiB and 20 s of CPU."""

import json
import sqlite3
from contextlib import closing

import pytest
from support.logs import python, records, sample_log

import autogen_lamport as lamport

MIB = 2**20
CAPPED = f"""
import resource
resource.setrlimit(resource.RLIMIT_DATA, ({512 * MIB},) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
from autogen_lamport.cli import main
main()
"""


def assert_refused(path, why):
    for command in ("check", "show"):
        done = python("-c", CAPPED, command, path)
        assert (done.returncode, why in done.stderr) == (2, True), done.stderr
    path.unlink()


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        (b"[\n", b' {\n  "content": "hello"\n },\n'),
        (b"[", b'{"content": "hello"}, '),
        (b"", b'{"content": "%s"}\n' % (b"x" * MIB)),
        (b"\xff\xfe", "user (to bot):\n\nhello\n".encode("utf-16-le")),
        (b"", b"\0"),
    ],
    ids=["pretty", "one line", "long lines", "utf-16", "zeros"],
)
def test_a_history_past_the_limit(log, start, piece):
    with log.open("wb") as file:
        file.write(start + piece * (16 * MIB // len(piece)))
        file.truncate(8192 * MIB)  # sparse, so it costs no disk
    assert_refused(log, "past the limit of 256 MiB")


def test_a_record_past_the_limit(log):
    sample_log(log)
    with log.open("ab") as file:
        file.truncate(8192 * MIB)
    assert_refused(log, "past the limit of 128 MiB")


def test_a_printed_value_past_the_limit(log):
    log.write_text(repr([{"content": "x" * 1000}] * 20_000))
    assert_refused(log, "may have 16 MiB")


def test_a_database_whose_events_are_past_the_limit(log):
    with closing(sqlite3.connect(log)) as database, database:
        database.execute("CREATE TABLE events (event_name, source_name, json_state, timestamp)")
        database.executemany("INSERT INTO events VALUES ('x', 'a', zeroblob(?), '')", [[MIB]] * 260)
    assert_refused(log, "past the limit of 256 MiB")


def test_a_history_on_one_line_may_be_longer_than_a_record(log):
    log.write_text('[{"role": "user", "content": "hello"}' + " " * (129 * MIB) + "]")
    assert lamport.read(log).messages() == [{"role": "user", "content": "hello"}]
    log.unlink()


def test_a_pretty_printed_log_past_the_limit(log):
    sample_log(log)
    log.write_text("".join(json.dumps(record, indent=1) + "\n" for record in records(log)))
    with log.open("ab") as file:
        file.truncate(8192 * MIB)
    assert_refused(log, "past the limit of 256 MiB")


RULE = "-" * 80 + "\n"
RESULT = "a (to b):\n\n***** Response from calling tool (x) *****\nr\n" + "*" * 42 + "\n" + RULE
CIRCLES = "".join(f"a{n},receive,m{n},2,3\na{n},send,m{n},2,\n" for n in range(20_000))
# Each would take minutes if some part of it were scanned again for every line or character.
REPETITIVE = {
    "cut JSON within JSON": (2, json.dumps([{"content": json.dumps([{"key": "value"}] * 50_000)}])[:-50]),
    "carriage returns": (2, "\r" * MIB + "x"),
    "output after a result": (1, RESULT + "a line of the program's own\n" * 200_000),
    "rules": (0, "a (to b):\n" + "\n" * 50_000 + "hi\n" + RULE * 50_000),
    "circular waits": (1, "agent,kind,message_id,send_clock,receive_clock\n" + CIRCLES),
    "one long printed text": (0, repr([{"content": "x" * 8 * MIB}])),
    "many values": (0, '[{"content": "hi"}]\n' * 30_000),
}


@pytest.mark.parametrize("name", REPETITIVE)
def test_a_repetitive_file_takes_time_in_proportion(log, name):
    status, text = REPETITIVE[name]
    log.write_bytes(text.encode())
    done = python("-c", CAPPED, "check", log)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stderr
