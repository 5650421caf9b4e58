"""The likeliest sequence of tags among those that are allowed."""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

# Finite, so that there is an answer even where the tags permit no sequence of some length.
_FORBIDDEN = -1e9


class Transitions(NamedTuple):
    """What is allowed, as arrays of bool."""

    first: np.ndarray  # [tags]
    following: np.ndarray  # [tag before, tag after]
    last: np.ndarray


def viterbi(log_probabilities: tf.Tensor, lengths: tf.Tensor, allowed: Transitions) -> tf.Tensor:
    """log_probabilities: [batch, time, tags]. Returns int32 [batch, time]."""
    first, following, last = (np.where(each, 0, _FORBIDDEN).astype(np.float32) for each in allowed)
    scores = tf.transpose(log_probabilities, [1, 0, 2])
    tags = tf.broadcast_to(tf.range(len(first)), tf.shape(scores[0]))

    def advance(state: tuple[tf.Tensor, ...], position: tf.Tensor) -> tuple[tf.Tensor, ...]:
        paths = state[0][:, :, None] + following
        best, parents = tf.reduce_max(paths, 1) + scores[position], tf.argmax(paths, 1, tf.int32)
        is_inside = ((position > 0) & (position < lengths))[:, None]
        return tf.where(is_inside, best, state[0]), tf.where(is_inside, parents, tags)

    totals, parents = tf.scan(advance, tf.range(tf.shape(scores)[0]), (scores[0] + first, tags))
    ends = tf.argmax(totals[-1] + last, 1, tf.int32)
    earlier = tf.scan(
        lambda tag, row: tf.gather(row, tag, batch_dims=1), parents, ends, reverse=True
    )
    return tf.transpose(tf.concat([earlier[1:], ends[None]], axis=0))
