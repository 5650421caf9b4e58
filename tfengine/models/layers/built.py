"""The base of layers that make their weights in the constructor."""

import keras


class BuiltLayer(keras.Layer):
    """Keras would otherwise trace a layer's first call twice, hoping to find more weights."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name=name)
        self.built = True
