"""Layer normalisation over `[tokens, width]`."""

from collections.abc import Callable

import tensorflow as tf

from tfengine.models.layers.built import LeafLayer

EPSILON = 1e-6


class LayerNorm(LeafLayer):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gain = self.add_weight(shape=(width,), initializer="ones", name="gain")
        self.bias = self.add_weight(shape=(width,), initializer="zeros", name="bias")

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return tf.nn.bias_add(standardize(x, training) * self.gain.value, self.bias.value)


def standardize(x: tf.Tensor, training: bool) -> tf.Tensor:
    """Gives each row mean 0 and variance 1."""
    # Outside training the graph may be exported, and should hold no Python gradient.
    return _standardize_with_gradient(x) if training else standardized(x)[0]


def standardized(x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Also returns what each row was multiplied by."""
    centered = x - row_means(x)
    scale = tf.math.rsqrt(row_means(tf.square(centered)) + EPSILON)
    return centered * scale, scale


@tf.custom_gradient
def _standardize_with_gradient(x: tf.Tensor) -> tuple[tf.Tensor, Callable]:
    y, scale = standardized(x)

    def gradient(upstream: tf.Tensor) -> tf.Tensor:
        return (upstream - row_means(upstream) - y * row_means(upstream * y)) * scale

    return y, gradient


def row_means(x: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(x, axis=1, keepdims=True)
