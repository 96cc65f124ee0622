"""Which AutoGen is installed, and whether it can be trusted."""

from __future__ import annotations

import importlib
import importlib.util
import re
import sys
from collections.abc import Collection, Iterator
from functools import cache
from importlib import metadata
from typing import Literal

from ..protocol.errors import UnsupportedHost
from ..run.recorder import HostInfo

Generation = Literal["conversable", "agentchat", "agent_framework"]

SUPPORTED = (
    "autogen-agentchat 0.2 (from 0.2.40) and 0.7 (from 0.7.5), and autogen 0.14; "
    "and agent-framework-core 1.26"
)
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


@cache
def _agentchat_host() -> HostInfo:
    version = str(getattr(importlib.import_module("autogen_agentchat"), "__version__", "of unknown version"))
    if not (0, 7, 5) <= _numbers(version) < (0, 8):
        raise UnsupportedHost(f"autogen-agentchat {version} is not supported; supported are {SUPPORTED}")
    return HostInfo("autogen-agentchat", version)


@cache
def _agent_framework_host() -> HostInfo:
    version = str(getattr(importlib.import_module("agent_framework"), "__version__", "of unknown version"))
    if _numbers(version)[:2] != (1, 26):
        raise UnsupportedHost(f"agent-framework-core {version} is not supported; supported are {SUPPORTED}")
    return HostInfo("agent-framework-core", version)


def host_of(generation: Generation) -> HostInfo:
    hosts = {
        "conversable": conversable_host,
        "agentchat": _agentchat_host,
        "agent_framework": _agent_framework_host,
    }
    return hosts[generation]()


def generation_of(item: object) -> Generation | None:
    """Imports nothing: whoever has an agent has imported its host."""
    packages = {kind.__module__.partition(".")[0] for kind in type(item).__mro__}
    if "autogen_agentchat" in packages:
        return "agentchat"
    if "agent_framework" in packages or (
        "agent_framework" in sys.modules and hasattr(item, "create_session")
    ):
        return "agent_framework"
    if "ag2" in packages:
        raise UnsupportedHost(
            f"this {type(item).__name__} is of ag2 1.x, which is not supported, though `check`, `show` and "
            f"`view` read its event logs. Supported are {SUPPORTED}"
        )
    return "conversable" if hasattr(sys.modules.get("autogen"), "ConversableAgent") else None


def installed() -> list[Generation]:
    """With none, the first, which will then say what to install."""
    found: list[Generation] = ["conversable"] if _is_importable("autogen") else []
    found += ["agentchat"] if _is_importable("autogen_agentchat") else []
    # Beside an AutoGen, a version that is not supported may be there for something else.
    if _is_importable("agent_framework") and (not found or _is_supported("agent_framework")):
        found.append("agent_framework")
    return found or ["conversable"]


def supported() -> Iterator[Generation]:
    return filter(_is_supported, installed())


def met_from(generations: Collection[Generation]) -> list[Generation]:
    """Those whose agents are attached once one of these runs them. AutoGen's leave other hosts' alone."""
    is_met = "agent_framework" in generations and sys.modules.get("autogen_agentchat")
    return ["agentchat"] if is_met and _is_supported("agentchat") else []


def _is_supported(generation: Generation) -> bool:
    try:
        host_of(generation)
    except UnsupportedHost:  # whoever attaches one of its agents is told
        return False
    return True


def _is_importable(name: str) -> bool:
    spec = None if sys.modules.get(name, True) is None else importlib.util.find_spec(name)
    return bool(spec and spec.origin)  # an empty folder of that name has none


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def _supported_name(version: str) -> str | None:
    numbers = _numbers(version)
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
        if _owns_the_package(name, distribution):
            owners.append(HostInfo(name, distribution.version))
    return owners


def _owns_the_package(name: str, distribution: metadata.Distribution) -> bool:
    """Some releases are only aliases without files: autogen 0.14.0 installs ag2 0.14.0."""
    files = (distribution.read_text("RECORD") or "").splitlines()
    if any(file.startswith("autogen/__init__.py,") for file in files):
        return True
    files_are_unlisted = not files or any(".pth," in file for file in files)  # a system or editable install
    return files_are_unlisted and _supported_name(distribution.version) == name


def _missing() -> UnsupportedHost:
    try:
        version = metadata.version("autogen-agentchat")
    except metadata.PackageNotFoundError:
        return UnsupportedHost(f"AutoGen is not installed. Supported are {SUPPORTED}: {_INSTALL}")
    return UnsupportedHost(
        f"this needs ConversableAgent, which autogen-agentchat {version} does not have. "
        'AG2 classic can be installed beside it: pip install "autogen-lamport[ag2]"'
    )
