"""The time loop of every recurrent layer."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tfengine.core.placement import is_on_gpu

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

    `results` is a list of `outputs` float32 tensors, and the state is float32 too. Returns the
    results stacked, and the last state.
    """
    if is_on_gpu():
        return recomputing_scan(step, inputs, state, outputs)
    leaves = tf.nest.flatten(inputs)
    steps = tf.shape(leaves[0])[0]
    sources = [tf.TensorArray(x.dtype, steps, element_shape=x.shape[1:]).unstack(x) for x in leaves]

    def step_at(time: tf.Tensor, state: Nest) -> tuple[Nest, Nest]:
        return step(tf.nest.pack_sequence_as(inputs, [each.read(time) for each in sources]), state)

    results, state = sweep(step_at, steps, state, outputs)
    return [each.stacked() for each in results], state


def recomputing_scan(
    step: Callable[[Nest, Nest], tuple[Nest, Nest]], inputs: Nest, state: Nest, outputs: int
) -> Nest:
    """Like `scan`, but its gradient keeps only the states, and takes each step again.

    Autodiff keeps each step's shapes and indices on the device, and the host waits for every one.
    """
    leaves, first = tf.nest.flatten(inputs), tf.nest.flatten(state)
    steps = tf.shape(leaves[0])[0]

    def flat_step(now: list[tf.Tensor], before: list[tf.Tensor]) -> tuple[list, list]:
        results, after = step(
            tf.nest.pack_sequence_as(inputs, now), tf.nest.pack_sequence_as(state, before)
        )
        return list(results), tf.nest.flatten(after)

    # A trial shows which tensors the step takes from outside, since those need gradients too.
    specs = (
        [tf.TensorSpec(x.shape[1:], x.dtype) for x in leaves],
        [*map(tf.TensorSpec.from_tensor, first)],
    )
    trial = tf.function(flat_step, autograph=False).get_concrete_function(*specs)
    closed = [each for each in trial.captured_inputs if each.dtype.is_floating]
    floats = [each for each in leaves if each.dtype.is_floating]

    @tf.custom_gradient
    def run(*_: tf.Tensor) -> tuple[list[tf.Tensor], Callable]:
        def forward(time: tf.Tensor, before: list[tf.Tensor]) -> tuple[list, list]:
            results, after = flat_step([x[time] for x in leaves], before)
            return [*results, *before], after

        series, last = sweep(forward, steps, first, outputs + len(first))

        def gradient(
            *upstream: tf.Tensor, variables: Sequence[tf.Variable] = ()
        ) -> tuple[list, list]:
            shared, upstream = [*closed, *variables], tuple(map(tf.convert_to_tensor, upstream))

            def backward(time: tf.Tensor, sums: list[tf.Tensor]) -> tuple[list, list]:
                now, before = (
                    [x[time] for x in leaves],
                    [each.at(time) for each in series[outputs:]],
                )
                sources = [*(x for x in now if x.dtype.is_floating), *before, *shared]
                with tf.GradientTape() as tape:
                    tape.watch(sources)
                    results, after = flat_step(now, before)
                given = [*(each[time] for each in upstream[:outputs]), *sums[: len(first)]]
                found = tape.gradient([*results, *after], sources, given, "zero")
                to_now, to_others = found[: len(floats)], found[len(floats) :]
                to_shared = map(tf.add, sums[len(first) :], to_others[len(first) :])
                return to_now, [*to_others[: len(first)], *to_shared]

            zeros = [tf.zeros_like(each) for each in (*first, *shared)]
            start = [*map(tf.add, zeros, upstream[outputs:]), *zeros[len(first) :]]
            to_inputs, sums = sweep(backward, steps, start, len(floats), backwards=True)
            count = len(first) + len(closed)
            return [*(each.stacked() for each in to_inputs), *sums[:count]], sums[count:]

        return [*(each.stacked() for each in series[:outputs]), *last], gradient

    found = run(*floats, *first, *closed)
    return found[:outputs], tf.nest.pack_sequence_as(state, found[outputs:])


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


def real_lengths(mask: tf.Tensor, dtype: tf.DType = tf.int32) -> tf.Tensor:
    """Counts the real positions in each row of a mask, bool [batch, time]."""
    return tf.reduce_sum(tf.cast(mask, dtype), axis=1)
