"""Reading the next token's candidates from logits."""

import tensorflow as tf

from tfengine.core.spec import PAD_ID, START_ID
from tfengine.decoding.hypotheses import IMPOSSIBLE

_BANNED = (PAD_ID, START_ID)


def without_banned(values: tf.Tensor, ids: tf.Tensor) -> tf.Tensor:
    """Makes the values of padding and the start marker impossible."""
    return tf.where(tf.equal(ids, PAD_ID) | tf.equal(ids, START_ID), IMPOSSIBLE, values)


def likeliest(log_probabilities: tf.Tensor, count: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Values and ids, [rows, candidates], that include the `count` best tokens one may emit.

    Taking two more and banning afterwards saves a pass over the whole vocabulary.
    """
    wanted = tf.minimum(count + len(_BANNED), tf.shape(log_probabilities)[1])
    values, ids = tf.math.top_k(log_probabilities, wanted)
    return without_banned(values, ids), ids
