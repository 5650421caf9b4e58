"""Parquet and Arrow: types, class names, and files that unpack to far more than their size."""

import datetime
import decimal
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.tables import LABELLED, inputs, read, write_arrow, write_parquet, write_stream
from tfengine.core.errors import UsageError
from tfengine.data.readers import limits
from tfengine.data.readers.parquet_footer import row_groups

CLASSES = {"_type": "ClassLabel", "names": ["sad", "glad"]}
WRITERS = {"a.parquet": write_parquet, "a.arrow": write_arrow, "a.arrows": write_stream}


@pytest.fixture(params=WRITERS)
def saved(request, tmp_path):
    def save(features=None, **columns):
        metadata = features and {"huggingface": json.dumps({"info": {"features": features}})}
        table = pa.table(columns, metadata=metadata)
        return WRITERS[request.param](tmp_path / request.param, table)

    return save


@pytest.mark.parametrize(
    ("column", "texts"),
    [
        (pa.array([1.0, None, float("nan"), 2.5]), ["1", "", "", "2.5"]),
        (pa.array([0.1, None, 3], pa.float32()), ["0.1", "", "3"]),
        (pa.array([2**63 + 1], pa.uint64()), [str(2**63 + 1)]),
        (pa.array([True, None]), ["true", ""]),
        (pa.array([None, None]), ["", ""]),
        (pa.array([decimal.Decimal("1.50")]), ["1.50"]),
        (pa.array([datetime.date(2024, 1, 2)]), ["2024-01-02"]),
        (pa.array([0, 10**9 + 1], pa.timestamp("ns")), ["1970-01-01", "1970-01-01 00:00:01"]),
        (pa.array(["b", None, "a", "b"]).dictionary_encode(), ["b", "", "a", "b"]),
        (pa.array([5, 3, 5]).dictionary_encode(), ["5", "3", "5"]),
        (pa.array(["é", None], pa.large_string()), ["é", ""]),
        (
            pa.array(["a text of more than twelve", None], pa.string_view()),
            ["a text of more than twelve", ""],
        ),
        (pa.array(["é".encode()]), ["é"]),
        (pa.array([["a", "b"], None, [], ["c"]]), ["a b", "", "", "c"]),
        (pa.array([[1.0, 2.0]], pa.list_(pa.float32(), 2)), ["1 2"]),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_each_type_is_read_as_its_text(saved, column, texts):
    path = saved(text=column)
    assert read(path, text="text") == [(text,) for text in texts]
    json.dumps([row.cells for row in inputs(path)])  # as a prediction is written


def test_nested_columns_are_reached_by_dotted_names(saved):
    pairs = [{"en": "dog", "de": "Hund"}]
    as_map = pa.array(pairs, pa.map_(pa.string(), pa.string()))
    path = saved(pair=pairs, more=as_map, steps=[[[0.5, 1], [2, 3]]], **{"a.b": ["flat"]})
    assert read(path, source="pair.en", target="more.de", text="a.b") == [("dog", "Hund", "flat")]
    assert json.loads(read(path, features="steps")[0][0]) == [[0.5, 1], [2, 3]]
    with pytest.raises(UsageError, match=r":1: 'pair' holds an object.*'pair\.en'"):
        read(path, source="pair")


def test_class_labels_have_their_names_and_minus_one_is_no_label(saved):
    tags = {"_type": "List", "feature": CLASSES}
    features = {"label": CLASSES, "tags": tags, "more": {"mood": CLASSES}}
    path = saved(
        features,
        text=["a b", "c d"],
        label=[1, -1],
        tags=[[0, 1], [1, -100]],
        more=[{"mood": 0}, {"mood": 1}],
    )
    assert read(path, **LABELLED) == [("a b", "glad"), ("c d", "")]
    assert read(path, tags="tags", label="more.mood") == [
        ("sad glad", "sad"),
        ("glad -100", "glad"),
    ]
    assert read(path, value="label") == [("1",), ("-1",)]
    assert inputs(path)[0].cells["label"] == "glad"


def test_a_class_without_a_name_is_refused(saved):
    with pytest.raises(UsageError, match=r":2: the class 2 has no name"):
        read(saved({"label": CLASSES}, text=["a", "b"], label=[1, 2]), **LABELLED)


def test_positions_leave_out_the_index_and_close_up_in_prediction(saved):
    path = saved(__index_level_0__=[4], mood=["sad"], body=["a"])
    assert read(path, text=1, label="0") == [("a", "sad")]
    with pytest.raises(UsageError, match="no column 2 among 'mood', 'body'"):
        read(path, text=2)
    training = {"file": "a.parquet", "label": 0, "text": 1}
    assert inputs(path, training) == [(1, ("a",), {"mood": "sad", "body": "a"})]
    assert inputs(saved(body=["b"]), training)[0].texts == ("b",)


def test_bytes_that_are_no_text_matter_only_where_they_are_read(saved):
    path = saved(text=["a", "b"], image=[b"c", b"\xff\xd8"])
    assert inputs(path)[1].cells == {"text": "b", "image": "/9g="}
    with pytest.raises(UsageError, match=r":2: 'image' holds bytes that are not UTF-8"):
        read(path, text="image")


def test_a_table_without_rows_is_empty(saved):
    assert read(saved(text=pa.array([], pa.string())), text="text") == []


def test_many_rows_keep_their_order_and_numbers(saved):
    texts = [f"{number} " * 400 for number in range(2000)]
    assert [row[:2] for row in inputs(saved(text=texts))] == [
        (number, (text,)) for number, text in enumerate(texts, start=1)
    ]


@pytest.mark.parametrize("in_one_row", [False, True])
def test_a_dictionary_that_repeats_a_long_text_is_refused_unread(saved, in_one_row):
    column = pa.DictionaryArray.from_arrays(np.zeros(2000, np.int32), ["x" * 1_000_000])
    if in_one_row:
        column = pa.ListArray.from_arrays([0, len(column)], column)
    with pytest.raises(UsageError, match=r":1: .* 2,000,000,0\d\d .*over the limit"):
        read(saved(text=column), text="text")


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("encode", [pa.array, lambda texts: pa.array(texts).dictionary_encode()])
def test_a_compressed_bomb_is_refused_by_its_declared_size(tmp_path, monkeypatch, name, encode):
    monkeypatch.setattr(limits, "FREELY_UNPACKED_PART", 500_000)
    table = pa.table({"text": encode(["x" * 1_000_000])})
    with pytest.raises(UsageError, match=f"{name}:1: the .* that starts at this record unpacks"):
        read(WRITERS[name](tmp_path / name, table, compression="zstd"), text="text")


def test_a_billion_nulls_are_refused_at_once(tmp_path):
    nulls = pa.Array.from_buffers(pa.null(), 10**9, [None])
    with pytest.raises(UsageError, match=r"a\.arrow:1: the batch .* unpacks"):
        read(write_arrow(tmp_path / "a.arrow", pa.table({"text": nulls})), text="text")


def test_damage_is_placed_in_its_row_group(tmp_path):
    records = [{"text": f"text {number}"} for number in range(1, 10)]
    options = {"compression": None, "write_statistics": False, "write_page_checksum": True}
    path = write_parquet(tmp_path / "a.parquet", records, row_group_size=3, **options)
    path.write_bytes(path.read_bytes().replace(b"text 5", b"test 5"))
    with pytest.raises(UsageError, match=r"a\.parquet:4: the part that starts .* is damaged"):
        read(path, text="text")


def test_the_footer_is_read_as_pyarrow_reads_it(tmp_path):
    records = [{f"c{n}": "x" * n * row for n in range(20)} | {"l": [0] * 999} for row in range(40)]
    path = write_parquet(tmp_path / "a.parquet", records, row_group_size=2, write_page_index=True)
    metadata = pq.read_metadata(path)
    groups = row_groups(path.read_bytes()[-8 - metadata.serialized_size : -8])
    for group, known in zip(groups, metadata.to_dict()["row_groups"], strict=True):
        assert group.rows == known["num_rows"]
        for chunk, column in zip(group.chunks, known["columns"], strict=True):
            size = max(column["total_uncompressed_size"], 4 * column["num_values"])
            is_text = column["physical_type"] == "BYTE_ARRAY"
            assert chunk == (column["path_in_schema"].split("."), size, is_text)


def test_a_footer_that_would_abort_pyarrow_is_refused(tmp_path):
    path = write_parquet(tmp_path / "a.parquet", [{"text": ["a"]}], store_schema=False)
    # The column's repetition, just before its name, goes from optional to required.
    path.write_bytes(path.read_bytes().replace(b"\x02\x18\x07element", b"\x00\x18\x07element"))
    with pytest.raises(UsageError, match=r"a\.parquet:1: .* damaged"):
        read(path, text="text")


def test_parquet_with_delta_encoding(tmp_path):
    options = {"use_dictionary": False, "column_encoding": "DELTA_BYTE_ARRAY"}
    path = write_parquet(tmp_path / "a.parquet", [{"text": "ab"}, {"text": "ac"}], **options)
    assert read(path, text="text") == [("ab",), ("ac",)]
