"""The base of layers that make their weights in the constructor."""

from typing import Any

import keras


class BuiltLayer(keras.Layer):
    """Keras would otherwise trace a layer's first call twice, hoping to find more weights."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name=name)
        self.built = True


class LeafLayer(BuiltLayer):
    """Used only inside other layers, and so often that Keras's checks would slow tracing down."""

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self.call(*arguments, **options)
