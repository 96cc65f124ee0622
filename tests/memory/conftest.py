from contextlib import contextmanager

import pytest
from support.logs import assert_clean
from support.memories import Clock
from support.postgres_server import postgres

import autogen_lamport as lamport
from autogen_lamport.memory import Memory


@pytest.fixture(scope="session")
def postgres_server():
    with postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    if request.param == "sqlite":
        return tmp_path / "team.db"
    return request.getfixturevalue("postgres_server").new_store()


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def opened(store, clock):
    """A memory in a run of its own."""

    @contextmanager
    def opened(log=None, **options):
        with lamport.attach(log=log) as run:
            yield Memory(run, store, now=clock, **options)
        assert_clean(run)

    return opened


@pytest.fixture
def memory(opened, log):
    with opened(log) as memory:
        yield memory
