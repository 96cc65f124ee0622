"""The validators that `check` uses say the same as those that pydantic derives."""

import json
from typing import get_args

import pytest
from pydantic import ValidationError

from autogen_lamport.protocol.records import KnownRecord, adapter, json_schema
from autogen_lamport.protocol.validators import known_records

ADAPTER = adapter()
DEFINITIONS = json_schema()["$defs"]
ODD = [
    None,
    True,
    -1,
    0,
    1,
    1.0,
    1.5,
    2**53 + 1,
    1e12,
    "",
    "1",
    [],
    [0],
    [0, 1],
    [[0, 1, 2]],
    ["a"],
    [{}],
    {},
]
ODD += [{"0": {}}, {"1": {}}, {"1": 1}, {"a": ["b"]}, [{"body": 0}], [{"body": 1, "more": 1}]]


def example(schema):
    if "$ref" in schema:
        return example(DEFINITIONS[schema["$ref"].rpartition("/")[2]])
    if "anyOf" in schema:
        return example(schema["anyOf"][0])
    if "const" in schema or "enum" in schema:
        return schema.get("const") or schema["enum"][0]
    if "properties" in schema:
        return {name: example(inner) for name, inner in schema["properties"].items()}
    if "items" in schema:
        return [example(schema["items"])] * schema.get("minItems", 1)
    return {"string": "a", "boolean": True, "object": {}}.get(schema.get("type"), 1)


def variations(value):
    yield from ODD
    if isinstance(value, dict):
        yield value | {"from_a_later_release": 1}
        for key, inner in value.items():
            yield {other: part for other, part in value.items() if other != key}
            yield from (value | {key: changed} for changed in variations(inner))
    elif isinstance(value, list):
        yield from ([changed, *value[1:]] for changed in variations(value[0]))


def verdict(validator, record):
    try:
        return validator.validate_json(json.dumps(record))
    except ValidationError as error:
        return [(each["type"], each["loc"][:2]) for each in error.errors()]


@pytest.mark.parametrize("kind", get_args(KnownRecord), ids=lambda kind: kind.__name__)
def test_each_field_is_judged_alike(kind):
    record = example(DEFINITIONS[kind.__name__])
    assert verdict(known_records(), record) == record
    for changed in variations(record):
        assert verdict(known_records(), changed) == verdict(ADAPTER, changed), changed
