import csv
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfengine.core.errors import UsageError
from tfengine.data.readers.inputs import read_inputs
from tfengine.data.readers.options import SplitOptions
from tfengine.data.readers.split import read_rows

FRAGMENTS = [*',;\t|"\n\n\r {}[]:1', "text", "label", "sep=", "é", "\\ud800", '"text":', "null"]
CONTENT = st.binary() | st.lists(st.sampled_from(FRAGMENTS), max_size=40).map(
    lambda fragments: "".join(fragments).encode()
)
COLUMNS = st.sampled_from([0, 1, 2, "text", "label", "1"])
LETTERS = st.characters(codec="utf-8", exclude_characters="\0\r\ufeff")
CELL = st.text(LETTERS | st.sampled_from(',;"\n\t '))
HEADER = ("text", "label")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


def texts_of(split):
    return [row.texts for row in read_rows(split, HEADER, "data.train")]


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.jsonl"])
@settings(max_examples=200)
@given(content=CONTENT, text=COLUMNS, label=COLUMNS, header=st.booleans(), predict=st.booleans())
def test_any_table_gives_rows_or_a_usage_error(folder, name, content, text, label, header, predict):
    path = folder / name
    path.write_bytes(content)
    has_header = (header and name != "a.jsonl") or None
    split = SplitOptions(file=path, text=text, label=label, header=has_header)
    try:
        rows = list(read_inputs(path, split, ["text"]).rows) if predict else []
        rows = rows or list(read_rows(split, HEADER, "data.train"))
    except UsageError as error:
        assert str(error).startswith(f"{path}:")
        str(error).encode()
    else:
        json.dumps(rows, ensure_ascii=False).encode()


@given(source=CONTENT, target=CONTENT)
def test_any_parallel_files_give_rows_or_a_usage_error(folder, source, target):
    (folder / "a.en").write_bytes(source)
    (folder / "a.de").write_bytes(target)
    try:
        rows = texts_of(SplitOptions(text=folder / "a.en", label=folder / "a.de"))
    except UsageError as error:
        assert str(folder) in str(error)
    else:
        assert all(len(texts) == 2 for texts in rows)


@settings(max_examples=150)
@given(
    rows=st.lists(st.tuples(CELL, CELL), max_size=6),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_csv_writes_is_read_back(folder, rows, delimiter, quoting, encoding):
    with (folder / "a.csv").open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([HEADER, *rows])
    split = SplitOptions(file=folder / "a.csv", text="text", label="label")
    assert texts_of(split) == [row for row in rows if "".join(row).strip() and row != HEADER]


@given(rows=st.lists(st.tuples(st.text(), st.text()), max_size=6), ascii_only=st.booleans())
def test_what_json_writes_is_read_back(folder, rows, ascii_only):
    lines = [json.dumps({"text": a, "label": b}, ensure_ascii=ascii_only) for a, b in rows]
    (folder / "a.jsonl").write_bytes("\n".join(lines).encode())
    assert texts_of(SplitOptions(file=folder / "a.jsonl", text="text", label="label")) == rows
