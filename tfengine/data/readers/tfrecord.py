"""The reader of TFRecord files of `tf.train.Example` or `SequenceExample`, compressed or not."""

import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import tensorflow as tf

from tfengine.core.errors import UsageError
from tfengine.data.readers.binary import opening_bytes, reporting_damage
from tfengine.data.readers.limits import check_file, check_record
from tfengine.data.readers.options import Column, SplitOptions
from tfengine.data.readers.rows import Row, Table, TableRow
from tfengine.data.readers.typed import plain, row_of

# TensorFlow must be told a file's compression, which its name seldom shows. A plain file starts
# with a record's length in eight bytes.
_SIGNATURES = {
    "GZIP": rb"\x1f\x8b\x08.{5}[\x00\x02\x04]",
    "": rb".{4}\x00{4}|\Z",
    "ZLIB": rb"\x78[\x01\x5e\x9c\xda]",
}
_LENGTH_BYTES, _CHECKSUM_BYTES = 8, 4
_CHUNK_BYTES = 1 << 16


def read_examples(
    lines: Iterator[str], split: SplitOptions, columns: Mapping[str, Column], key: str
) -> Table[Row]:
    return Table(Row(row.line, row.texts) for row in _rows(split, columns, key))


def read_inputs(
    lines: Iterator[str],
    split: SplitOptions,
    columns: Mapping[str, Column],
    training: SplitOptions | None,
    later: Iterable[str],
) -> Table[TableRow]:
    return Table(_rows(split, columns, key=None))


def _rows(
    split: SplitOptions, columns: Mapping[str, Column], key: str | None
) -> Iterator[TableRow]:
    opening = opening_bytes(split, key, b"|".join(_SIGNATURES.values()), "a TFRecord file")
    compression = next(k for k, start in _SIGNATURES.items() if re.match(start, opening, re.DOTALL))
    path = Path(str(split.file))
    count = _count_records(path, compression)
    records = tf.data.TFRecordDataset(str(path.absolute()), compression).as_numpy_iterator()
    for number in range(1, count + 1):
        with reporting_damage(f"{path}:{number}", "this record"):
            try:
                record = next(records)
            except tf.errors.DataLossError:
                raise ValueError("it fails its checksum") from None
        yield row_of(number, _cells_of(record, f"{path}:{number}"), split, columns, key)


def _cells_of(record: bytes, place: str) -> dict[str, Any]:
    with reporting_damage(place, "this record is no tf.train.Example, or it"):
        # An Example has the same bytes as a SequenceExample that has only a context.
        example = tf.train.SequenceExample.FromString(record)
    cells = {name: _value_of(feature) for name, feature in example.context.feature.items()}
    for name, steps in example.feature_lists.feature_list.items():
        cells[name] = [_value_of(feature) for feature in steps.feature]
    return dict(sorted(cells.items()))


def _value_of(feature: Any) -> Any:
    """Every feature is a list, so one of a single item stands for that item."""
    kind = feature.WhichOneof("kind")
    values = list(getattr(feature, kind).value) if kind else []
    if len(values) == 1:
        return plain(np.float32(values[0]) if kind == "float_list" else values[0])
    return plain(values or None)


def _count_records(path: Path, compression: str) -> int:
    """Checks each record's length first, since TensorFlow allocates whatever a record claims."""
    count, unpacked, stored = 0, 0, path.stat().st_size
    with path.open("rb") as file:
        stream: Any = gzip.open(file) if compression == "GZIP" else file  # noqa: SIM115
        if compression == "ZLIB":
            stream = io.BufferedReader(_ZlibReader(file))
        while True:
            with reporting_damage(place := f"{path}:{count + 1}", "this record"):
                if not (header := stream.read(_LENGTH_BYTES)):
                    return count
                length = int.from_bytes(header, "little")
                if not count and length >> 32:
                    raise UsageError(f"{path} is compressed, but holds no TFRecord data; check it")
                check_record(place, length)
                rest = length + 2 * _CHECKSUM_BYTES
                if len(stream.read(rest)) < rest:
                    raise EOFError("the file ends inside it")
            check_file(place, unpacked := unpacked + _LENGTH_BYTES + rest, stored)
            count += 1


class _ZlibReader(io.RawIOBase):
    """Unpacks zlib data a piece at a time, for which Python has no file class."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._unpacker = zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        piece = b""
        while not piece and not self._unpacker.eof:
            packed = self._unpacker.unconsumed_tail or self._file.read(_CHUNK_BYTES)
            piece = self._unpacker.decompress(packed, len(buffer))
            if not (piece or packed):
                raise EOFError("the file ends inside it")
        buffer[: len(piece)] = piece
        return len(piece)
