"""Ed25519 keys and the signatures on seals. `cryptography` is imported only when a key is used."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..protocol.errors import LogError
from .files import StrPath, write_new

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

# Keeps a signature made for another purpose from passing as a seal's.
_SEAL = b"autogen-lamport seal\n"
_MAX_KEY_BYTES = 64 * 1024


class Signer:
    def __init__(self, path: StrPath) -> None:
        key = _load(path)
        if not isinstance(key, _library()[0].Ed25519PrivateKey):
            raise LogError(f"{path} is a public key; signing needs the private one")
        self._key: Ed25519PrivateKey = key

    def sign(self, digest: bytes, purpose: bytes = _SEAL) -> str:
        return self._key.sign(purpose + digest).hex()


class Verifier:
    """Takes either file of a key pair."""

    def __init__(self, path: StrPath) -> None:
        key = _load(path)
        self._key: Ed25519PublicKey = key.public_key() if hasattr(key, "public_key") else key

    @property
    def public_key(self) -> str:
        return self._key.public_bytes_raw().hex()

    def accepts(self, signature: str, digest: bytes, purpose: bytes = _SEAL) -> bool:
        from cryptography.exceptions import InvalidSignature

        try:
            self._key.verify(bytes.fromhex(signature), purpose + digest)
        except (InvalidSignature, ValueError):
            return False
        return True


def generate_keys(private: Path) -> Path:
    """Writes a private key and, beside it, the public one, whose path it returns."""
    ed25519, serialization = _library()
    if private.is_dir():
        raise LogError(f"{private} is a folder: give the name of the key file to write")
    public = private.with_name(private.name + ".pub")
    for path in (private, public):
        if os.path.lexists(path):
            raise LogError(f"{path} exists, and a key is never overwritten: choose another name")
    key = ed25519.Ed25519PrivateKey.generate()
    pem = serialization.Encoding.PEM
    write_new(
        private, [key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())]
    )
    write_new(public, [key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)])
    public.chmod(0o644)
    return public


def _library() -> tuple[Any, Any]:
    try:
        from cryptography.hazmat.primitives import serialization
        from cryptography.hazmat.primitives.asymmetric import ed25519
    except ImportError as error:
        raise LogError('keys need the cryptography package: pip install "autogen-lamport[sign]"') from error
    return ed25519, serialization


def _load(path: StrPath) -> Any:
    ed25519, serialization = _library()
    from cryptography.exceptions import UnsupportedAlgorithm

    if not isinstance(path, (str, os.PathLike)) or "-----" in os.fspath(path):
        # The value may be the key itself, so it is not repeated.
        raise LogError("`key` must be the path of a key file, such as `autogen-lamport keygen` writes")
    try:
        with Path(path).open("rb") as file:
            data = file.read(_MAX_KEY_BYTES)
    except OSError as error:
        raise LogError(f"cannot read the key {path}: {error.strerror}") from error
    advice = f"{path} is not an unencrypted Ed25519 key in PEM form: make one with `autogen-lamport keygen`"
    try:
        if b"PRIVATE KEY" in data:
            key = serialization.load_pem_private_key(data, password=None)
        else:
            key = serialization.load_pem_public_key(data)
    except (ValueError, TypeError, UnsupportedAlgorithm) as error:
        raise LogError(advice) from error
    if not isinstance(key, (ed25519.Ed25519PrivateKey, ed25519.Ed25519PublicKey)):
        raise LogError(advice)
    return key
