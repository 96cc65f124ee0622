"""How large to make a stream in an account that demands a size, and reserves it against its storage."""

from __future__ import annotations

from typing import Any

from .connection import Connection

SMALLEST = 32 * 2**10
_MOST_STORAGE = 2**30  # that shares are taken of; also stands for an account without a limit
_OF_WHAT_IS_FREE = 8  # so there is always something left for one more endpoint


async def share(connection: Connection, parts: int, at_least: int) -> int:
    """One of so many `parts` of the account's storage, or `at_least`, as far as the account can spare it."""
    account = await connection.ask("INFO")
    limits = account.get("tiers", {}).get("R1", account)["limits"]  # an account may have limits by replicas
    storage = limits["max_storage"]
    size = max((storage if 0 < storage < _MOST_STORAGE else _MOST_STORAGE) // parts, at_least)
    if storage > 0:
        free = storage - await _reserved(connection, "tiers" in account)
        size = max(min(size, free // _OF_WHAT_IS_FREE), SMALLEST)
    largest: int = limits.get("storage_max_stream_bytes", 0)
    return min(size, largest) if largest > 0 else size


async def _reserved(connection: Connection, one_replica_only: bool) -> int:
    """Servers before 2.10 do not give the sum."""
    configs: list[dict[str, Any]] = []
    while True:
        page = await connection.ask("STREAM.LIST", b'{"offset":%d}' % len(configs))
        configs += [stream["config"] for stream in page["streams"] or ()]
        if not page["streams"] or len(configs) >= page["total"]:
            break
    return sum(
        max(config["max_bytes"], 0) * config["num_replicas"]
        for config in configs
        if config["storage"] == "file" and (config["num_replicas"] == 1 or not one_replica_only)
    )
