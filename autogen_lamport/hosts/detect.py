"""Which AutoGen is installed, and whether it can be trusted."""

from __future__ import annotations

import importlib
import re
import sys
from functools import cache
from importlib import metadata

from ..protocol.errors import UnsupportedHost
from ..run.recorder import HostInfo

SUPPORTED = "autogen-agentchat 0.2 (from 0.2.40) and autogen 0.14"
_INSTALL = 'pip install "autogen-lamport[autogen]"'
_DISTRIBUTIONS = ("autogen-agentchat", "autogen", "ag2", "pyautogen")


@cache
def conversable_host() -> HostInfo:
    """The installed host that has `ConversableAgent`."""
    owners = _owners_of_the_package()
    if len(owners) > 1:
        names = " ".join(owner.name for owner in owners)
        raise UnsupportedHost(
            f"{' and '.join(map(' '.join, owners))} are both installed, and overwrite each other's `autogen` "
            f"package: run `pip uninstall {names}`, then install one of them"
        )
    try:
        autogen = importlib.import_module("autogen")
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "autogen":
            raise _missing() from None
        raise UnsupportedHost(f"importing autogen failed with {error!r}: reinstall it") from error
    if not hasattr(autogen, "ConversableAgent"):
        if not owners and not getattr(autogen, "__file__", None):  # an empty folder of that name
            raise _missing()
        raise UnsupportedHost(
            f"the `autogen` at {autogen.__file__} has no ConversableAgent: "
            f"supported are {SUPPORTED} ({_INSTALL})"
        )
    version = str(getattr(autogen, "__version__", "of unknown version"))
    name = _supported_name(version)
    if name is None:
        raise UnsupportedHost(f"AutoGen {version} is not supported; supported are {SUPPORTED}")
    return HostInfo(name, version)


def is_loaded() -> bool:
    return hasattr(sys.modules.get("autogen"), "ConversableAgent")


def _supported_name(version: str) -> str | None:
    numbers = tuple(map(int, re.findall(r"\d+", version)[:3]))
    if (0, 2, 40) <= numbers < (0, 3):
        return "autogen-agentchat"
    return "autogen" if numbers[:2] == (0, 14) else None


def _owners_of_the_package() -> list[HostInfo]:
    owners = []
    for name in _DISTRIBUTIONS:
        try:
            distribution = metadata.distribution(name)
        except metadata.PackageNotFoundError:
            continue
        # Some of these names are, in some versions, only aliases without files.
        files = "\n" + (distribution.read_text("RECORD") or "")
        if "\nautogen/__init__.py," in files or _supported_name(distribution.version) == name:
            owners.append(HostInfo(name, distribution.version))
    return owners


def _missing() -> UnsupportedHost:
    try:
        found = f"autogen-agentchat {metadata.version('autogen-agentchat')} has no ConversableAgent"
    except metadata.PackageNotFoundError:
        found = "AutoGen is not installed"
    return UnsupportedHost(f"{found}. Supported are {SUPPORTED}: {_INSTALL}")
