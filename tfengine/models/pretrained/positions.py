"""Positions that act within attention: T5's relative bias, and rotary embeddings."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfengine.models.pretrained.architecture import RelativePositions


def relative_buckets(
    queries: tf.Tensor, keys: tf.Tensor, options: RelativePositions, is_causal: bool
) -> tf.Tensor:
    """Gives the bucket for each pair of positions, as int32 [queries, keys]."""
    most = options.max_distance
    distances = np.arange(-most, most + 1)  # from a query to a key
    count = options.buckets if is_causal else options.buckets // 2
    lengths = np.maximum(-distances, 0) if is_causal else np.abs(distances)
    # Half of the buckets hold one distance each, and the others widen geometrically.
    exact = count // 2
    growth = np.log(np.maximum(lengths, 1).astype(np.float32) / np.float32(exact))
    far = exact + (growth / np.float32(np.log(most / exact)) * np.float32(count - exact)).astype(
        int
    )
    buckets = np.where(lengths < exact, lengths, np.minimum(far, count - 1))
    if not is_causal:
        buckets += count * (distances > 0)
    places = tf.clip_by_value(keys - queries[:, None], -most, most) + most
    return tf.gather(buckets.astype(np.int32), places)


class Rotation(NamedTuple):
    """Turns each channel of a head's first half together with its match in the second."""

    cosines: tf.Tensor  # [batch, 1, time, head width]
    sines: tf.Tensor  # negated in the first half

    @classmethod
    def at(cls, positions: tf.Tensor, frequencies: tuple[float, ...]) -> "Rotation":
        angles = tf.cast(positions, tf.float32)[:, None, :, None] * tf.constant(frequencies)
        cosines, sines = tf.cos(angles), tf.sin(angles)
        return cls(tf.concat([cosines, cosines], 3), tf.concat([-sines, sines], 3))

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        first, second = tf.split(x, 2, axis=3)
        return x * self.cosines + tf.concat([second, first], 3) * self.sines
