import keras
import numpy as np
import pytest
import tensorflow as tf

from tfengine.models.layers.dropout import PooledDropout
from tfengine.models.layers.normalization import standardize


@pytest.mark.parametrize("spread", [1e-3, 1, 100])
def test_standardizing_and_its_gradient_equal_the_plain_formula(spread):
    x = spread * (3 + tf.random.stateless_normal([7, 10], [1, 2]))
    upstream = tf.random.stateless_normal([7, 10], [3, 4])
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        got = standardize(x, training=True)
        mean, variance = tf.nn.moments(x, [1], keepdims=True)
        expected = (x - mean) / tf.sqrt(variance + 1e-6)
    np.testing.assert_allclose(got, expected, atol=1e-5)
    np.testing.assert_allclose(
        tape.gradient(got, x, upstream), tape.gradient(expected, x, upstream), atol=1e-5 / spread
    )


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5])
def test_each_example_sees_independent_unbiased_masks(rate):
    shape = [2, 201, 499]
    drop = PooledDropout(rate, keras.random.SeedGenerator(1), 3, shape)
    masks = np.stack([drop(tf.ones(shape)) for _ in range(3)], axis=1).reshape(2, 3, -1)
    np.testing.assert_allclose(masks.mean(axis=2), 1, atol=0.015)
    np.testing.assert_allclose((masks == 0).mean(axis=2), rate, rtol=0.15)
    for sites in masks:
        np.testing.assert_allclose(np.corrcoef(sites), np.eye(3), atol=0.015)
    assert abs(np.corrcoef(masks[:, 0])[0, 1]) < 0.015


def test_the_gradient_of_dropout_is_its_mask():
    x = tf.ones([6, 8])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = PooledDropout(0.5, keras.random.SeedGenerator(1), 2, [2, 3, 8])(x)
    np.testing.assert_array_equal(tape.gradient(y, x), y)
