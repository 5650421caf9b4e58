"""A word's vector from its spelling."""

from collections.abc import Sequence

import keras
import tensorflow as tf

from tfengine.models.layers.built import LeafLayer
from tfengine.models.layers.dense import Linear

# A character's id is 0 for padding, `UNKNOWN`, or after that its place in printable ASCII.
UNKNOWN, ALPHABET = 1, range(0x20, 0x7F)


class CharacterConvolutions(LeafLayer):
    """A convolution of each width, then ReLU, then the maximum over the real characters."""

    def __init__(self, embedding: int, filters: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.width = filters * len(widths)
        self.widths = tuple(widths)
        self.table = self.add_weight(
            shape=(UNKNOWN + 1 + len(ALPHABET), embedding),
            initializer=keras.initializers.RandomNormal(stddev=0.1),
            name="table",
        )
        self.filters = [Linear(width * embedding, filters) for width in widths]

    def call(self, characters: tf.Tensor) -> tf.Tensor:
        """characters: int32 [..., length]. Returns float32 [..., width], and 0 for no word."""
        shape = tf.shape(characters)
        words = tf.reshape(characters, [-1, shape[-1]])
        # Most positions are padding, so only the windows around real characters are gathered.
        real = tf.cast(tf.where(tf.not_equal(words, 0)), tf.int32)
        reach = max(self.widths, default=0)
        padded = tf.reshape(tf.pad(words, [[0, 0], [reach, reach]]), [-1])
        centres = real[:, 0] * (shape[-1] + 2 * reach) + reach + real[:, 1]
        table = tf.pad(self.table.value[1:], [[1, 0], [0, 0]])
        pooled = [tf.zeros([tf.shape(words)[0], 0])]
        for width, linear in zip(self.widths, self.filters, strict=True):
            windows = tf.gather(padded, centres[:, None] + tf.range(width) - width // 2)
            vectors = tf.reshape(tf.gather(table, windows), [-1, width * table.shape[1]])
            pooled.append(
                tf.math.unsorted_segment_max(linear(vectors), real[:, 0], tf.shape(words)[0])
            )
        vectors = tf.reshape(
            tf.nn.relu(tf.concat(pooled, 1)), tf.concat([shape[:-1], [self.width]], 0)
        )
        return tf.ensure_shape(vectors, [*characters.shape[:-1], self.width])
