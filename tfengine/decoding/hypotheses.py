"""What a search returns, and how its results are ranked."""

from typing import NamedTuple

import tensorflow as tf

IMPOSSIBLE = float("-inf")


class Hypotheses(NamedTuple):
    """The best first. Where fewer than `n_best` sequences exist, the rest are empty, at -inf."""

    ids: tf.Tensor  # int32 [batch, n_best, time]: no start or end marker, then padding
    scores: tf.Tensor  # float32 [batch, n_best]


def final_scores(log_probabilities: tf.Tensor, lengths: tf.Tensor, penalty: float) -> tf.Tensor:
    """Applies the length penalty. The `lengths` include the end marker."""
    return log_probabilities / tf.cast(lengths, tf.float32) ** penalty


def best_of(hypotheses: Hypotheses, count: int) -> Hypotheses:
    """Keeps the best `count` of each row. Of equal scores the earlier wins."""
    scores, order = tf.math.top_k(hypotheses.scores, count)
    return Hypotheses(tf.gather(hypotheses.ids, order, batch_dims=1), scores)


def trimmed(hypotheses: Hypotheses, pad_id: int) -> Hypotheses:
    """Removes the columns that hold only padding."""
    used = tf.reduce_any(tf.not_equal(hypotheses.ids, pad_id), axis=[0, 1])
    time = tf.reduce_sum(tf.cast(used, tf.int32))
    return hypotheses._replace(ids=hypotheses.ids[:, :, :time])
