import functools
import gc
import ssl
from importlib.util import find_spec

import pytest
from hypothesis import HealthCheck, settings

from autogen_lamport.run.open_runs import OPEN_RUNS

pytest.register_assert_rewrite("support")

# Each environment has one generation of AutoGen, and `make test` runs them all.
if find_spec("autogen"):
    collect_ignore = ["hosts/agentchat", "hosts/agent_framework"]
else:
    collect_ignore = ["hosts/conversable", "stored_logs", "test_pytest_plugin.py"]
    collect_ignore += ["hosts/agentchat" if find_spec("agent_framework") else "hosts/agent_framework"]
    collect_ignore += [
        "audit/test_viewer.py",
        "audit/test_viewer_in_use.py",
        "audit/test_with_a_host.py",
        "cli",
    ]
if not find_spec("agent_framework"):
    collect_ignore += ["hosts/test_two_hosts.py"]

# Each model client would load the system's certificates again, which takes longer than most tests.
ssl.create_default_context = functools.cache(ssl.create_default_context)

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """The hosts' modules are most of the heap, and going through them again and again is slow."""
    gc.freeze()


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AUTOGEN_USE_DOCKER", "0")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    yield
    for run in list(OPEN_RUNS.values()):
        run.close()


@pytest.fixture
def no_tokenizer(monkeypatch):
    """0.2 would download one to count a stream's prompt."""
    if find_spec("autogen"):
        monkeypatch.setattr("autogen.oai.client.count_token", lambda *_: 1, raising=False)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "run.jsonl"


@pytest.fixture
def model():
    """The real OpenAI client's requests end here."""
    from support.model import mocked_model

    with mocked_model() as fake:
        yield fake


@pytest.fixture
def model_server():
    """The same over loopback, for programs in another process."""
    from support.model import served_model

    with served_model() as fake:
        yield fake


@pytest.fixture(scope="session")
def nats_server(tmp_path_factory):
    from support.nats_server import Server

    with Server(tmp_path_factory.mktemp("nats")) as server:
        yield server


@pytest.fixture(params=["in-process", "nats-one-run", "nats-two-runs"])
def network(request):
    from support.bus import Network

    url = None if request.param == "in-process" else request.getfixturevalue("nats_server").url
    return Network(url, split=request.param == "nats-two-runs")


@pytest.fixture
def nats(nats_server):
    from support.bus import Network

    return Network(nats_server.url, split=True)
