"""Dropout with cheap masks."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from tfengine.core.placement import is_on_gpu
from tfengine.core.spec import DEFAULT_IDS, RESERVED_IDS
from tfengine.models.layers.built import LeafLayer

Mask = Callable[[tf.Tensor], tf.Tensor]  # drops the same places at every call

_LEVELS = 2**16


class PlainDropout(LeafLayer):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.seeds = keras.random.SeedGenerator()

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training or self.rate == 0:
            return x
        return tf.ensure_shape(x * _draw_masks(self.rate, self.seeds, tf.shape(x)), x.shape)


class KerasDropout(keras.layers.Dropout):
    """Keras's own would make a GPU's host wait for the seed."""

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not (training and self.rate and is_on_gpu()):
            return super().call(x, training)
        return x * _draw_masks(self.rate, self.seed_generator, tf.shape(x))


class WordDropout(PlainDropout):
    """Makes some words unknown, which also teaches the model what to do with those that are."""

    def call(self, ids: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training or self.rate == 0:
            return ids
        dropped = uniform(tf.shape(ids), self.seeds) < self.rate
        return tf.where(dropped & (ids >= RESERVED_IDS), DEFAULT_IDS.unknown, ids)


class PooledDropout:
    """Dropout for up to `sites` tensors of the batch-first `shape`, or with its rows in one axis.

    Drawing random numbers costs far more than applying them, so masks are drawn for
    `batch + sites - 1` examples, and site `s` gives example `i` mask `i + s`. No example meets a
    mask twice, so each sees exactly ordinary dropout, and the expected gradient is the same.
    An example takes `stride` entries of the first axis.
    """

    def __init__(
        self,
        rate: float,
        seeds: keras.random.SeedGenerator,
        sites: int,
        shape: Sequence[tf.Tensor | int],
        stride: tf.Tensor | int = 1,
        dtype: str = "float32",
    ) -> None:
        self.scale = _scale(rate)
        self._unused: list[tf.Tensor] | None = None
        if rate:
            batch, *example_shape = shape
            size = tf.stack([batch + (sites - 1) * stride, *example_shape])
            pool = _draw_masks(rate, seeds, size, dtype)
            # The bounds are made together, since indexing would trace ten ops for each site.
            starts, one = tf.range(sites)[:, None] * stride, tf.constant([1])
            bounds = zip(tf.unstack(starts, sites), tf.unstack(starts + batch, sites), strict=True)
            self._unused = [tf.strided_slice(pool, start, end, one) for start, end in bounds]

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        return self.next_mask()(x)

    def next_mask(self) -> Mask:
        if self._unused is None:
            return lambda x: x
        mask = self._unused.pop()
        if mask.shape.rank == 2:
            return lambda x: x * tf.cast(mask, x.dtype)
        in_rows = functools.cache(lambda width: tf.reshape(mask, [-1, width]))
        return lambda x: x * (in_rows(x.shape[1]) if x.shape.rank == 2 else mask)


class BlockDropouts(NamedTuple):
    """The dropout of a stack of Transformer blocks in one training step."""

    residual: PooledDropout
    hidden: PooledDropout
    self_attention: PooledDropout
    cross_attention: PooledDropout | None = None


def uniform(shape: tf.Tensor, seeds: keras.random.SeedGenerator) -> tf.Tensor:
    """Draws float32 from 0 up to 1."""
    if not is_on_gpu():
        return tf.random.stateless_uniform(shape, seeds.next())
    # The usual call scrambles its seed on the host. Philox itself needs only distinct keys.
    seed = tf.cast(seeds.next(), tf.int64)
    key, counter = seed[:1], seed * [0, 1]
    return tf.raw_ops.StatelessRandomUniformV2(
        shape=shape,
        key=tf.bitcast(key, tf.uint64),
        counter=tf.bitcast(counter, tf.uint64),
        alg=tf.random.Algorithm.PHILOX.value,
    )


def _scale(rate: float) -> float:
    return _LEVELS / (_LEVELS - int(rate * _LEVELS))


def _draw_masks(
    rate: float, seeds: keras.random.SeedGenerator, shape: tf.Tensor, dtype: str = "float32"
) -> tf.Tensor:
    """Spends 16 random bits on each value, half of what a random float takes."""
    if is_on_gpu():  # Random floats are cheap there.
        return tf.cast(uniform(shape, seeds) >= int(rate * _LEVELS) / _LEVELS, dtype) * _scale(rate)
    size = tf.reduce_prod(shape)
    words = tf.random.stateless_uniform(
        [(size + 1) // 2], seeds.next(), minval=None, maxval=None, dtype=tf.int32
    )
    noise = tf.reshape(tf.bitcast(words, tf.int16), [-1])[:size]
    kept = tf.cast(noise >= int(rate * _LEVELS) - _LEVELS // 2, dtype)
    return tf.reshape(kept * _scale(rate), shape)
