"""A GRU's arithmetic, and its gradient through time, written out.

Autodiff would make and add up a gradient of the kernel's size at every step. Here that is one
product after the loop.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from tfengine.core.products import kernel_gradient, narrowed, product
from tfengine.models.layers.scan import sweep


class Gates(NamedTuple):
    """What the gradient needs of one step, [batch, width] each."""

    state: tf.Tensor  # before the step
    reset: tf.Tensor
    keep: tf.Tensor
    recalled: tf.Tensor
    candidate: tf.Tensor
    kept: tf.Tensor  # the new state less the candidate


GATES = len(Gates._fields)


def gate(projected: tf.Tensor, recurrent: tf.Tensor, state: tf.Tensor) -> tuple[tf.Tensor, Gates]:
    """Computes the new state from [batch, 3 * width] projections of the input and the state."""
    reset, keep, fresh = tf.split(projected, 3, 1)
    more_reset, more_keep, recalled = tf.split(recurrent, 3, 1)
    reset, keep = tf.sigmoid(reset + more_reset), tf.sigmoid(keep + more_keep)
    candidate = tf.tanh(fresh + reset * recalled)
    kept = keep * (state - candidate)
    return candidate + kept, Gates(state, reset, keep, recalled, candidate, kept)


def gate_gradients(gates: Gates, upstream: tf.Tensor) -> Sequence[tf.Tensor]:
    """Returns the gradient of each argument of `gate`."""
    to_state = upstream * gates.keep
    renewed = upstream - to_state
    to_fresh = tf.raw_ops.TanhGrad(y=gates.candidate, dy=renewed)
    to_reset = tf.raw_ops.SigmoidGrad(y=gates.reset, dy=to_fresh * gates.recalled)
    to_gates = [to_reset, renewed * gates.kept]
    to_recalled = to_fresh * gates.reset
    return tf.concat([*to_gates, to_fresh], 1), tf.concat([*to_gates, to_recalled], 1), to_state


def unroll_gru(projected: tf.Tensor, kernel: tf.Variable, dtype: str) -> tf.Tensor:
    """projected: [time, batch, 3 * width]. Returns the states that follow a state of zeros."""

    @tf.custom_gradient
    def unroll(projected: tf.Tensor, kernel: tf.Tensor) -> tuple[tf.Tensor, Callable]:
        projected, kernel = tf.stop_gradient(projected), narrowed(tf.stop_gradient(kernel), dtype)
        steps, batch, _ = tf.unstack(tf.shape(projected), 3)
        zeros = tf.zeros([batch, kernel.shape[0]])

        def forward(time: tf.Tensor, state: tf.Tensor) -> tuple[list[tf.Tensor], tf.Tensor]:
            state, gates = gate(projected[time], product(state, kernel, dtype), state)
            return [state, *gates], state

        (states, *saved), _ = sweep(forward, steps, zeros, 1 + GATES)

        def gradient(upstream: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            transposed = tf.transpose(kernel)

            def backward(time: tf.Tensor, to_state: tf.Tensor) -> tuple[list, tf.Tensor]:
                gates = Gates(*(each.at(time) for each in saved))
                to_input, to_recurrent, direct = gate_gradients(gates, to_state + upstream[time])
                return [to_input, to_recurrent], product(to_recurrent, transposed, dtype) + direct

            (to_input, to_recurrent), _ = sweep(backward, steps, zeros, 2, backwards=True)
            to_kernel = kernel_gradient(saved[0].stacked(), to_recurrent.stacked(), dtype)
            return to_input.stacked(), to_kernel

        return states.stacked(), gradient

    return unroll(projected, tf.convert_to_tensor(kernel))
