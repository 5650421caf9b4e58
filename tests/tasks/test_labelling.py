import csv
import random

import numpy as np
import pytest
import tensorflow as tf

import tfengine
from tests.support import runs
from tests.support.steps import prepared
from tfengine import UsageError

SMALL = runs.TRANSFORMER | {"dropout": 0.0}
QUICK = {"schedule": "constant", "optimizer": {"learning_rate": 0.02}, "train": {"max_steps": 60}}


def serve(run, folder, **inputs):
    function = tf.saved_model.load(tfengine.export(run, folder / "export"))
    return {k: v.numpy() for k, v in function.signatures["serving_default"](**inputs).items()}


@pytest.fixture
def tickets(tmp_path):
    """One in ten is urgent, and says so in its first word."""
    draw = random.Random(0)
    with (tmp_path / "tickets.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "Body", "Kind"])
        for number in range(200):
            urgent, rest = (
                number % 10 == 0,
                " ".join(draw.choices(runs.WORDS, k=draw.randint(1, 60))),
            )
            text = f"{'fire' if urgent else 'hello'},\n{rest}"
            writer.writerow([f"t{number}", text, "urgent " if urgent else "usual"])
    train = {"file": tmp_path / "tickets.csv", "text": "body", "label": "kind"}
    data = {"train": train, "dev": {"fraction": 0.25}, "tokenizer": "words", "max_length": 8}
    return QUICK | {
        "model": SMALL | {"type": "classifier"},
        "data": data | {"class_weights": "balanced"},
    }


def test_one_imbalanced_csv_of_long_texts(tickets, tmp_path, cli):
    run = tmp_path / "run"
    tfengine.train(run, tickets, {"eval.metrics": ["macro_f1", "accuracy"]})
    record = runs.scores(run)[60]
    assert record["metrics"] == {"macro_f1": 100, "accuracy": 100}
    assert sum(each["examples"] for each in record["classes"].values()) == record["examples"] == 50
    files = ["--input", tmp_path / "tickets.csv", "--output", tmp_path / "out.csv"]
    assert cli("predict", "--model_dir", run, *files) == 0
    with (tmp_path / "out.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["id"] for row in rows] == [f"t{number}" for number in range(200)]
    assert all(row["label"] == row["Kind"].strip() for row in rows)
    served = serve(run, tmp_path, text=tf.constant([row["Body"] for row in rows] + [" "]))
    assert [label.decode() for label in served["label"]] == [row["label"] for row in rows] + [""]
    assert served["classes"][0].tolist() == [b"urgent", b"usual"]
    urgency = [float(row["probability_urgent"]) for row in rows]
    np.testing.assert_allclose(served["probabilities"][:-1, 0], urgency, atol=1e-5)


def test_balanced_classes_weigh_the_same(tickets, tmp_path):
    batch = prepared(tmp_path, tickets).datasets["main"].train.batch(np.arange(150))
    assert np.bincount(batch.targets, batch.mask) == pytest.approx([75, 75])


def test_an_unseen_dev_label_counts_as_wrong_and_is_reported(tickets, tmp_path, messages):
    dev = [{"text": "hello, ant", "label": label} for label in ("usual", "usual", "usual", "odd")]
    tfengine.train(tmp_path / "run", tickets, {"data.dev": dev})
    metrics = runs.scores(tmp_path / "run")[60]["metrics"]
    assert metrics["accuracy"] == 75 and metrics["loss"] < 1
    assert any("never seen in training" in each and "'odd'" in each for each in messages)


def test_a_tagger_gives_one_tag_for_each_word(tmp_path):
    def tags(text):
        return " ".join("B-PET" if word in ("cat", "dog") else "O" for word in text.split())

    rows = [{"text": text, "tags": tags(text)} for text, _ in runs.pairs(100)]
    options = QUICK | {
        "model": SMALL | {"type": "tagger"},
        "data": {"train": rows, "dev": rows[:30]},
    }
    result = tfengine.train(tmp_path / "run", options, {"eval.metrics": ["span_f1", "accuracy"]})
    assert result.best["value"] == 100
    texts = ["ant cat dog", "", "bee"]
    predicted = [each["tags"] for each in tfengine.predict(tmp_path / "run", texts)]
    served = serve(tmp_path / "run", tmp_path, text=tf.constant(texts))["tags"]
    assert predicted == [each.decode() for each in served] == list(map(tags, texts))
    rows[7] = {"text": "ant bee", "tags": "O"}
    with pytest.raises(UsageError, match=r"data\.train:8: 1 tags for 2 words"):
        tfengine.train(tmp_path / "other", options)


def test_features_come_from_json_lines_and_reach_the_export(tmp_path):
    steps = [np.random.default_rng(n).normal(size=(1 + n % 5, 3)).round(2) for n in range(30)]
    lines = [f'{{"x": {each.tolist()}, "y": {each.sum()}}}\n' for each in steps]
    (tmp_path / "data.jsonl").write_text("".join(lines))
    split = {"file": tmp_path / "data.jsonl", "features": "x", "value": "y"}
    options = QUICK | {"model": runs.own_model("Pooled"), "data": {"train": split, "dev": split}}
    best = tfengine.train(tmp_path / "run", options, {"eval.metrics": ["mse", "loss"]}).best
    values = [each["value"] for each in tfengine.predict(tmp_path / "run", steps)]
    assert best["value"] == pytest.approx(
        np.mean(np.square([e.sum() for e in steps] - np.array(values)))
    )
    assert best["value"] == pytest.approx(
        runs.scores(tmp_path / "run")[60]["metrics"]["loss"], 1e-5
    )
    ragged = tf.ragged.constant([each.tolist() for each in steps], tf.float32, ragged_rank=1)
    mask = tf.sequence_mask(ragged.row_lengths())
    served = serve(tmp_path / "run", tmp_path, features=ragged.to_tensor(9.0), features_mask=mask)
    np.testing.assert_allclose(served["value"], values, atol=1e-5)

    for bad, cause in [
        ('{"x": [[1, 2]], "y": 1}', "2 numbers"),
        ('{"x": [[1,2,3]], "y": "a lot"}', "a lot"),
    ]:
        (tmp_path / "data.jsonl").write_text("".join(lines) + bad)
        with pytest.raises(UsageError, match=rf"data\.jsonl:31: .*{cause}"):
            tfengine.train(tmp_path / "other", options)
