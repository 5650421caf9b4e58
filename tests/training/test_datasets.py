"""A `tf.data.Dataset` of examples as `data.train` or `data.dev`."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

import tfengine
from tests.support import runs
from tfengine import UsageError
from tfengine.config.objects import Objects
from tfengine.core.imports import Importer
from tfengine.data.readers import tf_datasets
from tfengine.data.readers.in_memory import Stream, StreamOptions

TEXT = tf.TensorSpec([], tf.string)


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(tf_datasets, "_MOST_EXAMPLES", 24)


def pairs(count, seed=0):
    sources, targets = map(list, zip(*runs.pairs(count, seed), strict=True))
    return tf.data.Dataset.from_tensor_slices({"source": sources, "target": targets})


def generated(make):
    """Its length is unknown, and so is every shape."""
    first = next(iter(make()))
    specs = {name: tf.TensorSpec(None, tf.constant(value).dtype) for name, value in first.items()}
    return tf.data.Dataset.from_generator(make, output_signature=specs)


def numbered():
    return ({"text": f"word {n}", "label": n} for n in itertools.count())


def split_of(value, name="train"):
    return Objects().plain(value, ("data", name))


@pytest.mark.usefixtures("trusted_model")
def test_a_dataset_trains_as_its_files_do_even_across_a_crash(tmp_path, finished_run):
    options = runs.config(tmp_path)
    options["data"] |= {"train": pairs(40), "dev": pairs(10, seed=1).filter(lambda _: True)}
    runs.train_with_crashes(tmp_path / "run", options, [6])
    runs.assert_same_run(tmp_path / "run", finished_run)


@pytest.mark.usefixtures("trusted_model")
def test_an_endless_dataset_is_bucketed_and_resumes_exactly(tmp_path):
    def example(number):
        ids = tf.range(1, 2 + number % 4)
        return {"source": ids + number // 24 % 2, "target": ids[::-1]}

    options = runs.config(tmp_path, train={"max_epochs": 3, "log_every": 1, "save_every": 1})
    options["data"]["train"] = tf.data.Dataset.counter().map(example)
    tfengine.train(tmp_path / "alone", options)
    log = runs.log(tmp_path / "alone")
    for epoch in (1, 2, 3):  # Each has six examples of each length, and an end marker adds one.
        tokens = [each["target_tokens"] for each in log if each["epoch"] == epoch]
        assert sorted(tokens) == [12, 18, 24, 30]
    runs.train_with_crashes(tmp_path / "run", options, [7])
    runs.assert_same_run(tmp_path / "run", tmp_path / "alone")


def test_a_generator_that_goes_on_is_read_once_an_epoch_at_a_time(messages):
    examples = numbered()
    signature = {"text": TEXT, "label": tf.TensorSpec([], tf.int32)}
    split = split_of(tf.data.Dataset.from_generator(lambda: examples, output_signature=signature))
    assert split["examples_per_epoch"] == 24 and "pass list(dataset)" in messages[0]
    options = StreamOptions(**split)
    stream = Stream(Importer()(options.stream, ""), options, "data.train")
    for epoch in (1, 2, 4):
        labels = list(map(int, stream.epoch(epoch).texts["label"]))
        assert labels == list(range(24 * (epoch - 1), 24 * epoch))


def test_large_examples_make_a_short_epoch(monkeypatch):
    monkeypatch.setattr(tf_datasets, "_MOST_BYTES", 20_000)
    example = {"features": np.ones([100, 10], np.float32), "label": "a"}
    assert split_of(tf.data.Dataset.from_tensors(example).repeat())["examples_per_epoch"] == 5


def test_a_stream_of_examples_starts_again_when_it_ends():
    options = StreamOptions(stream="a:b", fields=["label"], examples_per_epoch=2)
    stream = Stream(lambda: itertools.islice(numbered(), 3), options, "data.train")
    assert [stream.epoch(n).texts["label"] for n in (1, 2)] == [["0", "1"], ["2", "0"]]
    with pytest.raises(UsageError, match="ended in epoch 1"):
        Stream(list, options, "data.train").epoch(1)


@pytest.mark.parametrize(
    ("elements", "are_batches"),
    [
        ([{"text": [4, 5], "label": 1}], False),
        ([{"text": ["good", "bad"], "label": [1, 0]}], True),
        ([{"source": [4, 5], "target": [6, 7]}], False),
        ([{"source": [[4, 5]], "target": [[6, 7]]}], True),
        ([{"source": ["a", "dog"], "target": ["Hund"]}], False),
        ([{"source": ["a dog", "a cat"], "target": ["Hund", "Katze"]}], True),
        ([{"source": ["dog"] * n, "target": ["Hund"] * n} for n in (3, 3, 1)], True),
        ([{"source": ["dog"] * n, "target": ["Hund"] * n} for n in (3, 2, 1)], False),
        ([{"text": ["a", "dog"], "tags": ["O", "O"]}], False),
        ([{"text": ["a dog"], "tags": ["O O"]}], True),
        ([{"features": [[0.5], [0.5]], "target": [4, 5]}], False),
        ([{"features": [[[0.5]]], "target": ["a"]}], True),
    ],
)
def test_batches_are_told_from_examples(elements, are_batches):
    split = split_of(generated(lambda: iter(elements)))
    assert ("stream" in split, "given" in split) == (are_batches, not are_batches)


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("dev", lambda: pairs(3).repeat(), "data.dev never ends. Remove .repeat"),
        ("dev", lambda: generated(numbered), r"data.dev has over 24 examples. Add .take\(24\)"),
        ("dev", lambda: pairs(9).batch(3), "data.dev yields batches"),
        ("train", lambda: pairs(3).take(0), "data.train is empty"),
        ("train", lambda: tf.data.Dataset.from_tensors(("a", 1)), "must yield dicts of fields"),
        (
            "train",
            lambda: tf.data.TextLineDataset("missing.txt").map(lambda line: {"text": line}),
            r"(?s)Reading data.train failed.*missing.txt",
        ),
    ],
)
def test_what_cannot_be_read_is_refused(name, make, message):
    with pytest.raises(UsageError, match=message):
        split_of(make(), name)
