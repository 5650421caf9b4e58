"""Random numbers that belong to a row, whatever batch it is in.

TensorFlow's generators take one seed for a whole tensor, so these are hashes instead. A key is an
int64 tensor of 32-bit values.
"""

import tensorflow as tf

from tfengine.core.seeds import derive_seed

# The input under which a model that draws noise outside training gets its rows' keys.
KEYS = "keys"

_LOW_BITS = 2**32 - 1
# Odd, and below 2**31 so that no product overflows.
_MULTIPLIERS = (0x21F0AAAD, 0x735A2D97)


def row_keys(inputs: dict[str, tf.Tensor], seed: int, pad_id: int) -> tf.Tensor:
    """Makes a key for each row from the seed and the row's values, whatever its padding."""
    keys = tf.constant(derive_seed(seed, "sampling") & _LOW_BITS, tf.int64)
    for name in sorted(inputs):
        keys = fold_in(keys, _digest(tf.convert_to_tensor(inputs[name]), pad_id))
    return keys


def fold_in(keys: tf.Tensor, numbers: tf.Tensor | int) -> tf.Tensor:
    """Makes a new key for each pair of key and number, broadcast together."""
    return _scramble(keys + _scramble(tf.cast(numbers, tf.int64) + 1))


def uniform(keys: tf.Tensor) -> tf.Tensor:
    """Draws a float64 strictly between 0 and 1 for each key."""
    return (tf.cast(keys, tf.float64) + 0.5) / 2**32


def gumbel(keys: tf.Tensor) -> tf.Tensor:
    """Draws float32 standard Gumbel noise for each key."""
    return tf.cast(-tf.math.log(-tf.math.log(uniform(keys))), tf.float32)


def _digest(values: tf.Tensor, pad_id: int) -> tf.Tensor:
    if values.dtype == tf.int32:  # This turns padding, and no other id, into 0.
        values = tf.bitwise.bitwise_xor(values, pad_id)
    elif values.dtype.is_floating:
        values = tf.bitcast(tf.cast(values, tf.float32), tf.int32)
    values = tf.cast(values, tf.int64)
    for _ in range(values.shape.rank - 1):
        placed = fold_in(values, tf.range(tf.shape(values)[-1]))
        values = tf.reduce_sum(placed * tf.cast(tf.not_equal(values, 0), tf.int64), axis=-1)
    return values


def _scramble(x: tf.Tensor) -> tf.Tensor:
    x = tf.bitwise.bitwise_and(x, _LOW_BITS)
    for multiplier in _MULTIPLIERS:
        x = tf.bitwise.bitwise_and(_fold_high_bits(x) * multiplier, _LOW_BITS)
    return _fold_high_bits(x)


def _fold_high_bits(x: tf.Tensor) -> tf.Tensor:
    return tf.bitwise.bitwise_xor(x, tf.bitwise.right_shift(x, 15))
