"""The position-wise half of a Transformer block."""

from typing import Any

import tensorflow as tf

from tfengine.models.layers.built import LeafLayer
from tfengine.models.layers.dense import Linear, NormalizedLinear
from tfengine.models.layers.dropout import PooledDropout
from tfengine.models.layers.pullbacks import (
    Affine,
    NormalizedAffine,
    Pulled,
    affine,
    normalized_affine,
    residual,
)


class FeedForward(LeafLayer):
    """Normalises its input first."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.expand = NormalizedLinear(width, hidden)
        self.contract = Linear(hidden, width)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return self.contract(tf.nn.relu(self.expand(x)))

    def train(self, x: tf.Tensor, drop_hidden: PooledDropout, drop: PooledDropout) -> tf.Tensor:
        """Adds its update to `x`."""
        dtype, mask = self.compute_dtype, drop_hidden.next_mask()

        def branch(x: tf.Tensor, expand: NormalizedAffine, contract: Affine) -> Pulled:
            expanded, pull_expand = normalized_affine(x, expand, dtype)
            hidden = mask(tf.nn.relu(expanded))
            update, pull_contract = affine(hidden, contract, dtype, drop_hidden.scale)

            def pull(upstream: tf.Tensor) -> tuple[Any, ...]:
                to_hidden, to_contract = pull_contract(upstream)
                # A dropped unit is 0, like one that is off, so this also applies the mask.
                to_expanded = tf.raw_ops.ReluGrad(gradients=to_hidden, features=hidden)
                return *pull_expand(to_expanded), to_contract

            return update, pull

        weights = self.expand.tensors_with_gain(), self.contract.tensors()
        return residual(branch, drop.next_mask(), x, *weights)
