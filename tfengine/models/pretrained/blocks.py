"""The residual branches of a published Transformer."""

from typing import NamedTuple

import tensorflow as tf

from tfengine.core.products import product, unfused
from tfengine.models.layers.attention import KeysAndValues, join_heads, split_heads
from tfengine.models.layers.built import LeafLayer
from tfengine.models.layers.dropout import BlockDropouts, PooledDropout
from tfengine.models.pretrained.activations import activated
from tfengine.models.pretrained.architecture import Sizes
from tfengine.models.pretrained.layers import Norm, Projection
from tfengine.models.pretrained.positions import Rotation
from tfengine.models.pretrained.weights import Weights


class View(NamedTuple):
    """What the queries of one batch may see."""

    batch: tf.Tensor
    bias: tf.Tensor  # added to the scores, [batch, heads, queries, keys]
    rotation: Rotation | None = None


def first_tokens(x: tf.Tensor, batch: tf.Tensor) -> tf.Tensor:
    return tf.reshape(x, [batch, -1, x.shape[1]])[:, 0]


class _Branch(LeafLayer):
    """Its norm comes before it, or after the sum. Training is when there are `dropouts`."""

    def __init__(self, weights: Weights, key: str) -> None:
        super().__init__()
        self.pre_norm = weights.architecture.pre_norm
        self.norm = Norm(weights, f"{key}.norm")

    def _entering(self, x: tf.Tensor, dropouts: BlockDropouts | None) -> tf.Tensor:
        return self.norm(x, dropouts is not None) if self.pre_norm else x

    def _leaving(
        self, x: tf.Tensor, update: tf.Tensor, dropouts: BlockDropouts | None
    ) -> tf.Tensor:
        x = (dropouts.residual(update) if dropouts else update) + x
        return x if self.pre_norm else self.norm(x, dropouts is not None)


class _Attention(_Branch):
    def __init__(self, weights: Weights, key: str, sizes: Sizes) -> None:
        super().__init__(weights, key)
        self.heads, self.key_value_heads = sizes.heads, sizes.key_value_heads
        self.head_width = sizes.head_width
        self.scale = sizes.head_width**-0.5 if weights.architecture.scales_scores else None
        self.merge = Projection(weights, f"{key}.output")

    def _attend(
        self, queries: tf.Tensor, seen: KeysAndValues, view: View, dropout: PooledDropout | None
    ) -> tf.Tensor:
        """queries: [batch, heads, time, head width]. Returns [batch * time, width]."""
        dtype = self.compute_dtype
        scores = product(
            self._regrouped(queries, self.key_value_heads), seen.keys, dtype, transpose_b=True
        )
        scores = self._regrouped(unfused(scores), self.heads)
        weights = tf.nn.softmax((scores * self.scale if self.scale else scores) + view.bias)
        weights = self._regrouped(dropout(weights) if dropout else weights, self.key_value_heads)
        mixed = self._regrouped(product(weights, seen.values, dtype), self.heads)
        return self.merge(join_heads([mixed]))

    def _regrouped(self, x: tf.Tensor, heads: int) -> tf.Tensor:
        """Heads that share their keys and values attend together, as the positions of one do."""
        if self.heads == self.key_value_heads:
            return x
        return tf.reshape(x, [tf.shape(x)[0], heads, -1, x.shape[3] or tf.shape(x)[3]])


class SelfAttention(_Attention):
    def __init__(self, weights: Weights, key: str, sizes: Sizes) -> None:
        super().__init__(weights, key, sizes)
        self.query_key_value = Projection(weights, f"{key}.query_key_value")

    def call(
        self,
        x: tf.Tensor,
        view: View,
        past: KeysAndValues | None,
        dropouts: BlockDropouts | None,
        first_only: bool = False,
    ) -> tuple[tf.Tensor, KeysAndValues]:
        """Also returns the keys and values. `first_only` drops all but a row's first token."""
        queries, keys, values = self._split(self.query_key_value(self._entering(x, dropouts)), view)
        if view.rotation:
            queries, keys = view.rotation(queries), view.rotation(keys)
        if past is not None:
            keys, values = tf.concat([past.keys, keys], 2), tf.concat([past.values, values], 2)
        if first_only:
            x, queries = first_tokens(x, view.batch), queries[:, :, :1]
        seen = KeysAndValues(keys, values)
        update = self._attend(queries, seen, view, dropouts.self_attention if dropouts else None)
        return self._leaving(x, update, dropouts), seen

    def _split(self, projected: tf.Tensor, view: View) -> list[tf.Tensor]:
        if self.heads == self.key_value_heads:
            return split_heads(projected, view.batch, 3, self.heads)
        queries, others = tf.split(projected, [self.heads * self.head_width, -1], axis=1)
        return [
            *split_heads(queries, view.batch, 1, self.heads),
            *split_heads(others, view.batch, 2, self.key_value_heads),
        ]


class CrossAttention(_Attention):
    def __init__(self, weights: Weights, key: str, sizes: Sizes) -> None:
        super().__init__(weights, key, sizes)
        self.query = Projection(weights, f"{key}.query")
        self.key_value = Projection(weights, f"{key}.key_value")

    def read(self, encoded: tf.Tensor, batch: tf.Tensor) -> KeysAndValues:
        return KeysAndValues(*split_heads(self.key_value(encoded), batch, 2, self.heads))

    def call(
        self, x: tf.Tensor, view: View, memory: KeysAndValues, dropouts: BlockDropouts | None
    ) -> tf.Tensor:
        (queries,) = split_heads(self.query(self._entering(x, dropouts)), view.batch, 1, self.heads)
        update = self._attend(queries, memory, view, dropouts.cross_attention if dropouts else None)
        return self._leaving(x, update, dropouts)


class FeedForward(_Branch):
    def __init__(self, weights: Weights, key: str) -> None:
        super().__init__(weights, key)
        self.activation, self.gated = weights.architecture.activation, weights.architecture.gated
        self.up = Projection(weights, f"{key}.up")
        self.down = Projection(weights, f"{key}.down")

    def call(self, x: tf.Tensor, dropouts: BlockDropouts | None) -> tf.Tensor:
        hidden, training = self.up(self._entering(x, dropouts)), dropouts is not None
        if self.gated:
            gate, hidden = tf.split(hidden, 2, axis=1)
            hidden *= activated(gate, self.activation, training)
        else:
            hidden = activated(hidden, self.activation, training)
        return self._leaving(
            x, self.down(dropouts.hidden(hidden) if dropouts else hidden), dropouts
        )
