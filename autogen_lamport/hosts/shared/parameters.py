"""The part of a model's configuration that is logged."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

# What shapes the answer. All else in a configuration may be a secret or particular to one machine.
_PARAMETERS = (
    "model",
    "tools",
    "functions",
    "tool_choice",
    "parallel_tool_calls",
    "response_format",
    "reasoning_effort",
    "temperature",
    "top_p",
    "max_tokens",
    "max_completion_tokens",
    "frequency_penalty",
    "presence_penalty",
    "n",
    "seed",
    "stop",
    "extra_body",
)


def parameters_in(config: Mapping[str, Any]) -> dict[str, Any]:
    present = filter(config.__contains__, _PARAMETERS)
    return {key: _storable(key, config[key]) for key in present if config[key] is not None}


def _storable(key: str, value: Any) -> Any:
    if key == "extra_body":  # its numbers are settings; its texts may be credentials
        return {name: part for name, part in dict(value).items() if isinstance(part, (int, float))}
    return value.model_json_schema() if isinstance(value, type) and issubclass(value, BaseModel) else value
