"""Writes the same records in each table format, with the format's own library."""

import csv
import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf

from tfengine.data.readers.inputs import read_inputs
from tfengine.data.readers.options import SplitOptions
from tfengine.data.readers.split import read_rows

LABELLED = {"text": "text", "label": "label"}


def read(path, **options):
    split = SplitOptions(file=path, **options)
    return [row.texts for row in read_rows(split, list(split.fields), "data.train")]


def inputs(path, training=None, **options):
    """The rows that a model of one text would be asked about."""
    split = training and SplitOptions(**training)
    return list(read_inputs(path, split, ["text"], **options).rows)


def write_csv(path, records):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, records[0])
        writer.writeheader()
        writer.writerows(records)
    return path


def write_json(path, document, **options):
    path.write_text(json.dumps(document, **options), encoding="utf-8")
    return path


def arrow_table(records):
    return records if isinstance(records, pa.Table) else pa.Table.from_pylist(records)


def write_parquet(path, records, **options):
    pq.write_table(arrow_table(records), path, **options)
    return path


def write_arrow(path, records, new=pa.ipc.new_file, compression=None, rows=None):
    table = arrow_table(records)
    with new(path, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table, rows)
    return path


def write_stream(path, records, **options):
    return write_arrow(path, records, pa.ipc.new_stream, **options)


def feature(value):
    values = value if isinstance(value, list) else [] if value is None else [value]
    values = [each.encode() if isinstance(each, str) else each for each in values]
    kinds = {bytes: "bytes_list", int: "int64_list", float: "float_list"}
    return {kinds[type(values[0])]: {"value": values}} if values else {}


def write_tfrecord(path, records, compression=""):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            if isinstance(record, dict):
                features = {name: feature(value) for name, value in record.items()}
                record = tf.train.Example(features={"feature": features}).SerializeToString()
            writer.write(record)
    return path


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    return book


def write_xlsx(path, records):
    workbook(Data=[list(records[0]), *(list(each.values()) for each in records)]).save(path)
    return path


WRITERS = {
    "a.json": write_json,
    "indented.json": lambda path, records: write_json(path, {"data": records}, indent=2),
    "a.parquet": write_parquet,
    "groups.parquet.gzip": lambda *given: write_parquet(
        *given, row_group_size=2, compression="gzip"
    ),
    "a.arrow": write_arrow,
    "lz4.feather": lambda *given: write_arrow(*given, compression="lz4", rows=2),
    "stream.arrow": write_stream,
    "zstd.arrows": lambda *given: write_stream(*given, compression="zstd", rows=2),
    "a.tfrecord": write_tfrecord,
    "a.tfrecord.gz": lambda *given: write_tfrecord(*given, "GZIP"),
    "gzip.tfrecord-00000-of-00001": lambda *given: write_tfrecord(*given, "GZIP"),
    "zlib.tfrecords": lambda *given: write_tfrecord(*given, "ZLIB"),
    "a.xlsx": write_xlsx,
}
