"""A tool-using group chat, recorded and checked.

Runs on any OpenAI-compatible endpoint:

    OPENAI_BASE_URL=http://localhost:11434/v1 OPENAI_MODEL=llama3.1 python examples/group_chat.py

Set OPENAI_API_KEY too, if the endpoint needs one.
"""

import json
import os
import sys
from typing import Annotated

from autogen import ConversableAgent, GroupChat, GroupChatManager, register_function

import autogen_lamport as lamport

if "OPENAI_BASE_URL" not in os.environ:
    sys.exit(__doc__)

model = {
    "model": os.environ.get("OPENAI_MODEL", "gpt-4o-mini"),
    "base_url": os.environ["OPENAI_BASE_URL"],
    "api_key": os.environ.get("OPENAI_API_KEY", "none"),
}


def assistant(name: str, job: str) -> ConversableAgent:
    llm_config = {"config_list": [model], "cache_seed": None}
    return ConversableAgent(name, system_message=job, llm_config=llm_config, human_input_mode="NEVER")


def open_bugs(release: Annotated[str, "A version number"]) -> str:
    return json.dumps({"2.4": ["typo in the changelog", "slow first start"]}.get(release, []))


researcher = assistant("researcher", "Look up the release's open bugs with your tool, then report them.")
reviewer = assistant("reviewer", "Say whether the reported bugs should block the release.")
summariser = assistant("summariser", "Sum up the decision in one sentence, then say TERMINATE.")
executor = ConversableAgent("executor", llm_config=False, human_input_mode="NEVER")
register_function(open_bugs, caller=researcher, executor=executor, description="Lists open bugs.")

group = GroupChat(
    [executor, researcher, reviewer, summariser], messages=[], speaker_selection_method="round_robin"
)
manager = GroupChatManager(
    group, llm_config=False, is_termination_msg=lambda message: "TERMINATE" in str(message["content"])
)

with lamport.attach(executor, manager, log="group-chat.jsonl", overwrite=True):
    executor.initiate_chat(manager, message="Is release 2.4 ready to ship?")

report = lamport.check("group-chat.jsonl")
print(report)
sys.exit(0 if report.ok else 1)
