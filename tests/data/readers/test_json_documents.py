import json

import pytest

from tests.support.tables import LABELLED, inputs, write_json
from tfengine.core.errors import UsageError
from tfengine.data.readers import json_documents

ROWS = [("a b", "1"), ("é", "0")]
RECORDS = [{"text": text, "label": int(label)} for text, label in ROWS]
LAYOUTS = {
    "records": RECORDS,
    "wrapped": {"version": 2, "tags": ["new"], "info": {"by": "us"}, "examples": RECORDS},
    "index": {"7": RECORDS[0], "3": RECORDS[1]},
    "columns": {"text": {"7": "a b", "3": "é"}, "label": {"3": 0, "7": 1}},
    "lists": {"text": ["a b", "é"], "label": [1, 0]},
    "split": {"columns": ["text", "label"], "index": [7, 3], "data": [["a b", 1], ["é", 0]]},
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("indent", [None, 2])
def test_each_layout_gives_the_same_rows(read, tmp_path, layout, indent):
    assert read("a.json", json.dumps(LAYOUTS[layout], indent=indent), **LABELLED) == ROWS
    training = {"file": "a.csv", "text": "body", "label": "mood"}
    assert [row.cells for row in inputs(tmp_path / "a.json", training)] == RECORDS


def test_lines_arrays_of_cells_and_single_records(read):
    assert read("a.json", "\n".join(map(json.dumps, RECORDS)), **LABELLED) == ROWS
    assert read("a.txt", json.dumps(ROWS), format="json", text=0, label=1) == ROWS
    assert read("a.json", json.dumps(ROWS[0]), text=0, label=1) == ROWS[:1]
    assert read("a.json", json.dumps(RECORDS[0], indent=1), **LABELLED) == ROWS[:1]
    tagged = json.dumps({"text": ["a", "b"], "tags": ["O", "X"]})
    assert read("a.json", tagged, text="text", tags="tags") == [("a b", "O X")]
    assert read("a.json", '{"text": ["a", "b"], "label": 1}', **LABELLED) == ROWS[:1]
    for nested in ({"pair": {"en": "a"}}, {"pair": {"0": {"en": "a"}}}):
        assert read("a.json", json.dumps(nested), source="pair.en") == [("a",)]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("training", [None, {"file": "a.tsv", "text": 1, "label": 0}])
def test_an_array_of_texts_has_an_input_for_each(tmp_path, indent, training):
    path = write_json(tmp_path / "a.json", ["a b", "", "c"], indent=indent)
    assert [row.texts for row in inputs(path, training)] == [("a b",), ("",), ("c",)]


def test_a_remark_that_is_named_like_a_field_does_not_hide_the_records(read):
    content = json.dumps({"source": "a crawl", "pairs": [{"source": "a", "target": "b"}]})
    assert read("a.json", content, source="source", target="target") == [("a", "b")]


def test_a_document_on_one_line_may_be_longer_than_a_line_of_text(tmp_path):
    path = write_json(tmp_path / "a.json", [{"text": "x" * 100_000}] * 60)
    assert [row.line for row in inputs(path)] == list(range(1, 61))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (json.dumps([*RECORDS, {"text": "c"}]), ":3: no key 'label'"),
        (json.dumps({"train": RECORDS, "test": RECORDS}), ":1: both 'train' and 'test'"),
        (json.dumps({"text": ["a", "b"], "label": [1]}), ":1: .*'text' has 2 and 'label' has 1"),
        (json.dumps({"columns": ["text"], "data": [[1, 2]]}), ":1: a row has 2 cells"),
        ('{\n\n"data": [\n{"text": }]}', ":4: not valid JSON"),
        ('{"text": "a", "label": 1\n{"text": "b", "label": 1}', ":[12]: not valid JSON"),
        ('{"data": ' + "[" * 10_000, ":1: nested"),
    ],
    ids=lambda value: value if value[0] == ":" else "",
)
def test_faults_are_named_with_their_place(read, content, message):
    with pytest.raises(UsageError, match=rf"a\.json{message}"):
        read("a.json", content, **LABELLED)


def test_the_labels_of_rows_are_not_taken_for_positions(read):
    content = json.dumps({"a": {"0": "b", "1": "c"}, "d": {"0": 1, "1": 0}})
    with pytest.raises(UsageError, match="no key '0' among 'a', 'd'"):
        read("a.json", content, text=0, label=1)


def test_a_document_over_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(json_documents, "MAX_JSON_CHARACTERS", 1000)
    with pytest.raises(UsageError, match=r"a\.json:\d+: the document is longer than the limit"):
        read("a.json", json.dumps(RECORDS * 100, indent=1), **LABELLED)
