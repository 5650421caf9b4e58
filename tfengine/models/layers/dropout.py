"""Dropout with cheap masks."""

from collections.abc import Callable, Sequence

import keras
import tensorflow as tf

from tfengine.core.spec import RESERVED_IDS, UNKNOWN_ID
from tfengine.models.layers.built import LeafLayer

Dropout = Callable[[tf.Tensor], tf.Tensor]

_LEVELS = 2**16


def no_dropout(x: tf.Tensor) -> tf.Tensor:
    return x


class PlainDropout(LeafLayer):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.seeds = keras.random.SeedGenerator()

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training or self.rate == 0:
            return x
        return tf.ensure_shape(x * _draw_masks(self.rate, self.seeds, tf.shape(x)), x.shape)


class WordDropout(PlainDropout):
    """Makes some words unknown, which also teaches the model what to do with those that are."""

    def call(self, ids: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training or self.rate == 0:
            return ids
        dropped = tf.random.stateless_uniform(tf.shape(ids), self.seeds.next()) < self.rate
        return tf.where(dropped & (ids >= RESERVED_IDS), UNKNOWN_ID, ids)


def pooled_dropout(
    rate: float, seeds: keras.random.SeedGenerator, sites: int, shape: Sequence[tf.Tensor | int]
) -> Dropout:
    """Dropout to call on up to `sites` tensors, each a reshaping of the batch-first `shape`.

    Drawing random numbers costs far more than applying them, so masks are drawn for
    `batch + sites - 1` examples, and site `s` gives example `i` mask `i + s`. No example meets a
    mask twice, so each sees exactly ordinary dropout, and the expected gradient is the same.
    """
    if rate == 0:
        return no_dropout
    batch, *example_shape = shape
    masks = _draw_masks(rate, seeds, tf.stack([batch + (sites - 1), *example_shape]))
    unused_sites = list(range(sites))

    def drop(x: tf.Tensor) -> tf.Tensor:
        site = unused_sites.pop()
        return x * tf.reshape(masks[site : site + batch], tf.shape(x))

    return drop


def _draw_masks(rate: float, seeds: keras.random.SeedGenerator, shape: tf.Tensor) -> tf.Tensor:
    """Spends 16 random bits on each value, half of what a random float takes."""
    size = tf.reduce_prod(shape)
    words = tf.random.stateless_uniform(
        [(size + 1) // 2], seeds.next(), minval=None, maxval=None, dtype=tf.int32
    )
    noise = tf.reshape(tf.bitcast(words, tf.int16), [-1])[:size]
    dropped = int(rate * _LEVELS)
    kept = tf.cast(noise >= dropped - _LEVELS // 2, tf.float32)
    return tf.reshape(kept * (_LEVELS / (_LEVELS - dropped)), shape)
