"""Lists, numbers and JSON arrays are read as what they stand for."""

import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfengine.core.errors import UsageError
from tfengine.data.readers.inputs import read_inputs
from tfengine.data.readers.options import SplitOptions
from tfengine.data.readers.split import read_rows
from tfengine.data.readers.tagged import items_of

TAGGED, LABELLED = {"text": "text", "tags": "tags"}, {"text": "text", "label": "label"}
RECORDS = [{"text": 'a "b" ], {', "label": 1}, {"text": "é", "label": "x"}]
CONLL = "Ann\tB-PER\nsings\tO\n\t\nBo\tB-PER\n"


def test_json_lists_of_integers_are_tags_and_tokens(read):
    content = '{"text": "a b c", "tags": [1, 2, 0]}\n{"text": ["in", 1984], "tags": [0, 3]}'
    assert read("a.jsonl", content, **TAGGED) == [("a b c", "1 2 0"), ("in 1984", "0 3")]
    assert read("a.jsonl", content, **TAGGED, as_written=True)[0] == ("a b c", "[1, 2, 0]")
    assert read("a.jsonl", content, features="tags")[0] == ("[1, 2, 0]",)


def test_a_json_list_is_a_label_only_if_it_holds_one(read):
    content = "\n".join(json.dumps({"text": "a", "label": x}) for x in ([3], [], ["a", "b"]))
    with pytest.raises(UsageError, match=r"a\.jsonl:3: the label is a list of 2"):
        read("a.jsonl", content, **LABELLED)
    assert read("a.jsonl", content.rpartition("\n")[0], **LABELLED) == [("a", "3"), ("a", "")]
    assert read("a.jsonl", content, **LABELLED, as_written=True)[2] == ("a", "a b")


@pytest.mark.parametrize("kind", [list, np.array, json.dumps])
def test_lists_that_were_saved_in_csv_cells_are_tags_and_tokens(read, kind):
    text = io.StringIO()
    csv.writer(text).writerows([TAGGED, [kind(["it's", '"', "😀"]), kind([1, 12, 0])]])
    assert read("a.csv", text.getvalue(), **TAGGED) == [("it's \" 😀", "1 12 0")]


@given(items=st.lists(st.text(st.characters(codec="utf-8")) | st.integers(), max_size=4))
def test_a_list_comes_back_from_its_text(items):
    assert items_of(repr(items)) == items_of(json.dumps(items)) == list(map(str, items))


@pytest.mark.parametrize("content", [CONLL, "Ann\tB-PER\nsings\tO\n" * 5])
def test_one_word_on_each_line_is_refused_for_tags(read, content):
    with pytest.raises(UsageError, match=r"a\.tsv:1: .*format to conll.*data\.train\.as_written"):
        read("a.tsv", content, text=0, tags=1)
    assert read("a.tsv", content, text=0, tags=1, as_written=True)[1] == ("sings", "O")


def test_short_sentences_and_bracketed_tags_are_read(read):
    rows = [("Hi", "O")] * 12 + [("[ a ]", "[CLS] O [SEP]")]
    assert read("a.tsv", "\n\n".join(map("\t".join, rows)), text=0, tags=1) == rows


@pytest.mark.parametrize(("indent", "lines"), [(None, [2, 2]), (2, [3, 7])])
def test_a_json_array_gives_its_records_with_their_lines(tmp_path, indent, lines):
    path = tmp_path / "a.jsonl"
    path.write_text("\n" + json.dumps(RECORDS, indent=indent) + "\n")
    split = SplitOptions(file=path, **LABELLED)
    expected = [(each["text"], str(each["label"])) for each in RECORDS]
    assert list(read_rows(split, list(LABELLED), "key")) == list(zip(lines, expected, strict=True))
    assert [row.cells for row in read_inputs(path, split, ["text"]).rows] == RECORDS


@pytest.mark.parametrize(
    ("content", "columns", "message"),
    [
        ('[\n{"text": "a"},\n{"text": ', {"text": "text"}, ":3: not valid JSON"),
        ('[{"text": "a"}\n{"text": "b"}]', {"text": "text"}, ":2: .*Expecting ','"),
        ('[{"text": "a"}]\n[{"text": "b"}]', {"text": "text"}, ":2: .*follows the array"),
        ('[{"text": "a"},\n{"txt": "b"}]', {"text": "text"}, ":2: no key 'text'"),
        ('[["a", "x"], ["b", "y"]]', {"text": 0, "label": 1}, ":1: .*every example.*jq"),
        ('{"a": ["x y", "z"], "b": ["u", "v"]}', {"source": "a", "target": "b"}, "every example"),
    ],
)
def test_other_json_documents_are_refused(read, content, columns, message):
    with pytest.raises(UsageError, match=message):
        read("a.jsonl", content, **columns)


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        ("-1,453.77", "-1453.77"),
        ("1.453,77", "1453.77"),
        ("1\xa0453,77", "1453.77"),
        ("1'234'567", "1234567"),
        ("\uff0d\uff14\uff0e\uff15", "-4.5"),
        ("NA", ""),
        ("about 5", "about 5"),
    ],
)
def test_a_value_is_respelt_only_if_it_is_sure(read, cell, text):
    content = f"a.\t{cell}\n"
    assert read("a.tsv", content, text=0, value=1) == [("a.", text)]
    assert read("a.tsv", content, text=0, value=1, as_written=True) == [("a.", cell)]


def values_in(read, cells, separator):
    rows = [("text", "value"), *(("a b.", f'"{cell}"') for cell in cells)]
    content = "\n".join(map(separator.join, rows))
    return [value for _, value in read("a.csv", content, text="text", value="value")]


@pytest.mark.parametrize(
    ("cells", "separator", "values"),
    [
        (["250,000", "1,250,000", "700,000"], ",", ["250000", "1250000", "700000"]),
        (["1,375", "0,125", "2,5"], ";", ["1.375", "0.125", "2.5"]),
        (["250.000", "NA", "1.250.000"], ";", ["250000", "", "1250000"]),
        (["1.234", "2,5"], ",", ["1234", "2.5"]),
        (["1.234", "2.5"], ";", ["1.234", "2.5"]),
        (["1.234", "950"], ",", ["1.234", "950"]),
    ],
)
def test_a_column_settles_its_decimal_mark(read, cells, separator, values):
    assert values_in(read, cells, separator) == values


@pytest.mark.parametrize(
    ("cells", "separator", "cause"),
    [
        (["250.000", "950", "700.000"], ";", "no other number"),
        (["1,234", "950"], ",", "no other number"),
        (["1,234", "2.5", "2,5"], ",", "line 3 has a decimal point and line 4 a comma"),
        (["1.234"] * 10_001 + ["2,5"], ",", "line 10003 a comma"),
    ],
)
def test_a_mark_that_nothing_settles_is_refused(read, cells, separator, cause):
    with pytest.raises(UsageError, match=rf"a\.csv:2: .*thousands or a decimal.*{cause}"):
        values_in(read, cells, separator)


def test_a_json_number_is_never_taken_for_thousands(read):
    content = '{"text": "a", "value": 1.234}\n{"text": "b", "value": "2,5"}\n'
    with pytest.raises(UsageError, match="line 1 has a decimal point and line 2 a comma"):
        read("a.jsonl", content, text="text", value="value")


@pytest.mark.parametrize(
    ("words", "tags", "expected"),
    [
        ("['Ann', 'sings']", "['B', 'O']", ("Ann sings", "B O")),
        ("['Ann', 'sings']", "B O", ("Ann sings", "B O")),
        ("[Ann, sings]", "[B-PER, O]", ("Ann sings", "B-PER O")),
        ("Ann , sings", "[NN, ,, VB]", ("Ann , sings", "NN , VB")),
        ("a b c", "[1. 2. 0.]", ("a b c", "1 2 0")),
        ("Hi", "[O]", ("Hi", "O")),
        ("[ 1 ]", "O O O", ("[ 1 ]", "O O O")),
    ],
)
def test_training_and_prediction_read_the_same_words(tmp_path, read, words, tags, expected):
    assert read("a.csv", f'text,tags\n"{words}","{tags}"\n', **TAGGED) == [expected]
    for as_written, text in [(None, expected[0]), (True, words)]:
        training = SplitOptions(file="a.csv", **TAGGED, as_written=as_written)
        (row,) = read_inputs(tmp_path / "a.csv", training, ["text"]).rows
        assert (row.texts, row.cells["text"]) == ((text,), words)


@pytest.mark.parametrize("tags", ["['O' ... 'O']", "[np.int64(1), np.int64(2)]", "['O', nan]"])
def test_a_list_that_holds_more_than_tags_is_refused(read, tags):
    with pytest.raises(UsageError, match=r"a\.csv:2: the tags .* are a list"):
        read("a.csv", f'text,tags\na b,"{tags}"\n', **TAGGED)
