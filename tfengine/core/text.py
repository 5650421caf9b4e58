"""What graph ops need to know of text."""

import tensorflow as tf

from tfengine.core.spec import END_ID, FIRST_UNLISTED_ID, PAD_ID, UNKNOWN_ID

# The inside of an RE2 class for what Python's str.isspace accepts, so that a graph and str.split
# agree.
SPACES = r"\t-\r\x1c-\x1f\x{85}\p{Z}"
WHITE_SPACE = f"[{SPACES}]"


def is_token(ids: tf.Tensor) -> tf.Tensor:
    """Neither padding nor the end marker."""
    return tf.not_equal(ids, PAD_ID) & tf.not_equal(ids, END_ID)


def listed(ids: tf.Tensor) -> tf.Tensor:
    """With the unknown id for each word that the vocabulary lacks."""
    return tf.where(ids < FIRST_UNLISTED_ID, ids, UNKNOWN_ID)


def padded_alike(*batches: tf.Tensor) -> list[tf.Tensor]:
    """Each filled up to the largest size on every axis."""
    shape = tf.reduce_max([tf.shape(each) for each in batches], axis=0)
    return [tf.pad(each, tf.stack([0 * shape, shape - tf.shape(each)], 1)) for each in batches]
