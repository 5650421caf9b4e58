"""Makes rows of records whose cells are numbers, lists or objects as well as text.

A reader of a typed format hands over Python's own values. They are spelt here alone, so the same
data has the same fingerprint in every such format.
"""

import base64
import datetime
import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from tfengine.core.errors import UsageError
from tfengine.data.readers.cells import Unusable
from tfengine.data.readers.names import excerpt, matching_positions, suggest
from tfengine.data.readers.options import (
    Column,
    SplitOptions,
    has_label_sets,
    or_as_written,
    or_set,
)
from tfengine.data.readers.rows import TableRow

MISSING = object()
_FIELDS_OF_TOKENS = ("text", "text_pair", "source", "target", "tags")
_LARGEST_EXACT = 2**53


class RecordError(Exception):
    """Gives a cause and its fix. Whoever catches it adds the file and the line."""


def plain(value: Any) -> Any:
    """Converts a library's value to one that JSON has.

    A whole number loses its point, since one blank turns a column of integers into floats.
    """
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        is_whole = value.is_integer() and abs(value) <= _LARGEST_EXACT
        return int(value) if is_whole else None if value != value else float(value)
    if isinstance(value, list | tuple | set | frozenset):
        return [plain(item) for item in value]
    if isinstance(value, Mapping):
        return {str(name): plain(item) for name, item in value.items()}
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return Unusable(base64.b64encode(value).decode(), "holds bytes that are not UTF-8")
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    if isinstance(value, np.floating):  # So that a float32 0.1 does not become 0.10000000149.
        return plain(float(str(value)))
    return plain(np.asarray(value).tolist()) if hasattr(value, "__array__") else str(value)


def row_of(
    line: int,
    cells: dict[Any, Any],
    split: SplitOptions,
    columns: Mapping[str, Column],
    key: str | None,
) -> TableRow:
    """Picks each field's cell. Without a `key` in a config, its own name serves as its column."""
    try:
        texts = tuple(
            _field_text(cells, field, column, key, split) for field, column in columns.items()
        )
    except RecordError as error:
        raise UsageError(f"{split.file}:{line}: {error}") from None
    return TableRow(line, texts, cells)


def _field_text(
    cells: dict[Any, Any], field: str, column: Column, key: str | None, split: SplitOptions
) -> str:
    value = look_up(cells, column)
    if value is MISSING and key is None:
        value = look_up(cells, field)
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, Unusable):
            raise RecordError(f"{column!r} {item.cause}; store text or numbers there")
    if isinstance(value, list) and field == "labels" and has_label_sets(split.fields):
        return json.dumps(_names(value, column), ensure_ascii=False)
    if isinstance(value, list) and not split.as_written:
        value = _tidied(value, field, key)
    if isinstance(value, str):
        return value
    if value is MISSING:
        raise RecordError(_explain_missing(cells, column, field, key))
    if value is None or value != value:  # NaN is how tables hold a blank.
        return ""
    if isinstance(value, dict):
        inner = excerpt(f"{column}.{next(iter(value), 'key')}")
        raise RecordError(
            f"{column!r} holds an object; put the text itself there"
            f"{or_set(key, field, f'to a key inside it, such as {inner}')}"
        )
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return " ".join(value)
    return json.dumps(value, ensure_ascii=False)


def _names(items: list[Any], column: Column) -> list[str]:
    if any(isinstance(item, list | dict) for item in items):
        raise RecordError(f"{column!r} holds more than names; list just the example's classes")
    given = (item for item in map(plain, items) if item is not None)
    return [item if isinstance(item, str) else json.dumps(item) for item in given]


def _tidied(items: list[Any], field: str, key: str | None) -> Any:
    if field == "label" and len(items) > 1:
        raise RecordError(
            f"the label is a list of {len(items)}, and an example has one label; for several, "
            f"name the field `labels`{or_as_written(key, 'if each list is a class')}"
        )
    if field == "label":
        return items[0] if items else None
    if field in _FIELDS_OF_TOKENS and all(isinstance(item, str | int | float) for item in items):
        return [item if isinstance(item, str) else json.dumps(item) for item in items]
    return items


def look_up(cells: dict[Any, Any], column: Column) -> Any:
    if column in cells:
        return cells[column]
    names = [name for name in cells if isinstance(name, str)]
    matches = [names[position] for position in matching_positions(str(column), names)]
    if len(matches) > 1:
        raise RecordError(
            f"both {matches[0]!r} and {matches[1]!r} could be {column!r}; spell the key exactly"
        )
    if matches:
        return cells[matches[0]]
    outer, dot, inner = str(column).partition(".")
    if dot and isinstance(nested := look_up(cells, outer), dict):
        return look_up(nested, inner)
    return MISSING


def _explain_missing(cells: dict[Any, Any], column: Column, field: str, key: str | None) -> str:
    is_array = 0 in cells
    if is_array and isinstance(column, int):
        return f"too few columns: {len(cells)}, where {column + 1} are needed; complete the row"
    if is_array:
        return (
            f"this is an array, which has no key {column!r}; put one object on each line, "
            f"as `jq -c '.[]'` does{or_set(key, field, 'to a position')}"
        )
    name = field if key is None and isinstance(column, int) else str(column)
    return (
        f"no key {name!r} {suggest(name, list(cells))}; "
        f"add it to the line{or_set(key, field, 'to a key that every line has')}"
    )
