"""Multi-head attention over activations kept as `[batch * time, width]`."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import tensorflow as tf

from tfengine.core.placement import positions_of
from tfengine.core.products import RowPadding, product, unfused
from tfengine.models.layers import pullbacks
from tfengine.models.layers.built import LeafLayer
from tfengine.models.layers.dense import Linear, NormalizedLinear
from tfengine.models.layers.dropout import BlockDropouts, Mask
from tfengine.models.layers.pullbacks import Affine, NormalizedAffine, Pulled, residual

# Finite, so that a row of nothing but padding gives no NaN.
_HIDDEN = -1e9


class KeysAndValues(NamedTuple):
    keys: tf.Tensor  # [batch, heads, time, depth]
    values: tf.Tensor


@dataclass(frozen=True)
class View:
    """What the queries of one batch may see."""

    batch: tf.Tensor
    bias: tf.Tensor | None  # added to the scores, [batch, heads, queries, keys]
    weights: list[tf.Tensor] | None = None  # where to note the attention's, outside training
    padding: RowPadding | None = None  # of the activations, in training


def padding_bias(mask: tf.Tensor) -> tf.Tensor:
    """Returns a bias [batch, 1, 1, time] that hides the padding."""
    return tf.cast(~mask, tf.float32)[:, None, None, :] * _HIDDEN


def causal_bias(ids: tf.Tensor) -> tf.Tensor:
    """Returns a bias [time, time] that hides later positions, and so any padding too."""
    positions = positions_of(ids)
    return tf.cast(positions[:, None] < positions, tf.float32) * _HIDDEN


def split_heads(x: tf.Tensor, batch: tf.Tensor, parts: int, heads: int) -> list[tf.Tensor]:
    """Turns [batch * time, parts * width] into `parts` tensors [batch, heads, time, depth]."""
    depth = x.shape[1] // (parts * heads)
    if parts == 1:
        return [tf.transpose(tf.reshape(x, [batch, -1, heads, depth]), [0, 2, 1, 3])]
    x = tf.reshape(x, [batch, -1, parts, heads, depth])
    return tf.unstack(tf.transpose(x, [2, 0, 3, 1, 4]), parts)


def join_heads(parts: Sequence[tf.Tensor]) -> tf.Tensor:
    """Undoes `split_heads`."""
    _, heads, time, depth = parts[0].shape
    if len(parts) > 1:
        x = tf.transpose(tf.stack(parts), [1, 3, 0, 2, 4])
    else:
        x = parts[0] if time == 1 else tf.transpose(parts[0], [0, 2, 1, 3])
    return tf.reshape(x, [-1, len(parts) * heads * depth])


class _Attention(LeafLayer):
    """A residual branch that normalises its input first.

    Given `dropouts`, as it is in training, it runs `_branch`, whose gradient is written out.
    """

    heads: int
    merge: Linear

    def _attend(self, queries: tf.Tensor, seen: KeysAndValues, view: View) -> tf.Tensor:
        """queries: [batch, heads, time, depth]. Returns [batch * time, width]."""
        scores = product(queries, seen.keys, self.compute_dtype, transpose_b=True)
        scores = unfused(scores) * queries.shape[3] ** -0.5
        weights = tf.nn.softmax(scores if view.bias is None else scores + view.bias)
        if view.weights is not None:
            view.weights.append(weights)
        return self.merge(join_heads([product(weights, seen.values, self.compute_dtype)]))

    def _branch(
        self,
        view: View,
        mask: Mask,
        x: tf.Tensor,
        project: NormalizedAffine,
        merge: Affine,
        *memory: tf.Tensor,
    ) -> Pulled:
        """Without a `memory`, the keys and values are projected with the queries."""
        assert view.padding is not None
        pad, crop, parts = view.padding.pad, view.padding.crop, 3 - len(memory)
        projected, pull_project = pullbacks.normalized_affine(x, project, self.compute_dtype)
        queries, keys, values = (
            *split_heads(crop(projected), view.batch, parts, self.heads),
            *memory,
        )
        mixed, pull_attention = pullbacks.attention(queries, keys, values, view.bias, mask)
        update, pull_merge = pullbacks.affine(pad(join_heads([mixed])), merge)

        def pull(upstream: tf.Tensor) -> tuple[Any, ...]:
            to_mixed, to_merge = pull_merge(upstream)
            to_heads = pull_attention(*split_heads(crop(to_mixed), view.batch, 1, self.heads))
            return *pull_project(pad(join_heads(to_heads[:parts]))), to_merge, *to_heads[parts:]

        return update, pull


class SelfAttention(_Attention):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query_key_value = NormalizedLinear(width, width, parts=3)
        self.merge = Linear(width, width)

    def call(
        self, x: tf.Tensor, view: View, past: KeysAndValues | None, dropouts: BlockDropouts | None
    ) -> tuple[tf.Tensor, KeysAndValues | None]:
        """Also returns the keys and values, outside training. `x` follows any `past` by a token."""
        if dropouts:
            branch = functools.partial(self._branch, view, dropouts.self_attention.next_mask())
            weights = self.query_key_value.tensors_with_gain(), self.merge.tensors()
            return residual(branch, dropouts.residual.next_mask(), x, *weights), None
        projected = self.query_key_value(x)
        if past is None:
            queries, keys, values = split_heads(projected, view.batch, 3, self.heads)
        else:
            shape = tf.constant([-1, self.heads, 1, x.shape[1] // self.heads])
            queries, keys, values = (tf.reshape(part, shape) for part in tf.split(projected, 3, 1))
            keys = tf.concat([past.keys, keys], axis=2)
            values = tf.concat([past.values, values], axis=2)
        seen = KeysAndValues(keys, values)
        return x + self._attend(queries, seen, view), seen


class CrossAttention(_Attention):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = NormalizedLinear(width, width)
        self.merge = Linear(width, width)

    def call(
        self, x: tf.Tensor, view: View, memory: KeysAndValues, dropouts: BlockDropouts | None
    ) -> tf.Tensor:
        if dropouts and dropouts.cross_attention:
            branch = functools.partial(self._branch, view, dropouts.cross_attention.next_mask())
            weights = self.query.tensors_with_gain(), self.merge.tensors()
            return residual(branch, dropouts.residual.next_mask(), x, *weights, *memory)
        (queries,) = split_heads(self.query(x), view.batch, 1, self.heads)
        return x + self._attend(queries, memory, view)
