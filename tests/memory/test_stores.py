import multiprocessing
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from support.logs import command, python
from support.memories import contents, texts

import autogen_lamport as lamport
from autogen_lamport.memory import Memory

WRITER = """
import sys
import autogen_lamport as lamport
from autogen_lamport.memory import Memory

with lamport.attach() as run:
    memory = Memory(run, sys.argv[1])
    for number in range(int(sys.argv[3])):
        memory.remember(f"common {number}", by="a", key="one")
        print(memory.remember(f"own {sys.argv[2]} {number}", by="a").id, flush=True)
"""


def writer(store, name, count):
    return subprocess.Popen(
        [sys.executable, "-c", WRITER, str(store), name, str(count)], stdout=subprocess.PIPE, text=True
    )


def test_processes_create_and_share_one_store_and_a_kill_loses_no_acknowledged_write(store, opened):
    writers, doomed = [writer(store, name, 20) for name in "xy"], writer(store, "z", 10**6)
    ids = [doomed.stdout.readline().strip() for _ in range(20)]
    doomed.kill()
    for each in (doomed, *writers):
        ids += each.communicate()[0].split()
    assert [each.returncode for each in writers] == [0, 0]
    with opened() as memory:
        assert set(ids) <= {item.id for item in memory.recall("own", by="a", k=1000)} and len(set(ids)) >= 60
        assert len(memory.recall("common", by="a")) == 1


def test_threads_share_a_memory_and_replay(store, log):
    def program(run):
        def work(name):
            return [(memory.remember(f"fact {n}", by=name), memory.recall("fact", by=name)) for n in range(8)]

        memory = Memory(run, store)
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(work, "abcd"))

    with lamport.attach(log=log) as run:
        live = program(run)
    assert len({item.id for each in live for item, _ in each}) == 8 and lamport.check(log, strict=True).ok
    with lamport.replay(log=log) as run:
        assert program(run) == live


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_child_takes_no_connection_along(memory, store):
    def child():
        with lamport.attach() as run:
            Memory(run, store).remember("from the child", by="a")

    memory.remember("from the parent", by="a")
    (process := multiprocessing.get_context("fork").Process(target=child)).start()
    process.join()
    assert sorted(texts(memory.recall("child parent", by="a"))) == ["from the child", "from the parent"]


def sql(path, *statements):
    with closing(sqlite3.connect(path)) as connection, connection:
        for statement in statements:
            connection.execute(statement)


def killed_in_wal_mode(path):
    steps = "c.execute('PRAGMA journal_mode=WAL'); c.execute('CREATE TABLE t (x)'); os._exit(0)"
    python("-c", f"import os, sqlite3; c = sqlite3.connect({str(path)!r}); {steps}")


def newer(path):
    with lamport.attach() as run:
        Memory(run, path)
    sql(path, "PRAGMA user_version = 2")


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda path: path.write_text("some notes of mine\n" * 50), "not a database"),
        (lambda path: sql(path, "CREATE TABLE t (x)"), "no memory of autogen-lamport"),
        (lambda path: sql(path, "PRAGMA journal_mode = WAL", "CREATE TABLE t (x)"), "no memory"),
        (lambda path: path.write_text("x"), "no memory"),
        (killed_in_wal_mode, "no memory"),
        (newer, "has format 2.*upgrade"),
    ],
)
def test_a_foreign_or_newer_file_is_refused_untouched(tmp_path, make, why):
    def files():
        return {each.name: each.read_bytes() for each in tmp_path.iterdir() if not each.name.endswith("-shm")}

    make(path := tmp_path / "team.db")
    before = files()
    with lamport.attach() as run, pytest.raises(lamport.LamportError, match=why):
        Memory(run, path)
    assert command("memory", "list", path).returncode == 2 and files() == before


@pytest.mark.parametrize(
    "statement", ["CREATE TABLE lamport_items (x INT)", "CREATE TABLE lamport_format AS SELECT 2 AS version"]
)
def test_foreign_or_newer_tables_are_refused_untouched(postgres_server, statement):
    import psycopg

    with psycopg.connect(store := postgres_server.new_store()) as connection:
        connection.execute(statement)
    before = contents(store)
    with lamport.attach() as run, pytest.raises(lamport.LamportError, match=r"holds no memory|has format 2"):
        Memory(run, store)
    assert contents(store) == before


@pytest.mark.parametrize("store", ["postgres"], indirect=True)
def test_it_outlasts_a_restart_of_the_server(memory, postgres_server):
    memory.remember("before", by="a")
    postgres_server.control("restart")
    memory.remember("after", by="a")
    postgres_server.control("restart")
    assert len(memory.recall("before after", by="a")) == 2


@pytest.mark.parametrize(
    "url", ["me:hunter2@127.0.0.1:9/db", "127.0.0.1:9/db?password=hunter2", "me:hunter2%zz@127.0.0.1:9/db"]
)
def test_no_error_shows_a_password(postgres_server, url):
    with lamport.attach() as run, pytest.raises(lamport.LamportError, match=r"127\.0\.0\.1:9/db") as caught:
        Memory(run, f"postgresql://{url}")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "path",
    [
        "no/folder.db",
        ".",
        "",
        None,
        "mysql://127.0.0.1:9/x",
        ":memory:",
        "a\0b",
        Path("postgresql://a:b@c/d"),
    ],
)
def test_a_place_that_cannot_be_a_store_is_named(path):
    with lamport.attach() as run, pytest.raises(lamport.LamportError, match=r"memory|`store`"):
        Memory(run, path)


def test_the_file_is_private_whatever_its_name_and_closes_with_the_run():
    with lamport.attach() as run:
        (memory := Memory(run, name := "a?b#c 记忆%20.db")).remember("x", by="a")
    assert [each.name for each in Path().iterdir()] == [name] and Path(name).stat().st_mode & 0o077 == 0
    with pytest.raises(lamport.LamportError, match="closed"):
        memory.remember("y", by="a")


def test_the_commands(opened, store, log):
    def memory_command(verb, *arguments, status=0):
        done = command("memory", verb, store, *arguments, "--namespace", "acme")
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    with opened(log, namespace="acme") as memory:
        item = memory.learn(
            "Never \x1b[2J drop tables", by="coder", task="cleanup", risk="high", private=True
        )
        memory.recall("tables", by="coder")
    assert f"{item.id}  Never \\x1b[2J drop tables  (note, active, by coder" in memory_command("list")
    assert item.id in memory_command("search", "table")
    assert "coder is an agent" in memory_command("confirm", item.id, "--by", "coder", status=2)
    assert "(permanent," in memory_command("confirm", item.id, "--by", "alice")
    assert "(note," in memory_command("revoke", item.id, "--by", "alice")
    explained = memory_command("explain", item.id)
    for text in (
        f"by coder (run {item.source.run} #{item.source.event} in {log}): cleanup",
        "by alice (the command line)",
        "Recalled 1 time",
    ):
        assert text in explained
    assert str(log) in memory_command("forget", item.id, "--by", "alice") and b"drop" not in contents(store)
    assert "one of acme" in command("memory", "list", store).stderr


def test_a_command_makes_no_store():
    assert "no such file" in command("memory", "list", "typo.db").stderr and not any(Path().iterdir())
