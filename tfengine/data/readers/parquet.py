"""The reader of Parquet files. It holds one row group of the wanted columns at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tfengine.data.readers.binary import library, opening_bytes, reporting_damage
from tfengine.data.readers.limits import check_file, check_part
from tfengine.data.readers.options import Column, SplitOptions
from tfengine.data.readers.rows import Row, Table, TableRow

_BYTES_OF_AN_INDEX = 4


def read_examples(
    lines: Iterator[str], split: SplitOptions, columns: Mapping[str, Column], key: str
) -> Table[Row]:
    return Table(Row(row.line, row.texts) for row in _read(split, columns, key).rows)


def read_inputs(
    lines: Iterator[str],
    split: SplitOptions,
    columns: Mapping[str, Column],
    training: SplitOptions | None,
    later: Iterable[str],
) -> Table[TableRow]:
    return _read(split, columns, None, training)


def _read(
    split: SplitOptions,
    columns: Mapping[str, Column],
    key: str | None,
    training: SplitOptions | None = None,
) -> Table[TableRow]:
    opening_bytes(split, key, b"PAR1", "a Parquet file")
    parquet, name = library("pyarrow.parquet", "arrow", split), str(split.file)
    from tfengine.data.readers.record_batches import pa, table_of

    # pyarrow would take a name such as `s3:a.parquet` for an address, so it gets an open file.
    with reporting_damage(name), pa.OSFile(name) as source:
        file = parquet.ParquetFile(source)
        schema, metadata = file.schema_arrow, file.metadata

    def batches_of(names: Sequence[str]) -> Iterator[Any]:
        groups = [_chunks(metadata.row_group(n), names) for n in range(metadata.num_row_groups)]
        with pa.OSFile(name) as source:
            _check_sizes(name, metadata, groups, source.size())
            for number, chunks in enumerate(groups):
                reader = parquet.ParquetFile(
                    source,
                    metadata=metadata,
                    read_dictionary=[c.path_in_schema for c in chunks if _has_shared_texts(c)],
                    page_checksum_verification=True,
                )
                group = reader.read_row_group(number, names, use_threads=False)
                if len(group) != (count := metadata.row_group(number).num_rows):
                    raise ValueError(f"the row group has {len(group):,} of its {count:,} rows")
                yield from group.to_batches()

    return table_of(schema, batches_of, split, columns, key, training)


def _chunks(group: Any, names: Sequence[str]) -> list[Any]:
    """Describes what a row group stores for these columns, with all that is nested in them."""
    chunks = map(group.column, range(group.num_columns))
    prefixes = tuple(f"{name}." for name in names)
    return [chunk for chunk in chunks if f"{chunk.path_in_schema}.".startswith(prefixes)]


def _has_shared_texts(chunk: Any) -> bool:
    """Such a chunk stays a dictionary, since one long text may stand in a million rows."""
    encodings = " ".join(chunk.encodings)
    is_dictionary = "DICTIONARY" in encodings and "DELTA" not in encodings
    return is_dictionary and chunk.physical_type == "BYTE_ARRAY"


def _check_sizes(name: str, metadata: Any, groups: Sequence[Sequence[Any]], size: int) -> None:
    first, total = 1, 0
    for number, chunks in enumerate(groups):
        unpacked = sum(
            max(chunk.total_uncompressed_size, _BYTES_OF_AN_INDEX * chunk.num_values)
            for chunk in chunks
        )
        place, fix = f"{name}:{first}", "save the file with a smaller row_group_size"
        check_part(place, "the row group that starts at this record", unpacked, size, fix)
        check_file(place, total := total + unpacked, size)
        first += metadata.row_group(number).num_rows
