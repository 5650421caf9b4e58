"""The reader of Parquet files. It holds one row group of the wanted columns at a time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tfengine.data.readers.binary import library, opening_bytes, reporting_damage
from tfengine.data.readers.limits import check_file, check_part
from tfengine.data.readers.options import Column, SplitOptions
from tfengine.data.readers.parquet_footer import RowGroup, row_groups
from tfengine.data.readers.rows import Row, Table, TableRow

_BYTES_AFTER_THE_FOOTER = 8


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
        schema, metadata, size = file.schema_arrow, file.metadata, source.size()
        length = metadata.serialized_size
        groups = row_groups(source.read_at(length, size - length - _BYTES_AFTER_THE_FOOTER))

    def batches_of(names: Sequence[str]) -> Iterator[Any]:
        wanted = [
            RowGroup(rows, [chunk for chunk in chunks if chunk.path[0] in names])
            for rows, chunks in groups
        ]
        _check_sizes(name, wanted, size)
        with pa.OSFile(name) as source:
            for number, (rows, chunks) in enumerate(wanted):
                # These stay dictionaries, since one long text may stand in a million rows.
                shared = [".".join(chunk.path) for chunk in chunks if chunk.is_dictionary_of_texts]
                reader = parquet.ParquetFile(
                    source,
                    metadata=metadata,
                    read_dictionary=shared,
                    page_checksum_verification=True,
                )
                group = reader.read_row_group(number, names, use_threads=False)
                if len(group) != rows:
                    raise ValueError(f"the row group has {len(group):,} of its {rows:,} rows")
                yield from group.to_batches()

    return table_of(schema, batches_of, split, columns, key, training)


def _check_sizes(name: str, groups: Sequence[RowGroup], size: int) -> None:
    first, total = 1, 0
    for rows, chunks in groups:
        unpacked = sum(chunk.unpacked_bytes for chunk in chunks)
        place, fix = f"{name}:{first}", "save the file with a smaller row_group_size"
        check_part(place, "the row group that starts at this record", unpacked, size, fix)
        check_file(place, total := total + unpacked, size)
        first += rows
