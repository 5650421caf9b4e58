"""The small layers of a published network. Activations are `[batch * time, width]`."""

from collections.abc import Mapping

import keras
import tensorflow as tf

from tfengine.core.placement import on_device
from tfengine.core.products import product, unfused
from tfengine.core.variables import Role
from tfengine.models.layers.built import LeafLayer
from tfengine.models.layers.normalization import standardize
from tfengine.models.pretrained.options import LoraOptions
from tfengine.models.pretrained.weights import Weights


def forked(x: tf.Tensor) -> tf.Tensor:
    """Sums the gradients of the result's uses first. A sum of three has no fixed order."""
    return tf.identity(x)


class Table(LeafLayer):
    def __init__(self, weights: Weights, key: str, is_tied: bool = False) -> None:
        super().__init__()
        self.embeddings = weights(key, "embeddings")
        self.is_tied = is_tied  # whether it is also read whole

    def table(self) -> tf.Tensor:
        return tf.convert_to_tensor(self.embeddings.value)

    def call(self, ids: tf.Tensor) -> tf.Tensor:
        """The id of padding, and a position in it, may lie past the table's end."""
        ids = tf.minimum(on_device(ids), self.embeddings.shape[0] - 1)
        # Once a variable itself has been gathered from, each read of the whole is a copy.
        return tf.gather(self.table() if self.is_tied else self.embeddings.value, ids)


class Norm(LeafLayer):
    def __init__(self, weights: Weights, key: str) -> None:
        super().__init__()
        self.epsilon = weights.architecture.epsilon
        self.gain = weights(f"{key}.gain", "gain")
        self.bias = weights(f"{key}.bias", "bias") if f"{key}.bias" in weights else None

    def call(self, x: tf.Tensor, training: bool) -> tf.Tensor:
        """Without a bias, it is RMS normalisation."""
        x = standardize(x, training, self.epsilon, centers=self.bias is not None) * self.gain.value
        return x if self.bias is None else tf.nn.bias_add(x, self.bias.value)


class Adapter(LeafLayer):
    """LoRA's update of the matrices that lie side by side in one kernel (Hu et al., 2022)."""

    def __init__(self, inputs: int, parts: Mapping[str, int], options: LoraOptions) -> None:
        super().__init__()
        self.scale = options.alpha / options.rank
        self.margins, self.ups, before = [], [], 0
        for target, size in parts.items():
            if options.targets is None or target in options.targets:
                self.margins.append((before, sum(parts.values()) - before - size))
                self.ups.append(
                    self.add_weight(shape=(options.rank, size), initializer="zeros", name="up")
                )
            before += size
        self.down = self.add_weight(
            shape=(inputs, options.rank * len(self.ups)),
            initializer=keras.initializers.RandomUniform(-(inputs**-0.5), inputs**-0.5),
            name="down",
        )
        for weight in self.weights:
            weight.roles = Role.PRETRAINED

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return product(
            product(x, self.down.value, self.compute_dtype), self._up(), self.compute_dtype
        )

    def update(self) -> tf.Tensor:
        return tf.matmul(self.down.value, self._up())

    def _up(self) -> tf.Tensor:
        """Places each matrix's own along a diagonal."""
        pairs = zip(self.ups, self.margins, strict=True)
        return self.scale * tf.concat([tf.pad(up.value, [[0, 0], list(m)]) for up, m in pairs], 0)


class Projection(LeafLayer):
    def __init__(self, weights: Weights, key: str) -> None:
        super().__init__()
        self.kernel = weights(f"{key}.kernel", "kernel")
        self.bias = weights(f"{key}.bias", "bias") if f"{key}.bias" in weights else None
        self.adapter: Adapter | None = None
        lora, parts = weights.lora, self.kernel.stored.parts
        if lora and parts.keys() & set(lora.targets or parts):
            self.adapter = Adapter(self.kernel.shape[0], parts, lora)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        x = x if self.adapter is None else forked(x)
        y = unfused(product(x, self.kernel.value, self.compute_dtype))
        if self.bias is not None:
            y = tf.nn.bias_add(y, self.bias.value)
        return y if self.adapter is None else y + self.adapter(x)

    def merge_adapter(self) -> None:
        """It changes the frozen kernel, and so any other network that shares it."""
        if self.adapter is not None:
            self.kernel.assign_add(self.adapter.update())
            self.adapter = None


def merge_adapters(model: keras.Layer) -> None:
    for layer in model._flatten_layers():
        if isinstance(layer, Projection):
            layer.merge_adapter()
