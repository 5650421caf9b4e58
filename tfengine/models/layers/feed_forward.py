"""The position-wise half of a Transformer block."""

import tensorflow as tf

from tfengine.models.layers.built import LeafLayer
from tfengine.models.layers.dense import Linear, NormalizedLinear
from tfengine.models.layers.dropout import Dropout


class FeedForward(LeafLayer):
    """Normalises its input first."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.expand = NormalizedLinear(width, hidden)
        self.contract = Linear(hidden, width)

    def call(self, x: tf.Tensor, *, dropout: Dropout, training: bool = False) -> tf.Tensor:
        return self.contract(dropout(tf.nn.relu(self.expand(x, training=training))))
