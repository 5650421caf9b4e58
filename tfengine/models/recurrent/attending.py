"""The training loop of one GRU with additive attention, and its gradient, written out.

The gradients of the kernels and of the annotations are each one product after the loop.
"""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfengine.core.products import kernel_gradient, narrowed, product, rows
from tfengine.models.layers.additive import AdditiveAttention, Source
from tfengine.models.layers.gru import Gru
from tfengine.models.layers.gru_gates import GATES, Gates, gate, gate_gradients
from tfengine.models.layers.scan import Series, sweep


class _Given(NamedTuple):
    """All that has a gradient."""

    projected: tf.Tensor  # [time, batch, 3 * width]
    shifts: tf.Tensor  # [time, batch, attention]
    state: tf.Tensor
    values: tf.Tensor
    keys: tf.Tensor
    from_late: tf.Tensor
    from_state: tf.Tensor
    from_query: tf.Tensor
    score: tf.Tensor


def unroll_attending(
    gru: Gru,
    attention: AdditiveAttention,
    source: Source,
    projected: tuple[tf.Tensor, tf.Tensor],
    state: tf.Tensor,
) -> list[tf.Tensor]:
    """Returns the states, the contexts and, with no gradient, the weights. Time comes first.

    `projected` has the inputs' share of the gates, and of the queries.
    """
    dtype = gru.compute_dtype
    assert gru.from_late is not None

    @tf.custom_gradient
    def unroll(*tensors: tf.Tensor) -> tuple[list[tf.Tensor], Callable]:
        given = _Given(*map(tf.stop_gradient, tensors))
        series = _forward(given, source.bias, dtype)
        states, contexts, weights = (each.stacked() for each in series[:3])

        def gradient(to_states: tf.Tensor, to_contexts: tf.Tensor, _: tf.Tensor) -> _Given:
            return _backward(given, contexts, weights, series[3:], to_states, to_contexts, dtype)

        return [states, contexts, weights], gradient

    maps = gru.from_late, gru.from_state, attention.from_query, attention.score
    kernels = [tf.convert_to_tensor(each.kernel.value) for each in maps]
    *results, weights = unroll(*projected, state, source.values, source.keys, *kernels)
    return [*results, tf.stop_gradient(weights)]


def _forward(given: _Given, bias: tf.Tensor, dtype: str) -> list[Series]:
    source = Source(given.values, given.keys, bias)
    from_late, from_state, from_query, score = (narrowed(each, dtype) for each in given[-4:])

    def step(time: tf.Tensor, state: tf.Tensor) -> tuple[list[tf.Tensor], tf.Tensor]:
        query = product(state, from_query, dtype) + given.shifts[time]
        hidden = rows(tf.tanh(source.keys + query[:, None]))
        weights = source.weights(tf.reshape(product(hidden, score, dtype), tf.shape(bias)))
        context = source.context(weights)
        projected = product(context, from_late, dtype) + given.projected[time]
        state, gates = gate(projected, product(state, from_state, dtype), state)
        return [state, context, weights, hidden, *gates], state

    return sweep(step, tf.shape(given.projected)[0], given.state, 4 + GATES)[0]


def _backward(
    given: _Given,
    contexts: tf.Tensor,
    all_weights: tf.Tensor,
    saved: list[Series],
    to_states: tf.Tensor,
    to_contexts: tf.Tensor,
    dtype: str,
) -> _Given:
    by_late, by_state, by_query, by_score = (narrowed(tf.transpose(x), dtype) for x in given[-4:])

    def step(time: tf.Tensor, sums: list[tf.Tensor]) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        to_state, to_keys, to_score = sums
        hidden, *gates = (each.at(time) for each in saved)
        to_input, to_recurrent, direct = gate_gradients(Gates(*gates), to_state + to_states[time])
        to_context = product(to_input, by_late, dtype) + to_contexts[time]
        weights = all_weights[time]
        weighted = weights * tf.squeeze(tf.matmul(given.values, to_context[:, :, None]), 2)
        to_scores = weighted - weights * tf.reduce_sum(weighted, axis=1, keepdims=True)
        to_score += product(tf.reshape(to_scores, [1, -1]), hidden, dtype)
        to_hidden = product(tf.reshape(to_scores, [-1, 1]), by_score, dtype)
        to_sum = tf.reshape(tf.raw_ops.TanhGrad(y=hidden, dy=to_hidden), tf.shape(to_keys))
        to_query = tf.reduce_sum(tf.ensure_shape(to_sum, to_keys.shape), axis=1)
        to_state = product(to_recurrent, by_state, dtype) + direct
        to_state += product(to_query, by_query, dtype)
        results = [to_input, to_recurrent, to_query, to_context]
        return results, [to_state, to_keys + to_sum, to_score]

    zeros = [tf.zeros_like(given.state), tf.zeros_like(given.keys), tf.zeros(by_score.shape)]
    series, (to_state, to_keys, to_score) = sweep(
        step, tf.shape(contexts)[0], zeros, 4, backwards=True
    )
    to_input, to_recurrent, to_query, to_context = (each.stacked() for each in series)
    before = Gates(*saved[1:]).state.stacked()
    return _Given(
        projected=to_input,
        shifts=to_query,
        state=to_state,
        values=tf.matmul(tf.transpose(all_weights, [1, 2, 0]), tf.transpose(to_context, [1, 0, 2])),
        keys=to_keys,
        from_late=kernel_gradient(contexts, to_input, dtype),
        from_state=kernel_gradient(before, to_recurrent, dtype),
        from_query=kernel_gradient(before, to_query, dtype),
        score=tf.transpose(to_score),
    )
