"""Users' names in subjects and stream names, where `.`, `*`, `>`, `$` and white space have meanings."""

from __future__ import annotations

import re
from hashlib import sha256

_UNSAFE = re.compile(r"[^a-z0-9-]")  # capitals too: a stream is a folder, perhaps on a disk that ignores case
_LONGEST_TOKEN = 80


def token(name: str) -> str:
    """Reversible, unless it would be too long for a folder's name: then its end is a digest."""
    encoded = _UNSAFE.sub(lambda match: "".join(f"_{byte:02x}" for byte in match[0].encode()), name)
    if len(encoded) <= _LONGEST_TOKEN:
        return encoded
    return f"{encoded[:40]}__{sha256(name.encode()).hexdigest()[:32]}"


class Names:
    def __init__(self, namespace: str) -> None:
        self._subject = f"lamport.{token(namespace)}"
        self._stream = f"lamport_N{token(namespace)}"
        self.directory_stream = f"{self._stream}_DIRECTORY"
        self.directory_subjects = f"{self._subject}.directory.*"
        self.runs_stream = f"{self._stream}_RUNS"
        self.runs_subjects = f"{self._subject}.run.*"

    def entry(self, key: str) -> str:
        return f"{self._subject}.directory.{token(key)}"

    def run(self, run_id: str) -> str:
        return f"{self._subject}.run.{run_id}"

    def poke(self, run_id: str) -> str:
        return f"{self._subject}.poke.{run_id}"

    def queue(self, endpoint: str) -> str:
        return f"{self._subject}.queue.{token(endpoint)}"

    def queue_stream(self, endpoint: str) -> str:
        return f"{self._stream}_QUEUE_{token(endpoint)}"
