"""What a search returns, and how its results are ranked."""

from typing import NamedTuple

import tensorflow as tf

from tfengine.core.spec import PAD_ID

IMPOSSIBLE = float("-inf")


class Hypotheses(NamedTuple):
    """The best first. Where fewer than `n_best` sequences exist, the rest are empty, at -inf."""

    ids: tf.Tensor  # int32 [batch, n_best, time]: no start or end marker, padded with 0
    scores: tf.Tensor  # float32 [batch, n_best]


def final_scores(log_probabilities: tf.Tensor, lengths: tf.Tensor, penalty: float) -> tf.Tensor:
    """`lengths` include the end marker."""
    return log_probabilities / tf.cast(lengths, tf.float32) ** penalty


def best_of(hypotheses: Hypotheses, count: int) -> Hypotheses:
    """Of equal scores the earlier wins."""
    scores, order = tf.math.top_k(hypotheses.scores, count)
    return Hypotheses(tf.gather(hypotheses.ids, order, batch_dims=1), scores)


def trimmed(hypotheses: Hypotheses) -> Hypotheses:
    """Without the columns that hold only padding."""
    used = tf.reduce_any(tf.not_equal(hypotheses.ids, PAD_ID), axis=[0, 1])
    time = tf.reduce_sum(tf.cast(used, tf.int32))
    return hypotheses._replace(ids=hypotheses.ids[:, :, :time])
