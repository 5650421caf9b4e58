"""Layer normalisation over `[tokens, width]`."""

import functools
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


def standardize(
    x: tf.Tensor, training: bool, epsilon: float = EPSILON, centers: bool = True
) -> tf.Tensor:
    """Gives each row a mean square of 1, and if it `centers`, a mean of 0."""
    forward = functools.partial(standardized, epsilon=epsilon, centers=centers)
    if not training:  # The graph may be exported, and should then hold no Python gradient.
        return forward(x)[0]

    @tf.custom_gradient
    def with_gradient(x: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        y, scale = forward(x)

        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            centered = upstream - row_means(upstream) if centers else upstream
            return (centered - y * row_means(upstream * y)) * scale

        return y, gradient

    return with_gradient(x)


def standardized(
    x: tf.Tensor, epsilon: float = EPSILON, centers: bool = True
) -> tuple[tf.Tensor, tf.Tensor]:
    """Also returns what each row was multiplied by."""
    centered = x - row_means(x) if centers else x
    scale = tf.math.rsqrt(row_means(tf.square(centered)) + epsilon)
    return centered * scale, scale


def row_means(x: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(x, axis=1, keepdims=True)
