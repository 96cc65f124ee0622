"""The viewer: one HTML file with its style, script and data inside."""

from __future__ import annotations

import base64
import json
import os
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from string import Template

from ...log.reader import Log
from ...log.report import Report
from .data import page_data
from .reading import read_for_a_page

__all__ = ["is_a_page", "page", "read_for_a_page"]

_SCRIPTS = ("model", "layout", "diagram", "transcript", "details", "overview", "search", "main")


def page(log: Log, report: Report, has_an_anchor: bool) -> str:
    """For a log from `read_for_a_page`. An anchor is the key or checkpoint that it was checked against."""
    assets = files(__name__)
    script = "\n".join((assets / f"{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS)
    return Template((assets / "page.html").read_text(encoding="utf-8")).substitute(
        style=(assets / "style.css").read_text(encoding="utf-8"),
        script=script,
        script_hash=base64.b64encode(sha256(script.encode()).digest()).decode(),
        # Without a "<", no text can end the element that holds it.
        data=json.dumps(page_data(log, report, has_an_anchor), separators=(",", ":")).replace("<", "\\u003c"),
    )


def is_a_page(path: Path) -> bool:
    """Whether the file is an earlier page of ours, which can be made again and so may be replaced."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):  # noqa: PTH113
        return False
    with path.open("rb") as file:
        return b"<title>autogen-lamport</title>" in file.read(1000)
