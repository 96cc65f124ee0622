"""One writer and any reader, on a simulation of what Windows documents for CreateFile and LockFileEx."""

import ctypes
import errno
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.logs import events, sample_log

import autogen_lamport as lamport

fcntl = pytest.importorskip("fcntl", reason="the simulation runs on POSIX")

READ, WRITE = 1, 2  # as in a share mode
ERRORS = {2: errno.ENOENT, 32: errno.EACCES, 80: errno.EEXIST}


class Windows:
    """Each handle has an access and a share mode. None shares deletion, and byte locks are mandatory."""

    def __init__(self, patch):
        self.handles, self.locks, self.last_error = {}, set(), 0
        self._open, self._close = os.open, os.close
        kernel32 = SimpleNamespace(CreateFileW=lambda *arguments: self.create_file(*arguments))
        patch.setattr(sys, "platform", "win32")
        patch.setitem(sys.modules, "fcntl", None)
        patch.setitem(sys.modules, "msvcrt", SimpleNamespace(open_osfhandle=self.open_osfhandle))
        patch.setattr(os, "O_NOINHERIT", 0, raising=False)
        patch.setattr(ctypes, "WinDLL", lambda *_, **__: kernel32, raising=False)
        patch.setattr(ctypes, "get_last_error", lambda: self.last_error, raising=False)
        patch.setattr(ctypes, "WinError", lambda code: OSError(ERRORS[code], f"[{code}]"), raising=False)
        patch.setattr(os, "close", self.close)
        patch.setattr(Path, "open", self._guarded(Path.open, self._bars_reading))
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, self._guarded(getattr(Path, name), self.on))

    def on(self, path):
        return {
            number: modes for number, (name, *modes) in self.handles.items() if name == Path(path).resolve()
        }

    def conflicts(self, path, access, share):
        return any(access & ~shared or theirs & ~share for theirs, shared in self.on(path).values())

    def _bars_reading(self, path):
        return self.conflicts(path, READ, READ | WRITE) or self.locks & self.on(path).keys()

    @staticmethod
    def _guarded(method, bars):
        def guarded(*arguments, **options):
            if any(bars(path) for path in arguments if isinstance(path, Path)):
                raise PermissionError(errno.EACCES, "it is being used by another process")
            return method(*arguments, **options)

        return guarded

    def create_file(self, path, rights, share, security, disposition, attributes, template):
        access = (READ if rights & 0x80000000 else 0) | (WRITE if rights & 0x40000000 else 0)
        exists = Path(path).exists()
        self.last_error = {1: 80 if exists else 0, 3: 0 if exists else 2}[disposition]
        self.last_error = self.last_error or (32 if self.conflicts(path, access, share) else 0)
        if self.last_error:
            return ctypes.c_void_p(-1).value
        handle = self._open(path, os.O_CREAT | (os.O_WRONLY if access & WRITE else os.O_RDONLY), 0o600)
        self.handles[handle] = Path(path).resolve(), access, share
        return handle

    def open_osfhandle(self, handle, flags):
        fcntl.fcntl(handle, fcntl.F_SETFL, flags & os.O_APPEND)
        return handle

    def close(self, descriptor):
        self.handles.pop(descriptor, None)
        self.locks.discard(descriptor)
        self._close(descriptor)

    def earlier_writer(self, path):
        """`os.open`, then an exclusive lock on byte 0. None if it is kept out."""
        handle = self.create_file(path, 0x40000000, READ | WRITE, None, 3, 0, None)
        if self.last_error:
            return None
        self.locks.add(handle)
        return handle


@pytest.fixture
def windows(tmp_path):
    sample_log(tmp_path / "first.jsonl").check()  # so that nothing is first imported as on Windows
    lamport.attach(log=tmp_path / "first.jsonl", resume=True).close()
    with pytest.MonkeyPatch.context() as patch:
        yield Windows(patch)


@pytest.mark.parametrize("options", [{}, {"overwrite": True}, {"resume": True}])
def test_a_live_log_can_be_read_and_has_one_writer(windows, log, options):
    if options:
        sample_log(log)
        log.write_bytes(log.read_bytes()[:-9])
    with lamport.attach(log=log, **options) as run:
        run.note("a", "live")
        assert b"live" in log.read_bytes()
        assert run.check().ok and events(log, "local")[-1].label == "live"
        assert lamport.check(run.export("copy.jsonl")).ok
        assert windows.earlier_writer(log) is None
        with pytest.raises(lamport.LogError, match="being written by another run"):
            lamport.attach(log=log)
        with pytest.raises(lamport.LogError, match="being written by another run"):
            lamport.export("copy.jsonl", log, overwrite=True)
    assert lamport.check(log).ok and not windows.handles


@pytest.mark.parametrize("options", [{}, {"overwrite": True}, {"resume": True}])
def test_an_earlier_release_keeps_a_run_out(windows, log, options):
    sample_log(log)
    before, held = log.read_bytes(), windows.earlier_writer(log)
    with pytest.raises(PermissionError):
        log.read_bytes()
    with pytest.raises(lamport.LogError, match="being written by another run"):
        lamport.attach(log=log, **options)
    os.close(held)
    assert log.read_bytes() == before


def test_a_reader_keeps_no_run_out(windows, log):
    sample_log(log)
    reader = windows.create_file(log, 0x80000000, READ | WRITE, None, 3, 0, None)
    lamport.attach(log=log, resume=True).close()
    os.close(reader)


def test_a_failed_export_leaves_nothing(windows, tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setattr("tempfile.NamedTemporaryFile", full)
    with pytest.raises(lamport.LogError, match="No space left"):
        lamport.export("first.jsonl", "out.csv", "csv")
    assert not (tmp_path / "out.csv").exists() and not windows.handles


def test_on_posix_the_lock_is_the_one_that_earlier_releases_take(log):
    with lamport.attach(log=log), log.open("ab") as other, pytest.raises(BlockingIOError):
        fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
    with log.open("ab") as other:
        fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with pytest.raises(lamport.LogError, match="being written by another run"):
            lamport.attach(log=log, resume=True)
