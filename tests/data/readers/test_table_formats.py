"""What holds for every table format: the same examples as in CSV, and errors that name the file."""

import contextlib
import gzip
import random
import re
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.tables import LABELLED, WRITERS, inputs, read, write_csv
from tfengine.core.errors import UsageError
from tfengine.data.readers.inputs import read_inputs

RECORDS = [
    {"Row": 7, "Text": 'a "café", 😀', "label": "yes", "stars": 3, "score": 0.1},
    {"Row": 8, "Text": "two\nlines\tand a tab", "label": "no", "stars": 0, "score": -1234.5},
    {"Row": 9, "Text": " 007 ", "label": None, "stars": None, "score": 1.234},
    {"Row": 10, "Text": "the end", "label": "yes", "stars": 12, "score": None},
]
BINARY = [name for name in WRITERS if ".json" not in name]
ONE_OF_EACH = ["a.parquet", "a.arrow", "a.tfrecord", "a.xlsx"]


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_the_examples_of_the_csv(tmp_path, name):
    path, csv = WRITERS[name](tmp_path / name, RECORDS), write_csv(tmp_path / "a.csv", RECORDS)
    for columns in (
        LABELLED,
        {"text": "text", "label": "stars"},
        {"text": "Text", "value": "score"},
    ):
        assert read(path, **columns) == read(csv, **columns)
    assert len(read(path, **LABELLED)) == len(RECORDS)


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_is_an_input_for_prediction(tmp_path, name):
    path = WRITERS[name](tmp_path / name, RECORDS)
    for training in (None, {"file": "a.csv", "text": "body", "label": 1}, {"file": "a.conll"}):
        rows = inputs(path, training)
        assert [row.texts for row in rows] == [(each["Text"],) for each in RECORDS]
        assert [str(row.cells["Row"]) for row in rows] == ["7", "8", "9", "10"]


@settings(max_examples=15)
@given(
    texts=st.lists(st.text(st.characters(exclude_categories=["C"])).map("a{}".format), min_size=1),
    label=st.integers(-(2**50), 2**50),
)
def test_any_text_and_number_come_back(tmp_path_factory, texts, label):
    folder, records = tmp_path_factory.mktemp("any"), [{"text": t, "label": label} for t in texts]
    for name in ["a.json", *ONE_OF_EACH]:
        path = WRITERS[name](folder / name, records)
        assert read(path, **LABELLED, as_written=True) == [(text, str(label)) for text in texts]


@pytest.mark.parametrize("name", WRITERS)
def test_a_missing_column_is_named_with_the_nearest(tmp_path, name):
    with pytest.raises(UsageError, match=rf"{name}.*'labl'.*did you mean 'label'"):
        read(WRITERS[name](tmp_path / name, RECORDS), text="text", label="labl")


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_that_is_cut_off_is_refused(tmp_path, name):
    content = (path := WRITERS[name](tmp_path / name, RECORDS)).read_bytes()
    for size in (5, len(content) // 2 + 1, len(content) - 11):
        path.write_bytes(content[:size])
        with pytest.raises(UsageError, match=re.escape(name)):
            read(path, **LABELLED)


@pytest.mark.parametrize("name", BINARY)
def test_a_changed_byte_never_ends_in_a_traceback(tmp_path, name):
    content, draw = WRITERS[name](tmp_path / name, RECORDS).read_bytes(), random.Random(0)
    messages = []
    for trial in range(20):
        damaged = bytearray(content)
        damaged[draw.randrange(len(content))] ^= draw.randrange(1, 256)
        (path := tmp_path / f"{trial}-{name}").write_bytes(damaged)
        try:
            read(path, **LABELLED)
        except UsageError as error:
            messages.append(str(error))
    assert messages and all(name in message for message in messages)


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_a_file_of_another_kind_is_told_so(tmp_path, name):
    other = "a.xlsx" if name == "a.parquet" else "a.parquet"
    for content, message in {
        b"text,label\na,b\n": "starts with b'text,label.*data.train.format",
        gzip.compress(b"text,label\na,b\n"): "gzip data|compressed, but",
        WRITERS[other](tmp_path / other, RECORDS).read_bytes(): f"named {other[1:]}",
    }.items():
        (tmp_path / name).write_bytes(content)
        with pytest.raises(UsageError, match=f"{name} is .*({message})"):
            read(tmp_path / name, **LABELLED)
    with pytest.raises(UsageError, match=f"no such file; did you mean {name}"):
        read(tmp_path / f"a{name}", **LABELLED)


def test_a_folder_of_parts_and_a_pipe_get_their_fix(tmp_path):
    (tmp_path / "a.parquet").mkdir()
    with pytest.raises(UsageError, match=r"a\.parquet/\*\.parquet"):
        inputs(tmp_path / "a.parquet")
    with pytest.raises(UsageError, match="standard input: parquet cannot be read from a pipe"):
        read_inputs(None, None, ["text"], "parquet")


@pytest.mark.parametrize(
    ("name", "module", "extra"),
    [
        ("a.parquet", "pyarrow.parquet", "arrow"),
        ("a.arrow", "pyarrow", "arrow"),
        ("a.xlsx", "openpyxl", "xlsx"),
        ("a.conllu", "conllu.parser", "conllu"),
    ],
)
def test_a_missing_library_is_named_with_its_extra(tmp_path, monkeypatch, name, module, extra):
    (path := tmp_path / name).touch()
    with contextlib.suppress(KeyError):
        WRITERS[name](path, RECORDS)
    monkeypatch.setitem(sys.modules, module, None)
    package = module.partition(".")[0]
    with pytest.raises(UsageError, match=f"{name}: .*pip install {package}.*extra `{extra}`"):
        read(path, text=0)


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "a.xlsx"])
def test_a_record_over_the_limit_is_refused_by_its_number(tmp_path, name):
    records = [*RECORDS[:2], RECORDS[2] | {"Text": "x" * 5_000_001}]
    with pytest.raises(UsageError, match=rf"{name}:3: this record .* limit of 5,000,000"):
        read(WRITERS[name](tmp_path / name, records), **LABELLED)
