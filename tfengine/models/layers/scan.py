"""The time loop of every recurrent layer."""

from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

Nest = Any


class Series(NamedTuple):
    """A loop's result at every step, not yet copied into one tensor."""

    array: tf.TensorArray
    shape: tf.TensorShape

    def at(self, time: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(self.array.read(time), self.shape)

    def stacked(self) -> tf.Tensor:
        return tf.ensure_shape(self.array.stack(), [None, *self.shape])


def scan(
    step: Callable[[Nest, Nest], tuple[Nest, Nest]], inputs: Nest, state: Nest, outputs: int
) -> Nest:
    """Runs `results, state = step(inputs, state)` along the first axis, which must not be empty.

    `results` is a list of `outputs` float32 tensors. Returns them stacked, and the last state.
    """
    leaves = tf.nest.flatten(inputs)
    steps = tf.shape(leaves[0])[0]
    sources = [tf.TensorArray(x.dtype, steps, element_shape=x.shape[1:]).unstack(x) for x in leaves]

    def step_at(time: tf.Tensor, state: Nest) -> tuple[Nest, Nest]:
        return step(tf.nest.pack_sequence_as(inputs, [each.read(time) for each in sources]), state)

    results, state = sweep(step_at, steps, state, outputs)
    return [each.stacked() for each in results], state


def sweep(
    step: Callable[[tf.Tensor, Nest], tuple[Nest, Nest]],
    steps: tf.Tensor,
    state: Nest,
    outputs: int,
    backwards: bool = False,
) -> tuple[list[Series], Nest]:
    """Like `scan`, for a step that is given the time, and looks up its own inputs."""
    shapes: list[tf.TensorShape] = []

    def advance(done: tf.Tensor, state: Nest, arrays: list[tf.TensorArray]) -> tuple[Any, ...]:
        time = steps - 1 - done if backwards else done
        results, after = step(time, state)
        shapes[:] = [result.shape for result in results]
        after = tf.nest.map_structure(
            lambda new, old: tf.ensure_shape(new, old.shape), after, state
        )
        return done + 1, after, [a.write(time, x) for a, x in zip(arrays, results, strict=True)]

    arrays = [tf.TensorArray(tf.float32, steps, clear_after_read=False) for _ in range(outputs)]
    _, state, arrays = tf.while_loop(
        lambda done, *_: done < steps, advance, (0, state, arrays), parallel_iterations=1
    )
    return list(map(Series, arrays, shapes)), state


def reverse_real(x: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Reverses each sequence of [time, batch, ...], and leaves its padding at the end."""
    return tf.reverse_sequence(x, lengths, seq_axis=0, batch_axis=1)


def real_lengths(mask: tf.Tensor) -> tf.Tensor:
    """Counts the real positions in each row of a mask, bool [batch, time]."""
    return tf.reduce_sum(tf.cast(mask, tf.int32), axis=1)
