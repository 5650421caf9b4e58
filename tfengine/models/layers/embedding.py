"""Token embeddings, with or without sinusoidal positions, and the way back to tokens."""

import keras
import numpy as np
import tensorflow as tf

from tfengine.core.placement import on_device, positions_of
from tfengine.core.products import product
from tfengine.core.spec import ModelSpec
from tfengine.models.layers.built import BuiltLayer


class Embedding(BuiltLayer):
    """Named after its field, by which pretrained vectors find it."""

    def __init__(self, spec: ModelSpec, field: str, width: int, deviation: float = 0.1) -> None:
        super().__init__(field)
        self.width = width
        self.special_ids = spec.special_ids
        self.is_tied = False
        self.embeddings = self.add_weight(
            shape=(spec.vocabulary_sizes[field], width),
            initializer=keras.initializers.RandomNormal(stddev=deviation),
            name="embeddings",
        )

    def tie(self) -> None:
        """Declares that the model also reads the whole table, as its output layer."""
        self.is_tied = True

    def mask(self, ids: tf.Tensor) -> tf.Tensor:
        """Marks the ids that are not padding."""
        return tf.not_equal(on_device(ids), self.special_ids.pad)

    def table(self) -> tf.Tensor:
        return tf.convert_to_tensor(self.embeddings.value)

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        # A gather from the variable itself makes each read of the whole a copy, and so does a
        # sparse update. Only an untied table is never read whole.
        return tf.gather(self.table() if self.is_tied else self.embeddings.value, on_device(ids))


class OutputTable(BuiltLayer):
    """The last projection: an embedding's table, or one of its own of that shape."""

    def __init__(self, embedding: Embedding, tied: bool) -> None:
        super().__init__()
        self.tied_to = embedding if tied else None
        if tied:
            embedding.tie()
        else:
            self.own = self.add_weight(shape=embedding.embeddings.shape, name="table")

    def table(self) -> tf.Tensor:
        return self.tied_to.table() if self.tied_to else tf.convert_to_tensor(self.own.value)


class TextModel(keras.Model):
    """The base of a `ProjectingModel`. A subclass writes `output_features`."""

    projection: OutputTable

    def call(self, inputs: dict[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        """Reads the target shifted right. Returns logits, float32 [batch, time, vocabulary]."""
        return self.logits(self.output_features(inputs, training))

    def output_table(self) -> tf.Tensor:
        return self.projection.table()

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        return product(features, self.output_table(), self.compute_dtype, transpose_b=True)


class PositionalEmbedding(Embedding):
    def __init__(self, spec: ModelSpec, field: str, width: int) -> None:
        super().__init__(spec, field, width, deviation=width**-0.5)
        # Pretrained vectors are already about as long as the positions' are.
        self.scale = 1.0 if field in spec.pretrained else width**0.5

    def call(self, ids: tf.Tensor, first_position: tf.Tensor | int = 0) -> tf.Tensor:
        """ids: int32 [batch, time]. Returns float32 [batch * time, width]."""
        positions = positions_of(ids)
        positions += tf.cast(first_position, positions.dtype)
        return tf.reshape(self.at(ids, positions), [-1, self.width])

    def at(self, ids: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        """Embeds ids at the given positions, one for each entry of the last axis."""
        return super().call(ids) * self.scale + sinusoids(positions, self.width)


def sinusoids(positions: tf.Tensor, width: int) -> tf.Tensor:
    """float32 [positions, width]: sines, then cosines, at wavelengths from 2π to 10000 · 2π."""
    rates = 10000 ** (-np.arange(0, width, 2) / width)
    angles = tf.cast(positions, tf.float32)[:, None] * rates.astype(np.float32)
    return tf.concat([tf.sin(angles), tf.cos(angles)], axis=1)[:, :width]
