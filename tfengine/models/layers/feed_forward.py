"""The position-wise half of a Transformer block."""

from typing import Any

import tensorflow as tf

from tfengine.models.layers import pullbacks
from tfengine.models.layers.built import LeafLayer
from tfengine.models.layers.dense import Linear, NormalizedLinear
from tfengine.models.layers.dropout import BlockDropouts
from tfengine.models.layers.pullbacks import Affine, NormalizedAffine, Pulled, residual


class FeedForward(LeafLayer):
    """A residual branch that normalises its input. In training its gradient is written out."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.expand = NormalizedLinear(width, hidden)
        self.contract = Linear(hidden, width)

    def call(self, x: tf.Tensor, dropouts: BlockDropouts | None) -> tf.Tensor:
        if dropouts is None:
            return x + self.contract(tf.nn.relu(self.expand(x)))
        dtype, mask, scale = self.compute_dtype, dropouts.hidden.next_mask(), dropouts.hidden.scale

        def branch(x: tf.Tensor, expand: NormalizedAffine, contract: Affine) -> Pulled:
            expanded, pull_expand = pullbacks.normalized_affine(x, expand, dtype)
            hidden = mask(tf.nn.relu(expanded))
            update, pull_contract = pullbacks.affine(hidden, contract, scale)

            def pull(upstream: tf.Tensor) -> tuple[Any, ...]:
                to_hidden, to_contract = pull_contract(upstream)
                # A dropped unit is 0, like one that is off, so this also applies the mask.
                to_expanded = tf.raw_ops.ReluGrad(gradients=to_hidden, features=hidden)
                return *pull_expand(to_expanded), to_contract

            return update, pull

        weights = self.expand.tensors_with_gain(), self.contract.tensors()
        return residual(branch, dropouts.residual.next_mask(), x, *weights)
