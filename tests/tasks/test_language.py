import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import tfengine
from tests.support import runs
from tests.support.networks import disturbed
from tests.support.steps import batch_of, prepared, tensors_of, update
from tfengine import UsageError
from tfengine.builders.train_step import build_train_step
from tfengine.core.carry import CarriedState
from tfengine.core.seeds import seeded_globally
from tfengine.data.batching.sampler import BatchingOptions
from tfengine.data.batching.windows import Windows, windows_to_train
from tfengine.data.corpus import Corpus
from tfengine.data.examples import Examples
from tfengine.data.fields import TextField
from tfengine.data.schema import Schema
from tfengine.data.tokenizers.tokens import WordTokenizer
from tfengine.runtime.devices import strategy_for
from tfengine.training.step import TrainStep

LINES = [source for source, _ in runs.pairs(9)]
FIELD = TextField(WordTokenizer.learn(LINES, None), True)


def corpus_of(lines, window):
    examples = Examples.of(((n, [line]) for n, line in enumerate(lines, 1)), {"text": "file"})
    return Corpus.encode(examples, Schema({"text": FIELD}, "text", FIELD, True, window))


def config(**data):
    model = {"type": "language_model", "width": 4, "embedding": 3, "dropout": 0}
    return {
        "model": model,
        "data": {"train": [{"text": x} for x in LINES], "tokenizer": "words", **data},
    }


@given(st.integers(1, 9), st.integers(1, 12), st.integers(1, 50))
def test_streams_hold_every_token_once_and_in_order(lines, window, size):
    corpus, options = corpus_of(LINES[:lines], window), BatchingOptions(size=size)
    windows, streams = windows_to_train(corpus, options), {}
    for indices in windows.sampler(options).batches(1):
        batch, (numbers, going_on) = windows.batch(indices), windows.streams(indices)
        assert len(set(numbers)) == len(numbers) <= size and batch.targets.shape[1] <= window
        for row, number in enumerate(numbers):
            assert going_on[row] == (number in streams)
            real = batch.mask[row] > 0
            pairs = zip(batch.inputs["text"][row][real], batch.targets[row][real], strict=True)
            streams.setdefault(number, []).extend(pairs)
    by_line = corpus.batch(np.arange(lines))
    expected = list(
        zip(
            by_line.inputs["text"][by_line.mask > 0], by_line.targets[by_line.mask > 0], strict=True
        )
    )
    assert [pair for number in sorted(streams) for pair in streams[number]] == expected
    again = Windows.from_record(windows.record(indices), corpus.schema).batch(
        np.arange(len(indices))
    )
    np.testing.assert_array_equal(again.inputs["text"], batch.inputs["text"])


def test_with_state_carried_two_half_windows_score_as_one_whole(tmp_path):
    builder = prepared(tmp_path, config(window=4)).builder
    with seeded_globally(2):
        network = builder.network()
    disturbed(lambda: network.models["main"])
    scorer, loss = builder.scorer(network, "main"), builder.metrics("main", ["loss"])
    half, whole = (scorer(corpus_of(LINES, size), loss).metrics["loss"] for size in (20, 40))
    by_line = scorer(corpus_of(LINES, None), loss).metrics["loss"]
    assert half == pytest.approx(whole, rel=1e-6) and abs(half - by_line) > 1e-3


def test_carried_state_goes_by_stream_and_starts_afresh_with_each_epoch():
    windows, carried_state = Windows.cut(corpus_of(LINES, 4), 2), CarriedState()
    first, second, *_ = windows.sampler(BatchingOptions(size=2)).batches(1)
    output = type("Outcome", (), {"rows": {"carry": tf.constant([[1.5], [2.5]])}})
    carried_state.keep(output, windows.streams(first))
    (resumed := CarriedState()).load(carried_state.state())
    for indices, expected in [(second, [[1.5], [2.5]]), (second[1:], [[2.5]]), (first, [[0], [0]])]:
        given = resumed.supply(tensors_of(batch_of(windows, indices)), windows.streams(indices))
        assert given.carry.tolist() == expected


def test_carried_state_goes_on_through_a_skipped_update_whose_dump_has_what_it_met(
    tmp_path, monkeypatch
):
    options = config(window=3) | {
        "batching": {"size": 2},
        "optimizer": {"learning_rate": 0},  # so that skipping changes no weight
        "train": {"max_steps": 3, "save_every": 1, "keep": 3},
    }

    def carried(folder):
        return runs.record(tmp_path / folder / "state.json")["learner"]["carry"]

    tfengine.train(tmp_path / "alone", options)
    mean = TrainStep._mean

    def not_finite_in_the_second_step(self, *arguments):
        loss, *others = mean(self, *arguments)
        is_second = tf.reshape(tf.numpy_function(lambda: self.step == 2, [], tf.bool), [])
        return tf.where(is_second, np.nan, loss), *others

    monkeypatch.setattr(TrainStep, "_mean", not_finite_in_the_second_step)
    tfengine.train(tmp_path / "run", options)
    first, second, third = (carried(f"alone/checkpoints/{step}") for step in (1, 2, 3))
    assert first != second
    assert [carried(f"run/checkpoints/{step}") for step in (2, 3)] == [second, third]
    assert carried("run/nonfinite/2") == first


def test_a_stream_whose_state_is_not_finite_starts_afresh_and_costs_one_update(tmp_path):
    ready = prepared(tmp_path, config(window=3) | {"batching": {"size": 2}})
    train_step, task_data = (
        build_train_step(ready.builder, strategy_for("/CPU:0")),
        ready.datasets["main"],
    )
    first, *others = (
        {"main": [batch_of(task_data.batched, x)]} for x in task_data.sampler.batches(1)
    )
    update(train_step, first, 0.1)
    (broken := CarriedState()).load(train_step.state_dict().carry["main"])
    broken.vectors[0] = broken.vectors[0] * np.nan
    train_step.accumulators["main"].carried_state.load(broken.state())
    assert [update(train_step, work, 0.1).verdict.applies for work in others[:2]] == [False, True]


def test_it_scores_lines_as_the_dev_loss_does_and_samples_by_its_seed(tmp_path):
    options = config(dev=[{"text": line} for line in LINES]) | {"train": {"max_steps": 0}}
    tfengine.train(
        run := tmp_path / "run",
        options,
        {"eval.traces": 0, "model.layers": 1, "schedule": "constant"},
    )
    scored = tfengine.predict(run, LINES, {"decode.method": "score"})
    assert [each["tokens"] for each in scored] == [len(line.split()) + 1 for line in LINES]
    loss = -sum(each["log_probability"] for each in scored) / sum(each["tokens"] for each in scored)
    assert np.exp(loss) == pytest.approx(runs.scores(run)[0]["metrics"]["perplexity"], rel=1e-5)
    first, again = tfengine.predict(run, ["ant"] * 2, {"decode.n_best": 6})
    assert first == again and len(set(first["texts"])) > 3


def test_a_stream_keeps_long_lines_and_no_other_key_brings_smoothing_back(tmp_path):
    changes = {"data.train": [{"text": "ant " * 999}], "objective.weight_penalty": 1e-6}
    ready = prepared(tmp_path, config(window=100), changes)
    assert len(ready.datasets["main"].batched) >= 10 and ready.config.objective.label_smoothing == 0


def test_a_window_is_refused_where_it_cannot_work(tmp_path):
    with pytest.raises(UsageError, match="whole and in order"):
        prepared(tmp_path, config(window=4, sample=3))
    with pytest.raises(UsageError, match="is for a language_model"):
        prepared(tmp_path, runs.config(tmp_path), {"data.window": 4})
