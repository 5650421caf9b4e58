"""Reads what a Parquet file's footer says about its row groups.

pyarrow can tell the same, but if a column's entry is damaged, asking it aborts the process.
"""

import io
from typing import Any, NamedTuple

# The types of Thrift's compact protocol. In a struct, a field's type also gives a truth value.
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
# The numbers of fields and constants in parquet.thrift.
_ROW_GROUPS, _COLUMNS, _ROWS, _COLUMN_METADATA = 4, 1, 3, 3
_TYPE, _ENCODINGS, _PATH, _VALUES, _UNPACKED_BYTES = 1, 2, 3, 5, 6
_BYTE_ARRAY, _DICTIONARY_ENCODINGS, _DELTA_ENCODINGS = 6, {2, 8}, {6, 7}

_BYTES_OF_AN_INDEX = 4


class Chunk(NamedTuple):
    """One column's part of a row group."""

    path: list[str]  # the column's name, and then those nested in it
    unpacked_bytes: int
    is_dictionary_of_texts: bool


class RowGroup(NamedTuple):
    rows: int
    chunks: list[Chunk]


def row_groups(footer: bytes) -> list[RowGroup]:
    groups = _value(io.BytesIO(footer), _STRUCT)[_ROW_GROUPS]
    return [
        RowGroup(group[_ROWS], [_chunk(column[_COLUMN_METADATA]) for column in group[_COLUMNS]])
        for group in groups
    ]


def _chunk(about: dict[int, Any]) -> Chunk:
    encodings = set(about[_ENCODINGS])
    is_dictionary = bool(encodings & _DICTIONARY_ENCODINGS) and not encodings & _DELTA_ENCODINGS
    return Chunk(
        [name.decode() for name in about[_PATH]],
        max(about[_UNPACKED_BYTES], _BYTES_OF_AN_INDEX * about[_VALUES]),
        is_dictionary and about[_TYPE] == _BYTE_ARRAY,
    )


def _value(stream: io.BytesIO, kind: int) -> Any:
    if kind in (_I16, _I32, _I64):
        zigzag = _varint(stream)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if kind in (_TRUE, _FALSE, _BYTE):
        return stream.read(1)[0]
    if kind in (_DOUBLE, _BINARY):
        return stream.read(8 if kind == _DOUBLE else _varint(stream))
    if kind in (_LIST, _SET):
        size, item = divmod(stream.read(1)[0], 16)
        return [_value(stream, item) for _ in range(_varint(stream) if size == 15 else size)]
    if kind != _STRUCT:
        raise ValueError(f"the footer has a value of the unknown type {kind}")
    fields, number = {}, 0
    while header := stream.read(1)[0]:
        step, kind = divmod(header, 16)
        number = number + step if step else _value(stream, _I16)
        fields[number] = kind == _TRUE if kind in (_TRUE, _FALSE) else _value(stream, kind)
    return fields


def _varint(stream: io.BytesIO) -> int:
    number = shift = 0
    while (byte := stream.read(1)[0]) & 0x80:
        number, shift = number | (byte & 0x7F) << shift, shift + 7
    return number | byte << shift
