"""Where the step that is being traced will run.

On a GPU, TensorFlow keeps int32 tensors on the host. Each one that a kernel reads is an upload, and
each result that the host needs, such as a size or a seed, makes it wait for the device.
"""

from typing import Any

import tensorflow as tf


def is_on_gpu(strategy: tf.distribute.Strategy | None = None) -> bool:
    """Without a strategy, this asks about the current one. Only training has one."""
    if strategy is None and not tf.distribute.has_strategy():
        return False
    return _has_gpus(strategy or tf.distribute.get_strategy())


def _has_gpus(strategy: tf.distribute.Strategy) -> bool:
    return "GPU" in strategy.extended.worker_devices[0]


def on_device(ids: tf.Tensor) -> tf.Tensor:
    """Widens ids on a GPU, so that what is computed from them stays there."""
    # Grappler would otherwise move a transpose before the cast.
    return tf.ensure_shape(tf.cast(ids, tf.int64), ids.shape) if is_on_gpu() else ids


def uploaded_together(tensors: Any) -> Any:
    """Does `on_device` to every int32 tensor of a nest, with one upload."""
    leaves = tf.nest.flatten(tensors)
    places = [place for place, each in enumerate(leaves) if each.dtype == tf.int32]
    joined, start = on_device(tf.concat([tf.reshape(leaves[n], [-1]) for n in places], 0)), 0
    for place in places:
        leaf, end = leaves[place], start + tf.size(leaves[place])
        leaves[place] = tf.ensure_shape(tf.reshape(joined[start:end], tf.shape(leaf)), leaf.shape)
        start = end
    return tf.nest.pack_sequence_as(tensors, leaves)


def positions_of(x: tf.Tensor, axis: int = 1) -> tf.Tensor:
    """Counts along an axis from 0, on the device."""
    if not is_on_gpu():
        return tf.range(tf.shape(x)[axis])
    return tf.cumsum(tf.ones(tf.shape(x)[axis : axis + 1], tf.int64), exclusive=True)


def summed(x: tf.Tensor, axis: int) -> tf.Tensor:
    """Sums over an axis. The gradient of a plain sum works out its shape on the device."""
    return tf.squeeze(tf.reduce_sum(x, axis, keepdims=True), axis)
