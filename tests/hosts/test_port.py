"""import-linter keeps an adapter from importing the run. This keeps it from reaching in through an object."""

import ast

import pytest
from support.logs import ROOT

import autogen_lamport as lamport

INSIDES = {"recorder", "_recorder", "journal", "lock", "outcomes", "resumption", "guard", "stop_signal"}
FILES = [
    path
    for name in ("conversable", "agentchat", "agent_framework")
    for path in (ROOT / "autogen_lamport" / "hosts" / name).glob("*.py")
]


@pytest.mark.parametrize("path", sorted(FILES), ids=lambda path: f"{path.parent.name}/{path.name}")
def test_an_adapter_uses_none_of_the_runs_insides(path):
    nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
    assert INSIDES & {node.attr for node in nodes if isinstance(node, ast.Attribute)} == set()


def test_an_agent_of_ag2_1_is_refused_with_what_is_supported(log):
    """That package cannot be installed beside AG2 classic, and only its name is looked at."""
    agent = type("Agent", (), {"__module__": "ag2.agent"})()
    with pytest.raises(
        lamport.UnsupportedHost, match=r"ag2 1\.x, which is not supported.*agent-framework-core"
    ):
        lamport.attach(agent, log=log)
    assert not log.exists()
