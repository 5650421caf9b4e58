"""Search that follows one path for each row, and never looks back."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfengine.core.protocols import State
from tfengine.decoding.loop import (
    Hypotheses,
    SearchInputs,
    final_scores,
    gather_if,
    repeat_while,
    step_model,
    true_positions,
)
from tfengine.decoding.tokens import likeliest

# (logits [live, vocabulary], their rows in the batch [live], step) -> tokens [live]
Choose = Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.Tensor]


class _Paths(NamedTuple):
    step: tf.Tensor
    rows: tf.Tensor  # [live]: the unfinished rows of the batch
    tokens: tf.Tensor  # [live]: their last tokens
    state: State
    ids: tf.Tensor  # [batch, step]
    log_probabilities: tf.Tensor  # [batch]


def greedy_search(inputs: SearchInputs, choose: Choose | None = None) -> Hypotheses:
    """Finds one hypothesis for each row, of the likeliest tokens or of those `choose` picks."""
    model, state, limits, special, length_penalty = inputs
    batch = tf.shape(limits)[0]

    def advance(paths: _Paths) -> _Paths:
        logits, state = step_model(model, paths.tokens, paths.state)
        best = likeliest(logits, 1, special)
        if choose is None:
            tokens = tf.gather(best.ids, tf.math.top_k(best.logits).indices[:, 0], batch_dims=1)
        else:
            tokens = choose(logits, paths.rows, paths.step)
        tokens = tf.where(paths.step >= tf.gather(limits, paths.rows), special.end, tokens)
        gained = tf.gather(logits, tokens, batch_dims=1) - best.normalizers[:, 0]

        going_on = tf.not_equal(tokens, special.end)
        places = paths.rows[:, None]
        emitted = tf.where(going_on, tokens, special.pad)
        column = tf.tensor_scatter_nd_update(tf.fill([batch], special.pad), places, emitted)
        kept = true_positions(going_on)
        leaves = gather_if(~tf.reduce_all(going_on), tf.nest.flatten(state), kept)
        return _Paths(
            step=paths.step + 1,
            rows=tf.gather(paths.rows, kept),
            tokens=tf.gather(tokens, kept),
            state=tf.nest.pack_sequence_as(state, leaves),
            ids=tf.concat([paths.ids, column[:, None]], axis=1),
            log_probabilities=tf.tensor_scatter_nd_add(paths.log_probabilities, places, gained),
        )

    start = _Paths(
        step=tf.constant(0),
        rows=tf.range(batch),
        tokens=tf.fill([batch], special.start),
        state=state,
        ids=tf.zeros([batch, 0], tf.int32),
        log_probabilities=tf.zeros([batch]),
    )
    paths = repeat_while(lambda paths: tf.size(paths.rows) > 0, advance, start)
    lengths = 1 + tf.reduce_sum(tf.cast(tf.not_equal(paths.ids, special.pad), tf.int32), axis=1)
    scores = final_scores(paths.log_probabilities, lengths, length_penalty)
    return Hypotheses(paths.ids[:, None], scores[:, None])
