"""Three ways to stop a chat that would not end by itself. Needs no model."""

from autogen import ConversableAgent, GroupChat, GroupChatManager

import autogen_lamport as lamport


def parrot(name: str, says: str) -> ConversableAgent:
    return ConversableAgent(name, llm_config=False, human_input_mode="NEVER", default_auto_reply=says)


ann, bob = parrot("ann", "Thank you!"), parrot("bob", "No, thank you!")
auditor = parrot("auditor", "/stop over budget")
group = GroupChat([ann, bob, auditor], messages=[], max_round=1000, speaker_selection_method="round_robin")
manager = GroupChatManager(group, llm_config=False)

limits = lamport.Limits(repeats=3)
with lamport.attach(manager, log="stop.jsonl", overwrite=True, stop_reply="Stopped.", limits=limits) as run:
    ann.initiate_chat(bob, message="stop")  # a person's word
    print(f"stopped by {run.stopped.by}: {run.stopped.reason}\n")
    run.clear_stop()

    ann.initiate_chat(manager, message="Plan the release.")  # any agent's slash command
    print(f"stopped by {run.stopped.by}: {run.stopped.reason}\n")
    run.clear_stop()

    ann.initiate_chat(bob, message="Well done.")  # a limit
    print(f"{run.stopped.reason}\n")

print(lamport.check("stop.jsonl"))
