"""Reads one shard of a split as rows of text, whatever its format."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from tfengine.core.errors import UsageError
from tfengine.data.readers.formats import (
    CONLL_COLUMNS,
    FORMATS_WITH_NUMBERS,
    longest_line,
    reader_for,
)
from tfengine.data.readers.label_sets import LABELS, with_label_sets
from tfengine.data.readers.lines import read_lines
from tfengine.data.readers.options import SplitOptions, has_label_sets
from tfengine.data.readers.parallel import read_parallel
from tfengine.data.readers.rows import Row
from tfengine.data.readers.tagged import as_sentences
from tfengine.data.readers.values import with_plain_numbers


def read_rows(
    split: SplitOptions, fields: Sequence[str], key: str, is_last: bool = True
) -> Iterator[Row]:
    """Yields the texts of `fields` in each row. `key` is the split's place in the config."""
    for field in fields:
        if field not in split.fields:
            kind = "column" if split.file else "file"
            raise UsageError(f"{key}.{field} is missing; set it to that field's {kind}")
    form = split.table_format if split.file else None
    if form is None:
        paths = [Path(split.origin(field)) for field in fields]
        rows, separator = read_parallel(paths, split, key, is_last), None
    else:
        path, option = Path(str(split.file)), f"{key}.encoding"
        lines = read_lines(path, split.encoding, option, longest=longest_line(form))
        columns = {field: split.fields[field] for field in fields}
        table = reader_for(form).read_examples(lines, split, columns, key)
        rows, separator = table.rows, table.separator
    if not (split.as_written or form in CONLL_COLUMNS):
        origins = {field: split.origin(field) for field in fields}
        rows = tidied(rows, origins, key, form in FORMATS_WITH_NUMBERS, separator == ";")
    if LABELS in fields and has_label_sets(split.fields):
        rows = with_label_sets(rows, fields.index(LABELS), split.origin(LABELS), split, key)
    yield from rows


def tidied(
    rows: Iterator[Row],
    origins: Mapping[str, str],
    key: str,
    has_numbers: bool,
    has_semicolons: bool = False,
) -> Iterator[Row]:
    """Joins lists of words and tags, and respells numbers. `origins` has each field's file."""
    fields = list(origins)
    if "text" in fields and "tags" in fields:
        rows = as_sentences(rows, fields.index("text"), fields.index("tags"), origins["text"], key)
    for field in ("value", "weight"):
        if field in fields:
            position, file = fields.index(field), origins[field]
            rows = with_plain_numbers(rows, position, file, key, has_semicolons, has_numbers)
    return rows
