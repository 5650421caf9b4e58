"""The reader of `.json` files, which hold JSON Lines or one document with all the records."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

from tfengine.core.errors import UsageError
from tfengine.data.readers.json_lines import DECODER, elements_of, rows_of
from tfengine.data.readers.limits import MAX_JSON_CHARACTERS, MAX_LINE_CHARACTERS
from tfengine.data.readers.names import excerpt
from tfengine.data.readers.options import Column, SplitOptions
from tfengine.data.readers.rows import Row, Table, TableRow
from tfengine.data.readers.typed import MISSING, RecordError, look_up

_Numbered = tuple[int, str]


def read_examples(
    lines: Iterator[str], split: SplitOptions, columns: Mapping[str, Column], key: str
) -> Table[Row]:
    rows = rows_of(_records(lines, str(split.file), columns), split, columns, key)
    return Table(Row(row.line, row.texts) for row in rows)


def read_inputs(
    lines: Iterator[str],
    split: SplitOptions,
    columns: Mapping[str, Column],
    training: SplitOptions | None,
    later: Iterable[str],
) -> Table[TableRow]:
    records = _records(chain(lines, later), str(split.file), columns)
    return Table(rows_of(records, split, columns, key=None))


def _records(lines: Iterable[str], name: str, columns: Mapping[str, Column]) -> Iterator[_Numbered]:
    """Yields each record's text, after its line or, if it has none of its own, its number."""
    filled = (each for each in enumerate(lines, start=1) if each[1].strip())
    opening = list(islice(filled, 2))
    records: Iterable[_Numbered] = chain(opening, filled)
    if len(opening) == 1 or (opening and not _is_whole(opening[0][1])):
        records = _document_records(_joined(records, name), name, columns, len(opening) == 1)
    for number, text in records:
        if len(text) > MAX_LINE_CHARACTERS:
            raise UsageError(
                f"{name}:{number}: this record is longer than the limit of "
                f"{MAX_LINE_CHARACTERS:,} characters; put one example in each record"
            )
        yield number, text


def _is_whole(line: str) -> bool:
    """Says whether a first line is a record, even a faulty one, and not a document's start."""
    try:
        DECODER.decode(line)
    except json.JSONDecodeError as error:
        return error.pos < len(line.rstrip())
    except (RecordError, RecursionError, ValueError):
        pass
    return True


def _joined(lines: Iterable[_Numbered], name: str) -> str:
    pieces, characters, last = [], 0, 1
    for number, line in lines:
        pieces.append("\n" * (number - last) + line)
        characters, last = characters + len(pieces[-1]), number
        if characters > MAX_JSON_CHARACTERS:
            raise UsageError(
                f"{name}:{number}: the document is longer than the limit of "
                f"{MAX_JSON_CHARACTERS:,} characters; save it as JSON Lines"
            )
    return "".join(pieces)


def _document_records(
    text: str, name: str, columns: Mapping[str, Column], is_one_line: bool
) -> Iterator[_Numbered]:
    start = text.lstrip()
    whole = (1 + text.count("\n", 0, len(text) - len(start)), text)
    if start.startswith("[") and start[1:].lstrip()[:1] in "[{]":
        for number, (line, element) in enumerate(elements_of(text, 1, name), start=1):
            yield number if is_one_line else line, element
        return
    try:
        document = DECODER.decode(text)
        records = _records_in(document, columns)
        if records is None:
            yield whole
            return
        for number, record in enumerate(records, start=1):
            yield number, json.dumps(record)
    except json.JSONDecodeError as error:
        raise UsageError(
            f"{name}:{error.lineno}: not valid JSON ({error.msg}: column {error.colno}); mend it"
        ) from None
    except RecordError as error:
        raise UsageError(f"{name}:{whole[0]}: {error}") from None
    except (RecursionError, ValueError):
        yield whole  # Reading it as one record says what is wrong.


def _records_in(document: Any, columns: Mapping[str, Column]) -> Iterable[Any] | None:
    """Finds the records in any layout that pandas writes, or gives None if this is one record."""
    if isinstance(document, list) and len(columns) == 1 and set(map(type, document)) == {str}:
        (column,) = columns.values()
        return ({str(column): text} for text in document)
    if not isinstance(document, dict):
        return None
    names, data = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(data, list):
        return (_with_names(row, names) for row in data)
    wanted = {field: _cell_of(document, field, column) for field, column in columns.items()}
    first = next(iter(wanted.values()))
    # Beside the records, a key such as `source` may only describe them.
    is_remark = isinstance(first, str) and MISSING in wanted.values()
    if first is not MISSING and not is_remark:
        is_table = isinstance(first, dict) or _are_columns(wanted)
        return _transposed(document, type(first)) if is_table else None
    values = list(document.values())
    if values and all(isinstance(value, dict) for value in values):
        # The keys are the rows' labels, unless they are columns that the config reaches into.
        is_by_row = _cell_of(values[0], *next(iter(columns.items()))) is not MISSING
        return values if is_by_row else _transposed(document, dict)
    lists = {
        name: value
        for name, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], dict | list)
    }
    if len(lists) > 1:
        raise RecordError(
            f"both {' and '.join(map(excerpt, list(lists)[:2]))} hold a list of records; save "
            "each in a file of its own"
        )
    return next(iter(lists.values()), None)


def _cell_of(record: dict[str, Any], field: str, column: Column) -> Any:
    value = look_up(record, column) if isinstance(column, str) else MISSING
    return look_up(record, field) if value is MISSING else value


def _are_columns(wanted: Mapping[str, Any]) -> bool:
    """Tells lists of every example's cells from a single example's tokens or steps."""
    if not all(isinstance(cells, list) for cells in wanted.values()):
        return False
    if wanted.keys() & {"label", "value"} or wanted.keys() == {"source", "target"}:
        return True
    texts = (item for field in wanted.keys() - {"features"} for item in wanted[field])
    return any(isinstance(item, list) or " " in str(item) for item in texts)


def _with_names(row: Any, names: list[Any]) -> Any:
    if isinstance(row, list) and len(row) != len(names):
        raise RecordError(f"a row has {len(row)} cells for {len(names)} columns; mend it")
    return dict(zip(map(str, names), row, strict=True)) if isinstance(row, list) else row


def _transposed(document: dict[str, Any], kind: type) -> Iterator[dict[str, Any]]:
    """Makes records of columns, which are all lists or all objects with a key for each row."""
    table: dict[str, Any] = {k: cells for k, cells in document.items() if type(cells) is kind}
    if kind is list:
        if len(lengths := {len(cells): name for name, cells in table.items()}) > 1:
            counts = " and ".join(f"{excerpt(name)} has {n:,}" for n, name in lengths.items())
            raise RecordError(f"the columns differ in their cells: {counts}; complete them")
        return (dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True))
    labels = dict.fromkeys(label for cells in table.values() for label in cells)
    return ({name: cells.get(label) for name, cells in table.items()} for label in labels)
