"""Reads one shard of a split as rows of text, whatever its format."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tfengine.core.errors import UsageError
from tfengine.data.readers.formats import reader_for
from tfengine.data.readers.lines import read_lines
from tfengine.data.readers.options import SplitOptions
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
    if split.file is None:
        paths = [Path(split.origin(field)) for field in fields]
        rows, separator = read_parallel(paths, split, key, is_last), None
    else:
        lines = read_lines(Path(str(split.file)), split.encoding, f"{key}.encoding")
        columns = {field: split.fields[field] for field in fields}
        table = reader_for(split.table_format).read_examples(lines, split, columns, key)
        rows, separator = table.rows, table.separator
    if not split.as_written:
        if "text" in fields and "tags" in fields:
            text, tags = fields.index("text"), fields.index("tags")
            rows = as_sentences(rows, text, tags, split.origin("text"), key)
        has_numbers = split.file is not None and split.table_format == "jsonl"
        for field in ("value", "weight"):
            if field in fields:
                position, file = fields.index(field), split.origin(field)
                rows = with_plain_numbers(rows, position, file, key, separator == ";", has_numbers)
    yield from rows
