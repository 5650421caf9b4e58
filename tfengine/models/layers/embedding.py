"""Token embeddings with sinusoidal positions."""

import keras
import numpy as np
import tensorflow as tf

from tfengine.models.layers.built import BuiltLayer


class Embedding(BuiltLayer):
    def __init__(self, vocabulary_size: int, width: int) -> None:
        super().__init__()
        self.width = width
        self.table = self.add_weight(
            shape=(vocabulary_size, width),
            initializer=keras.initializers.RandomNormal(stddev=width**-0.5),
            name="table",
        )

    def call(self, ids: tf.Tensor, first_position: tf.Tensor | int = 0) -> tf.Tensor:
        """ids: int32 [batch, time]. Returns float32 [batch * time, width]."""
        positions = first_position + tf.range(tf.shape(ids)[1])
        # Gathering from the variable itself would make every later read of it a copy.
        vectors = tf.gather(tf.convert_to_tensor(self.table.value), ids) * self.width**0.5
        return tf.reshape(vectors + sinusoids(positions, self.width), [-1, self.width])


def sinusoids(positions: tf.Tensor, width: int) -> tf.Tensor:
    """float32 [positions, width]: sines, then cosines, at wavelengths from 2π to 10000 · 2π."""
    rates = 10000 ** (-np.arange(0, width, 2) / width)
    angles = tf.cast(positions, tf.float32)[:, None] * rates.astype(np.float32)
    return tf.concat([tf.sin(angles), tf.cos(angles)], axis=1)[:, :width]
