"""Reading the output of a CTC model."""

import tensorflow as tf


def best_path(logits: tf.Tensor, real: tf.Tensor) -> tuple[tf.RaggedTensor, tf.Tensor]:
    """Takes the likeliest class at each position, merges repeats, and drops the blanks.

    logits: [batch, positions, classes] with the blank last, and the mask `real`. Returns the ids,
    and the log-probability of their path.
    """
    best, blank = tf.argmax(logits, axis=2, output_type=tf.int32), logits.shape[2] - 1
    before = tf.pad(best[:, :-1], [[0, 0], [1, 0]], constant_values=blank)
    is_kept = real & tf.not_equal(best, blank) & tf.not_equal(best, before)
    scores = tf.where(real, tf.reduce_max(tf.nn.log_softmax(logits), axis=2), 0.0)
    return tf.ragged.boolean_mask(best, is_kept), tf.reduce_sum(scores, axis=1)
