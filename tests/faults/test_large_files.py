"""Each file is refused in a process that may take 512 MiB and 20 s of CPU."""

import sqlite3
from contextlib import closing

import pytest
from support.logs import python, sample_log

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
