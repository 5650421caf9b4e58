"""Dropout that draws one mask for many sites."""

from collections.abc import Callable, Sequence

import keras
import tensorflow as tf

Dropout = Callable[[tf.Tensor], tf.Tensor]


def no_dropout(x: tf.Tensor) -> tf.Tensor:
    return x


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
    noise = keras.random.uniform(tf.stack([batch + (sites - 1), *example_shape]), seed=seeds)
    masks = tf.cast(noise >= rate, noise.dtype) * (1 / (1 - rate))
    unused_sites = list(range(sites))

    def drop(x: tf.Tensor) -> tf.Tensor:
        site = unused_sites.pop()
        return x * tf.reshape(masks[site : site + batch], tf.shape(x))

    return drop
