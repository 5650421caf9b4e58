"""The built-in classifier, a head and a user's model learn `labels` and `value`."""

import csv
import json
import shutil
import statistics

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfengine
from tests.support import runs
from tests.support.models import Pooled
from tests.test_families import BLOCKS, SENTENCES, serve
from tfengine.data.readers.label_sets import label_set
from tfengine.evaluation import class_metrics
from tfengine.evaluation.metrics import EvalPrediction

SETS = [["2", "10"], [], ['é, "x"'], ["2", "10", 'é, "x"'], ["10"], ["2"]]
TARGETS = {"labels": SETS, "value": [1000, 1200, 900, 1100, 1300, 800]}
EARLY, LAST = 8, 120


def rows_of(target):
    return [{"text": t, target: y} for t, y in zip(SENTENCES, TARGETS[target], strict=True)]


def trained(folder, target):
    (folder / "a.jsonl").write_text("\n".join(map(json.dumps, rows_of(target))))
    split = {"file": folder / "a.jsonl", "text": "text", target: target}
    config = {
        "model": {"type": "classifier", **BLOCKS},
        "data": {"train": split, "dev": split, "tokenizer": "words"},
        "optimizer": {"learning_rate": 0.03},
        "train": {"max_steps": LAST, "save_every": LAST - EARLY, "keep": 9},
        "eval": {"every": LAST},
    }
    tfengine.train(folder / "run", config)
    return folder / "run"


@pytest.fixture(scope="module")
def labels_run(tmp_path_factory):
    with runs.graph_optimiser(False):
        return trained(tmp_path_factory.mktemp("labels"), "labels")


def assert_resume_is_exact(run, folder):
    resumed = shutil.copytree(run, folder / "resumed")
    tfengine.train(resumed, resume_from=LAST - EARLY)
    runs.assert_same_run(resumed, run)


def test_labels_are_learnt_and_exported(labels_run, tmp_path):
    texts = [*SENTENCES, " "]
    predictions = tfengine.predict(labels_run, texts)
    assert [each["labels"] for each in predictions] == [*SETS, []]
    assert predictions[0]["classes"] == SETS[3]
    probabilities = np.array([each["probabilities"] for each in predictions])
    flags = np.array([[name in each for name in SETS[3]] for each in SETS])
    loss = -np.log(np.where(flags, probabilities[:-1], 1 - probabilities[:-1])).mean()
    wanted = {"micro_f1": 100, "macro_f1": 100, "loss": pytest.approx(loss, rel=1e-2)}
    assert runs.scores(labels_run)[LAST]["metrics"] == wanted

    folder = tfengine.export(labels_run, tmp_path / "export")
    served, nothing = serve(folder, [{"text": texts}, {"text": np.zeros(0, object)}])
    assert [each.decode() for each in served["labels"]] == [*map(label_set, SETS), "[]"]
    np.testing.assert_allclose(served["probabilities"], probabilities, atol=1e-5)
    assert {len(each) for each in nothing.values()} == {0}
    assert [each["labels"] for each in tfengine.load(folder).predict(texts)] == [*SETS, []]


@pytest.mark.slow
def test_a_run_of_labels_resumes_exactly(labels_run, tmp_path):
    assert_resume_is_exact(labels_run, tmp_path)


def test_labels_in_files_of_predictions_and_scores(labels_run, tmp_path, cli):
    given = ["--model_dir", labels_run, "--input", labels_run.parent / "a.jsonl", "--output"]
    assert cli("predict", *given, tmp_path / "out.txt") == 0
    assert list(map(json.loads, (tmp_path / "out.txt").read_text().splitlines())) == SETS
    assert cli("predict", *given, tmp_path / "out.csv") == 0
    with (tmp_path / "out.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [json.loads(row["labels"]) for row in rows] == SETS

    assert cli("predict", *given, tmp_path / "scores.jsonl", "--score") == 0
    for row, names, scored in zip(rows, SETS, runs.lines(tmp_path / "scores.jsonl"), strict=True):
        found = {name: float(row[f"probability_{name}"]) for name in SETS[3]}
        wanted = sum(np.log(p if name in names else 1 - p) for name, p in found.items())
        assert scored["log_probability"] == pytest.approx(wanted, rel=1e-2)


@pytest.mark.slow
def test_an_ensemble_of_own_models_takes_each_classs_mean_probability(tmp_path, trusted_model):
    folders = [tmp_path / "a", tmp_path / "b"]
    for seed, folder in enumerate(folders):
        config = {"model": runs.own_model("Pooled"), "data": {"train": rows_of("labels")}}
        steps = {"train.max_steps": 20 * seed, "optimizer.learning_rate": 0.1}
        tfengine.train(folder, config, steps | {"seed": seed})
    first, second, both = (
        np.array([each["probabilities"] for each in tfengine.predict(model, SENTENCES)])
        for model in (*folders, folders)
    )
    assert np.abs(first - second).max() > 0.2
    np.testing.assert_allclose(both, (first + second) / 2, atol=1e-6)


def with_sigmoid(spec):
    return keras.Sequential(
        [
            keras.layers.Embedding(spec.vocabulary_sizes["text"], 4, mask_zero=True),
            keras.layers.GlobalAveragePooling1D(),
            keras.layers.Dense(spec.vocabulary_sizes["labels"], "sigmoid"),
        ]
    )


@pytest.mark.parametrize("in_memory", [True, False])
def test_labels_beside_another_target_are_an_input_like_any_other(tmp_path, in_memory):
    outputs = []
    for name in ("words", "labels"):
        rows = [{name: text.split(), "label": len(text) > 12} for text in SENTENCES]
        (path := tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
        train = rows if in_memory else {"file": path, name: name, "label": "label"}
        config = {"model": {"factory": Pooled}, "data": {"train": train, "tokenizer": "words"}}
        tfengine.train(tmp_path / name, config | {"train": {"max_steps": 2}})
        outputs.append(tfengine.predict(tmp_path / name, rows))
    assert outputs[0] == outputs[1]


def test_a_model_that_gives_probabilities_is_refused(tmp_path):
    config = {"model": {"factory": with_sigmoid}, "data": {"train": rows_of("labels")}}
    with pytest.raises(tfengine.UsageError, match="Remove the sigmoid"):
        tfengine.train(tmp_path / "run", config)


@pytest.mark.slow
def test_a_value_is_learnt_resumed_and_exported(tmp_path):
    run = trained(tmp_path, "value")
    values = [each["value"] for each in tfengine.predict(run, SENTENCES)]
    assert values == pytest.approx(TARGETS["value"], abs=30)
    errors = np.subtract(values, TARGETS["value"])
    wanted = {"mse": np.square(errors).mean(), "mae": np.abs(errors).mean()}
    assert runs.scores(run)[LAST]["metrics"] == pytest.approx(wanted, rel=1e-3)
    (served,) = serve(tfengine.export(run, tmp_path / "export"), [{"text": SENTENCES}])
    np.testing.assert_allclose(served["value"], values, rtol=1e-5)
    assert_resume_is_exact(run, tmp_path)


@pytest.mark.slow
def test_heads_learn_labels_and_a_value(tmp_path):
    first = [{"text": text, "label": text[0]} for text in SENTENCES]
    heads = {name: {"head": "classifier", "data": {"train": rows_of(name)}} for name in TARGETS}
    config = {
        "model": {"type": "classifier", **BLOCKS},
        "tasks": {"first": {"data": {"train": first, "tokenizer": "words"}}, **heads},
        "optimizer": {"learning_rate": 0.03},
        "train": {"max_steps": 200},
    }
    tfengine.train(tmp_path, config)
    found = {n: [x[n] for x in tfengine.predict(tmp_path, SENTENCES, task=n)] for n in TARGETS}
    assert found == {"labels": SETS, "value": pytest.approx(TARGETS["value"], abs=40)}


def f1_figures(pairs, outputs, references):
    scored = EvalPrediction({}, outputs, references)
    return [
        make(pairs).compute(scored) for make in (class_metrics.micro_f1, class_metrics.macro_f1)
    ]


@given(st.lists(st.tuples(*[st.sets(st.sampled_from("abcd"))] * 2), max_size=8))
def test_f1_of_several_labels_equals_a_plain_count(examples):
    examples = [*examples, ({"a"}, {"b"})]

    def f1(names):
        right = sum(n in found and n in wanted for found, wanted in examples for n in names)
        wrong = sum((n in found) != (n in wanted) for found, wanted in examples for n in names)
        return 100 * 2 * right / (2 * right + wrong)

    used = {name for pair in examples for names in pair for name in names}
    cells = [list(map(label_set, side)) for side in zip(*examples, strict=True)]
    wanted = [f1(used), statistics.fmean(f1([name]) for name in used)]
    assert f1_figures(class_metrics.label_sets, *cells) == pytest.approx(wanted)


def test_micro_f1_of_a_label_or_of_tags_counts_a_missing_output_once():
    micro, _ = f1_figures(class_metrics.labels, ["a", "b", ""], ["a", "a", "b"])
    assert micro == pytest.approx(100 * 2 * 1 / (2 + 3))
    micro, _ = f1_figures(class_metrics.tags, ["O X", "X"], ["O O", "X O"])
    assert micro == pytest.approx(100 * 2 * 2 / (3 + 4))
