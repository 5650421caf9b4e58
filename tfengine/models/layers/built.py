"""The base of layers that make their weights in the constructor."""

from typing import Any

import keras


class BuiltLayer(keras.Layer):
    """Keras would otherwise trace a layer's first call twice, hoping to find more weights.

    Under a mixed policy its inputs, weights and results stay float32. Only its matrix products
    are taken in `compute_dtype`, which Keras fixes when the layer is made.
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name=name, autocast=False)
        self.built = True

    def add_weight(self, **options: Any) -> keras.Variable:
        return super().add_weight(autocast=False, **options)


class LeafLayer(BuiltLayer):
    """Used only inside other layers, and so often that Keras's checks would slow tracing down."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.call(*arguments, **options)
