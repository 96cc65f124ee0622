"""Whatever explains or exports a log says so if its chain is broken."""

import json
import warnings

import pytest
from support.logs import command, rechain, records, sample_log

import autogen_lamport as lamport

FORMATS = ["log", "messages", "csv", "shiviz", "mermaid", "otlp"]
DAMAGE = {
    "edited": lambda lines: [line.replace(b"sum is 3", b"sum is 4") for line in lines],
    "removed": lambda lines: lines[:2] + lines[3:],
    "headless": lambda lines: lines[1:],
    "repeated": lambda lines: lines + lines[-2:],
    "re-serialised": lambda lines: [json.dumps(list(map(json.loads, lines)), indent=1).encode()],
}


def damaged(log, how="edited"):
    sample_log(log)
    log.write_bytes(b"".join(DAMAGE[how](log.read_bytes().splitlines(keepends=True))))


def uses(*sources):
    read = lamport.read(*sources)
    first, last = read.events[0], read.events[-1]
    yield lambda: read.why(last)
    yield lambda: read.relation(first, last)
    yield lambda: read.path(first, last)
    for form in FORMATS[len(sources) - 1 :]:
        yield lambda form=form: lamport.export(read, "out", form, overwrite=True)


def assert_each_warns(*sources):
    for use in uses(*sources):
        with pytest.warns(UserWarning, match=r"run.jsonl:\d+: the chain is broken") as caught:
            use()
        assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("how", DAMAGE)
def test_python_warns(log, how):
    damaged(log, how)
    assert_each_warns(log)


def test_python_warns_of_records_after_the_seal_and_of_one_log_among_others(log):
    sample_log(log)
    rechain(log, records(log) + records(log)[-2:])
    assert_each_warns(sample_log("other.jsonl").path, log)


def test_nothing_else_warns(log, tmp_path):
    sample_log(log)
    (tmp_path / "crlf").write_bytes(log.read_bytes().replace(b"\n", b"\r\n\r\n"))
    history = [{"role": "user", "name": "a", "content": "hi"}]
    with lamport.attach(log=log, resume=True) as run, warnings.catch_warnings():
        run.note("a", "still open")
        warnings.simplefilter("error", UserWarning)
        for source in (log, "crlf", history, lamport.export(history, "imported")):
            for use in uses(source):
                use()


@pytest.mark.parametrize("arguments", [("why", 5), ("relation", 3, 5), ("export", "-f", "log")])
def test_the_commands_warn_once_and_exit_0(log, arguments):
    name, *rest = arguments
    intact = command(name, sample_log("intact.jsonl").path, *rest)
    assert (intact.returncode, intact.stderr) == (0, "")
    damaged(log)
    done = command(name, log, *rest, PYTHONWARNINGS="error::UserWarning")
    assert (done.returncode, done.stderr.count("the chain is broken")) == (0, 1)
    assert done.stdout and "broken" not in done.stdout
