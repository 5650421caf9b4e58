"""What graph ops need to know of text."""

import tensorflow as tf

from tfengine.core.spec import END_ID, PAD_ID

# The inside of an RE2 class for what Python's str.isspace accepts, so that a graph and str.split
# agree.
SPACES = r"\t-\r\x1c-\x1f\x{85}\p{Z}"
WHITE_SPACE = f"[{SPACES}]"


def is_token(ids: tf.Tensor) -> tf.Tensor:
    """Neither padding nor the end marker."""
    return tf.not_equal(ids, PAD_ID) & tf.not_equal(ids, END_ID)
