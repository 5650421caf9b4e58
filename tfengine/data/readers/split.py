"""A split of the data, as rows of text."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tfengine.core.errors import UsageError
from tfengine.data.readers.delimited import read_records
from tfengine.data.readers.head import TableHead
from tfengine.data.readers.json_lines import read_json_rows
from tfengine.data.readers.layout import find_layout
from tfengine.data.readers.lines import read_lines
from tfengine.data.readers.options import SplitOptions
from tfengine.data.readers.parallel import read_parallel
from tfengine.data.readers.rows import Row, Table, TableRow
from tfengine.data.readers.stray_rows import example_records
from tfengine.data.readers.tagged import as_sentences
from tfengine.data.readers.values import with_plain_numbers

__all__ = [
    "Row",
    "SplitOptions",
    "Table",
    "TableRow",
    "read_rows",
]


def read_rows(
    split: SplitOptions, fields: Sequence[str], key: str, is_last: bool = True
) -> Iterator[Row]:
    """The texts of `fields` in each row of one shard. `key` is the split's place in the config."""
    for field in fields:
        if field not in split.fields:
            kind = "column" if split.file else "file"
            raise UsageError(f"{key}.{field} is missing; set it to that field's {kind}")
    rows, separator = _rows_and_separator(split, fields, key, is_last)
    if not split.as_written:
        if "text" in fields and "tags" in fields:
            text, tags = fields.index("text"), fields.index("tags")
            rows = as_sentences(rows, text, tags, split.origin("text"), key)
        for field in ("value", "weight"):
            if field in fields:
                position, file = fields.index(field), split.origin(field)
                rows = with_plain_numbers(rows, position, file, key, separator == ";")
    yield from rows


def _rows_and_separator(
    split: SplitOptions, fields: Sequence[str], key: str, is_last: bool
) -> tuple[Iterator[Row], str | None]:
    if split.file is None:
        paths = [Path(split.origin(field)) for field in fields]
        return read_parallel(paths, split, key, is_last), None

    columns = {field: split.fields[field] for field in fields}
    lines = read_lines(Path(str(split.file)), split.encoding, f"{key}.encoding")
    if split.table_format == "jsonl":
        found = read_json_rows(lines, str(split.file), columns, key, bool(split.as_written))
        return (Row(row.line, row.texts) for row in found), None

    head = TableHead(lines, split, key)
    layout = find_layout(head, columns)
    records = (
        example_records(head, layout, fields) if head.is_checked else read_records(head, layout)
    )
    rows = (Row(line, tuple([cells[at] for at in layout.positions])) for line, cells in records)
    return rows, layout.dialect.separator
