"""A timeout for work that needs the server, which holds only once the server has stopped answering."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from .transport import PATIENCE, Transport

Result = TypeVar("Result")


async def while_answering(
    transport: Transport, work: Coroutine[Any, Any, Result], timeout: float, at_most: float = math.inf
) -> Result:
    """Raises `asyncio.TimeoutError`. Each step's own timeout would add up, with one for each endpoint."""
    started, task = time.monotonic(), asyncio.ensure_future(work)
    try:
        await asyncio.wait([task], timeout=max(timeout - PATIENCE, 0.05))
        while not task.done():
            allowed = at_most if await transport.answers() else timeout - 0.1
            if not task.done() and time.monotonic() - started >= allowed:
                raise asyncio.TimeoutError
            await asyncio.wait([task], timeout=0.05)
        return task.result()
    finally:
        while not task.done():  # before Python 3.12, `wait_for` can swallow a cancellation
            task.cancel()
            await asyncio.wait([task], timeout=0.05)
        if not task.cancelled():
            task.exception()  # it was raised above, or the timeout is raised in its place
