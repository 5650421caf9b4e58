"""Reading the next token's candidates from logits, in few passes over the vocabulary."""

from typing import NamedTuple

import tensorflow as tf

from tfengine.core.spec import SpecialIds
from tfengine.decoding.loop import IMPOSSIBLE

BLOCK = 64


class Candidates(NamedTuple):
    logits: tf.Tensor  # [rows, candidates], falling, but -inf for padding and the start marker
    ids: tf.Tensor  # [rows, candidates]
    normalizers: tf.Tensor  # [rows, 1]: what to take from any logit to get its log-probability


def likeliest(logits: tf.Tensor, count: int, special: SpecialIds) -> Candidates:
    """Returns candidates that include the `count` best tokens that search may emit."""
    # Taking two more and banning afterwards saves a pass over the whole vocabulary.
    values, ids = _top_k(logits, count + 2)
    # Softmax is much faster than log-softmax, and the best probability cannot underflow.
    best_probability = tf.gather(tf.nn.softmax(logits), ids[:, :1], batch_dims=1)
    normalizers = values[:, :1] - tf.math.log(best_probability)
    return Candidates(without_banned(values, ids, special), ids, normalizers)


def without_banned(values: tf.Tensor, ids: tf.Tensor, special: SpecialIds) -> tf.Tensor:
    """Makes padding and the start marker impossible, unless their id is also the end marker's."""
    is_banned = tf.equal(ids, special.pad) | tf.equal(ids, special.start)
    return tf.where(is_banned & tf.not_equal(ids, special.end), IMPOSSIBLE, values)


def in_blocks(values: tf.Tensor) -> tf.Tensor:
    """Turns [rows, vocabulary] into [rows, blocks, BLOCK], filled up with -inf."""
    rows, size = tf.shape(values)[0], values.shape[1] or tf.shape(values)[1]
    if values.shape[1] is None or size % BLOCK:
        values = tf.concat([values, tf.fill([rows, -size % BLOCK], IMPOSSIBLE)], axis=1)
    return tf.reshape(values, [rows, -1, BLOCK])


def _top_k(values: tf.Tensor, k: int) -> tuple[tf.Tensor, tf.Tensor]:
    """The k best values lie in the k blocks with the best maxima, which are quick to find."""
    size = values.shape[1]
    if size is None or size < 2 * k * BLOCK:
        return tf.math.top_k(values, tf.minimum(k, tf.shape(values)[1]))
    blocks = in_blocks(values)
    best_blocks = tf.math.top_k(tf.reduce_max(blocks, axis=2), k).indices
    shortlist = tf.reshape(tf.gather(blocks, best_blocks, batch_dims=1), [-1, k * BLOCK])
    values, places = tf.math.top_k(shortlist, k)
    ids = tf.gather(best_blocks, places // BLOCK, batch_dims=1) * BLOCK + places % BLOCK
    # Among NaN, the filling may be picked.
    return values, tf.minimum(ids, size - 1)
