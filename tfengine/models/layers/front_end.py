"""The Transformer's encoder behind a convolutional front end, for frames or for repeated tokens."""

from collections.abc import Mapping

import tensorflow as tf

from tfengine.core.placement import positions_of
from tfengine.core.products import rows
from tfengine.core.spec import ModelSpec
from tfengine.models.layers.attention import View, padding_bias
from tfengine.models.layers.built import BuiltLayer, LeafLayer
from tfengine.models.layers.convolutions import ConvolutionBlock, Subsampling
from tfengine.models.layers.embedding import Embedding, sinusoids
from tfengine.models.layers.normalization import LayerNorm
from tfengine.models.layers.stacks import Encoder

Inputs = Mapping[str, tf.Tensor]


class SubsampledFrames(LeafLayer):
    """Gives one vector for every `factor` frames."""

    def __init__(self, spec: ModelSpec, width: int, factor: int) -> None:
        super().__init__()
        assert spec.feature_count is not None
        self.width = width
        self.subsampling = Subsampling(spec.feature_count, width, factor)

    def call(self, inputs: Inputs) -> tuple[tf.Tensor, tf.Tensor]:
        return self.subsampling(inputs["features"], inputs["features_mask"])


class RepeatedTokens(LeafLayer):
    """Gives `factor` vectors for every token."""

    def __init__(self, spec: ModelSpec, width: int, factor: int) -> None:
        super().__init__()
        self.width = width
        self.factor = factor
        self.embedding = Embedding(spec, "source", width, deviation=1.0)

    def call(self, inputs: Inputs) -> tuple[tf.Tensor, tf.Tensor]:
        ids = tf.repeat(inputs["source"], self.factor, axis=1)
        return self.embedding(ids), self.embedding.mask(ids)


class FrontEnd(BuiltLayer):
    """Takes the place of the encoder's embedding."""

    def __init__(
        self, vectors: SubsampledFrames | RepeatedTokens, convolutions: int, dropout: float
    ) -> None:
        super().__init__()
        self.width = vectors.width
        self.vectors = vectors
        self.blocks = [ConvolutionBlock(self.width, dropout) for _ in range(convolutions)]
        self.norm = LayerNorm(self.width)

    def read(self, inputs: Inputs, training: bool) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns float32 [batch * positions, width], and the mask, bool [batch, positions]."""
        vectors, real = self.vectors(inputs)
        x = rows(vectors)
        for block in self.blocks:
            x = block(x, real, training)
        x = tf.reshape(self.norm(x, training), [*tf.unstack(tf.shape(real), 2), self.width])
        return rows(x + sinusoids(positions_of(real), self.width)), real


class ConvolutionalEncoder(Encoder):
    """Its `embedding` is a `FrontEnd`, so it is used through `encode` alone."""

    def encode(self, inputs: Inputs, field: str, training: bool) -> tuple[tf.Tensor, tf.Tensor]:
        x, real = self.embedding.read(inputs, training)
        batch, time = tf.unstack(tf.shape(real), 2)
        view = View(batch, padding_bias(real))
        x = self._train_blocks(x, time, view) if training else self._run_blocks(x, view)[0]
        return tf.reshape(x, [batch, time, self.width]) * tf.cast(real, x.dtype)[:, :, None], real
