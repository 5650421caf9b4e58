import pytest

import tfengine
from tests.support import runs
from tfengine import UsageError
from tfengine.data.cache.store import Cache, CacheOptions
from tfengine.data.options import DataOptions
from tfengine.data.splits import Splits


def write(path, labels, field="label"):
    rows = (f"{' '.join(['ant'] * len(label.split()))} \t{label}\t.\n" for label in labels)
    path.write_text("text\tkind\tnote\n" + "".join(rows))
    return {"file": str(path), "text": "text", field: "kind"}


@pytest.fixture
def splits(tmp_path):
    def splits(labels, field="label", as_written=None, **data):
        split = write(tmp_path / "a.tsv", labels, field) | {"as_written": as_written}
        options = DataOptions(train=split, dev=split, **data)
        store = Cache(CacheOptions(folder=tmp_path / "cache"), "code")
        return Splits(options, ["text", field], "data", 0, store=store, target=field)

    return splits


def labels_of(examples, field="label"):
    return [each.strip() for each in examples.texts[field]]


@pytest.mark.parametrize(
    ("field", "untidy", "clean"),
    [
        ("label", ["1.0", "0", "1", "0.0", "+1", "1E+00"], ["1", "0", "1", "0", "1", "1"]),
        ("label", ["a b", "a\xa0b ", "café", "cafe\u0301"], ["a b", "a b", "café", "café"]),
        ("label", ["True", "TRUE", "True", "False"], ["True", "True", "True", "False"]),
        ("tags", ["1 0", "1.0 0.0 2"], ["1 0", "1 0 2"]),
    ],
)
def test_spellings_of_one_class_give_the_clean_files_examples(splits, field, untidy, clean):
    examples = splits(untidy, field).train
    assert labels_of(examples, field) == clean
    assert examples.fingerprint == splits(clean, field).train.fingerprint


@pytest.mark.parametrize(
    "labels",
    [
        ["-1", "1"],
        ["-2", "-1", "0", "1", "2"],
        ["1.0", "1.5", "2.0"],
        ["1.1", "1.10", "01", "1"],
        ["None", "NA", "mild", "-"],
        ["[0,10]", "(10,20]"],
        [f"class {n}" for n in range(77)],
        [f"class {n // 2}" for n in range(400)],
    ],
)
def test_true_classes_are_left_alone(splits, labels):
    assert labels_of(splits(labels).train) == labels


@pytest.mark.parametrize(
    ("field", "labels", "message"),
    [
        ("label", ["spam ", "ham", "spam", "Spam"], r":5: 'Spam' .* case from 'spam', at .*:2;"),
        ("tags", ["O B-PER", "O o"], ":3: 'o' differs only in letter case"),
        ("label", ["0", "1"] * 7 + ["-1"], r":16: '-1' may .* to \[\] if .*, or to \['-1'\]"),
        ("label", ["0", "1"] + ["-1"] * 9, ":4: '-1' may stand for"),
        ("label", ["-1", "0", "1", "nan"], ":5: 'nan' may stand for"),
        ("label", ["pos", "neg", "-1.0"], ":4: '-1.0' may stand for"),
        ("label", ["0", "1", "NA"], ":4: 'NA' may stand for"),
        ("label", ["-1", "-1"], ":2: the file has no labels"),
        ("tags", ["0 1", "0 -100"], ":3: '-100' .*give every word a tag"),
        (
            "label",
            ["['a']", "['a', 'b']", "['b', 'a']"],
            ":3: .* is a list.*name the field `labels`",
        ),
        (
            "label",
            [f"id{n % 18_000}" for n in range(20_000)],
            "the column 'kind' has 18,000 different labels in 20,000 examples",
        ),
    ],
)
def test_doubtful_classes_are_refused_unless_read_as_written(splits, field, labels, message):
    for _ in ("cold", "from the cache"):
        with pytest.raises(UsageError, match=message):
            _ = splits(labels, field).train
    assert list(splits(labels, field, as_written=True).train.texts[field]) == labels


def test_skip_labels_says_what_minus_one_is(splits):
    labels = ["0", "-1", "1", "-1.0"] * 1000  # enough to be cached
    assert labels_of(splits(labels, skip_labels=[-1]).train) == ["0", "1"] * 1000
    assert set(labels_of(splits(labels, skip_labels=[]).train)) == {"-1", "0", "1"}
    as_written = splits(labels, skip_labels=[-1], as_written=True).train
    assert set(labels_of(as_written)) == {"0", "1", "-1.0"}


@pytest.mark.parametrize(
    ("known", "labels", "expected"),
    [
        (["0", "1"], ["1.0", "", "0.0", "2"], ["1", "0", "2"]),
        (["0.0", "1.0"], ["1", "0"], ["1.0", "0.0"]),
        (["ham", "spam"], ["SPAM", "Ham "], ["spam", "ham"]),
        (["A", "a"], ["a", "A"], ["a", "A"]),
        (["-1", "1"], ["-1", "-1"], ["-1", "-1"]),
    ],
)
def test_dev_labels_take_the_models_spelling(splits, known, labels, expected):
    assert labels_of(splits(labels).dev_to_score(known)["dev"]) == expected
    assert list(splits(labels, as_written=True).dev_to_score(known)["dev"].texts["label"]) == labels


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["", ""], ":2: the file has no labels, as every one is empty"),
        (["0", "-1"], r":3: .*no class of the model's; set data\.skip_labels"),
        (["pos", "neg"], ":2: .*no labels that the model knows: it has 'pos', 'neg'"),
    ],
)
def test_dev_examples_without_labels_are_refused(splits, labels, message):
    with pytest.raises(UsageError, match=message):
        splits(labels).dev_to_score(["0", "1"])


def test_a_run_scores_other_spellings_alike_and_refuses_a_file_without_labels(tmp_path):
    run, model = tmp_path / "run", runs.TRANSFORMER | {"type": "classifier"}
    train = write(tmp_path / "train.tsv", ["0", "1", "1.0", "1"])
    data = {"train": train, "tokenizer": "words"}
    tfengine.train(run, {"model": model, "data": data, "train": {"max_steps": 1}})
    clean, floats = (
        tfengine.evaluate(run, {"data.dev": write(tmp_path / "dev.tsv", labels)})["metrics"]
        for labels in (["0", "1"], ["0.0", "1.0"])
    )
    assert floats == clean and clean["accuracy"] == 50
    with pytest.raises(UsageError, match=r"test\.tsv:2: the file has no labels.*'-1'"):
        tfengine.evaluate(run, {"data.dev": write(tmp_path / "test.tsv", ["-1", "-1"])})


def test_three_polarities_are_classes_with_a_notice(splits, monkeypatch):
    notices = []
    monkeypatch.setattr("tfengine.data.classes.log.info", notices.append)
    assert labels_of(splits(["-1", "0", "1"]).train) == ["-1", "0", "1"]
    assert any("three classes" in notice for notice in notices)


def test_skip_labels_of_the_users_make_minus_one_a_class(splits):
    labels = ["-1", "0", "1", "2"]
    assert labels_of(splits([*labels, "x"], skip_labels=["x"]).train) == labels
    with pytest.raises(UsageError, match="'-1' may stand for"):
        _ = splits(labels, skip_labels=["-"]).train  # the default for sentence pairs
