"""Signing what goes on the wire, and deciding whose signatures count."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

from ..log.files import StrPath
from ..log.signing import Signer, Verifier
from .errors import BusError

Keys = StrPath | Iterable[StrPath]
Trusted = Keys | Mapping[str, Keys]
_ANY_OTHER = "*"


class Untrusted(Exception):
    pass


class Trust:
    """Without a key it signs nothing and accepts everything."""

    def __init__(self, namespace: str, key: StrPath | None, trusted: Trusted | None) -> None:
        if key is None and trusted is not None:
            raise BusError("`trusted` needs `key` as well: this process must sign what it sends")
        # A signature for one bus, or for a log's seal, is none for another.
        self._purpose = f"autogen-lamport bus {namespace!a}\n".encode()
        self._signer = None if key is None else Signer(key)
        self._verifiers: dict[str, Verifier] = {}
        self.own_key = "" if key is None else self._load(key).pop()
        self._given: dict[str, set[str]] | None = None
        self._learnt: dict[str, set[str]] = {}
        self.own_names: set[str] = set()
        if isinstance(trusted, Mapping):
            self._given = {name: self._load(keys) for name, keys in trusted.items()}
        elif trusted is not None:
            self._load(trusted)

    def _load(self, paths: Any) -> set[str]:
        many = isinstance(paths, Iterable) and not isinstance(paths, (str, bytes, os.PathLike))
        loaded = {verifier.public_key: verifier for verifier in map(Verifier, paths if many else [paths])}
        self._verifiers |= loaded
        return set(loaded)

    def signed(self, content: bytes) -> bytes:
        if self._signer is None:
            return content + b"\n"
        return content + f"\n{self.own_key}:{self._signer.sign(content, self._purpose)}".encode()

    def verified(self, data: bytes) -> tuple[bytes, str]:
        """The content, and the public key that signed it."""
        content, _, last_line = data.rpartition(b"\n")
        if self._signer is None:
            return content, ""
        key, _, signature = last_line.decode("latin-1").partition(":")
        if not signature:
            raise Untrusted("it is not signed")
        if key not in self._verifiers:
            raise Untrusted("it is signed with a key that is not trusted")
        if not self._verifiers[key].accepts(signature, content, self._purpose):
            raise Untrusted("its signature does not fit: it was changed on the way, or forged")
        return content, key

    def learn(self, name: str, key: str) -> None:
        """The endpoint was announced under this key."""
        self._learnt.setdefault(name, set()).add(key)

    def require_owner(self, name: str, key: str, announcing: bool = False) -> None:
        if self._signer is None or (key == self.own_key and name in self.own_names):
            return
        if self._given is not None:
            allowed = key in self._given.get(name, self._given.get(_ANY_OTHER, ()))
        else:
            allowed = announcing or key in self._learnt.get(name, (key,))
        if not allowed:
            raise Untrusted(f'it claims to be from "{name:.80}", but is not signed with the key of that name')
