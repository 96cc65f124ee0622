import asyncio
import signal
import stat

import pytest
from support.logs import assert_clean, codes, events, python, sample_log

import autogen_lamport as lamport
from autogen_lamport.protocol.rules.engine import Rules


def test_a_log_is_private(log):
    sample_log(log)
    assert stat.S_IMODE(log.stat().st_mode) == 0o600


def test_a_folder_gets_a_new_file_for_each_run(tmp_path):
    paths = {sample_log(tmp_path).path for _ in range(2)}
    assert paths == set(tmp_path.iterdir())
    assert len(paths) == 2


def test_an_existing_log_is_kept_unless_overwrite_is_given(log):
    sample_log(log)
    before = log.read_bytes()
    with pytest.raises(lamport.LogError, match=r"already exists.*overwrite=True"):
        lamport.attach(log=log)
    assert log.read_bytes() == before
    lamport.attach(log=log, overwrite=True).close()
    assert lamport.read(log).events == []


def test_a_second_writer_is_refused(log):
    with lamport.attach(log=log) as run:
        run.note("a", "first")
        other = python("-c", "import autogen_lamport as l; l.attach(log='run.jsonl', overwrite=True)")
        assert "is being written by another run" in other.stderr
        with pytest.raises(lamport.LogError, match="is being written"):
            lamport.attach(log=log)
    assert len(events(log, "local")) == 1
    assert_clean(run)


@pytest.mark.parametrize(
    ("path", "why"),
    [("absent/run.jsonl", "does not exist"), ("file/run.jsonl", "Not a directory"), ("a\0", "null")],
)
def test_an_unwritable_path(tmp_path, path, why):
    (tmp_path / "file").touch()
    with pytest.raises(lamport.LogError, match=f"cannot write.*{why}"):
        lamport.attach(log=path)


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"on_violation": "ignore"}, "on_violation"),
        ({"redact": "secret"}, "redact"),
        ({"redact": lambda text: None}, "must return a str"),
        ({"on_event": asyncio.sleep}, "cannot be async"),
        ({"metadata": 7}, "metadata"),
        ({"key": "absent.key"}, "cannot read the key"),
        ({"key": "run.jsonl"}, "not an unencrypted Ed25519 key"),
        ({"log": 7}, "must be a path"),
        ({"log": ""}, "empty path"),
    ],
)
def test_a_bad_option_is_named_and_nothing_is_overwritten(log, options, why):
    log.write_text("precious")
    with pytest.raises(lamport.LamportError, match=why):
        lamport.attach(**{"log": log, "overwrite": True, **options})
    assert log.read_text() == "precious"


FULL_DISK = """
import resource, signal
import autogen_lamport as lamport
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
run = lamport.attach(log="run.jsonl")
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
try:
    for count in range(100):
        run.note("a", "step", count)
except lamport.LogError:
    print(count)
run.close()
"""


def test_a_full_disk_raises_and_leaves_the_log_readable(log):
    written = int(python("-B", "-c", FULL_DISK).stdout)
    assert [event.data for event in events(log, "local")] == list(range(written))
    assert codes(lamport.check(log)) == ["unclosed"]


@pytest.mark.parametrize(
    ("ending", "found"),
    [
        ("", []),
        ("raise SystemExit(3)", []),
        ("1 / 0", []),
        (f"os.kill(os.getpid(), {signal.SIGKILL.value})", ["unclosed"]),
        ("os.fork() or sys.exit(); os.wait()", []),
    ],
)
def test_the_log_is_sealed_once_at_exit_and_survives_a_kill(log, ending, found):
    python(
        "-c", f"import os, sys, autogen_lamport as l; l.attach(log='run.jsonl').note('a', 'step'); {ending}"
    )
    assert codes(lamport.check(log)) == found
    assert len(events(log, "local")) == 1


def test_an_interrupt_in_the_middle_of_a_record_leaves_a_usable_run(log, monkeypatch):
    feed = Rules.feed

    def interrupted(*_):
        monkeypatch.setattr(Rules, "feed", feed)
        raise KeyboardInterrupt

    with lamport.attach(log=log) as run:
        run.note("a", "start", "zero")
        monkeypatch.setattr(Rules, "feed", interrupted)
        with pytest.raises(KeyboardInterrupt):
            run.note("a", "first", "one")
        assert run.note("a", "second", "two") == 3
    assert [event.data for event in events(log, "local")] == ["zero", "one", "two"]
    assert_clean(run)


def test_a_log_in_memory_is_exported_open_or_closed(tmp_path):
    with lamport.attach() as run:
        run.note("a", "first")
        early = run.export(tmp_path / "early.jsonl")
        run.note("a", "second")
        assert run.check().ok
    late = run.export(tmp_path / "late.jsonl")
    assert [len(lamport.read(path).events) for path in (early, late)] == [1, 2]
    assert lamport.check(early).ok
    assert "still open" in lamport.check(early).notes[0]
    assert lamport.check(late, checkpoint=run.checkpoint).integrity == "anchored"
    with pytest.raises(lamport.LogError, match="already exists"):
        run.export(early)


def test_a_closed_run_records_nothing():
    async def use():
        async with lamport.attach() as run:
            return run

    with pytest.raises(lamport.LamportError, match="closed"):
        asyncio.run(use()).note("a", "late")


def test_on_event_sees_what_a_reader_sees(log):
    seen = []
    sample_log(log, on_event=seen.append)
    assert seen == lamport.read(log).events


def test_a_failing_on_event_warns_and_the_run_goes_on(log):
    with pytest.warns(RuntimeWarning, match="ZeroDivisionError"):
        run = sample_log(log, on_event=lambda event: 1 / 0)
    assert_clean(run)


def test_a_failing_redact_logs_nothing(log):
    with lamport.attach(log=log, redact=lambda text: text and text[99]) as run:
        with pytest.raises(lamport.LogError, match="redact raised IndexError"):
            run.note("a", "step", "private")
        assert run.clock("a") == 0
    assert "private" not in log.read_text()


def test_importing_the_package_loads_no_host_and_no_command_line():
    code = (
        "import sys, autogen_lamport; print({'autogen', 'typer', 'rich', 'cryptography'} & set(sys.modules))"
    )
    assert python("-c", code).stdout == "set()\n"


def test_an_empty_file_such_as_tempfile_makes_is_taken(log):
    log.touch()
    assert_clean(sample_log(log))
    assert stat.S_IMODE(log.stat().st_mode) == 0o600
