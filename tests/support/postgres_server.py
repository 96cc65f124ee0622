"""A real PostgreSQL server on a free loopback port."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest

from .nats_server import free_port


class Server:
    def __init__(self, programs, folder):
        self._programs, self._folder, self.port = programs, folder, free_port()
        self.url = f"postgresql://tester@127.0.0.1:{self.port}/postgres"

    def run(self, program, *arguments):
        user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        shutil.chown(self._folder, user or os.geteuid())
        command = [self._programs / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, user=user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)

    def control(self, action):
        settings = f"-h 127.0.0.1 -p {self.port} -k {self._folder} -F"
        self.run("pg_ctl", "-w", "-m", "fast", "-l", self._folder / "log", "-o", settings, action)

    def new_store(self):
        import psycopg

        with psycopg.connect(self.url) as connection:
            connection.execute(f"CREATE SCHEMA {(schema := f's{uuid.uuid4().hex}')}")
        return f"{self.url}?options=-csearch_path%3D{schema}"


@contextmanager
def postgres():
    found = [*filter(None, [shutil.which("initdb")]), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    if not (found and find_spec("psycopg")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL or psycopg is not installed")
    with tempfile.TemporaryDirectory() as folder:
        server = Server(Path(found[0]).resolve().parent, Path(folder))
        server.run("initdb", "-U", "tester", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        server.control("start")
        try:
            yield server
        finally:
            server.control("stop")
