"""The JSON or printed Python values in a text. Python is parsed, never evaluated."""

from __future__ import annotations

import ast
import json
import re
import warnings
from typing import Any, NamedTuple

from .found import Unreadable

MAX_PRINTED = 16 * 2**20  # Python's parser takes far more memory than the text

# A value starts its line, perhaps after a notebook's prompt, a label or an assignment.
_START = re.compile(
    r"^(?:Out ?\[\d+\]:|[^\n\[\]{}\"']{1,100}?[=:])?[ \t]*"
    r"(?=\[\s*(?:[\[{\]]|[A-Z]\w*[(\[])|\{\s*[\"'<}]|(?:\w+(?:Result|Message|Event)|defaultdict)\(|\"\[\{\\\")",
    re.MULTILINE,
)
# A string that is never closed runs to its line's end, so that no quote within it is tried as a start.
_TOKEN = re.compile(r"""'[^'\\\n]*(?:\\.[^'\\\n]*)*'?|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|<[^<>\n]*>|[\[\](){}]""")
_PRINTED_START = re.compile(r"""[A-Za-z]|[\s\[{]*'""")  # a call, or a key in single quotes
_QUOTE = re.compile("[\"']")
_JSON = json.JSONDecoder(strict=False)


class Value(NamedTuple):
    value: Any
    line: int
    span: slice = slice(0)  # of the text


def values_in(text: str) -> tuple[list[Value], list[str]]:
    """The values, and the other lines."""
    values: list[Value] = []
    skipped: list[str] = []
    end = counted = 0
    line, position, one_a_line = 1, 0, False
    while match := _START.search(text, position):
        start = match.end()
        line, counted = line + text.count("\n", counted, start), start
        line_end = text.find("\n", start) % (len(text) + 1)
        try:
            # In JSON Lines no value goes past its line, and a broken line can be spared.
            value, length = (
                _value_at(text[start:line_end], 0, line) if one_a_line else _value_at(text, start, line)
            )
        except Unreadable:
            if not one_a_line:
                raise
            position = line_end
            continue
        position = start + length
        one_a_line = one_a_line or (not values and isinstance(value, dict) and position <= line_end)
        if isinstance(value, str):  # JSON that was encoded twice
            value = _value_at(value, 0, line)[0]
        values.append(Value(value, line, slice(start, position)))
        skipped += _lines_of(text[end : match.start()])
        end = position
    return values, skipped + _lines_of(text[end:])


def _lines_of(text: str) -> list[str]:
    return [line for line in text.split("\n") if line.strip(" \t,")]


def _value_at(text: str, start: int, line: int) -> tuple[Any, int]:
    """The value, and its length."""
    as_json = None
    if not _PRINTED_START.match(text, start):  # JSON's errors cost as much as all the text before them
        try:
            value, end = _JSON.raw_decode(text, start)
            return value, end - start
        except json.JSONDecodeError as error:
            at = line + text.count("\n", start, error.pos)
            as_json = Unreadable(f"it is not valid JSON ({error.msg})", at)
        except (RecursionError, ValueError):
            raise Unreadable("it is nested too deeply, or holds a number that is too long", line) from None
    try:
        source, end = _printed_at(text, start, line)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # such as for an unknown escape
            return _converted(ast.parse(source, mode="eval").body), end - start
    except SyntaxError as error:
        as_python = Unreadable(
            f"it is not a valid Python value ({error.msg})", line + (error.lineno or 1) - 1
        )
    except MemoryError:  # which Python's parser also raises for its own stack
        as_python = Unreadable("it is nested too deeply, or too large to parse here: save it as JSON", line)
    except (RecursionError, ValueError):
        as_python = Unreadable("it is nested too deeply, or holds a null byte", line)
    except Unreadable as error:
        as_python = error
    first_quote = _QUOTE.search(text, start)
    raise as_json if as_json and (first_quote is None or first_quote[0] == '"') else as_python


def _printed_at(text: str, start: int, line: int) -> tuple[str, int]:
    """Up to the bracket that closes the first, with each `<object at 0x...>` made a string."""
    pieces: list[str] = []
    copied, opened = start, []
    for token in _TOKEN.finditer(text, start, start + MAX_PRINTED):
        if token[0] in "[({":
            opened.append(token.start())
        elif token[0] in "])}" and opened:
            opened.pop()
            if not opened:
                return "".join([*pieces, text[copied : token.end()]]), token.end()
        elif token[0].startswith("<"):
            pieces += [text[copied : token.start()], repr(token[0])]
            copied = token.end()
    if len(text) - start > MAX_PRINTED:
        raise Unreadable(f"a printed Python value may have {MAX_PRINTED // 2**20} MiB: save it as JSON", line)
    at = opened[-1] if opened else start
    why = f"the {text[at]!r} in this line is never closed: the printout is cut off, or lacks a bracket"
    raise Unreadable(why, line + text.count("\n", start, at))


def _converted(node: ast.expr) -> Any:
    """A call such as `TextMessage(source='a')` becomes the dict that dumping it would give."""
    if isinstance(node, ast.Constant):
        return "..." if node.value is ... else node.value
    if isinstance(node, (ast.List, ast.Tuple, ast.Set)):
        return [_converted(item) for item in node.elts]
    if isinstance(node, ast.Dict):
        pairs = zip(node.keys, node.values, strict=True)
        return {str(_converted(key)): _converted(value) for key, value in pairs if key}
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Subscript):  # StructuredMessage[Report](...)
        node.func = node.func.value
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        if node.func.id == "defaultdict" and node.args:
            return _converted(node.args[-1])
        if not node.args:
            return {"type": node.func.id} | {str(word.arg): _converted(word.value) for word in node.keywords}
    if isinstance(node, ast.Name) and node.id in ("null", "true", "false"):
        return json.loads(node.id)
    return ast.unparse(node)
