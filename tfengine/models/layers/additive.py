"""Additive attention, one query at a time, over keys that are projected before the loop."""

from typing import NamedTuple

import tensorflow as tf

from tfengine.models.layers.built import BuiltLayer
from tfengine.models.layers.dense import Linear

# Finite, so that a row of nothing but padding gives no NaN.
_HIDDEN = -1e9


class Source(NamedTuple):
    values: tf.Tensor  # [batch, time, width]
    keys: tf.Tensor  # [batch, time, attention]
    bias: tf.Tensor  # [batch, time]: hides the padding

    @classmethod
    def of(cls, values: tf.Tensor, keys: tf.Tensor, real: tf.Tensor) -> "Source":
        return cls(values, keys, tf.where(real, 0.0, _HIDDEN))

    def weights(self, scores: tf.Tensor) -> tf.Tensor:
        return tf.nn.softmax(scores + self.bias)

    def context(self, weights: tf.Tensor) -> tf.Tensor:
        return tf.squeeze(tf.matmul(weights[:, None], self.values), 1)


class AdditiveAttention(BuiltLayer):
    def __init__(self, values: int, query: int, width: int) -> None:
        super().__init__()
        self.from_value = Linear(values, width)
        self.from_query = Linear(query, width, bias=False)
        self.score = Linear(width, 1, bias=False)

    def read(self, values: tf.Tensor, real: tf.Tensor) -> Source:
        return Source.of(values, self.from_value(values), real)

    def attend(self, source: Source, query: tf.Tensor, shift: tf.Tensor | None = None) -> tf.Tensor:
        """`shift` is a part of the query that has been projected already."""
        query = self.from_query(query) if shift is None else self.from_query(query) + shift
        scores = self.score(tf.tanh(source.keys + query[:, None]))
        return source.weights(tf.squeeze(scores, 2))
