"""The field `labels` is read alike, however it was saved."""

import csv
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.steps import prepared
from tfengine import UsageError
from tfengine.data.readers.in_memory import cell_of
from tfengine.data.readers.label_sets import names_in, read_label_set

TEXTS = ["the ant sat down.", "a bee flew off.", "cats sleep a lot.", "dogs bark at us."]
SETS = [["big cat", "ant"], [], ["bee"], ["ant", "bee"]]


def task_data(folder, train, **data):
    config = {"model": "classifier", "data": {"train": train, "tokenizer": "words", **data}}
    return prepared(folder, config).datasets["main"]


def read(folder, train):
    return list(map(names_in, task_data(folder, train).train.examples.texts["labels"]))


def table(folder, cells, **options):
    with (folder / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("text", "topics"), *zip(TEXTS, cells, strict=True)])
    return {"file": folder / "a.csv", "text": "text", "labels": "topics", **options}


@pytest.mark.parametrize(
    ("spell", "separator"),
    [
        (str, None),
        (json.dumps, None),
        (lambda names: str(np.array(names)), None),
        (lambda names: str(set(names)), None),
        (lambda names: str(tuple(names)), None),
        (lambda names: f"[{', '.join(names)}]", None),
        (lambda names: f"c({json.dumps(names)[1:-1]})" if names else "character(0)", None),
        (", ".join, None),
        (lambda names: ",".join(names * 2) + ",", None),
        ("|".join, "|"),
        ("; ".join, "semicolon"),
        (str, "|"),
    ],
)
def test_a_cell_of_csv(tmp_path, spell, separator):
    split = table(tmp_path, map(spell, SETS), label_separator=separator)
    assert read(tmp_path, split) == list(map(sorted, SETS))


def files_in(folder):
    return [{"file": path, "text": "text", "labels": "labels"} for path in folder.glob("a.*")]


def test_whatever_pandas_holds_or_writes(tmp_path):
    frame = pytest.importorskip("pandas").DataFrame({"text": TEXTS, "labels": SETS})
    frame.to_csv(tmp_path / "a.csv")
    frame.to_excel(tmp_path / "a.xlsx")
    frame.to_json(tmp_path / "a.json")
    splits = [
        *files_in(tmp_path),
        frame,
        frame.assign(labels=list(map(set, SETS))),
        {"file": frame.assign(labels=list(map("/".join, SETS))), "label_separator": "/"},
    ]
    assert [read(tmp_path, each) for each in splits] == [list(map(sorted, SETS))] * 6


def test_every_format_gives_the_same_examples(tmp_path):
    rows = [{"text": text, "labels": each or None} for text, each in zip(TEXTS, SETS, strict=True)]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, rows)))
    names = ["bee", "big cat", "ant"]
    numbered = pa.table({"text": TEXTS, "labels": [list(map(names.index, each)) for each in SETS]})
    features = {"labels": {"_type": "List", "feature": {"_type": "ClassLabel", "names": names}}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(numbered.replace_schema_metadata(metadata), tmp_path / "a.parquet")
    (tmp_path / "texts").write_text("\n".join(TEXTS))
    (tmp_path / "sets").write_text("\n".join(map(",".join, SETS)))
    splits = [*files_in(tmp_path), {"text": tmp_path / "texts", "labels": tmp_path / "sets"}, rows]
    assert [read(tmp_path, each) for each in splits] == [list(map(sorted, SETS))] * 4


@given(st.lists(st.text("a ,|/[]'\"\\\n\0é猫😀\u2028").map("x{}y".format), max_size=4))
def test_any_names_survive_as_a_list(names):
    cells = {read_label_set(spell(names), "") for spell in (str, json.dumps)}
    assert cells == {cell_of(names[::-1], "labels", "", label_sets=True)}
    assert sorted(names_in(cells.pop())) == sorted(set(names))


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["a", "a|b", "b", ""], r':3: "\|" may separate .*data\.train\.label_separator'),
        (["a", "a b", "b", ""], r":3: 'a b' seems to be several labels.*label_separator to ' '"),
        (["[0, 1, 0]", "[1, 1, 0]"] * 2, ":2: .* a flag for each class"),
        (["[ True False  True]"] * 4, ":2: .* a flag for each class"),
        (["a", "['a' 'b' ... 'z']", "b", ""], ":3: .* cut short"),
        (["a", "{'a': 1, 'b': 0}", "b", ""], ":3: .* more than names"),
        (["a,b", "A", "b", ""], ":3: 'A' differs only in letter case"),
        (["a,b", "NULL", "b", ""], ":3: 'NULL' may stand for"),
        (["", "[]", "", ""], "No example of data.train.labels has a label"),
    ],
)
def test_what_may_be_misread_is_refused(tmp_path, cells, cause):
    with pytest.raises(UsageError, match=cause):
        read(tmp_path, table(tmp_path, cells))


def test_a_first_row_without_labels_is_not_dropped_as_a_title(tmp_path):
    (tmp_path / "a.tsv").write_text("It has none.\t\nIt has two.\ta,b\nIt has one.\tb\n")
    split = {"file": tmp_path / "a.tsv", "text": 0, "labels": 1}
    with pytest.raises(UsageError, match=r"a\.tsv:1: .* set data\.train\.header to false"):
        read(tmp_path, split)
    assert read(tmp_path, split | {"header": False}) == [[], ["a", "b"], ["b"]]


def test_classes_have_one_spelling_and_a_batch_has_a_flag_for_each(tmp_path):
    (tmp_path / "dev.tsv").write_text("text\tlabels\nthe ant\t2.0 7\nthe bee\t\n")
    dev = {"file": tmp_path / "dev.tsv", "text": 0, "labels": 1, "label_separator": "space"}
    data = task_data(tmp_path, table(tmp_path, ["10, 2", "", "2.0", "2,2.0"]), dev=dev)
    assert data.train.schema.target.labels.names == ["2", "10"]
    assert data.train.batch(np.arange(4)).targets.tolist() == [[1, 1], [0, 0], [1, 0], [1, 0]]
    assert data.dev["dev"].batch(np.arange(2)).targets.tolist() == [[1, 0], [0, 0]]
    assert data.dev["dev"].unseen_labels().tolist() == [0]


def test_balanced_weights_make_having_a_class_count_as_much_as_lacking_it(tmp_path):
    data = task_data(tmp_path, table(tmp_path, SETS), class_weights="balanced")
    batch = data.train.batch(np.arange(4))
    having, lacking = ((batch.mask * x).sum(0) for x in (batch.targets, 1 - batch.targets))
    assert having == pytest.approx(lacking) and lacking.tolist() == [2, 2, 3]
