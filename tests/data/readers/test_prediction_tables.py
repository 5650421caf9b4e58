import io

import pytest

from tfengine.core.errors import UsageError
from tfengine.data.readers.inputs import read_inputs
from tfengine.data.readers.options import SplitOptions

PARALLEL = SplitOptions(text="a.txt", label="a.labels")
NAMED = SplitOptions(file="a.csv", text="sentence", label="stars", separator=";")
LABEL_FIRST = SplitOptions(file="a.tsv", label=0, text=1)
JSON = SplitOptions(file="a.jsonl", text="sentence", label="stars")
ID_FIRST = SplitOptions(file="a.tsv", label=1, text=2)


@pytest.fixture
def read(tmp_path):
    def read(name, content, training, fields=("text",), form=None):
        (tmp_path / name).write_text(content)
        table = read_inputs(tmp_path / name, training, fields, form)
        return table.columns, list(table.rows)

    return read


@pytest.mark.parametrize(
    ("name", "content", "training", "form"),
    [
        ("in.txt", "good\thello\n", PARALLEL, None),
        ("in.txt", "good\thello\nplain\n\n", LABEL_FIRST, None),
        ("in.txt", "Sentence; or not\nplain\n", NAMED, None),
        ("in.txt", 'text\n{"text": "a"}\n', JSON, None),
        ("in.tsv", "hello\n\nworld\n", LABEL_FIRST, None),
        ("in.csv", "id,text\n7,hello\n", PARALLEL, "text"),
    ],
)
def test_lines_of_text_are_no_table(read, name, content, training, form):
    rows = read(name, content, training, form=form)[1]
    assert [row.texts[0] for row in rows] == content.splitlines()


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
        ("in.tsv", "7\thello\n", SplitOptions(file="a.tsv", id=0, text=1, label=2)),
        ("in.tsv", "good\thello\n", LABEL_FIRST),
        ("in.txt", "good\thello\n", LABEL_FIRST),
        ("in.tsv", "id\ttext\n7\thello\n", PARALLEL),
        ("in.tsv", "text\nhello\n", PARALLEL),
        ("in", "id;sentence\n7;hello\n", NAMED),
        ("in", '{"sentence": "hello"}', JSON),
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


def test_no_example_is_taken_for_a_header(read):
    with pytest.raises(UsageError, match=r"in\.csv:1: .*'hello' may be an example"):
        read("in.csv", "hello\nworld\n", SplitOptions(file="a.tsv", text=0, label=1, header=True))


@pytest.mark.parametrize(
    ("names", "header"), [(("Anliegen", "Art"), True), (("review", "class"), None)]
)
def test_a_column_that_has_moved_is_found_by_its_name_in_training(read, tmp_path, names, header):
    (tmp_path / "a.tsv").write_text("\t".join(names) + "\nsome words\tgood\n")
    training = SplitOptions(file=tmp_path / "a.tsv", text=0, label=1, header=header)
    rows = read("in.csv", f"{names[1]},{names[0]}\ngood,hello\n", training)[1]
    assert [row.texts for row in rows] == [("hello",)]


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


@pytest.fixture
def piped(monkeypatch):
    def piped(content, training):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
        return [row.texts[0] for row in read_inputs(None, training, ["text"]).rows]

    return piped


@pytest.mark.parametrize("training", [PARALLEL, NAMED, LABEL_FIRST, JSON, None])
@pytest.mark.parametrize(
    "content",
    [
        '{"id": 1, "text": "lost, card"}\n{"id": 2, "text": "hi"}\n',
        '[{"text": "lost, card"}, {"text": "hi"}]',
        '[\n  {\n    "text": "lost, card"\n  },\n  {"text": "hi"}\n]\n',
        'id,text\n1,"lost, card"\n2,hi\n',
        "id;text\n1;lost, card\n2;hi\n",
        'text\n"lost, card"\nhi\n',
        "text\nlost, card\nhi\n",
    ],
)
def test_a_piped_table_need_not_have_the_format_of_training(piped, content, training):
    assert piped(content, training) == ["lost, card", "hi"]


@pytest.mark.parametrize("content", ["Text, please\nYes, do\n", '{"a": 1}\n', "[sic] text\n"])
def test_piped_lines_that_name_no_input_are_text(piped, content):
    assert piped(content, JSON) == content.splitlines()


def test_piped_tabs_are_text_to_a_run_that_reads_as_written(piped):
    assert piped("good\thello\n", LABEL_FIRST) == ["hello"]
    as_written = LABEL_FIRST.model_copy(update={"as_written": True})
    assert piped("good\thello\n", as_written) == ["good\thello"]
