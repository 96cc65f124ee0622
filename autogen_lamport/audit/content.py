"""A message's content as text."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from ..protocol.values import encode


def as_text(content: Any) -> str:
    """Any content for a person to read. An image is named, not spelt out."""
    if content is None or isinstance(content, str):
        return content or ""
    if (
        isinstance(content, list)
        and content
        and all(isinstance(part, Mapping) and "type" in part for part in content)
    ):
        return "\n".join(as_text(part["text"]) if "text" in part else f"[{part['type']}]" for part in content)
    return json.dumps(encode(content), ensure_ascii=False)
