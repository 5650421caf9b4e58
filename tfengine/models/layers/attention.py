"""Multi-head attention over activations kept as `[batch * time, width]`."""

from dataclasses import dataclass
from typing import NamedTuple

import tensorflow as tf

from tfengine.core.spec import PAD_ID
from tfengine.models.layers.built import LeafLayer
from tfengine.models.layers.dense import Linear, NormalizedLinear
from tfengine.models.layers.dropout import Dropout

# Finite, so that a row of nothing but padding gives no NaN.
_HIDDEN = -1e9


class KeysAndValues(NamedTuple):
    keys: tf.Tensor  # [batch, heads, time, depth]
    values: tf.Tensor


@dataclass(frozen=True)
class View:
    """What the queries of one batch may see."""

    batch: tf.Tensor
    bias: tf.Tensor | None  # added to the scores, [batch, heads, queries, keys]
    dropout: Dropout


def padding_bias(ids: tf.Tensor) -> tf.Tensor:
    """[batch, 1, 1, time]: hides the padding."""
    return tf.cast(tf.equal(ids, PAD_ID), tf.float32)[:, None, None, :] * _HIDDEN


def causal_bias(time: tf.Tensor) -> tf.Tensor:
    """[time, time]: hides later positions, and with them any padding on the right."""
    positions = tf.range(time)
    return tf.cast(positions[:, None] < positions, tf.float32) * _HIDDEN


def split_heads(x: tf.Tensor, batch: tf.Tensor, parts: int, heads: int) -> list[tf.Tensor]:
    """Turns [batch * time, parts * width] into `parts` tensors [batch, heads, time, depth]."""
    depth = x.shape[1] // (parts * heads)
    if parts == 1:
        return [tf.transpose(tf.reshape(x, [batch, -1, heads, depth]), [0, 2, 1, 3])]
    x = tf.reshape(x, [batch, -1, parts, heads, depth])
    return tf.unstack(tf.transpose(x, [2, 0, 3, 1, 4]), parts)


def attend(queries: tf.Tensor, seen: KeysAndValues, view: View) -> tf.Tensor:
    """queries: [batch, heads, time, depth]. Returns [batch * time, width]."""
    _, heads, _, depth = queries.shape
    scores = tf.matmul(queries, seen.keys, transpose_b=True) * depth**-0.5
    if view.bias is not None:
        scores += view.bias
    mixed = tf.matmul(view.dropout(tf.nn.softmax(scores)), seen.values)
    return tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [-1, heads * depth])


class SelfAttention(LeafLayer):
    """Normalises its input first."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query_key_value = NormalizedLinear(width, width, parts=3)
        self.merge = Linear(width, width)

    def call(
        self, x: tf.Tensor, *, view: View, past: KeysAndValues | None = None, training: bool = False
    ) -> tuple[tf.Tensor, KeysAndValues]:
        """Also returns the keys and values, behind those of the `past`."""
        projected = self.query_key_value(x, training=training)
        queries, keys, values = split_heads(projected, view.batch, 3, self.heads)
        if past is not None:
            keys = tf.concat([past.keys, keys], axis=2)
            values = tf.concat([past.values, values], axis=2)
        seen = KeysAndValues(keys, values)
        return self.merge(attend(queries, seen, view)), seen


class CrossAttention(LeafLayer):
    """Normalises its input first."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = NormalizedLinear(width, width)
        self.merge = Linear(width, width)

    def call(
        self, x: tf.Tensor, *, memory: KeysAndValues, view: View, training: bool = False
    ) -> tf.Tensor:
        (queries,) = split_heads(self.query(x, training=training), view.batch, 1, self.heads)
        return self.merge(attend(queries, memory, view))
