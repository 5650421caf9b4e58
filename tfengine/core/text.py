"""Graph ops on text and on its ids."""

import tensorflow as tf

from tfengine.core.spec import DEFAULT_IDS, FIRST_UNLISTED_ID

# The inside of an RE2 class for what Python's str.isspace accepts, so that a graph and str.split
# agree.
SPACES = r"\t-\r\x1c-\x1f\x{85}\p{Z}"
WHITE_SPACE = f"[{SPACES}]"


def listed(ids: tf.Tensor) -> tf.Tensor:
    """Replaces the id of each word that the vocabulary lacks with the unknown id."""
    return tf.where(ids < FIRST_UNLISTED_ID, ids, DEFAULT_IDS.unknown)


def padded_alike(*batches: tf.Tensor, pad_id: int = 0) -> list[tf.Tensor]:
    """Pads each tensor to the largest size on every axis."""
    shape = tf.reduce_max([tf.shape(each) for each in batches], axis=0)
    paddings = [tf.stack([0 * shape, shape - tf.shape(each)], 1) for each in batches]
    return [tf.pad(*pair, constant_values=pad_id) for pair in zip(batches, paddings, strict=True)]
