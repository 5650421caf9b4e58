"""Inputs and outputs as pooled word vectors, such that a pair that belongs together scores high."""

from collections.abc import Sequence
from typing import Literal

import keras
import tensorflow as tf

from tfengine.core.index import Index
from tfengine.core.options import Dropout, Options, PositiveInt
from tfengine.core.spec import ModelSpec
from tfengine.models.family import Family
from tfengine.models.layers.built import BuiltLayer
from tfengine.models.layers.dense import Linear
from tfengine.models.layers.dropout import PlainDropout
from tfengine.models.layers.embedding import Embedding

_POOLINGS = {
    "sum": tf.math.unsorted_segment_sum,
    "mean": tf.math.unsorted_segment_mean,
    "max": tf.math.unsorted_segment_max,
}


class RetrieverOptions(Options):
    type: Literal["retriever"] = "retriever"
    width: PositiveInt = 256
    embedding: PositiveInt | None = None  # if set, a projection leads from there to `width`
    pooling: Literal["sum", "mean", "max"] = "sum"
    similarity: Literal["dot", "distance"] = "dot"
    dropout: Dropout = 0.1


class Tower(BuiltLayer):
    def __init__(self, embedding: Embedding, options: RetrieverOptions) -> None:
        super().__init__()
        self.embedding = embedding
        self.pooling = options.pooling
        self.projection = Linear(embedding.width, options.width) if options.embedding else None
        self.dropout = PlainDropout(options.dropout)

    def pool(self, ids: tf.RaggedTensor, training: bool) -> tf.Tensor:
        is_token = self.embedding.special_ids.is_token(ids.values)
        ids = tf.ragged.boolean_mask(ids, ids.with_values(is_token))
        x = _POOLINGS[self.pooling](self.embedding(ids.values), ids.value_rowids(), ids.nrows())
        x = self.dropout(tf.where(ids.row_lengths()[:, None] > 0, x, 0.0), training=training)
        return x if self.projection is None else self.projection(x)


class Retriever(keras.Model):
    """A score is always the dot product of `queries` and `answers`.

    For a distance, each gets two more entries that make the product minus the squared distance.
    """

    needs_neighbours = False

    def __init__(self, spec: ModelSpec, options: RetrieverOptions) -> None:
        super().__init__()
        width = options.embedding or options.width
        source = target = Embedding(spec, "source", width, deviation=width**-0.5)
        if not spec.shared_vocabulary:
            target = Embedding(spec, "target", width, deviation=width**-0.5)
        self.towers = [Tower(source, options), Tower(target, options)]
        self.measures_distance = options.similarity == "distance"
        self.index = Index()
        self.built = True

    def call(self, inputs: dict[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        """Returns the queries."""
        x = self.towers[0].pool(tf.RaggedTensor.from_tensor(inputs["source"]), training)
        if not self.measures_distance:
            return x
        return tf.concat([2 * x, tf.ones_like(x[:, :1]), -_squared_norms(x)], axis=1)

    def answers(self, ids: tf.RaggedTensor, training: bool = False) -> tf.Tensor:
        y = self.towers[1].pool(ids, training)
        if not self.measures_distance:
            return y
        return tf.concat([y, -_squared_norms(y), tf.ones_like(y[:, :1])], axis=1)

    def index_vectors(self, entries: tf.Tensor) -> tf.Tensor:
        return self.answers(self.index.ids("target", entries))

    def index_weights(self) -> Sequence[keras.Variable]:
        return self.towers[1].weights


def _squared_norms(x: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.square(x), axis=1, keepdims=True)


RETRIEVER = Family(RetrieverOptions, Retriever, "retrieval:Retrieval")
