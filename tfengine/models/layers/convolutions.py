"""Convolutions over time, which no padding reaches."""

import tensorflow as tf

from tfengine.core.products import narrowed, rows, widened
from tfengine.models.layers.built import LeafLayer
from tfengine.models.layers.dense import Linear
from tfengine.models.layers.dropout import PlainDropout
from tfengine.models.layers.normalization import LayerNorm

_KERNEL_SIZE = 5


class Subsampling(LeafLayer):
    """A convolution whose size and stride are both `factor`."""

    def __init__(self, features: int, width: int, factor: int) -> None:
        super().__init__()
        self.factor = factor
        self.filters = Linear(factor * features, width)

    def call(self, frames: tf.Tensor, real: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """frames: [batch, time, features], 0 on padding. Returns fewer, and their mask."""
        batch, time = tf.unstack(tf.shape(real), 2)
        positions = tf.maximum(-(-time // self.factor), 1)
        margins = [[0, 0], [0, positions * self.factor - time]]
        frames = tf.pad(frames, [*margins, [0, 0]])
        groups = tf.reshape(frames, [batch, positions, self.filters.kernel.shape[0]])
        return self.filters(groups), tf.pad(real, margins)[:, :: self.factor]


class ConvolutionBlock(LeafLayer):
    """A residual branch that normalises its input first."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.norm = LayerNorm(width)
        self.filters = Linear(_KERNEL_SIZE * width, width)  # As a matrix, Muon can move it.
        self.merge = Linear(width, width)
        self.dropout = PlainDropout(dropout)

    def call(self, x: tf.Tensor, real: tf.Tensor, training: bool) -> tf.Tensor:
        """x: [batch * time, width]. real: bool [batch, time]."""
        width, (kernel, bias) = x.shape[1], self.filters.tensors()
        normalized = tf.reshape(self.norm(x, training), [*tf.unstack(tf.shape(real), 2), width])
        masked = narrowed(normalized * tf.cast(real, tf.float32)[:, :, None], self.compute_dtype)
        kernel = narrowed(tf.reshape(kernel, [_KERNEL_SIZE, width, width]), self.compute_dtype)
        filtered = rows(widened(tf.nn.conv1d(masked, kernel, 1, "SAME")))
        hidden = tf.nn.relu(tf.nn.bias_add(filtered, bias))
        return x + self.dropout(self.merge(hidden), training)
