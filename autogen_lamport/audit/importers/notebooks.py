"""What the cells of a Jupyter notebook have printed or given."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any


def is_a_notebook(value: Any) -> bool:
    return isinstance(value, dict) and "nbformat" in value and isinstance(value.get("cells"), list)


def outputs_of(notebook: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    """Each cell's name, and what it has printed and then each value that it has shown."""
    for number, cell in enumerate(notebook["cells"], 1):
        listed = cell.get("outputs") if isinstance(cell, dict) else None
        outputs = [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []
        printed = "".join(_text(each.get("text")) for each in outputs if each.get("name") == "stdout")
        shown = [
            _text(each["data"].get("text/plain")) for each in outputs if isinstance(each.get("data"), dict)
        ]
        yield f"cell-{number}", [text for text in (printed, *shown) if text.strip()]


def _text(stored: Any) -> str:
    return (
        "".join(map(str, stored)) if isinstance(stored, list) else stored if isinstance(stored, str) else ""
    )
