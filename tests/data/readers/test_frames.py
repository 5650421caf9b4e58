"""Tables that pandas and Hugging Face's datasets hold, and the files that they write."""

import numpy as np
import pytest

from tests.support.tables import LABELLED, read
from tfengine.config.loading import RawConfig
from tfengine.core.errors import UsageError
from tfengine.data.readers.frames import as_records

pytestmark = pytest.mark.slow

ROWS = [("a fine day", "glad"), ("rain, again", "sad"), ("no idea", ""), ("more sun", "glad")]


@pytest.fixture
def pd():
    return pytest.importorskip("pandas")


@pytest.fixture
def datasets():
    return pytest.importorskip("datasets")


@pytest.fixture
def frame(pd):
    columns = {
        "text": [text for text, _ in ROWS],
        "label": pd.Categorical([label or None for _, label in ROWS], ["sad", "glad", "unused"]),
        "stars": [5, 1, None, 4],
        "score": np.array([0.1, 2, np.nan, -3.5], np.float32),
        "day": pd.to_datetime(["2024-01-02", "2024-01-03", None, "2024-01-05"]),
    }
    return pd.DataFrame(columns, index=[9, 4, 6, 1])


@pytest.fixture
def dataset(datasets):
    columns = {"idx": range(4), "text": [text for text, _ in ROWS], "label": [1, 0, -1, 1]}
    classes = datasets.ClassLabel(names=["sad", "glad"])
    return datasets.Dataset.from_dict(columns).cast_column("label", classes)


def rows_of(split, **data):
    raw = RawConfig({"model": "classifier", "data": {"train": split, **data}})
    return list(raw.objects.examples[raw.data["data"]["train"]["given"]].rows())


def test_a_dataframe_gives_its_fields_and_says_what_it_leaves_out(frame, notices):
    assert rows_of(frame) == rows_of(frame.convert_dtypes().rename(columns=str.title)) == ROWS
    assert "data.train: leaving out 'stars', 'score', 'day'" in notices.text
    assert rows_of(frame.set_index("text")) == ROWS
    assert rows_of({"file": frame, "text": "day", "label": 2, "weight": "score"}) == [
        ("2024-01-02", "5", "0.1"),
        ("2024-01-03", "1", "2"),
        ("", "", ""),
        ("2024-01-05", "4", "-3.5"),
    ]


def test_a_dataframe_without_a_usual_target_is_told_how_to_name_one(frame, notices):
    rows = rows_of(frame[["text", "label"]].set_axis(["Text", "category"], axis=1))
    assert rows == ROWS
    assert "taking for fields 'category'. To choose the columns, pass the table" in notices.text


def test_cells_may_be_arrays_and_lists(pd):
    steps = np.arange(4).reshape(2, 2) / 2
    frame = pd.DataFrame({"text": [np.array(["a", "b"])], "tags": [[0, 3]], "features": [steps]})
    assert rows_of(frame) == [("a b", "[[0, 0.5], [1, 1.5]]", "0 3")]


@pytest.mark.parametrize("index", [None, "day", ["label", "stars"]])
def test_whatever_pandas_writes_gives_the_same_rows(frame, tmp_path, index):
    frame = frame.set_index(index) if index else frame
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_feather(tmp_path / "a.feather")
    frame.to_excel(tmp_path / "a.xlsx")
    frame.to_excel(tmp_path / "moved.xlsx", startrow=3, startcol=2)
    flat = frame.reset_index(drop=not index).convert_dtypes()
    for orient in ("columns", "records", "index", "split", "table"):
        flat.to_json(tmp_path / f"{orient}.json", orient=orient, date_format="iso")
    for path in tmp_path.iterdir():
        assert read(path, **LABELLED) == ROWS, path.name
        assert read(path, label="stars") == [("5",), ("1",), ("",), ("4",)], path.name


def test_a_dataset_keeps_its_class_names_its_order_and_its_transform(dataset):
    for same in (dataset, dataset.with_format("numpy"), dataset.to_iterable_dataset()):
        assert rows_of(same) == ROWS
    assert rows_of(dataset.select([3, 1])) == [ROWS[3], ROWS[1]]
    loud = dataset.with_transform(lambda rows: rows | {"text": list(map(str.upper, rows["text"]))})
    assert rows_of(loud)[0] == ("A FINE DAY", "glad")


def test_whatever_datasets_writes_keeps_the_names_of_classes_and_tags(datasets, dataset, tmp_path):
    dataset = dataset.add_column("ner_tags", [[0, 1, 0], [1, 0], [0, 0], [0, 1]])
    dataset = dataset.cast_column("ner_tags", datasets.List(datasets.ClassLabel(names=["O", "B"])))
    dataset.to_parquet(tmp_path / "a.parquet")
    dataset.save_to_disk(tmp_path / "saved")
    for path in (tmp_path / "a.parquet", *tmp_path.glob("saved/*.arrow")):
        assert read(path, **LABELLED) == ROWS
        assert read(path, text="text", tags="ner_tags")[0] == ("a fine day", "O B O")
    assert rows_of({"file": dataset, "text": "text", "tags": "ner_tags"})[1][1] == "B O"


def test_a_dict_of_datasets_names_dev_sets_and_is_no_training_set(datasets, dataset):
    both = datasets.DatasetDict(news=dataset, web=dataset.select([0]))
    config = RawConfig({"model": "classifier", "data": {"train": dataset, "dev": both}}).config()
    assert list(config.all_tasks["main"].data.dev_splits()) == ["news", "web"]
    with pytest.raises(UsageError, match=r"data\.train is a DatasetDict of news, web"):
        rows_of(both)


def test_mistakes_are_explained(frame):
    for split, message in [
        ({"file": frame, "text": "txt"}, "no column 'txt' .*did you mean 'text'"),
        ({"file": frame, "text": "text", "header": True}, r"data\.train\.header is for a file"),
        (frame[:0], r"data\.train is empty"),
        (frame.assign(label=[[1, 2]] * 4), r"data\.train:1: the label is a list of 2"),
    ]:
        with pytest.raises(UsageError, match=message):
            rows_of(split)


def test_a_dataframe_is_predicted_by_its_rows(frame):
    assert [(each["text"], each["stars"]) for each in as_records(frame)][1:3] == [
        ("rain, again", 1),
        ("no idea", None),
    ]
