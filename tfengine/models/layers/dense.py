"""Linear maps, each of which is one plain matrix product."""

import keras
import tensorflow as tf

from tfengine.core.products import RowPadding, narrowed, product, unfused
from tfengine.models.layers.built import LeafLayer
from tfengine.models.layers.normalization import standardized
from tfengine.models.layers.pullbacks import Affine, NormalizedAffine


class Linear(LeafLayer):
    def __init__(self, inputs: int, outputs: int, parts: int = 1, bias: bool = True) -> None:
        """`parts` maps of this size lie side by side, each initialised as if it stood alone."""
        super().__init__()
        limit = (6 / (inputs + outputs)) ** 0.5
        self.kernel = self.add_weight(
            shape=(inputs, parts * outputs),
            initializer=keras.initializers.RandomUniform(-limit, limit),
            name="kernel",
        )
        self.bias: keras.Variable = None
        if bias:
            self.bias = self.add_weight(shape=(parts * outputs,), initializer="zeros", name="bias")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        """Maps the last axis. Any others are made one, since a batched product is slower."""
        inputs, outputs = self.kernel.shape
        if x.shape.rank != 2:
            shape = [*tf.unstack(tf.shape(x)[:-1], x.shape.rank - 1), outputs]
            return tf.reshape(Linear.call(self, tf.reshape(x, [-1, inputs])), shape)
        x = product(x, self.kernel.value, self.compute_dtype)
        return x if self.bias is None else tf.nn.bias_add(unfused(x), self.bias.value)

    def narrow(self, x: tf.Tensor) -> tf.Tensor:
        """Maps a matrix, and leaves the result in the type of the product."""
        dtype, padding = self.compute_dtype, RowPadding(x, self.compute_dtype)
        kernel, bias = (narrowed(each, dtype) for each in self.tensors())
        x = tf.matmul(padding.pad(narrowed(x, dtype)), kernel)
        return padding.crop(tf.nn.bias_add(unfused(x), bias))

    def tensors(self) -> Affine:
        return Affine(*(tf.convert_to_tensor(each.value) for each in (self.kernel, self.bias)))


class NormalizedLinear(Linear):
    """Layer normalisation, then a linear map. A shift would only repeat the bias."""

    def __init__(self, inputs: int, outputs: int, parts: int = 1) -> None:
        super().__init__(inputs, outputs, parts)
        self.gain = self.add_weight(shape=(inputs, 1), initializer="ones", name="gain")

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return super().call(standardized(x)[0] * tf.transpose(self.gain.value))

    def tensors_with_gain(self) -> NormalizedAffine:
        return NormalizedAffine(tf.convert_to_tensor(self.gain.value), *self.tensors())
