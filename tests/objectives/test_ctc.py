import itertools
import math

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tfengine.core.batch import Batch
from tfengine.decoding.best_path import best_path
from tfengine.objectives.ctc import CtcLoss, ctc_losses

BLANK, POSITIONS, TOKENS = 2, 5, 4
ROWS = st.lists(
    st.tuples(st.integers(0, POSITIONS), st.lists(st.integers(0, 1), max_size=TOKENS)),
    min_size=1,
    max_size=3,
)


def collapsed(path):
    return [label for label, _ in itertools.groupby(path) if label != BLANK]


def plain_likelihood(logits, target):
    chances = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    paths = itertools.product(range(BLANK + 1), repeat=len(logits))
    return sum(
        math.prod(chances[time, label] for time, label in enumerate(path))
        for path in paths
        if collapsed(path) == target
    )


def padded(rows, seed):
    logits = 3 * np.random.default_rng(seed).normal(size=[len(rows), POSITIONS, BLANK + 1])
    real = np.array([np.arange(POSITIONS) < length for length, _ in rows])
    targets = np.array([target + [0] * (TOKENS - len(target)) for _, target in rows], np.int32)
    is_token = np.array([np.arange(TOKENS) < len(target) for _, target in rows])
    return logits, real, targets, is_token


@given(ROWS, st.integers(0, 99))
def test_the_loss_is_a_plain_sum_over_alignments(rows, seed):
    logits, *rest = padded(rows, seed)
    losses, fits = map(np.asarray, ctc_losses(logits.astype(np.float32), *rest))
    for row, (length, target) in enumerate(rows):
        likelihood = plain_likelihood(logits[row, :length], target) if target else 0
        assert fits[row] == (likelihood > 0)
        assert losses[row] == pytest.approx(-math.log(likelihood or 1), abs=1e-4)


@settings(max_examples=20)
@given(ROWS, st.integers(0, 99))
def test_the_gradient_is_that_of_the_weighted_sum_over_the_rows_that_fit(rows, seed):
    logits, real, targets, is_token = padded(rows, seed)
    weights, direction = 1.0 + np.arange(len(rows)), padded(rows, seed + 1)[0]
    batch = Batch({}, targets, (is_token * weights[:, None]).astype(np.float32), None)

    def plain(logits):
        sums = np.zeros(2)
        for row, (length, target) in enumerate(rows):
            if target and (likelihood := plain_likelihood(logits[row, :length], target)):
                sums += weights[row] * np.array([-math.log(likelihood), len(target)])
        return sums

    with tf.GradientTape() as tape:
        tape.watch(watched := tf.constant(logits, tf.float32))
        loss = CtcLoss()(lambda *_, training: (watched, real), batch, True).loss
    np.testing.assert_allclose(loss, plain(logits), atol=1e-3)
    slope = (plain(logits + 1e-6 * direction) - plain(logits))[0] / 1e-6
    assert np.sum(tape.gradient(loss.sum, watched) * direction) == pytest.approx(slope, abs=2e-3)


def test_a_model_that_is_sure_and_wrong_has_a_finite_loss():
    logits, *rest = padded([(3, [0, 1])], 0)
    losses, _ = ctc_losses(np.broadcast_to(np.float32([0, 0, 1e4]), logits.shape), *rest)
    assert 100 < losses[0] < math.inf


@settings(max_examples=20)
@given(ROWS, st.integers(0, 99))
def test_the_best_path_is_collapsed(rows, seed):
    logits, real, *_ = padded(rows, seed)
    ids, _ = best_path(tf.constant(logits, tf.float32), real)
    paths = [each[:length].argmax(axis=1) for each, (length, _) in zip(logits, rows, strict=True)]
    assert ids.to_list() == list(map(collapsed, paths))
