"""Kills writing processes at random moments, and prints what became of each one's log, as JSON.

It is a program of its own so that it can fork: importing a host for each kill would take minutes.
"""

import asyncio
import contextlib
import io
import json
import os
import random
import shutil
import signal
import sys
import time
import traceback
import uuid
from importlib.util import find_spec
from pathlib import Path

import autogen_lamport as lamport
from support.logs import codes, events

KILLS_A_LOG = 5
WITNESS = Path("witness")


def witness(recipient, content):
    """Evidence of a delivery that owes nothing to the plugin."""
    with WITNESS.open("a") as file:
        file.write(f"{recipient} {content[:32]}\n")


def something_new():
    return uuid.uuid4().hex + "x" * random.choice([0, 400, 200_000])  # a long write can be torn


if find_spec("autogen"):
    from autogen import Agent, ConversableAgent

    from support.agents import manager_of

    class Witnessed(ConversableAgent):
        def _append_oai_message(self, message, *args, **kwargs):
            if "user" in (*args, kwargs.get("role")):
                witness(self.name, message["content"])
            return super()._append_oai_message(message, *args, **kwargs)

    def build(turns):
        members = [Witnessed(name, llm_config=False, human_input_mode="NEVER") for name in "abc"]
        for member in members:
            member.register_reply([Agent, None], lambda *_, **__: (True, something_new()))
        manager = manager_of(members, rounds=turns)
        return manager, lambda: members[0].initiate_chat(
            manager, message=something_new(), clear_history=False, silent=True
        )

else:
    from support.teams import Custom, round_robin

    def member(name):
        async def answer(messages):
            for message in messages:
                witness(name, message.content)
            return something_new()

        return Custom(name, answer)

    def build(turns):
        team = round_robin(*map(member, "abc"), turns=turns)
        return team, lambda: asyncio.run(team.run(task=something_new()))


def go_on(log, turns):
    root, talk = build(turns)
    with contextlib.redirect_stdout(io.StringIO()), lamport.attach(root, log=log, resume=True):
        talk()


def kill_a_writer(log, dice):
    seen = WITNESS.stat().st_size
    if not (writer := os.fork()):
        try:
            go_on(log, 10**6)
        except BaseException:
            traceback.print_exc()
        os._exit(1)
    if dice.random() < 0.8:  # the others die while they attach or resume
        deadline = time.monotonic() + 60
        while WITNESS.stat().st_size == seen and time.monotonic() < deadline:
            time.sleep(0.001)
    time.sleep(dice.uniform(0, 0.03))
    os.kill(writer, signal.SIGKILL)
    assert os.waitstatus_to_exitcode(os.waitpid(writer, 0)[1]) == -signal.SIGKILL


def aftermath(log):
    testimony = "".join(WITNESS.read_text().rpartition("\n")[:2])  # the kill may have torn a line
    witnessed = set(testimony.splitlines())
    written = log.exists() and log.read_bytes().count(b"\n")
    receives = events(log, "receive") if written else []
    logged = {f"{each.agent.removeprefix('team/')} {each.message['content'][:32]}" for each in receives}
    copy = Path(f"resumed-{uuid.uuid4().hex}")
    if log.exists():
        shutil.copy(log, copy)
    go_on(copy, 3)
    WITNESS.write_text(testimony)  # without what the copy went on to deliver
    outcome = {
        "delivered": len(witnessed),
        "lost": sorted(witnessed - logged),
        "passes_unresumed": bool(written and lamport.check(log).ok),
        "findings_once_resumed": codes(lamport.check(copy)),
    }
    copy.unlink()
    return outcome


def main(kills):
    dice = random.Random(0)
    go_on(Path("warm-up.jsonl"), 3)
    for number in range(kills):
        log = Path(f"{number // KILLS_A_LOG}.jsonl")
        if not number % KILLS_A_LOG:
            WITNESS.write_text("")
        kill_a_writer(log, dice)
        print(json.dumps(aftermath(log)))


main(int(sys.argv[1]))
