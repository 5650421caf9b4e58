"""The reader of JSON Lines and of JSON arrays. A record is an object or an array of cells."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from tfengine.core.console import log
from tfengine.core.errors import UsageError
from tfengine.data.readers.lines import SURROGATE
from tfengine.data.readers.names import excerpt
from tfengine.data.readers.options import Column, SplitOptions, or_as_written, or_set
from tfengine.data.readers.rows import Row, Table, TableRow
from tfengine.data.readers.typed import RecordError, look_up, row_of

MAX_JSON_DEPTH = 100
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SPACE = re.compile(r"[ \t\r\n]*")
_ARRAY_DECODER = json.JSONDecoder(strict=False, parse_int=str)
_MISSING = object()


def read_examples(
    lines: Iterator[str], split: SplitOptions, columns: Mapping[str, Column], key: str
) -> Table[Row]:
    return Table(Row(row.line, row.texts) for row in _rows(lines, split, columns, key))


def read_inputs(
    lines: Iterator[str],
    split: SplitOptions,
    columns: Mapping[str, Column],
    training: SplitOptions | None,
    later: Iterable[str],
) -> Table[TableRow]:
    return Table(_rows(chain(lines, later), split, columns, key=None))


def _rows(
    lines: Iterable[str], split: SplitOptions, columns: Mapping[str, Column], key: str | None
) -> Iterator[TableRow]:
    name, as_written = str(split.file), bool(split.as_written)
    by_key = key is None or any(isinstance(column, str) for column in columns.values())
    records = enumerate(lines, 1) if as_written else _numbered_records(lines, name, by_key)
    if key and not as_written:
        records = _unless_a_whole_table(iter(records), name, columns, key)
    return rows_of(records, split, columns, key)


def rows_of(
    records: Iterable[tuple[int, str]],
    split: SplitOptions,
    columns: Mapping[str, Column],
    key: str | None,
) -> Iterator[TableRow]:
    """Parses the text of each numbered record."""
    name, warned = str(split.file), False
    for number, line in records:
        if not line.strip():
            continue
        try:
            record = _parse(line, key)
            if _SURROGATE_ESCAPE.search(line) and (mended := _without_surrogates(record)):
                record = mended
                if not warned:
                    log.warning(f"{name}:{number}: reading half of a \\u pair as U+FFFD")
                warned = True
        except RecordError as error:
            raise UsageError(f"{name}:{number}: {error}") from None
        if record:
            yield row_of(number, _cells_of(record), split, columns, key)


def _unless_a_whole_table(
    records: Iterator[tuple[int, str]], name: str, columns: Mapping[str, Column], key: str
) -> Iterator[tuple[int, str]]:
    """Refuses a lone record that is a list of rows, or has a list of sentences for each column."""
    opening = list(islice((each for each in records if each[1].strip()), 2))
    with suppress(RecordError):  # Reading the record reports it.
        if len(opening) == 1 and (record := _parse(opening[0][1], key)):
            cells = _cells_of(record)
            values = [look_up(cells, column) for column in columns.values()]
            if all(isinstance(value, list) for value in values) and (
                0 in cells or any(isinstance(item, str) and " " in item for item in values[0])
            ):
                raise UsageError(
                    f"{name}:{opening[0][0]}: the file is one record of lists, which seems to "
                    "hold every example; put one example on each line, as `jq -c '.[]'` does for "
                    f"an array{or_as_written(key, 'if it is one example')}"
                )
    yield from chain(opening, records)


def _cells_of(record: dict[Any, Any] | list[Any]) -> dict[Any, Any]:
    return dict(enumerate(record)) if isinstance(record, list) else record


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        repeated = next(name for name, _ in pairs if record.pop(name, _MISSING) is _MISSING)
        raise RecordError(f"the key {excerpt(repeated)} appears twice; remove one")
    return record


def _constant(name: str) -> float | None:
    # pandas and Python write a missing value as NaN.
    return None if name == "NaN" else float(name)


DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_constant=_constant, strict=False)


def _parse(line: str, key: str | None) -> dict[Any, Any] | list[Any]:
    too_deep = f"nested deeper than the limit of {MAX_JSON_DEPTH} levels; flatten the record"
    try:
        record = DECODER.decode(line.strip())
    except json.JSONDecodeError as error:
        if line.strip() in ("[", "{") or line.lstrip().startswith("[{"):
            fix = "put one whole object on each line, as `jq -c` does (`jq -c '.[]'` for an array)"
        else:
            fix = f"mend the line{or_set(key, 'format', 'if the file is not JSON Lines')}"
        raise RecordError(f"not valid JSON ({error.msg}: column {error.colno}); {fix}") from None
    except RecursionError:
        raise RecordError(too_deep) from None
    except ValueError:
        raise RecordError("a number has too many digits; put it in quotes") from None
    if not isinstance(record, dict | list):
        raise RecordError(f'expected an object such as {{"text": "..."}}, not {excerpt(line)}')
    if line.count("[") + line.count("{") > MAX_JSON_DEPTH and _is_too_deep(record):
        raise RecordError(too_deep)
    return record


def _is_too_deep(record: Any) -> bool:
    level = [record]
    for _ in range(MAX_JSON_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    return bool(level)


def _without_surrogates(record: Any) -> Any:
    """Replaces half a surrogate pair with U+FFFD. Returns None if there is nothing to replace."""
    text, count = SURROGATE.subn("\ufffd", json.dumps(record, ensure_ascii=False))
    return json.loads(text) if count else None


def _numbered_records(lines: Iterable[str], name: str, by_key: bool) -> Iterator[tuple[int, str]]:
    """Yields each record's first line and its text, from JSON Lines or from one array.

    Unless fields are found `by_key`, a line such as `[{...}, {...}]` is a row of its own.
    """
    lines = iter(lines)
    for number, line in enumerate(lines, 1):
        if line.strip() == "[" or (by_key and re.match(r"\s*\[\s*\{", line)):
            yield from elements_of("\n".join(chain([line], lines)), number, name)
        elif line.strip():
            yield from enumerate(chain([line], lines), number)


def elements_of(text: str, first_line: int, name: str) -> Iterator[tuple[int, str]]:
    """Yields the first line and the text of each element of an array."""
    line, counted = first_line, 0
    position = _after_space(text, text.index("[") + 1)
    try:
        while not text.startswith("]", position):
            _, end = _ARRAY_DECODER.raw_decode(text, position)
            line, counted = line + text.count("\n", counted, position), position
            yield line, text[position:end]
            position = _after_space(text, end)
            if text.startswith(",", position):
                position = _after_space(text, position + 1)
            elif not text.startswith("]", position):
                raise json.JSONDecodeError("Expecting ',' or ']'", text, position)
        if (position := _after_space(text, position + 1)) < len(text):
            raise json.JSONDecodeError("Text follows the array", text, position)
    except json.JSONDecodeError as error:
        raise UsageError(
            f"{name}:{first_line + error.lineno - 1}: not valid JSON ({error.msg}: column "
            f"{error.colno}); mend the array, or put one whole object on each line"
        ) from None
    except RecursionError:
        raise UsageError(f"{name}:{line}: nested too deeply; flatten the records") from None


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position
