"""The reader of Arrow's file format, which is also Feather's, and of its stream format."""

import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import flatbuffers

from tfengine.data.readers.binary import library, opening_bytes, reporting_damage
from tfengine.data.readers.limits import check_file, check_part
from tfengine.data.readers.options import Column, SplitOptions
from tfengine.data.readers.rows import Row, Table, TableRow

_FILE, _STREAM = b"ARROW1", b"\xff\xff\xff\xff"
# Where Arrow's Message.fbs and File.fbs keep these fields in their tables.
_HEADER, _DICTIONARY_DATA = 8, 6
_ROWS, _NODES, _BUFFERS, _COMPRESSION = 4, 6, 8, 10
_DICTIONARY_BLOCKS, _BATCH_BLOCKS = 8, 10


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
    is_file = opening_bytes(split, key, _FILE + b"|" + _STREAM, "an Arrow file").startswith(_FILE)
    pa, name = library("pyarrow", "arrow", split), str(split.file)
    from tfengine.data.readers.record_batches import table_of

    with reporting_damage(name), pa.memory_map(name) as source:
        content = source.read_buffer()
        if is_file:
            reader = pa.ipc.open_file(content)
            messages = (pa.ipc.read_message(content[at:]) for at in _blocks(content))
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            reader = batches = pa.ipc.open_stream(content)
            messages = pa.ipc.MessageReader.open_stream(content)
    _check_sizes(name, messages, len(content))
    return table_of(reader.schema, lambda _: batches, split, columns, key, training)


def _check_sizes(name: str, messages: Iterator[Any], size: int) -> None:
    """Reads the sizes that the batches declare, since pyarrow unpacks a batch of any size."""
    first, total = 1, 0
    part, fix = "the batch that starts at this record", "save the file in smaller batches"
    while True:
        with reporting_damage(place := f"{name}:{first}", part):
            if (message := next(messages, None)) is None:
                return
            if message.type == "schema":
                continue
            batch = _child(_root(message.metadata), _HEADER)
            if message.type == "dictionary":
                batch = _child(batch, _DICTIONARY_DATA)
            else:
                first += batch.GetSlot(_ROWS, 0, flatbuffers.number_types.Int64Flags)
            # Nulls have a length, but no bytes. Buffers that are not compressed take no memory.
            unpacked = sum(max(length, 0) for length, _ in _structs(batch, _NODES, "<qq"))
            if batch.Offset(_COMPRESSION):
                starts = (start for start, length in _structs(batch, _BUFFERS, "<qq") if length)
                unpacked += sum(max(*struct.unpack_from("<q", message.body, s), 0) for s in starts)
        check_part(place, part, unpacked, size, fix)
        check_file(place, total := total + unpacked, size)


def _blocks(content: Any) -> list[int]:
    """Lists where a file's dictionaries and batches start, as its footer does."""
    end = len(content) - len(_FILE) - 4
    (length,) = struct.unpack_from("<i", content, end)
    footer = _root(content[end - length : end])
    fields = (_DICTIONARY_BLOCKS, _BATCH_BLOCKS)
    return [start for field in fields for start, *_ in _structs(footer, field, "<qi4xq")]


def _root(buffer: Any) -> flatbuffers.Table:
    content = buffer.to_pybytes()
    return flatbuffers.Table(content, *struct.unpack_from("<I", content))


def _child(table: flatbuffers.Table, field: int) -> flatbuffers.Table:
    return flatbuffers.Table(table.Bytes, table.Indirect(table.Pos + table.Offset(field)))


def _structs(table: flatbuffers.Table, field: int, layout: str) -> Iterable[tuple[int, ...]]:
    if not (offset := table.Offset(field)):
        return ()
    start, size = table.Vector(offset), table.VectorLen(offset) * struct.calcsize(layout)
    return struct.iter_unpack(layout, table.Bytes[start : start + size])
