"""Reads the rows of Arrow's record batches, which both Parquet and Arrow files yield.

pyarrow is optional, so this module is imported only once `binary.library` has found it.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfengine.data.readers.binary import reporting_damage
from tfengine.data.readers.class_names import features_in
from tfengine.data.readers.limits import MAX_RECORD_BYTES, check_file, check_record
from tfengine.data.readers.options import Column, SplitOptions
from tfengine.data.readers.rows import Table, TableRow
from tfengine.data.readers.typed_tables import TypedTable

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")  # of pandas
_BYTES_OF_A_VALUE = 8
_BYTES_AT_ONCE = 1 << 20


def table_of(
    schema: pa.Schema,
    batches_of: Callable[[Sequence[str]], Iterator[pa.RecordBatch]],
    split: SplitOptions,
    columns: Mapping[str, Column],
    key: str | None,
    training: SplitOptions | None,
) -> Table[TableRow]:
    """Reads a file whose batches, with at least the given columns, come from `batches_of`."""
    with reporting_damage(str(split.file), "the schema"):
        names = [name for name in schema.names if not _UNNAMED_INDEX.fullmatch(name)]
        features = features_in(schema.metadata)
        # A prediction is written beside all of its row.
        table = TypedTable(names, features, split, columns, key, training, whole_rows=key is None)
    records = _records(batches_of(table.wanted), table.wanted, Path(str(split.file)))
    return Table(table.rows(records), table.wanted)


def values_of(array: pa.Array | pa.ChunkedArray) -> list[Any]:
    """Converts a column to Python's values."""
    if pa.types.is_dictionary(array.type):
        array = pc.dictionary_decode(array)
    if pa.types.is_float32(array.type):  # So that 0.1 does not become 0.10000000149.
        array = array.cast(pa.string()).cast(pa.float64())
    elif pa.types.is_timestamp(array.type) and array.type.unit == "ns":  # Python has none.
        array = array.cast(pa.timestamp("us", array.type.tz), safe=False)
    return array.to_pylist(maps_as_pydicts="lossy")


def _records(
    batches: Iterator[pa.RecordBatch], names: Sequence[str], path: Path
) -> Iterable[Sequence[Any]]:
    first, unpacked, stored = 1, 0, path.stat().st_size
    while True:
        with reporting_damage(f"{path}:{first}", "the part that starts at this record"):
            if (batch := next(batches, None)) is None:
                return
            arrays = [batch.column(batch.schema.names.index(name)) for name in names]
            for array in arrays:
                array.validate(full=True)
            sizes = np.sum([_sizes(array) for array in arrays], axis=0)
        for row in np.flatnonzero(sizes > MAX_RECORD_BYTES):
            check_record(f"{path}:{first + row}", int(sizes[row]))
        check_file(f"{path}:{first}", unpacked := unpacked + int(sizes.sum()), stored)
        # A dictionary's values are copied into each row, so only a few rows are converted at once.
        _, starts = np.unique(np.cumsum(sizes) // _BYTES_AT_ONCE, return_index=True)
        for start, end in zip(starts, [*starts[1:], len(sizes)], strict=False):
            with reporting_damage(f"{path}:{first + start}", "the part that starts at this record"):
                values = [values_of(array[start:end]) for array in arrays]
            yield from zip(*values, strict=True)
        first += len(sizes)


def _sizes(array: pa.Array) -> np.ndarray:
    """Measures each row's bytes as they would be with its dictionaries written out."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return _sizes(array.storage)
    if pa.types.is_dictionary(kind):
        sizes = np.append(_sizes(array.dictionary), _BYTES_OF_A_VALUE)  # The last is for a null.
        return sizes[_numbers(array.indices, null=-1)]
    if pa.types.is_map(kind):
        return _sizes(array.cast(pa.list_(kind.field(0))))
    if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        lengths = _numbers(pc.list_value_length(array), null=0)
        sums, ends = np.append(0, np.cumsum(_sizes(array.flatten()))), np.cumsum(lengths)
        return _BYTES_OF_A_VALUE + sums[ends] - sums[ends - lengths]
    sizes = np.full(len(array), _BYTES_OF_A_VALUE, np.int64)
    if pa.types.is_struct(kind):
        return sum(map(_sizes, array.flatten()), sizes)
    if kind in (pa.string_view(), pa.binary_view()):
        # A view has 16 bytes, of which the first four are its length.
        lengths = np.frombuffer(array.buffers()[1] or b"", np.int32)[4 * array.offset :: 4]
        return np.maximum(sizes, lengths[: len(array)] * _numbers(array.is_valid(), null=0))
    if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return np.maximum(sizes, _numbers(pc.binary_length(array), null=0))
    return sizes


def _numbers(array: pa.Array, null: int) -> np.ndarray:
    return array.cast(pa.int64()).fill_null(null).to_numpy()
