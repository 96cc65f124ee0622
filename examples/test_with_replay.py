"""A test of a chat that needs no model, because it replays the recording beside it.

    pytest examples/test_with_replay.py

That recording was made on a scripted model. To make your own, set OPENAI_BASE_URL and OPENAI_API_KEY,
and add --lamport-record=all.
"""

import os

import pytest
from autogen import ConversableAgent

import autogen_lamport as lamport


@pytest.fixture
def translator():
    model = {
        "model": "gpt-4o-mini",
        "base_url": os.environ.get("OPENAI_BASE_URL", "http://localhost:11434/v1"),
    }
    config = {"config_list": [model], "cache_seed": None}
    return ConversableAgent(
        "translator", "Translate into French.", llm_config=config, human_input_mode="NEVER"
    )


@pytest.mark.lamport(limits=lamport.Limits(messages=10))
def test_a_greeting_is_translated(translator, lamport_run):
    user = ConversableAgent("user", llm_config=False, human_input_mode="NEVER")
    result = user.initiate_chat(translator, message="Good morning!", max_turns=1)
    assert "bonjour" in result.summary.lower()
    assert lamport_run.findings == []
