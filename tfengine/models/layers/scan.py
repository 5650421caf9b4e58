"""The time loop of every recurrent layer."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfengine.core.spec import PAD_ID

Nest = Any


def scan(
    step: Callable[[Nest, Nest], tuple[Nest, Nest]], inputs: Nest, state: Nest, outputs: int
) -> Nest:
    """Runs `results, state = step(inputs, state)` along the first axis, which must not be empty.

    `results` is a list of `outputs` float32 tensors. Returns them stacked, and the last state.
    """
    leaves = tf.nest.flatten(inputs)
    steps = tf.shape(leaves[0])[0]
    sources = [tf.TensorArray(x.dtype, steps, element_shape=x.shape[1:]).unstack(x) for x in leaves]
    shapes: list[tf.TensorShape] = []

    def advance(time: tf.Tensor, state: Nest, arrays: list[tf.TensorArray]) -> tuple[Any, ...]:
        now = tf.nest.pack_sequence_as(inputs, [source.read(time) for source in sources])
        results, after = step(now, state)
        shapes[:] = [result.shape for result in results]
        after = tf.nest.map_structure(
            lambda new, old: tf.ensure_shape(new, old.shape), after, state
        )
        return time + 1, after, [a.write(time, x) for a, x in zip(arrays, results, strict=True)]

    arrays = [tf.TensorArray(tf.float32, steps) for _ in range(outputs)]
    _, state, arrays = tf.while_loop(
        lambda time, *_: time < steps, advance, (0, state, arrays), parallel_iterations=1
    )
    stacked = [tf.ensure_shape(a.stack(), [None, *s]) for a, s in zip(arrays, shapes, strict=True)]
    return stacked, state


def reverse_real(x: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Reverses each sequence of [time, batch, ...], and leaves its padding at the end."""
    return tf.reverse_sequence(x, lengths, seq_axis=0, batch_axis=1)


def real_lengths(ids: tf.Tensor) -> tf.Tensor:
    """int32 [batch], for ids of [batch, time]."""
    return tf.reduce_sum(tf.cast(tf.not_equal(ids, PAD_ID), tf.int32), axis=1)
