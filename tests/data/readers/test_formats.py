import math
import sys
import types
from pathlib import Path

import pytest

from tfengine.data.readers import formats
from tfengine.data.readers.inputs import read_inputs
from tfengine.data.readers.options import SplitOptions
from tfengine.data.readers.rows import Row, Table, TableRow
from tfengine.data.readers.split import read_rows
from tfengine.data.readers.typed import row_of


def test_a_binary_format_takes_one_module_and_one_line(tmp_path, monkeypatch):
    def texts(split):
        return (Path(split.file).read_bytes().hex(),)

    module = types.SimpleNamespace(
        read_examples=lambda lines, split, *_: Table(iter([Row(1, texts(split))])),
        read_inputs=lambda lines, split, *_: Table(iter([TableRow(1, texts(split), {})])),
    )
    monkeypatch.setitem(sys.modules, "tfengine.data.readers.raw", module)
    monkeypatch.setitem(formats.FORMATS, "raw", ("raw", [".raw"]))
    (path := tmp_path / "a.raw").write_bytes(b"\0\xff")
    split = SplitOptions(file=path, text=0)
    assert list(read_rows(split, ["text"], "data.train")) == [(1, ("00ff",))]
    assert [row.texts for row in read_inputs(path, split, ["text"]).rows] == [("00ff",)]


@pytest.mark.parametrize(
    ("field", "value", "text"),
    [
        ("text", ["in", 1984], "in 1984"),
        ("tags", [0, 3], "0 3"),
        ("label", [7], "7"),
        ("label", math.nan, ""),
        ("value", 0.25, "0.25"),
        ("value", None, ""),
        ("features", [[0.5, 2]], "[[0.5, 2]]"),
    ],
)
def test_a_typed_format_hands_over_its_values_as_they_are(field, value, text):
    split = SplitOptions(file="a.jsonl", **{field: "cell"})
    row = row_of(3, {"cell": value}, split, split.fields, "data.train")
    assert (row.line, row.texts) == (3, (text,))
