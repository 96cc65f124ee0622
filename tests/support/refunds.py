"""A shop whose model asks for a refund whenever the customer does."""

import asyncio
import json
import uuid

from .any_host import Helpdesk
from .messages import calls


def answer(request):
    last = request["messages"][-1]
    if last["role"] == "tool":
        return f"The tool said: {last['content']}"
    amounts = [int(word) for word in last["content"].split() if word.isdecimal()]
    made = [calls(uuid.uuid4().hex, tool="refund", amount=amount)["tool_calls"][0] for amount in amounts]
    return {"content": None, "tool_calls": made} if made else f"You said: {last['content']}"


def refund_into(refunds):
    """The tool, which notes each amount there."""

    def refund(amount: int) -> str:
        """Refunds."""
        refunds.append(amount)
        return "refunded"

    return refund


class Shop(Helpdesk):
    def __init__(self, during=lambda: None, **options):
        self.refunds = []

        def refund(amount: int) -> str:
            """Refunds."""
            self.refunds.append(amount)
            during()
            return f"refunded {amount}"

        super().__init__(refund, **options)


async def until(condition):
    for _ in range(2000):
        if found := condition():
            return found
        await asyncio.sleep(0.005)
    raise AssertionError("it never came about")


async def pending(run, count=1):
    await until(lambda: len(run.pending_approvals) == count)
    return run.pending_approvals[0] if count == 1 else run.pending_approvals


def finish(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, 30))


def cut_after(log, kind, number=1):
    """As a crash just after that record of this kind would leave it. -1 is the last."""
    lines = log.read_bytes().splitlines(keepends=True)
    ends = [count for count, line in enumerate(lines, 1) if json.loads(line).get("kind") == kind]
    log.write_bytes(b"".join(lines[: ends[number - (number > 0)]]))


def cuts_between(log, first, last):
    """Cuts the log after each record from the first of one kind to before the last of another.

    Gives the kinds that are left.
    """
    lines = log.read_bytes().splitlines(keepends=True)
    kinds = {count: kind for count, line in enumerate(lines, 1) if (kind := json.loads(line).get("kind"))}
    start = min(count for count in kinds if kinds[count] == first)
    end = max(count for count in kinds if kinds[count] == last)
    for cut in (count for count in kinds if start <= count < end):
        log.write_bytes(b"".join(lines[:cut]))
        yield [kinds[count] for count in kinds if count <= cut]
