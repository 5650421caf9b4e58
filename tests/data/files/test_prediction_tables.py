from pathlib import Path

import pytest

from tfengine.core.errors import UsageError
from tfengine.data.files.splits import SplitOptions, is_table, read_table_for_prediction

PARALLEL = SplitOptions(text="a.txt", label="a.labels")
NAMED = SplitOptions(file="a.csv", text="sentence", label="stars", separator=";")
LABEL_FIRST = SplitOptions(file="a.tsv", label=0, text=1)
ID_FIRST = SplitOptions(file="a.tsv", label=1, text=2)


@pytest.fixture
def read(tmp_path):
    def read(name, content, training, fields=("text",)):
        (tmp_path / name).write_text(content)
        table = read_table_for_prediction(tmp_path / name, training, fields)
        return table.columns, list(table.rows)

    return read


def test_which_names_are_tables():
    for training in (PARALLEL, NAMED, LABEL_FIRST):
        assert is_table(Path("a.csv"), training) and is_table(Path("a.JSONL.gz"), training)
        assert not is_table(Path("a.txt"), training)
        assert is_table(Path("a.tsv"), training) == (training is NAMED)


@pytest.mark.parametrize(
    ("name", "content", "training"),
    [
        ("in.csv", "id,Text\n7,hello\n", PARALLEL),
        ("in.csv", "id;sentence\n7;hello\n", NAMED),
        ("in.csv", "id,sentence\n7,hello\n", NAMED),
        ("in.tsv", "text\nhello\n", NAMED),
        ("in.jsonl", '{"sentence": "hello", "text": "other"}', NAMED),
        ("in.jsonl", '{"text": "hello"}', LABEL_FIRST),
        ("in.csv", "good,hello\n", LABEL_FIRST),
        ("in.csv", "hello\n", LABEL_FIRST),
        ("in.csv", "sentence\nhello\n", LABEL_FIRST),
        ("in.csv", "text,id\nhello,7\n", LABEL_FIRST),
        ("in.csv", "7,good,hello\n", ID_FIRST),
        ("in.csv", "7,hello\n", ID_FIRST),
    ],
)
def test_the_input_is_found_with_or_without_targets(read, name, content, training):
    assert [row.texts for row in read(name, content, training)[1]] == [("hello",)]


def test_inputs_keep_their_order_when_only_they_are_left(read):
    training = SplitOptions(file="a.tsv", label=0, text=4, text_pair=2)
    assert read("in.csv", "b,a\n", training, ["text", "text_pair"])[1][0].texts == ("a", "b")


def test_positions_that_cannot_be_told_are_refused(read):
    with pytest.raises(UsageError, match="add a header that names them text"):
        read("in.csv", "a,b\n", SplitOptions(file="a.tsv", label=0, text=4))


def test_a_header_taken_on_trust_gets_a_warning(read, notices):
    read("in.csv", "hello\nworld\n", SplitOptions(file="a.tsv", text=0, label=1, header=True))
    assert "below the header 'hello'" in notices.text


def test_rows_keep_their_own_cells(read):
    columns, rows = read("in.csv", ",id,id,text,note\n0,7,8,\n", PARALLEL)
    assert columns == ["0", "id", "id_2", "text", "note"]
    assert rows == [(2, ("",), {"0": "0", "id": "7", "id_2": "8", "text": "", "note": ""})]
    assert read("in.csv", "a,b\n", LABEL_FIRST) == (None, [(1, ("b",), {0: "a", 1: "b"})])
    assert read("in.jsonl", '{"id": 7, "text": "a"}', PARALLEL)[1][0].cells["id"] == 7


def test_a_missing_column_does_not_blame_the_config(read):
    with pytest.raises(UsageError, match="no column 'text'") as caught:
        read("in.csv", "id,body\n7,hello\n", PARALLEL)
    assert ", or set" not in str(caught.value)
