"""`stop`, `approve`, `deny` and `show -f`, from another process."""

import asyncio
import subprocess
import sys

import pytest
from support.logs import assert_clean, command, events
from support.refunds import Shop, answer, finish, pending

import autogen_lamport as lamport

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def while_a_refund_waits(model, log, act, **options):
    async def main():
        async with lamport.attach(*shop.everyone, log=log, approve="refund", **options) as run:
            chat = asyncio.ensure_future(shop.say("Refund 40"))
            await asyncio.to_thread(act, (await pending(run)).id)
            return run, await chat

    model.answer, shop = answer, Shop()
    run, said = finish(main())
    assert_clean(run)
    with lamport.replay(*(again := Shop()).everyone, log=log):
        assert finish(again.say("Refund 40")) == said
    return shop.refunds, said


def test_approve_lists_and_approves_where_the_program_allows_it(model, log):
    def act(key):
        assert command("approve", log).stdout.split()[::2][:2] == [key, "refund"]
        assert command("approve", log, key, "--by", "bot").returncode == 1
        assert command("approve", log, key, "--by", "alice").stdout == f"{log}: {key} is approved by alice\n"

    assert while_a_refund_waits(model, log, act, allow_cli_approval=True)[0] == [40]
    (decision,) = events(log, "approval_decision")
    assert (decision.details["by"], bool(decision.details["account"])) == ("alice", True)


def test_otherwise_only_deny_works(model, log):
    def act(key):
        done = command("approve", log, key)
        assert (done.returncode, "allow_cli_approval=True" in done.stderr) == (1, True)
        assert command("deny", log, key, "--reason", "too much").returncode == 0

    refunds, said = while_a_refund_waits(model, log, act)
    assert (refunds, said.endswith("and not run: too much")) == ([], True)


def test_stop_needs_nothing_and_show_follows_to_the_seal(model, log):
    def act(key):
        arguments = [sys.executable, "-m", "autogen_lamport", "show", "-f", log]
        following.append(subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True))
        assert any("waits for approval" in line for line in following[0].stdout)
        assert command("stop", log, "--reason", "it loops", "--by", "alice").returncode == 0

    following = []
    assert while_a_refund_waits(model, log, act)[0] == []
    rest = following[0].stdout.read()
    assert (following[0].wait(10), "alice stopped the run: it loops" in rest, "\nok: " in rest) == (
        0,
        True,
        True,
    )
